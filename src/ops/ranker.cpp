#include "ops/ranker.hpp"

#include <mutex>

#include "base/embedded.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"

namespace tilewise {
std::span<const EmbeddedFile> ranker_files();
}

namespace tilewise::ops {
namespace {

Ranker::Shared parse_ranker(const Family& family, std::string_view bytes, const std::string& origin,
                            Ranker::Specialists specialists = {}) {
  ranking::Model model = ranking::parse_model(bytes, origin);
  if (model.family != family.facts.name) {
    reject("{} ranks {} kernels, not {} ones; name a model that was trained on those", origin,
           in_quotes(model.family), in_quotes(family.facts.name));
  }
  return std::make_shared<Ranker>(Ranker{family, std::move(model), origin, std::move(specialists)});
}

/// Its file is FAMILY-KIND.model, and a specialist's FAMILY-SPECIALTY-KIND.model.
Ranker::Shared parse_built_in(const Family& family, std::string_view kind) {
  const std::string start = fmt::format("{}-", family.facts.name);
  const std::string end = fmt::format("{}.model", kind);
  const auto own = std::ranges::find(ranker_files(), start + end, &EmbeddedFile::name);
  if (own == ranker_files().end()) return nullptr;
  Ranker::Specialists specialists;
  for (const std::string_view specialty : family.facts.specialties) {
    const std::string name = fmt::format("{}{}-{}", start, specialty, end);
    const auto file = std::ranges::find(ranker_files(), name, &EmbeddedFile::name);
    if (file == ranker_files().end()) continue;
    specialists[specialty] = parse_ranker(family, file->content,
                                          fmt::format("the built-in {}-{} model", specialty, kind));
  }
  return parse_ranker(family, own->content, fmt::format("the built-in {} model", kind),
                      std::move(specialists));
}

}  // namespace

std::vector<std::size_t> Ranker::find_columns() const {
  const auto known = family.facts.operation.features(ranking::FeatureSet::hardware);
  std::vector<std::size_t> places;
  for (const std::string& name : model.features) {
    const auto found = std::ranges::find(known, name);
    if (found == known.end()) {
      reject("{} uses the feature {}, which this release lacks; upgrade Tilewise, or train again",
             origin, in_quotes(name));
    }
    places.push_back(found - known.begin());
  }
  return places;
}

Ranker::Shared Ranker::load(const Family& family, const std::filesystem::path& path) {
  return parse_ranker(family, read_file(path), path);
}

Ranker::Shared Ranker::built_in(const Family& family, std::string_view kind) {
  static std::mutex mutex;
  static std::map<std::pair<const Family*, std::string>, Shared> unpacked;
  const std::scoped_lock lock(mutex);
  const auto [entry, is_new] = unpacked.try_emplace({&family, std::string(kind)});
  if (is_new) entry->second = parse_built_in(family, kind);
  return entry->second;
}

const Ranker& Ranker::serving(const Task& task, const DeviceDescription& device) const {
  const auto found = specialists.find(family.specialty(task));
  const bool defers = found != specialists.end() &&
                      family.doubt(found->second->model, task, device, nullptr).empty();
  return defers ? *found->second : *this;
}

Ranker::Shared Ranker::named(const Family& family, const std::string& kind_or_file) {
  if (kind_or_file != "mlp" && kind_or_file != "gbdt") return load(family, kind_or_file);
  if (Shared ranker = built_in(family, kind_or_file)) return ranker;
  reject("there is no built-in {} model for {} kernels; name a file from 'tilewise train'",
         kind_or_file, family.facts.name);
}

std::vector<Score> Ranker::scores(const Task& task, std::span<const Kernel> kernels,
                                  const DeviceDescription& device) const {
  const ranking::Rows rows = family.rows(task, kernels, device, columns);
  std::vector<float> raw(kernels.size());
  model.score(rows.features, raw);
  std::vector<Score> all(kernels.size());
  for (std::size_t i = 0; i < all.size(); ++i) {
    all[i] = {model.log_speed(raw[i]), model.kernels.is_familiar(rows.settings[i])};
  }
  return all;
}

}  // namespace tilewise::ops
