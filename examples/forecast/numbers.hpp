#pragma once

#include "forecast/csv.hpp"
#include "forecast/statistics.hpp"

namespace forecast {

/// Whether `field` is empty or a marker such as NA.
bool is_missing_marker(std::string_view field);

/// A finite number with the decimal separator '.' or ','. The other one, a space or an apostrophe may group thousands.
std::optional<double> parse_number(std::string_view field, char decimal_separator);

/// Whether `field` is a number with either decimal separator.
bool is_number(std::string_view field);

/// One value per row. Without `decimal_separator`, it is inferred from the whole column. Throws vrnn::Error, with the
/// line, if a field is not a number or the column is ambiguous.
Observations parse_number_column(std::span<const Row> rows, size_t column_index, std::optional<char> decimal_separator,
                                 char delimiter);

}  // namespace forecast
