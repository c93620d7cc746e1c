#pragma once

#include <functional>

#include "forecast/csv.hpp"
#include "forecast/time_axis.hpp"

namespace forecast {

/// Whether `name`, in any letter case, is a usual name of a time column.
bool is_time_name(std::string_view name);

/// The column, or the combination of columns, that gives each row's time.
class TimeColumn {
 public:
  /// Finds the time in a `sample` of data rows, among all columns but `value_index`, or in column `chosen_index`.
  /// `names` may be empty, and so may `date_pattern`. Returns nullopt if the table has no time column, and throws
  /// vrnn::Error if it has one that cannot be read.
  static std::optional<TimeColumn> detect_column(std::span<const std::string> names, std::span<const Row> sample,
                                                 size_t value_index, std::optional<size_t> chosen_index,
                                                 const std::string& date_pattern);

  [[nodiscard]] size_t get_index() const { return indices_[0]; }

  /// Whether the time of `row` can be read.
  [[nodiscard]] bool has_time(const Row& row) const;

  /// Throws vrnn::Error that names the line, unless the time of `row` can be read.
  void require_time(const Row& row) const;

  /// Reads every row in one format. Throws vrnn::Error if no format, or several with different results, give an axis.
  [[nodiscard]] TimeAxis make_axis(std::span<const Row> rows, size_t horizon) const;

 private:
  struct Parser {
    DateFormat format;
    std::function<std::optional<Timestamp>(std::string_view)> parse;
  };

  TimeColumn(std::vector<size_t> indices, std::string separators);
  static std::vector<Parser> make_parsers(std::span<const DateFormat> formats);
  static std::vector<Parser> make_number_parsers(bool is_date_column);
  bool select_parsers(std::span<const Parser> candidates, std::span<const Row> sample);
  void append_time_of_day(std::span<const std::string> names, std::span<const Row> sample, size_t value_index);
  [[nodiscard]] std::string get_text(const Row& row) const;
  [[nodiscard]] size_t count_distinct(std::span<const Row> sample) const;

  std::vector<size_t> indices_;
  std::string separators_;       ///< one character between each two fields
  std::vector<Parser> parsers_;  ///< the formats that fit the sample, best first; empty for plain numbers
};

}  // namespace forecast
