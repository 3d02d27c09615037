#include "cli/selector_options.hpp"

#include "base/error.hpp"
#include "base/log.hpp"

namespace tilewise::cli {

void SelectorOptions::declare(Command& command, const std::vector<std::string>& families) {
  if (families.size() == 1) family_ = families.front();
  command.section("Kernels")
      .choice("--family", &family_, families,
              family_.empty() ? "Whose kernels (default: native, or those of --candidates)"
                              : "Whose kernels")
      .choice("--selector", &selector_, {"auto", "analytical", "gbdt", "mlp"},
              "What ranks the kernels; auto is a learned model where it applies")
      .option("--model FILE", &model_, "A model from 'tilewise train'")
      .option("--candidates FILE", &candidates_, "Rank only the kernels in this table")
      .flag("--stock", &stock_,
            "Only the CUTLASS kernels of a kind that cutlass_profiler can have");
}

ops::Ranker::Shared SelectorOptions::ranker(const ops::Family& family) const {
  if (selector_ == "analytical") {
    if (model_) reject("the analytical selector reads no model; drop --model or --selector");
    return nullptr;
  }
  if (!model_)
    return selector_ == "auto" ? ops::Ranker::built_in(family)
                               : ops::Ranker::named(family, selector_);
  ops::Ranker::Shared loaded = ops::Ranker::load(family, *model_);
  if (const auto kind = kind_name(loaded->model.kind()); selector_ != "auto" && selector_ != kind) {
    reject("{} holds a model of kind {}, but --selector is {}; drop --selector", *model_, kind,
           selector_);
  }
  return loaded;
}

ops::Selector SelectorOptions::selector() const {
  ops::Listing listing{family_.empty() ? nullptr : &ops::find_family(family_)};
  if (candidates_) listing = ops::read_candidates(*candidates_, listing.family);
  const ops::Family* family = listing.family != nullptr ? listing.family : ops::families().front();
  if (stock_ && family != &gemm::cutlass::family()) {
    reject("--stock is about CUTLASS kernels; use it with --family cutlass");
  }
  return {.family = stock_ ? &gemm::cutlass::stock_family() : family,
          .ranker = ranker(*family),
          .falls_back = selector_ == "auto",
          .listed = std::move(listing)};
}

ops::Selection select_or_warn(const Device::State& device, const ops::Task& task,
                              std::size_t count) {
  ops::Selection selection = device.select(task, count);
  if (selection.ranker != nullptr && !selection.doubt.empty())
    warn("{}: {}", task.describe(), device.selector.account(selection));
  return selection;
}

}  // namespace tilewise::cli
