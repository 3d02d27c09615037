#include "space/groups/group.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "base/text.hpp"
#include "space/effort.hpp"
#include "space/language/syntax.hpp"
#include "space/limits.hpp"

namespace tilewise {
namespace {

/// Steps of evaluation spent on counting before the rest of a space is left to be sampled.
constexpr std::uint64_t counting_effort = effort(150'000'000);

std::string constraint_lines(std::span<const Constraint> constraints) {
  constexpr std::size_t shown = 10;
  std::string lines;
  for (const Constraint& constraint : constraints.first(std::min(constraints.size(), shown))) {
    const std::string& place = constraint.expression().place();
    lines += fmt::format("\n  {}{}{}", place, place.empty() ? "" : ": ",
                         in_quotes(constraint.expression().text()));
  }
  if (constraints.size() > shown)
    lines += fmt::format("\n  and {} more", constraints.size() - shown);
  return lines;
}

[[noreturn]] void reject_empty(std::span<const Constraint> constraints) {
  reject("the space is empty: no configuration satisfies {}; loosen {} or add values{}",
         constraints.size() == 1 ? "this constraint" : "these constraints together",
         constraints.size() == 1 ? "it" : "one", constraint_lines(constraints));
}

/// Drops each constraint without which the rest still conflict.
std::vector<Constraint> narrow_conflict(const PointLayout& layout,
                                        std::vector<Constraint> conflict) {
  std::uint64_t allowance = counting_effort / 8;
  for (std::size_t i = conflict.size(); i-- > 0 && allowance > 0 && conflict.size() <= 100;) {
    std::vector<Constraint> others = conflict;
    others.erase(others.begin() + static_cast<std::ptrdiff_t>(i));
    const GroupPointer group = diagram_group(layout, others, allowance);
    if (group && group->size().value == 0) conflict = std::move(others);
  }
  return conflict;
}

GroupPointer constrained_group(const PointLayout& layout, std::vector<std::size_t> members,
                               const std::vector<Constraint>& constraints,
                               std::uint64_t& allowance) {
  if (GroupPointer counted = diagram_group(layout, constraints, allowance)) {
    if (counted->size().value == 0) reject_empty(narrow_conflict(layout, constraints));
    return counted;
  }
  if (GroupPointer searched = searched_group(layout, std::move(members), constraints))
    return searched;
  reject(
      "the space seems empty: it is too large to list, and a search found nothing that "
      "satisfies these constraints; loosen one, or narrow the parameters{}",
      constraint_lines(constraints));
}

}  // namespace

std::vector<GroupPointer> partition(const PointLayout& layout,
                                    std::span<const Expression> expressions) {
  check_constraint_count(expressions.size());
  const std::size_t parameters = layout.parameters.size();
  const Configuration first_values = layout.decode(layout.origin);
  std::vector<std::size_t> leader(parameters);
  std::iota(leader.begin(), leader.end(), 0);
  std::vector<Constraint> constraints;
  std::uint64_t work = 0;
  for (const Expression& expression : expressions) {
    const Constraint constraint(expression, layout);
    if (constraint.scope().empty() && !constraint.holds(first_values, work))
      reject_empty({&constraint, 1});
    if (work > language::max_steps)
      reject("the constraints take over {} steps to evaluate", language::max_steps);
    for (const std::size_t i : constraint.scope()) {
      const std::size_t from = leader[i];
      const std::size_t to = leader[constraint.scope()[0]];
      if (from != to) std::ranges::replace(leader, std::max(from, to), std::min(from, to));
    }
    if (!constraint.scope().empty()) constraints.push_back(constraint);
  }

  std::vector<GroupPointer> groups;
  std::uint64_t allowance = counting_effort;
  for (std::size_t first = 0; first < parameters; ++first) {
    if (leader[first] != first) continue;
    std::vector<std::size_t> members;
    for (std::size_t i = first; i < parameters; ++i) {
      if (leader[i] == first) members.push_back(i);
    }
    std::vector<Constraint> ties;
    std::ranges::copy_if(constraints, std::back_inserter(ties),
                         [&](const Constraint& tie) { return leader[tie.scope()[0]] == first; });
    // A small group is still counted after a large one has spent the allowance.
    allowance = std::max(allowance, counting_effort / 100);
    groups.push_back(ties.empty() ? free_group(layout, first)
                                  : constrained_group(layout, std::move(members), ties, allowance));
  }
  return groups;
}

}  // namespace tilewise
