#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace forecast {

using std::size_t;

struct Row {
  size_t line_number = 1;
  std::vector<std::string> fields{};

  /// Empty beyond the last field.
  [[nodiscard]] std::string_view get_field(size_t index) const {
    return index < fields.size() ? std::string_view(fields[index]) : std::string_view();
  }
  [[nodiscard]] bool is_blank() const { return std::ranges::all_of(fields, &std::string::empty); }
};

/// Splits `text` into rows, blank ones included. Throws vrnn::Error on a misplaced quotation mark.
std::vector<Row> parse_csv(std::string_view text, char delimiter);

/// The delimiter that a leading `sep=` line declares; else one that yields a field `column_name`; else the one that
/// yields the longest run of rows with equal field counts.
char detect_delimiter(std::string_view text, std::string_view column_name);

/// Lower-cases ASCII letters.
std::string fold_case(std::string_view text);

/// `field` in quotation marks, truncated for an error message.
std::string quote_field(std::string_view field);

inline bool is_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == text.npos;
}
inline bool has_digit(std::string_view text) { return text.find_first_of("0123456789") != text.npos; }

}  // namespace forecast
