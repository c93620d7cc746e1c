#include "forecast/time_column.hpp"

#include <format>
#include <ranges>
#include <set>
#include <vrnn/core/error.hpp>

#include "forecast/numbers.hpp"

namespace forecast {
namespace {

std::optional<double> parse_numeric_time(std::string_view text) {
  return parse_number(text, text.contains(',') ? ',' : '.');
}

template <class Predicate>
bool holds_for_most(std::span<const Row> sample, Predicate predicate) {
  return 2 * std::ranges::count_if(sample, predicate) > std::ssize(sample);
}

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::contains(names, fold_case(name));
}

bool is_date_name(std::string_view name) {
  return is_one_of(name, {"date", "datum", "fecha", "datetime", "timestamp", "ds"});
}

std::optional<size_t> find_name(std::span<const std::string> names, std::string_view folded_name) {
  const auto match = std::ranges::find(names, folded_name, fold_case);
  if (match == names.end()) return std::nullopt;
  return static_cast<size_t>(match - names.begin());
}

/// Times of day wrap at midnight, so they cannot order the rows, but they can show that the order is reversed.
bool has_descending_clock_times(std::span<const Row> sample, size_t index) {
  size_t descent_count = 0;
  for (const auto& [first, second] : sample | std::views::pairwise) {
    const auto first_time = parse_time_of_day(first.get_field(index));
    const auto second_time = parse_time_of_day(second.get_field(index));
    if (first_time && second_time && *second_time < *first_time) ++descent_count;
  }
  return 4 * descent_count > 3 * sample.size();
}

bool has_year(std::string_view text) {
  return std::ranges::any_of(text | std::views::slide(4), [](auto window) {
    const std::string_view digits(window);
    return is_digits(digits) && (digits.starts_with("19") || digits.starts_with("20"));
  });
}

}  // namespace

bool is_time_name(std::string_view name) {
  return is_date_name(name) || is_one_of(name, {"time", "t", "period", "step", "index", "epoch", "year", "quarter",
                                                "month", "week", "day", "hour", "minute", "second"});
}

TimeColumn::TimeColumn(std::vector<size_t> indices, std::string separators)
    : indices_(std::move(indices)), separators_(std::move(separators)) {}

std::string TimeColumn::get_text(const Row& row) const {
  std::string text(row.get_field(indices_[0]));
  for (size_t i = 1; i < indices_.size(); ++i) text += separators_[i - 1] + std::string(row.get_field(indices_[i]));
  return text;
}

size_t TimeColumn::count_distinct(std::span<const Row> sample) const {
  std::set<std::string> texts;
  for (const Row& row : sample) texts.insert(get_text(row));
  return texts.size();
}

std::vector<TimeColumn::Parser> TimeColumn::make_parsers(std::span<const DateFormat> formats) {
  std::vector<Parser> parsers;
  for (const DateFormat& format : formats)
    parsers.push_back({format, [format](std::string_view text) { return parse_timestamp(text, format); }});
  return parsers;
}

/// Dates that are written as one number. The ranges do not overlap.
std::vector<TimeColumn::Parser> TimeColumn::make_number_parsers(bool is_date_column) {
  std::vector<Parser> parsers;
  const auto add_compact_format = [&](const std::string& pattern, size_t digit_count) {
    const DateFormat format = make_date_format(pattern);
    parsers.push_back({format, [=](std::string_view text) -> std::optional<Timestamp> {
                         if (text.size() != digit_count || text < "18" || text > "22") return std::nullopt;
                         return parse_timestamp(text, format);
                       }});
  };
  const auto add_epoch_format = [&](TimePoint epoch, chrono::milliseconds unit, double min_count, double max_count) {
    parsers.push_back({{}, [=](std::string_view text) -> std::optional<Timestamp> {
                         const double count = parse_numeric_time(text).value_or(0);
                         if (count < min_count || count > max_count) return std::nullopt;
                         // A serial number has too few digits for more than seconds.
                         if (unit == chrono::days(1))
                           return Timestamp{epoch + chrono::round<chrono::seconds>(count * unit)};
                         return Timestamp{epoch + chrono::round<chrono::milliseconds>(count * unit),
                                          chrono::minutes(0)};
                       }});
  };
  add_compact_format("%Y%m%d", 8);
  add_compact_format("%Y%m", 6);
  add_epoch_format({}, chrono::seconds(1), 3e8, 4e9);
  add_epoch_format({}, chrono::milliseconds(1), 3e11, 4e12);
  if (is_date_column) add_epoch_format(chrono::sys_days(chrono::year(1899) / 12 / 30), chrono::days(1), 1e4, 8e4);
  return parsers;
}

/// Keeps the candidates that read most of the sample, and returns whether there are any.
bool TimeColumn::select_parsers(std::span<const Parser> candidates, std::span<const Row> sample) {
  if (!holds_for_most(sample, [&](const Row& row) { return has_digit(get_text(row)); })) return false;
  std::vector<std::pair<std::ptrdiff_t, const Parser*>> matches;
  for (const Parser& parser : candidates) {
    const auto count = std::ranges::count_if(sample, [&](const Row& row) { return !!parser.parse(get_text(row)); });
    if (2 * count > std::ssize(sample)) matches.emplace_back(-count, &parser);
  }
  std::ranges::sort(matches);
  for (const Parser* parser : matches | std::views::values) parsers_.push_back(*parser);
  return !parsers_.empty();
}

/// Appends a separate column of times of day, or columns of hours and minutes.
void TimeColumn::append_time_of_day(std::span<const std::string> names, std::span<const Row> sample,
                                    size_t value_index) {
  const auto try_columns = [&](std::initializer_list<std::optional<size_t>> indices, std::string_view separators) {
    TimeColumn combined(indices_, separators_ + std::string(separators));
    for (const auto& index : indices) {
      if (!index || *index == value_index) return false;
      combined.indices_.push_back(*index);
    }
    std::vector<Parser> candidates = parsers_;
    if (indices.size() == 1 && is_digits(sample[0].get_field(combined.indices_.back()))) {
      for (Parser& parser : candidates)
        parser.parse = [parse = parser.parse](std::string_view text) { return parse(std::string(text) + ":00"); };
    }
    if (!combined.select_parsers(candidates, sample)) return false;
    *this = std::move(combined);
    return true;
  };
  const auto hour_index = find_name(names, "hour");
  if (try_columns({hour_index, find_name(names, "minute")}, " :") || try_columns({hour_index}, " ")) return;
  for (size_t index = 0; index < sample[0].fields.size(); ++index) {
    const auto is_time_of_day = [&](const Row& row) { return parse_time_of_day(row.get_field(index)).has_value(); };
    if (holds_for_most(sample, is_time_of_day) && try_columns({index}, " ")) return;
  }
}

std::optional<TimeColumn> TimeColumn::detect_column(std::span<const std::string> names, std::span<const Row> sample,
                                                    size_t value_index, std::optional<size_t> chosen_index,
                                                    const std::string& date_pattern) {
  const auto get_name = [&](size_t index) { return index < names.size() ? std::string_view(names[index]) : ""; };
  const std::vector<Parser> date_parsers =
      date_pattern.empty() ? make_parsers(get_date_formats()) : make_parsers({{make_date_format(date_pattern)}});
  std::vector<TimeColumn> calendar_columns, numeric_columns;
  std::optional<size_t> unreadable_index, descending_index;
  for (size_t index = 0; index < sample[0].fields.size(); ++index) {
    if (index == value_index || index != chosen_index.value_or(index)) continue;
    const std::string_view name = get_name(index);
    const bool is_named = chosen_index || is_time_name(name), is_likely = is_named || index == 0;
    const auto holds_for_fields = [&](auto predicate) {
      return holds_for_most(sample, [&](const Row& row) { return predicate(row.get_field(index)); });
    };
    TimeColumn column({index}, "");
    const bool is_numeric = date_pattern.empty() && holds_for_fields(is_number);
    if (!is_numeric) {
      if (column.select_parsers(date_parsers, sample)) {
        calendar_columns.push_back(column);
      } else if (!unreadable_index && (chosen_index || (is_date_name(name) && holds_for_fields(has_digit)) ||
                                       (is_likely && holds_for_fields(has_year)))) {
        unreadable_index = index;
      } else if (is_likely && has_descending_clock_times(sample, index)) {
        descending_index = index;
      }
      continue;
    }
    if (!is_likely) continue;
    // An unnamed column may be a measurement, so it must hold compact dates, or years that are distinct or sorted.
    const auto get_number = [&](const Row& row) { return parse_numeric_time(row.get_field(index)).value_or(0); };
    const bool is_year_column =
        holds_for_most(sample, [&](const Row& row) { return get_number(row) >= 1700 && get_number(row) < 2200; }) &&
        column.count_distinct(sample) > 1 &&
        (std::ranges::is_sorted(sample, {}, get_number) || std::ranges::is_sorted(sample, std::greater(), get_number) ||
         (column.count_distinct(sample) == sample.size() && holds_for_fields(is_digits)));
    std::vector<Parser> number_parsers = make_number_parsers(chosen_index || is_date_name(name));
    if (!is_named) std::erase_if(number_parsers, [](const Parser& parser) { return parser.format.pattern.empty(); });
    if (column.select_parsers(number_parsers, sample)) {
      calendar_columns.push_back(column);
    } else if (is_named || is_year_column) {
      numeric_columns.push_back(column);
    }
  }

  const auto add_combined_column = [&](std::initializer_list<std::string_view> part_names,
                                       std::initializer_list<DateFormat> formats) {
    TimeColumn column({}, std::string(part_names.size() - 1, '-'));
    for (const std::string_view part_name : part_names) {
      const auto index = find_name(names, part_name);
      if (!index || *index == value_index) return;
      column.indices_.push_back(*index);
    }
    if (column.select_parsers(make_parsers(formats), sample)) calendar_columns.push_back(column);
  };
  if (!chosen_index && date_pattern.empty()) {
    add_combined_column({"year", "quarter"}, {{"%Y-%m", Precision::quarter}, {"%Y-Q%m", Precision::quarter}});
    add_combined_column({"year", "month"}, {{"%Y-%m", Precision::month}, {"%Y-%b", Precision::month}});
    add_combined_column({"year", "week"}, {{"%G-%V", Precision::week}});
    add_combined_column({"year", "month", "day"}, {{"%Y-%m-%d"}, {"%Y-%b-%d"}});
  }

  // Among several candidates, the one with the most distinct values is the finest; ties go to the first.
  const auto count_values = [&](const TimeColumn& column) { return column.count_distinct(sample); };
  if (!calendar_columns.empty()) {
    TimeColumn column = *std::ranges::max_element(calendar_columns, {}, count_values);
    if (count_values(column) < sample.size()) column.append_time_of_day(names, sample, value_index);
    return column;
  }
  if (unreadable_index) {
    vrnn::fail("line ", sample[0].line_number, ": cannot read ", quote_field(sample[0].get_field(*unreadable_index)),
               " in column ", *unreadable_index + 1,
               " as a date. Pass its --date-format, or --time-column none to use the rows in file order");
  }
  vrnn::require(date_pattern.empty(), "no column has dates in the --date-format ", date_pattern);
  if (!numeric_columns.empty()) return *std::ranges::max_element(numeric_columns, {}, count_values);
  vrnn::require(!descending_index, "the times of day in column ", descending_index.value_or(0) + 1,
                " descend and have no dates; add dates, or sort the rows oldest first");
  return std::nullopt;
}

bool TimeColumn::has_time(const Row& row) const {
  const std::string text = get_text(row);
  if (parsers_.empty()) return parse_numeric_time(text).has_value();
  return std::ranges::any_of(parsers_, [&](const Parser& parser) { return parser.parse(text).has_value(); });
}

void TimeColumn::require_time(const Row& row) const {
  if (has_time(row)) return;
  vrnn::fail("line ", row.line_number, ": ", quote_field(get_text(row)), " in column ", get_index() + 1,
             " is not a valid time in the format of the other rows; correct or remove the row");
}

TimeAxis TimeColumn::make_axis(std::span<const Row> rows, size_t horizon) const {
  std::vector<TimeSource> sources;
  for (const Row& row : rows) sources.push_back({row.line_number, get_text(row)});
  if (parsers_.empty()) {
    std::vector<double> times;
    times.reserve(sources.size());
    for (const TimeSource& source : sources) times.push_back(*parse_numeric_time(source.text));
    return make_numeric_axis(times, sources, horizon);
  }

  // A format is valid if it reads every row and gives an even grid: 01/02/2024 to 01/12/2024 and on are months.
  std::optional<TimeAxis> result;
  std::string result_pattern, parse_error, axis_error;
  for (const Parser& parser : parsers_) {
    std::vector<Timestamp> timestamps;
    for (const auto& [line_number, text] : sources) {
      const auto timestamp = parser.parse(text);
      if (!timestamp) break;
      timestamps.push_back(*timestamp);
    }
    if (timestamps.size() < sources.size()) {
      const auto& [line_number, text] = sources[timestamps.size()];
      if (parse_error.empty())
        parse_error = std::format("line {}: {} is not in the date format of the other rows, {}", line_number,
                                  quote_field(text), parser.format.pattern);
      continue;
    }
    TimeAxis axis;
    try {
      axis = make_calendar_axis(timestamps, parser.format.precision, sources, horizon);
    } catch (const vrnn::Error& error) {
      if (axis_error.empty()) axis_error = error.what();
      continue;
    }
    for (size_t i = 0; result && i < rows.size(); ++i) {
      const std::string &first = result->labels[result->indices[i]], &second = axis.labels[axis.indices[i]];
      if (first == second) continue;
      vrnn::fail(std::format(
          "line {}: the date {} is ambiguous: pass --date-format '{}' to read it as {}, or "
          "--date-format '{}' to read it as {}",
          sources[i].line_number, quote_field(sources[i].text), result_pattern, first, parser.format.pattern, second));
    }
    result = std::move(axis);
    result_pattern = parser.format.pattern;
  }
  vrnn::require(result.has_value(), axis_error.empty() ? parse_error : axis_error);
  return std::move(*result);
}

}  // namespace forecast
