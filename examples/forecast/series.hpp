#pragma once

#include <filesystem>
#include <string>

#include "forecast/statistics.hpp"

namespace forecast {

/// Whatever is empty, apart from `column`, is inferred from the file.
struct CsvOptions {
  std::string column;       ///< a name in the header, or a number from 1
  std::string time_column;  ///< likewise, or "none" to use the rows in file order
  std::string date_format;  ///< a pattern for std::chrono::parse
  std::optional<char> delimiter, decimal_separator;
};

struct Series {
  std::string name;
  bool has_times = false;           ///< if not, the values are in file order and the labels count from 1
  Observations values;              ///< evenly spaced, oldest first; the first and the last are observed
  std::vector<std::string> labels;  ///< one per value, then one per forecast step
};

/// Reads one column of a CSV file, with labels for `horizon` further steps. Throws vrnn::Error, which names the line,
/// for anything that is malformed or ambiguous.
Series read_series(const std::filesystem::path& path, const CsvOptions& options, size_t horizon);

}  // namespace forecast
