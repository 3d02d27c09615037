#include "ops/gemm/sm90/winners.hpp"

#include <algorithm>
#include <cctype>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "ops/gemm/native/family.hpp"
#include "ops/gemm/tables.hpp"

namespace tilewise::gemm::sm90 {
namespace {

constexpr int winner_format_version = 1;

std::string as_file_name(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '-');
  return text;
}

}  // namespace

std::filesystem::path winners_folder() {
  if (const auto folder = environment_variable("TILEWISE_WINNERS_DIR")) return *folder;
  const std::filesystem::path data = user_data_folder();
  return data.empty() ? data : data / "winners";
}

std::filesystem::path save_winner(const std::string& product, const Problem& problem,
                                  const Winner& winner) {
  if (winners_folder().empty())
    fail("there is no home folder to save the winner in; set TILEWISE_WINNERS_DIR");
  const std::string cells = csv_cells(problem);
  std::filesystem::path file =
      winners_folder() / as_file_name(product) / (as_file_name(cells) + ".csv");
  write_file(file, fmt::format("format,{},{},us\n{},{},{},{:.6g}\n", problem_columns,
                               config_columns, winner_format_version, cells,
                               csv_cells(winner.config), winner.measured_us));
  return file;
}

Winners::Winners(const std::string& product) {
  if (product.empty() || winners_folder().empty()) return;
  std::error_code absent;
  for (const auto& entry :
       std::filesystem::directory_iterator(winners_folder() / as_file_name(product), absent)) {
    if (entry.path().extension() != ".csv") continue;
    try {
      const Table table = Table::read(entry.path(), {"format"});
      if (table.rows() != 1) reject("{}: expected one row", table.origin());
      if (table.integer(0, table.column("format")) > winner_format_version) {
        reject("{} is from a newer release; upgrade Tilewise", table.origin());
      }
      by_problem_[csv_cells(problems_in(table).front())] = {
          configs_in(table).front(), table.real(0, table.column("us")), entry.path()};
    } catch (const InputError& error) {
      warn("a saved winner is not used: {}", error.what());
    }
  }
}

const Winner* Winners::find(const Workload& workload, const DeviceDescription& device) const {
  if (by_problem_.empty() || !workload.constraints.use_tuned ||
      workload.constraints.batch_invariant)
    return nullptr;
  const auto found = by_problem_.find(csv_cells(workload.problem));
  if (found == by_problem_.end()) return nullptr;
  return native::objection(workload, found->second.config, device) == nullptr ? &found->second
                                                                              : nullptr;
}

}  // namespace tilewise::gemm::sm90
