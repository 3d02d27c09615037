#include "keywords.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "ops/gemm/variants.hpp"

namespace tilewise::python {

nb::object Keywords::take(const char* name) {
  known_.emplace_back(name);
  return nb::borrow(given_.contains(name) ? nb::object(given_[name]) : nb::none());
}

void Keywords::refuse(const char* name, nb::handle value, const char* expected) {
  throw nb::type_error(
      fmt::format("{} is {:.60}; expected {}", name, nb::repr(value).c_str(), expected).c_str());
}

std::string Keywords::spelling(nb::handle value) {
  constexpr std::string_view prefix = "torch.";
  const std::string text = nb::str(value).c_str();
  return text.starts_with(prefix) ? text.substr(prefix.size()) : text;
}

void Keywords::finish() const {
  for (const auto& [key, value] : given_) {
    const std::string name = nb::str(key).c_str();
    if (std::ranges::find(known_, name) != known_.end()) continue;
    const std::string hint = did_you_mean(name, known_);
    throw nb::type_error(
        fmt::format("unexpected keyword argument {}{}", in_quotes(name),
                    hint.empty() ? "; expected any of " + join(known_, ", ") : hint)
            .c_str());
  }
}

Problem read_problem(Keywords& keywords) {
  Problem problem;
  keywords.read("m", problem.m);
  keywords.read("n", problem.n);
  keywords.read("k", problem.k);
  keywords.read("dtype", gemm::read_dtype, problem);
  keywords.read("b_dtype", gemm::read_b_dtype, problem);
  keywords.read("group_size", problem.weights.group_size);
  keywords.read("zero_points", problem.weights.zero_points);
  keywords.read("a_layout", problem.a_layout);
  keywords.read("b_layout", problem.b_layout);
  keywords.read("out_dtype", problem.out_dtype);
  std::string epilogue = "none";
  keywords.read("epilogue", epilogue);
  problem.epilogue = gemm::parse_epilogue(epilogue, "epilogue");
  keywords.read("scaling", gemm::read_scaling, problem);
  keywords.read("fast_accumulation", problem.fast_accumulation);
  keywords.read("batch", problem.batch);
  keywords.read("grouping", gemm::read_grouping, problem);
  keywords.read("expected_m", problem.expected_m);
  keywords.read("top_k", problem.top_k);
  keywords.read("gathers", problem.gathers);
  return problem;
}

Constraints read_constraints(Keywords& keywords) {
  Constraints constraints;
  keywords.read("block_multiple_m", constraints.block_multiple_m);
  keywords.read("block_multiple_n", constraints.block_multiple_n);
  keywords.read("sms", constraints.sms);
  keywords.read("group_alignment", constraints.group_alignment);
  keywords.read("batch_invariant", constraints.batch_invariant);
  keywords.read("use_tuned", constraints.use_tuned);
  return constraints;
}

Device read_device(Keywords& keywords) {
  std::optional<std::string> name;
  keywords.read("device", name);
  return name ? Device::named(*name) : Device::local();
}

}  // namespace tilewise::python
