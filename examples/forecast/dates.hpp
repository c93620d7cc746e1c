#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

namespace forecast {

namespace chrono = std::chrono;

using TimePoint = chrono::sys_time<chrono::microseconds>;

struct Timestamp {
  TimePoint local;  ///< as written, without its UTC offset
  std::optional<chrono::minutes> utc_offset{};

  bool operator==(const Timestamp&) const = default;
};

/// The smallest unit that a date format spells.
enum class Precision { year, quarter, month, week, day };

struct DateFormat {
  std::string pattern;  ///< for std::chrono::parse; a quarter is read by %m
  Precision precision = Precision::day;
};

/// The formats that are tried when the user gives none.
const std::vector<DateFormat>& get_date_formats();

/// The format of a user's `pattern`, with the precision that its conversion specifiers imply.
DateFormat make_date_format(const std::string& pattern);

/// Reads the whole of `text`: a date in `format`, then optionally a time of day and a UTC offset.
std::optional<Timestamp> parse_timestamp(std::string_view text, const DateFormat& format);

/// Reads the whole of `text` as a time of day, such as 13:30 or 1:30:15 PM.
std::optional<chrono::microseconds> parse_time_of_day(std::string_view text);

}  // namespace forecast
