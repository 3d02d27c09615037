#include "cli/selector_options.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "blas/device_state.hpp"
#include "ops/gemm/names.hpp"

namespace tilewise::cli {

using selection::Ranker;
using selection::RankerKind;

void SelectorOptions::declare(Command& command) {
  command
      .choice("--selector", &selector_, {"auto", "analytical", "gbdt", "mlp"},
              "What ranks the kernels; auto is a learned model where it applies")
      .option("--model FILE", &model_, "A model from 'tilewise train'")
      .option("--candidates FILE", &candidates_, "Rank only the kernels in this table")
      .flag("--stock", &stock_,
            "Only the CUTLASS kernels of a kind that cutlass_profiler can have");
}

std::optional<Ranker> SelectorOptions::ranker(std::string_view family) const {
  if (selector_ == "analytical") {
    if (model_) reject("the analytical selector reads no model; drop --model or --selector");
    return std::nullopt;
  }
  const RankerKind kind = selector_ == "gbdt" ? RankerKind::gbdt : RankerKind::mlp;
  if (model_) {
    Ranker loaded = Ranker::load(*model_, family);
    if (selector_ != "auto" && loaded.kind() != kind) {
      reject("{} holds a model of kind {}, but --selector is {}; drop --selector", *model_,
             kind_name(loaded.kind()), selector_);
    }
    return loaded;
  }
  const Ranker* built_in =
      selector_ == "auto" ? Ranker::preferred(family) : Ranker::embedded(family, kind);
  if (built_in != nullptr) return *built_in;
  if (selector_ != "auto") reject("this build has no {} model; give one with --model", selector_);
  return std::nullopt;
}

selection::cutlass::Selector SelectorOptions::cutlass_selector() const {
  selection::cutlass::Selector selector{
      .ranker = ranker("cutlass"), .falls_back = falls_back(), .stock_only = stock_};
  if (candidates_) {
    selector.listed = gemm::cutlass::read_candidates(*candidates_);
    selector.list_origin = *candidates_;
  }
  return selector;
}

std::optional<std::vector<gemm::triton::Listed>> SelectorOptions::triton_candidates() const {
  if (stock_) reject("--stock is about CUTLASS kernels; use it with --family cutlass");
  if (!candidates_) return std::nullopt;
  return gemm::triton::read_candidates(*candidates_);
}

Device SelectorOptions::choosing_on(const Device& device) const {
  if (candidates_ || stock_) {
    reject("{} is about CUTLASS kernels; use it with --family cutlass",
           candidates_ ? "--candidates" : "--stock");
  }
  if (selector_ == "auto" && !model_) return device;
  return Device(std::make_shared<Device::State>(
      device.state().description, selection::Chooser{ranker("native"), falls_back()}));
}

void warn_if_doubtful(const Problem& problem, const selection::cutlass::Selection& selection) {
  if (selection.is_doubtful) warn("{}: {}", gemm::describe(problem), selection.account);
}

}  // namespace tilewise::cli
