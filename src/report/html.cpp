#include "report/html.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/embedded.hpp"

namespace tilewise {

std::span<const EmbeddedFile> page_styles();

namespace report {
namespace {

std::string note_markup(std::string_view text) {
  return text.empty() ? "" : fmt::format(R"(<p class="note">{}</p>)", escape_html(text));
}

/// Numbers line up on the right.
std::string_view column_class(const ResultTable& table, std::size_t column) {
  const bool has_text = std::ranges::any_of(table.rows(), [&](const std::vector<Cell>& row) {
    return std::holds_alternative<std::string>(row[column].value());
  });
  return has_text ? "" : R"( class="number")";
}

}  // namespace

std::string escape_html(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    switch (c) {
      case '&': escaped += "&amp;"; break;
      case '<': escaped += "&lt;"; break;
      case '>': escaped += "&gt;"; break;
      case '"': escaped += "&quot;"; break;
      case '\'': escaped += "&#39;"; break;
      default: escaped += c;
    }
  }
  return escaped;
}

Html html_table(const ResultTable& table) {
  const std::vector<Column>& columns = table.columns();
  std::vector<std::string_view> classes;
  std::string markup = R"(<div class="scroll"><table><tr>)";
  for (const Column& column : columns) {
    classes.push_back(column_class(table, classes.size()));
    markup += fmt::format("<th{}>{}</th>", classes.back(),
                          escape_html(column.heading.empty() ? column.key : column.heading));
  }
  for (const std::vector<Cell>& row : table.rows()) {
    markup += "</tr>\n<tr>";
    for (std::size_t i = 0; i < row.size(); ++i) {
      markup += fmt::format("<td{}>{}</td>", classes[i],
                            escape_html(display(row[i], columns[i].decimals)));
    }
  }
  return {markup + "</tr></table></div>"};
}

Html chips(const std::vector<std::pair<std::string, std::string>>& pairs) {
  std::string markup = R"(<dl class="chips">)";
  for (const auto& [name, value] : pairs) {
    markup += fmt::format("<div><dt>{}</dt><dd>{}</dd></div>", escape_html(name),
                          value.empty() ? "–" : escape_html(value));
  }
  return {markup + "</dl>"};
}

Html bullet_list(const std::vector<std::string>& items) {
  std::string markup = "<ul>";
  for (const std::string& item : items) markup += fmt::format("<li>{}</li>", escape_html(item));
  return {markup + "</ul>"};
}

Html cautions(const std::vector<std::string>& items) {
  std::string markup;
  for (const std::string& item : items)
    markup += fmt::format(R"(<p class="caution">{}</p>)", escape_html(item));
  return {markup};
}

Html subheading(std::string_view text) { return {fmt::format("<h3>{}</h3>", escape_html(text))}; }

Html gallery(const std::vector<Html>& figures, bool small) {
  std::string markup = fmt::format(R"(<div class="gallery{}">)", small ? " small" : "");
  for (const Html& figure : figures) markup += fmt::format("<div>{}</div>\n", figure.markup);
  return {markup + "</div>"};
}

Html folded(std::string_view summary, const Html& body) {
  return {
      fmt::format("<details><summary>{}</summary>{}</details>", escape_html(summary), body.markup)};
}

Page::Page(std::string kind, std::string title, std::string subtitle)
    : kind_(std::move(kind)), title_(std::move(title)), subtitle_(std::move(subtitle)) {}

void Page::add_stat(std::string_view label, std::string_view value, std::string_view note) {
  cards_ += fmt::format("<div class=\"card stat\">{}<strong>{}</strong>{}</div>\n",
                        note_markup(label), escape_html(value), note_markup(note));
}

void Page::add_card(std::string_view heading, std::string_view note, const Html& body,
                    Width width) {
  cards_ += fmt::format("<section class=\"card{}\"><h2>{}</h2>{}\n{}</section>\n",
                        width == Width::half ? " half" : "", escape_html(heading),
                        note_markup(note), body.markup);
}

void Page::add_section(std::string_view heading, std::string_view note) {
  cards_ += fmt::format("<div class=\"section\"><h2>{}</h2>{}</div>\n", escape_html(heading),
                        note_markup(note));
}

std::string Page::render() const {
  return fmt::format(R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0} · {1}</title>
<style>
{2}</style>
</head>
<body><main>
<header><p class="kind">Tilewise · {1}</p><h1>{0}</h1>{3}</header>
<div class="cards">
{4}</div>
</main></body>
</html>
)",
                     escape_html(title_), escape_html(kind_), page_styles().front().content,
                     note_markup(subtitle_), cards_);
}

}  // namespace report
}  // namespace tilewise
