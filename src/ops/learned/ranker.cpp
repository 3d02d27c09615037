#include "ops/learned/ranker.hpp"

#include <algorithm>
#include <map>
#include <mutex>

#include "base/embedded.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "ops/learned/ranker_model.hpp"

namespace tilewise {

std::span<const EmbeddedFile> ranker_files();

namespace selection {

struct Ranker::State {
  RankerModel model;
  std::string origin;
  std::vector<std::size_t> columns;
};

std::string_view kind_name(RankerKind kind) { return kind == RankerKind::gbdt ? "gbdt" : "mlp"; }

Ranker::Ranker(RankerModel model, std::string origin) {
  std::vector<std::size_t> columns = feature_columns(model.features, origin);
  state_ = std::make_shared<State>(State{std::move(model), std::move(origin), std::move(columns)});
}

Ranker Ranker::load(const std::filesystem::path& path, std::string_view family) {
  RankerModel model = parse_model(read_file(path), path.string());
  if (model.family != family) {
    reject("{} ranks {} kernels, not {} ones; name a model that was trained on those",
           path.string(), in_quotes(model.family), in_quotes(family));
  }
  return {std::move(model), path.string()};
}

const Ranker* Ranker::embedded(std::string_view family, RankerKind kind) {
  const std::string name = fmt::format("{}-{}.model", family, kind_name(kind));
  const auto files = ranker_files();
  const auto file = std::ranges::find(files, name, &EmbeddedFile::name);
  if (file == files.end()) return nullptr;

  static std::mutex mutex;
  static std::map<std::string, Ranker> unpacked;
  const std::scoped_lock lock(mutex);
  if (const auto known = unpacked.find(name); known != unpacked.end()) return &known->second;
  const std::string origin = fmt::format("the built-in {} model", kind_name(kind));
  return &unpacked.emplace(name, Ranker(parse_model(file->content, origin), origin)).first->second;
}

const Ranker* Ranker::preferred(std::string_view family) {
  const Ranker* network = embedded(family, RankerKind::mlp);
  return network != nullptr ? network : embedded(family, RankerKind::gbdt);
}

RankerKind Ranker::kind() const {
  return std::holds_alternative<Forest>(model().scorer) ? RankerKind::gbdt : RankerKind::mlp;
}

const RankerModel& Ranker::model() const { return state_->model; }

const std::string& Ranker::origin() const { return state_->origin; }

std::string Ranker::objection(const gemm::Workload& workload,
                              const DeviceDescription& device) const {
  return model().problems.objection(workload, device);
}

std::vector<float> Ranker::scores(const gemm::Workload& workload, const DeviceDescription& device,
                                  std::span<const RankerInput> inputs) const {
  std::vector<float> scores(inputs.size());
  model().score(feature_rows(workload, device, inputs, state_->columns), scores);
  return scores;
}

std::vector<Ranked> Ranker::rank(const gemm::Workload& workload, const DeviceDescription& device,
                                 std::span<const RankerInput> inputs) const {
  std::vector<Ranked> ranked;
  ranked.reserve(inputs.size());
  for (const float score : scores(workload, device, inputs)) {
    ranked.push_back({ranked.size(), score, is_familiar(workload, inputs[ranked.size()])});
  }
  std::ranges::stable_sort(ranked, std::greater{},
                           [](const Ranked& one) { return std::pair(one.familiar, one.score); });
  return ranked;
}

bool Ranker::is_familiar(const gemm::Workload& workload, const RankerInput& input) const {
  return model().kernels.is_familiar(workload.problem, input);
}

}  // namespace selection
}  // namespace tilewise
