#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "report/table.hpp"

namespace tilewise::report {

/// Markup, as opposed to text. Every plain string that this header takes is escaped.
struct Html {
  std::string markup;

  Html& operator+=(const Html& more) {
    markup += more.markup;
    return *this;
  }
};

/// Safe between tags, and in a quoted attribute.
std::string escape_html(std::string_view text);

Html html_table(const ResultTable& table);
/// Short names and values, side by side.
Html chips(const std::vector<std::pair<std::string, std::string>>& pairs);

Html bullet_list(const std::vector<std::string>& items);
/// Warnings, set apart from the text. Nothing if there are none.
Html cautions(const std::vector<std::string>& items);
Html subheading(std::string_view text);
/// Figures side by side, as many as fit. `small` suits small plots.
Html gallery(const std::vector<Html>& figures, bool small);
/// Hidden until its summary is clicked.
Html folded(std::string_view summary, const Html& body);

/// A page of cards in one file, with no script and no link. It suits narrow screens and dark mode.
class Page {
 public:
  enum class Width : std::uint8_t { full, half };

  /// `kind` says what sort of report it is.
  Page(std::string kind, std::string title, std::string subtitle);

  /// A headline figure. Those that follow each other share a row.
  void add_stat(std::string_view label, std::string_view value, std::string_view note = {});
  void add_card(std::string_view heading, std::string_view note, const Html& body,
                Width width = Width::full);

  /// A heading across the page, above the cards that follow.
  void add_section(std::string_view heading, std::string_view note = {});

  std::string render() const;

 private:
  std::string kind_;
  std::string title_;
  std::string subtitle_;
  std::string cards_;
};

}  // namespace tilewise::report
