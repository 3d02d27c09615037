#include "ops/gemm/judge.hpp"

#include <fmt/core.h>

namespace tilewise::selection {

std::string_view Judge::name() const {
  return ranker() != nullptr ? kind_name(ranker()->kind()) : "analytical";
}

std::string Judge::account(std::string_view deed) const {
  const std::string who = ranker() != nullptr ? ranker()->origin() : "the analytical model";
  if (doubt.empty()) return fmt::format("{}{}", who, deed);
  if (ranker() != nullptr) return fmt::format("{}{}, although {}", who, deed, doubt);
  return fmt::format("{}{}, as a fallback from {}: {}", who, deed, offered->origin(), doubt);
}

}  // namespace tilewise::selection
