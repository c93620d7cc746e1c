#include "forecast/numbers.hpp"

#include <array>
#include <format>
#include <locale>
#include <sstream>
#include <vrnn/core/error.hpp>

namespace forecast {
namespace {

constexpr std::array<std::string_view, 5> unit_symbols{"$", "€", "£", "¥", "%"};

std::string_view find_unit_symbol(std::string_view field) {
  const auto* symbol = std::ranges::find_if(unit_symbols, [&](std::string_view unit) { return field.contains(unit); });
  return symbol == unit_symbols.end() ? std::string_view() : *symbol;
}

void replace_all(std::string& text, std::string_view pattern, std::string_view replacement) {
  for (size_t index = 0; (index = text.find(pattern, index)) != text.npos; index += replacement.size())
    text.replace(index, pattern.size(), replacement);
}

class GroupedPunctuation : public std::numpunct<char> {
 protected:
  [[nodiscard]] char do_thousands_sep() const override { return '\''; }
  [[nodiscard]] std::string do_grouping() const override { return "\3"; }
};

}  // namespace

bool is_missing_marker(std::string_view field) {
  constexpr auto markers =
      std::to_array<std::string_view>({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", ".", "..", "?"});
  return std::ranges::contains(markers, fold_case(field));
}

std::optional<double> parse_number(std::string_view field, char decimal_separator) {
  constexpr size_t max_length = 400;
  if (field.size() > max_length || !has_digit(field)) return std::nullopt;
  // Normalise to the form -1'234.5.
  std::string text(field);
  replace_all(text, "\u2212", "-");
  for (const char* space : {"\u00A0", "\u202F"}) replace_all(text, space, " ");
  if (const std::string_view symbol = find_unit_symbol(text); !symbol.empty()) {
    const size_t index = text.find(symbol);
    if (has_digit(text.substr(0, index)) && has_digit(text.substr(index))) return std::nullopt;
    text.erase(index, symbol.size());
  }
  text.erase(text.find_last_not_of(' ') + 1);
  text.erase(0, text.find_first_not_of(' '));
  for (const char* separator : {" ", "\u2019", decimal_separator == '.' ? "," : "."}) replace_all(text, separator, "'");
  std::ranges::replace(text, ',', '.');
  // A grouped number has no leading zero: 0,125 is a fraction.
  if (text.contains('\'') && text[text.find_first_of("0123456789")] == '0') return std::nullopt;

  static const std::locale grouped_locale(std::locale::classic(), new GroupedPunctuation);
  std::istringstream stream(text);
  stream.imbue(grouped_locale);
  double value = 0;
  if (!(stream >> value) || !stream.eof()) return std::nullopt;
  return value;
}

bool is_number(std::string_view field) { return parse_number(field, '.') || parse_number(field, ','); }

namespace {

char infer_decimal_separator(std::span<const Row> rows, size_t column_index, char delimiter) {
  const Row* ambiguous_row = nullptr;
  bool has_integer = false;
  for (const Row& row : rows) {
    const std::string_view field = row.get_field(column_index);
    const auto with_point = parse_number(field, '.'), with_comma = parse_number(field, ',');
    if (with_point.has_value() != with_comma.has_value()) return with_point ? '.' : ',';
    if (with_point != with_comma && ambiguous_row == nullptr) ambiguous_row = &row;
    has_integer |= with_point == with_comma && with_point.value_or(0) != 0;
  }
  if (ambiguous_row == nullptr) return '.';
  // Every separator is followed by exactly three digits. That is the usual %.3f, unless other values lack the
  // separator, or semicolons suggest a locale that groups thousands with points.
  const std::string_view field = ambiguous_row->get_field(column_index);
  const bool has_point = field.contains('.');
  if (has_point && !has_integer && delimiter != ';') return '.';
  const auto format_advice = [&](bool is_comma) {
    return std::format("--decimal-{} to read it as {}", is_comma ? "comma" : "point",
                       *parse_number(field, is_comma ? ',' : '.'));
  };
  vrnn::fail("line ", ambiguous_row->line_number, ": ", quote_field(field), " is ambiguous: pass ",
             format_advice(has_point), ", or ", format_advice(!has_point));
}

}  // namespace

Observations parse_number_column(std::span<const Row> rows, size_t column_index, std::optional<char> decimal_separator,
                                 char delimiter) {
  constexpr double max_magnitude = 1e150;
  if (!decimal_separator) decimal_separator = infer_decimal_separator(rows, column_index, delimiter);
  Observations values;
  std::string_view unit;
  for (const Row& row : rows) {
    const std::string_view field = row.get_field(column_index);
    auto& value = values.emplace_back();
    if (is_missing_marker(field)) continue;
    const auto check_field = [&](bool is_valid, const auto&... reason) {
      if (is_valid) return;
      vrnn::fail("line ", row.line_number, ": ", quote_field(field), " in column ", column_index + 1, reason...);
    };
    value = parse_number(field, *decimal_separator);
    check_field(value.has_value(), " is not a finite number with the decimal separator '", *decimal_separator,
                "'; correct it, or leave it empty if it is missing");
    check_field(std::abs(*value) < max_magnitude, " exceeds the limit of 1e150");
    const std::string_view symbol = find_unit_symbol(field);
    if (unit.empty()) unit = symbol;
    check_field(symbol.empty() || symbol == unit, " has a different unit from the earlier values in ", unit);
  }
  return values;
}

}  // namespace forecast
