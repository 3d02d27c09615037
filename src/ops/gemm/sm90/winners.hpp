#pragma once

// Configurations that `tilewise tune --gemm` found fastest, one small file each, so that saving one
// needs no lock and looking one up no database.

#include <filesystem>
#include <map>

#include "device/description.hpp"
#include "ops/gemm/workload.hpp"
#include "tilewise/config.hpp"

namespace tilewise::gemm::sm90 {

/// TILEWISE_WINNERS_DIR, or else tilewise/winners in the user's XDG data. Empty without a home.
std::filesystem::path winners_folder();

struct Winner {
  Config config;
  double measured_us = 0;
  std::filesystem::path file;
};

/// Replaces any earlier winner for the problem on that model of card. Returns the file.
std::filesystem::path save_winner(const std::string& product, const Problem& problem,
                                  const Winner& winner);

/// Those that were saved for a model of card when this was made. A damaged file is passed over,
/// with a warning.
class Winners {
 public:
  explicit Winners(const std::string& product);

  /// The workload's winner, if it wants one and that one is legal for it.
  const Winner* find(const Workload& workload, const DeviceDescription& device) const;

 private:
  std::map<std::string, Winner> by_problem_;
};

}  // namespace tilewise::gemm::sm90
