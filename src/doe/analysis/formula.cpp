#include "doe/analysis/formula.hpp"

#include <algorithm>
#include <functional>
#include <set>

#include "base/error.hpp"
#include "base/ranges.hpp"
#include "base/text.hpp"

namespace tilewise::analysis {
namespace {

constexpr int most_formula_depth = 32;
constexpr int most_power = 20;
constexpr std::size_t longest_formula = 65'536;
/// Repeats merge, so the limit on terms alone leaves the work of multiplying out unbounded.
constexpr std::size_t most_crossed_parts = 5'000'000;

using Product = std::vector<Part>;
using Sum = std::set<Product>;

/// Wilkinson and Rogers's notation, as in R and patsy, except that a power of one factor is just
/// that.
class FormulaParser {
 public:
  /// Gives the parts that a name stands for: one, or for "." all.
  using Resolver = std::function<std::vector<Part>(const std::string&)>;

  FormulaParser(std::string_view text, std::size_t start, Resolver resolve)
      : text_(text), position_(start), resolve_(std::move(resolve)) {}

  Sum parse() {
    Sum sum = parse_sum();
    if (!rest().empty()) expected("+, -, *, : or ^");
    sum.erase(Product{});
    return sum;
  }

 private:
  std::string_view rest() {
    position_ = std::min(text_.find_first_not_of(" \t\r\n", position_), text_.size());
    return text_.substr(position_);
  }

  bool take(std::string_view token) {
    if (!rest().starts_with(token)) return false;
    position_ += token.size();
    return true;
  }

  [[noreturn]] void expected(std::string_view what) const {
    reject("--model {}: expected {} at column {}", in_quotes(text_), what, position_ + 1);
  }

  Sum bounded(Sum sum) const {
    if (sum.size() <= most_coefficients) return sum;
    reject("--model {} has more than {} terms; name fewer", in_quotes(text_), most_coefficients);
  }

  Sum cross(const Sum& left, const Sum& right) {
    Sum sum;
    for (const Product& a : left) {
      for (const Product& b : right) {
        crossed_parts_ += 1 + a.size() + b.size();
        if (crossed_parts_ > most_crossed_parts) {
          reject("--model {} takes too long to multiply out; name fewer terms", in_quotes(text_));
        }
        Product product = a;
        for (const Part& part : b) {
          const auto same = std::ranges::find(product, part.factor, &Part::factor);
          if (same == product.end())
            product.push_back(part);
          else
            *same = std::max(*same, part);
        }
        std::ranges::sort(product);
        sum.insert(std::move(product));
      }
      sum = bounded(std::move(sum));
    }
    return sum;
  }

  Sum parse_sum() {
    if (++depth_ > most_formula_depth) expected("fewer brackets");
    Sum sum = parse_crossing();
    while (true) {
      if (take("+")) {
        sum.merge(parse_crossing());
      } else if (take("-")) {
        for (const Product& product : parse_crossing()) {
          if (product.empty()) expected("a term to remove, since the intercept always stays,");
          sum.erase(product);
        }
      } else {
        --depth_;
        return bounded(std::move(sum));
      }
    }
  }

  Sum parse_crossing() {
    Sum sum = parse_interaction();
    while (take("*")) {
      Sum right = parse_interaction();
      sum.merge(cross(sum, right));
      sum.merge(right);
    }
    return sum;
  }

  Sum parse_interaction() {
    Sum sum = parse_power();
    while (take(":")) sum = cross(sum, parse_power());
    return sum;
  }

  Sum parse_power() {
    const bool is_all = rest().starts_with('.');
    Sum base = parse_atom();
    if (!take("^") && !take("**")) return base;
    const std::int64_t power = to_integer(parse_name()).value_or(0);
    if (power < 1 || power > most_power) expected(fmt::format("a power from 1 to {}", most_power));
    if (!is_all && base.size() == 1) return raised(base, static_cast<int>(power));
    Sum sum = base;
    for (std::int64_t i = 1; i < power; ++i) sum = cross(sum, base);
    return sum;
  }

  Sum raised(const Sum& base, int power) const {
    if (base.size() != 1 || base.begin()->size() != 1 || base.begin()->front().power != 1)
      expected("a factor that is a number, to take a power of,");
    return {{{base.begin()->front().factor, power}}};
  }

  Sum parse_bracketed() {
    Sum sum = parse_sum();
    if (!take(")")) expected("')'");
    return sum;
  }

  Sum parse_atom() {
    if (take("(")) return parse_bracketed();
    const std::string name = parse_name();
    if (name == "1") return {{}};
    if (take("(")) return parse_call(name);
    Sum sum;
    for (const Part& part : resolve_(name)) sum.insert({part});
    return sum;
  }

  Sum parse_call(const std::string& function) {
    if (function != "C" && function != "I" && function != "np.square") expected("C(...) or I(...)");
    const Sum inside = parse_bracketed();
    if (function == "np.square") return raised(inside, 2);
    if (inside.size() != 1 || inside.begin()->size() != 1) expected("one factor in the brackets");
    return function == "C" ? Sum{{{inside.begin()->front().factor, 0}}} : inside;
  }

  std::string parse_name() {
    const bool is_quoted = take("`");
    const std::string_view text = is_quoted ? text_.substr(position_) : rest();
    const std::size_t length =
        is_quoted ? text.find('`')
                  : std::min(text.find_first_of(" \t\r\n+-*:^()~`/,"), text.size());
    if (length == 0 || length == std::string_view::npos) expected("a name");
    position_ += length + (is_quoted ? 1 : 0);
    return std::string(text.substr(0, length));
  }

  std::string_view text_;
  std::size_t position_;
  Resolver resolve_;
  int depth_ = 0;
  std::size_t crossed_parts_ = 0;
};

}  // namespace

Formula::Formula(std::string text) : text_(std::move(text)) {
  if (text_.size() > longest_formula) {
    reject("--model {} is past the limit of {} characters", in_quotes(text_), longest_formula);
  }
  if (const std::size_t tilde = text_.find('~'); tilde != std::string::npos) {
    std::tie(transform_, response_) = Transform::parse(std::string_view(text_).substr(0, tilde));
    start_ = tilde + 1;
  }
  if (!standard().empty()) return;
  bool takes_all = false;
  FormulaParser(text_, start_, [&](const std::string& name) -> std::vector<Part> {
    takes_all |= name == ".";
    if (std::ranges::count(factors_, name) == 0) factors_.push_back(name);
    return {{static_cast<std::size_t>(std::ranges::find(factors_, name) - factors_.begin())}};
  }).parse();
  if (takes_all) factors_.clear();
}

std::string_view Formula::standard() const {
  const std::string_view given = trim(std::string_view(text_).substr(start_));
  for (const std::string_view name : {"default", "main", "interactions", "linear", "quadratic"}) {
    if (given == name) return name;
  }
  return {};
}

std::vector<Term> Formula::terms(const doe::Study& study) const {
  const auto known = transformed(study.factors, &doe::Factor::name);
  const auto resolve = [&](const std::string& name) {
    std::vector<Part> parts;
    for (std::size_t f = 0; f < known.size(); ++f) {
      if (name == "." || name == known[f]) parts.push_back({f, study.factors[f].numeric() ? 1 : 0});
    }
    if (!parts.empty()) return parts;
    reject("--model {}: {} is not among the factors that vary, which are {}{}", in_quotes(text_),
           in_quotes(name), join(known, ", "), did_you_mean(name, known));
  };
  std::vector<Term> terms;
  for (const Product& product : FormulaParser(text_, start_, resolve).parse())
    terms.push_back({Term::Kind::product, product});
  return terms;
}

const Formula* formula_for(std::span<const Formula> formulas, std::string_view response) {
  const Formula* chosen = nullptr;
  for (const Formula& formula : formulas) {
    const bool is_general =
        formula.response().empty() && (chosen == nullptr || chosen->response().empty());
    if (is_general || formula.response() == response) chosen = &formula;
  }
  return chosen;
}

std::vector<Term> main_effects(std::span<const Part> parts) {
  return transformed(parts, [](const Part& part) { return Term{Term::Kind::product, {part}}; });
}

std::vector<Term> with_interactions(std::vector<Term> terms, std::span<const Part> parts) {
  for (std::size_t i = 0; i < parts.size(); ++i) {
    for (std::size_t j = i + 1; j < parts.size(); ++j)
      terms.push_back({Term::Kind::product, {parts[i], parts[j]}});
  }
  return terms;
}

}  // namespace tilewise::analysis
