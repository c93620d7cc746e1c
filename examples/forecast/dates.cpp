#include "forecast/dates.hpp"

#include <algorithm>
#include <array>
#include <format>
#include <sstream>

namespace forecast {
namespace {

/// Parses a prefix of `text` into `value`, and returns the remaining suffix.
template <class Value, class... Offset>
std::optional<std::string_view> parse_prefix(std::string_view text, const std::string& pattern, Value& value,
                                             Offset&... offset) {
  std::istringstream stream{std::string(text)};
  if (!(stream >> chrono::parse(pattern, value, offset...))) return std::nullopt;
  return stream.eof() ? std::string_view() : text.substr(static_cast<size_t>(stream.tellg()));
}

std::optional<std::string_view> parse_time_prefix(std::string_view text, chrono::microseconds& time) {
  for (const char* pattern : {" %I:%M:%S %p", " %I:%M %p", " %H:%M:%S", " %H:%M"}) {
    if (const auto suffix = parse_prefix(text, pattern, time)) return suffix;
  }
  return std::nullopt;
}

/// Parses the date at the start of `text`. A period is represented by its first day.
std::optional<std::string_view> parse_date_prefix(std::string_view text, const DateFormat& format, TimePoint& time) {
  if (format.precision == Precision::day) return parse_prefix(text, format.pattern, time);
  if (format.precision == Precision::week) {
    if (parse_prefix(std::string(text) + "|1", format.pattern + "|%u", time) != "") return std::nullopt;
    return "";
  }
  chrono::year year{};
  chrono::year_month month{};
  if (format.precision == Precision::year) {
    if (parse_prefix(text, format.pattern, year) != "") return std::nullopt;
    month = year / chrono::January;
  } else if (parse_prefix(text, format.pattern, month) != "") {
    return std::nullopt;
  }
  if (format.precision == Precision::quarter)
    month = month.year() / chrono::month(3 * static_cast<unsigned>(month.month()) - 2);
  if (!month.ok()) return std::nullopt;
  time = chrono::sys_days(month / 1);
  return "";
}

/// %y reads 00 to 68 as 20xx. A year more than ten years ahead is taken to be in the previous century.
TimePoint correct_century(TimePoint time) {
  static const chrono::year max_year =
      chrono::year_month_day(chrono::floor<chrono::days>(chrono::system_clock::now())).year() + chrono::years(10);
  const chrono::sys_days day = chrono::floor<chrono::days>(time);
  const chrono::year_month_day date(day);
  if (date.year() <= max_year) return time;
  return chrono::sys_days(date - chrono::years(100)) + (time - day);
}

}  // namespace

const std::vector<DateFormat>& get_date_formats() {
  static const std::vector<DateFormat> all_formats = [] {
    std::vector<DateFormat> formats;
    // _ stands for a separator.
    const auto add_formats = [&](Precision precision, std::initializer_list<std::string_view> patterns) {
      for (const std::string_view pattern : patterns) {
        for (const char separator : std::string_view(pattern.contains('_') ? "-/. " : "-")) {
          formats.push_back({std::string(pattern), precision});
          std::ranges::replace(formats.back().pattern, '_', separator);
        }
      }
    };
    add_formats(Precision::day, {"%Y_%m_%d", "%d_%m_%Y", "%m_%d_%Y", "%d_%m_%y", "%m_%d_%y", "%y_%m_%d", "%d_%b_%Y",
                                 "%b_%d_%Y", "%Y_%b_%d", "%d_%b_%y", "%b %d, %Y", "%d. %b %Y", "%a, %d %b %Y",
                                 "%a %d %b %Y", "%a, %b %d, %Y", "%a %b %d %Y", "%Y年%m月%d日"});
    add_formats(Precision::week, {"%G-W%V", "%G W%V"});
    add_formats(Precision::month, {"%Y_%m", "%m_%Y", "%b_%Y", "%Y_%b", "%b_%y", "%b, %Y", "%YM%m", "%Y年%m月"});
    add_formats(Precision::quarter, {"%Y-Q%m", "%Y Q%m", "Q%1m %Y", "Q%m-%Y", "Q%m/%Y"});
    return formats;
  }();
  return all_formats;
}

DateFormat make_date_format(const std::string& pattern) {
  const auto has_specifier = [&](std::string_view letters) {
    return std::ranges::any_of(letters, [&](char letter) { return pattern.contains(std::string{'%', letter}); });
  };
  if (has_specifier("deFDjuwxc")) return {pattern, Precision::day};
  if (has_specifier("VUW")) return {pattern, Precision::week};
  if (has_specifier("mbBh")) return {pattern, pattern.contains("Q%m") ? Precision::quarter : Precision::month};
  return {pattern, Precision::year};
}

std::optional<Timestamp> parse_timestamp(std::string_view text, const DateFormat& format) {
  // %b accepts Sep and September, but not the British abbreviation.
  if (const size_t index = text.find("Sept"); index != text.npos && !text.contains("Septe"))
    return parse_timestamp(std::string(text).replace(index, 4, "September"), format);
  Timestamp timestamp;
  auto suffix = parse_date_prefix(text, format, timestamp.local);
  // %Y also accepts fewer than four digits, which would read 01-02-03 as the year 1.
  if (!suffix || timestamp.local < chrono::sys_days(chrono::year(1000) / 1 / 1)) return std::nullopt;
  if (format.pattern.contains("%y")) timestamp.local = correct_century(timestamp.local);
  if (suffix->empty()) return timestamp;

  if (suffix->find_first_of("T ,") != 0) return std::nullopt;
  chrono::microseconds time_of_day{};
  suffix = parse_time_prefix(suffix->substr(1), time_of_day);
  if (!suffix) return std::nullopt;
  timestamp.local += time_of_day;
  if (suffix->empty()) return timestamp;

  chrono::minutes offset{};
  chrono::year unused_year{};  // %z cannot be parsed without a value
  const bool is_utc = std::ranges::contains(std::array<std::string_view, 3>{"Z", " UTC", " GMT"}, *suffix);
  const std::string offset_text = std::format("2000 {}", *suffix);
  if (!is_utc && parse_prefix(offset_text, "%Y %Ez", unused_year, offset) != "" &&
      parse_prefix(offset_text, "%Y %z", unused_year, offset) != "")
    return std::nullopt;
  timestamp.utc_offset = offset;
  return timestamp;
}

std::optional<chrono::microseconds> parse_time_of_day(std::string_view text) {
  chrono::microseconds time{};
  if (parse_time_prefix(text, time) != "") return std::nullopt;
  return time;
}

}  // namespace forecast
