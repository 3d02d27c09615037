#pragma once

#include <cstddef>
#include <cstdint>

#include "space/expression.hpp"

namespace tilewise {

constexpr std::size_t max_parameters = 1'000;
constexpr std::size_t max_constraints = 2'000;

/// Each throws InputError past its limit.
void check_parameter_count(std::size_t count);
void check_constraint_count(std::size_t count);

/// Holds the expressions that are evaluated while a file is read to the steps that one may take, so
/// that a small file can't ask for hours by having many.
class SharedSteps {
 public:
  Value evaluate(const Expression& expression, const Variables& variables = {});

 private:
  std::uint64_t spent_ = 0;
};

}  // namespace tilewise
