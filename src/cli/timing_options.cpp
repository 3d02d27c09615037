#include "cli/timing_options.hpp"

#include "base/error.hpp"
#include "base/option_values.hpp"
#include "cli/common_options.hpp"
#include "learn/evaluation.hpp"

namespace tilewise::cli {
void TableOptions::declare(Command& command) {
  declare_device_name(command, &device_,
                      "The GPU that tables of GEMM timings were measured on (default: h100)");
  command.option("--candidates FILE", &candidates_,
                 "The kernels that a table names (default: candidates.csv beside it)");
}

learn::ReadingOptions TableOptions::reading() const {
  return {.device = find_device(device_), .candidates = candidates_};
}

void TimingOptions::declare(Command& command, Side side) {
  side_ = side;
  command.section("Timings")
      .option("TIMINGS FILE", &files_, "Tables of GEMM timings, or stores (default: your store)")
      .choice("--family", &family_, ops::family_names(),
              "Whose kernels, if the files have several families'")
      .option("--fold I/N", &fold_,
              side == Side::training ? "Leave out the I-th of N parts of the problems"
                                     : "Use only the part that 'train --fold I/N' left out");
  tables_.declare(command);
}

learn::Timings TimingOptions::read() const {
  learn::ReadingOptions options = tables_.reading();
  if (!family_.empty()) options.family = &ops::find_family(family_);
  std::vector<std::string> files = files_;
  if (files.empty()) {
    files.push_back(Store::default_path());
    Store::open_existing(files.front());
  }
  if (!fold_) return learn::read_timings(files, options);

  const auto [fold, folds] = parse_fold(*fold_);
  auto [training, held_out] = split_fold(learn::read_timings(files, options), fold, folds);
  learn::Timings& wanted = side_ == Side::training ? training : held_out;
  if (wanted.problems.empty()) reject("--fold {} leaves no problems; use fewer folds", *fold_);
  return std::move(wanted);
}

}  // namespace tilewise::cli
