#pragma once

// A *form* is all of a workload that is compiled in: types, layouts, epilogue and alignment, and
// whether it is chained. A *kit* is the few binaries with which `matmul` serves a form at every
// size.

#include <list>
#include <mutex>

#include "ops/gemm/sm90/rules.hpp"

namespace tilewise::gemm::sm90 {

inline bool has_same_form(const Workload& a, const Workload& b) {
  return a.is_chained == b.is_chained && binary_of(a, {}) == binary_of(b, {});
}

struct Kit {
  /// Its sizes mean nothing.
  Workload form;
  std::vector<Config> binaries;
};

/// The usual forms get all of them, and the others a few. A chained form gets what it may lack to
/// serve every size.
void add_companions(Kit& kit);

/// The kits of models/kits.csv, which are compiled when the library is built.
std::span<const Kit> built_in_kits();

/// Those kits' binaries, each once, and the second family's for the same forms at any alignment.
std::vector<native::Binary> built_in_binaries();

/// The kits for one device. Any thread may call it.
class Kits {
 public:
  /// The built-in kit, or else a small one, chosen when the form is first met. Either depends only
  /// on the arguments, and not on the workload's sizes.
  std::span<const Config> of(const Workload& workload, const DeviceDescription& device) const;

 private:
  mutable std::mutex mutex_;
  mutable std::list<Kit> chosen_;
};

}  // namespace tilewise::gemm::sm90
