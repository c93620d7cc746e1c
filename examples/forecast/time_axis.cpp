#include "forecast/time_axis.hpp"

#include <format>
#include <map>
#include <numeric>
#include <set>
#include <vrnn/core/error.hpp>

#include "forecast/csv.hpp"
#include "forecast/statistics.hpp"

namespace forecast {
namespace {

/// The observations in time order, each at a whole number of steps (its tick) from the first.
class Grid {
 public:
  /// `times` are in any unit. A `step` of 0 is inferred from the intervals.
  Grid(std::span<const double> times, std::span<const TimeSource> sources, double step)
      : sources_(sources), order_(times.size()), step_(step) {
    std::ranges::iota(order_, size_t{0});
    std::ranges::stable_sort(order_, {}, [&](size_t index) { return times[index]; });
    std::vector<double> intervals;
    for (size_t rank = 1; rank < order_.size(); ++rank) {
      intervals.push_back(times[order_[rank]] - times[order_[rank - 1]]);
      if (intervals.back() > 0) continue;
      vrnn::fail("a time is repeated: ", describe_interval(rank),
                 ". Keep one row per time, or pass --time-column none to use the rows in file order");
    }
    if (step_ == 0) step_ = infer_step(intervals);

    // Rounding each interval, not each time, keeps clock jitter from accumulating.
    constexpr double max_jitter = 0.3, max_checked_ratio = 10, max_tick = 20'000'000;
    for (size_t rank = 1; rank < order_.size(); ++rank) {
      const double ratio = intervals[rank - 1] / step_, tick_count = std::round(ratio);
      if (tick_count < 1 || (ratio < max_checked_ratio && std::abs(ratio - tick_count) > max_jitter)) {
        vrnn::fail("the times are not evenly spaced: ", describe_interval(rank),
                   std::format(" are {:.3g} steps apart.", ratio),
                   " Resample the series, or pass --time-column none to use the rows in file order");
      }
      if (static_cast<double>(ticks_.back()) + tick_count > max_tick) fail_on_gap(rank);
      is_exact_ &= ratio == tick_count;
      ticks_.push_back(ticks_.back() + static_cast<size_t>(tick_count));
    }
  }

  [[nodiscard]] double get_step() const { return step_; }

  /// Whether every interval is an exact multiple of the step.
  [[nodiscard]] bool is_exact() const { return is_exact_; }

  /// `is_active(observation_index, tick_offset)` and `format_label`, with the same parameters, describe the time
  /// `tick_offset` steps after an observation. Inactive ticks get no index.
  template <class IsActive, class FormatLabel>
  [[nodiscard]] TimeAxis make_axis(size_t horizon, IsActive is_active, FormatLabel format_label) const {
    TimeAxis axis{std::vector<size_t>(order_.size()), {}};
    size_t longest_gap = 0, longest_gap_rank = 1;
    for (size_t rank = 0; rank + 1 < order_.size(); ++rank) {
      const size_t first_index = axis.labels.size();
      axis.indices[order_[rank]] = first_index;
      for (size_t offset = 0; offset < ticks_[rank + 1] - ticks_[rank]; ++offset) {
        if (is_active(order_[rank], offset)) axis.labels.push_back(format_label(order_[rank], offset));
        if (axis.labels.size() >= 2 * order_.size()) break;
      }
      if (ticks_[rank + 1] - ticks_[rank] > longest_gap) {
        longest_gap = ticks_[rank + 1] - ticks_[rank];
        longest_gap_rank = rank + 1;
      }
    }
    if (axis.labels.size() >= 2 * order_.size()) fail_on_gap(longest_gap_rank);
    axis.indices[order_.back()] = axis.labels.size();
    const size_t label_count = axis.labels.size() + 1 + horizon;
    for (size_t offset = 0; axis.labels.size() < label_count; ++offset) {
      if (is_active(order_.back(), offset)) axis.labels.push_back(format_label(order_.back(), offset));
    }
    return axis;
  }

 private:
  /// The median of the intervals that span no gap.
  static double infer_step(std::vector<double> intervals) {
    const double max_interval = 1.5 * get_quantile(intervals, 0.25);
    std::erase_if(intervals, [&](double interval) { return interval > max_interval; });
    return get_median(std::move(intervals));
  }

  [[nodiscard]] std::string describe_interval(size_t rank) const {
    const TimeSource &first = sources_[order_[rank - 1]], &second = sources_[order_[rank]];
    return std::format("{} on line {} and {} on line {}", quote_field(first.text), first.line_number,
                       quote_field(second.text), second.line_number);
  }

  [[noreturn]] void fail_on_gap(size_t rank) const {
    vrnn::fail("more than half of the time steps have no value; the longest gap is between ", describe_interval(rank),
               ". Correct the times, or remove the rows on one side of the gap");
  }

  std::span<const TimeSource> sources_;
  std::vector<size_t> order_, ticks_{0};
  double step_;
  bool is_exact_ = true;
};

bool is_always_active(size_t /*observation_index*/, size_t /*tick_offset*/) { return true; }

chrono::sys_days get_day(TimePoint time) { return chrono::floor<chrono::days>(time); }
chrono::microseconds get_time_of_day(TimePoint time) { return time - get_day(time); }
unsigned get_weekday(TimePoint time) { return chrono::weekday(get_day(time)).c_encoding(); }

/// A grid of calendar months. Steps without an observation are labelled with the most common day of the month.
TimeAxis make_month_axis(std::span<const TimePoint> times, Precision precision, std::span<const TimeSource> sources,
                         size_t horizon) {
  constexpr chrono::day last_day(31);
  std::vector<chrono::year_month_day> dates;
  std::vector<double> month_numbers;
  std::map<chrono::day, size_t> day_counts;
  for (const TimePoint time : times) {
    const chrono::year_month_day date = dates.emplace_back(get_day(time));
    month_numbers.push_back(12.0 * static_cast<int>(date.year()) + static_cast<unsigned>(date.month()));
    ++day_counts[date.day()];
    if (date.day() != last_day && date == date.year() / date.month() / chrono::last) ++day_counts[last_day];
  }
  const chrono::day usual_day =
      std::ranges::max_element(day_counts, {}, [](const auto& entry) { return entry.second; })->first;
  const Grid grid(month_numbers, sources, 0);
  return grid.make_axis(horizon, is_always_active, [&](size_t index, size_t offset) {
    const chrono::year_month month = dates[index].year() / dates[index].month() +
                                     chrono::months(std::lround(grid.get_step() * static_cast<double>(offset)));
    if (precision == Precision::year) return std::format("{:%Y}", month);
    if (precision == Precision::quarter)
      return std::format("{:%Y}-Q{}", month, (static_cast<unsigned>(month.month()) + 2) / 3);
    if (precision == Precision::month) return std::format("{:%Y-%m}", month);
    if (offset == 0) return std::format("{:%F}", dates[index]);
    return std::format("{:%F}", month / std::min(usual_day, (month / chrono::last).day()));
  });
}

/// A grid of whole days, without the weekdays that never occur.
TimeAxis make_day_axis(std::span<const TimePoint> times, Precision precision, std::span<const TimeSource> sources,
                       size_t horizon) {
  std::vector<double> day_numbers;
  std::set<unsigned> weekdays;
  chrono::days::rep common_divisor = 0;
  for (const TimePoint time : times) {
    day_numbers.push_back(static_cast<double>(get_day(time).time_since_epoch().count()));
    weekdays.insert(get_weekday(time));
    common_divisor = std::gcd(common_divisor, (get_day(time) - get_day(times[0])).count());
  }
  // With at least two observations a week the step is the common divisor, as in a Monday, Wednesday, Friday series.
  // Longer steps are inferred, and tolerate a date that a holiday has moved.
  const auto [first_day, last_day] = std::ranges::minmax(day_numbers);
  const double mean_interval = (last_day - first_day) / static_cast<double>(times.size() - 1);
  const Grid grid(day_numbers, sources, mean_interval < 5 ? static_cast<double>(common_divisor) : 0);
  const auto get_date = [&](size_t index, size_t offset) {
    return get_day(times[index]) + chrono::days(std::lround(grid.get_step() * static_cast<double>(offset)));
  };
  const auto is_active = [&](size_t index, size_t offset) {
    return grid.get_step() > 1 || weekdays.contains(get_weekday(get_date(index, offset)));
  };
  return grid.make_axis(horizon, is_active, [&](size_t index, size_t offset) {
    if (precision == Precision::week) return std::format("{:%G-W%V}", get_date(index, offset));
    return std::format("{:%F}", get_date(index, offset));
  });
}

/// A grid with a step below one day, without the weekdays and the times of day that never occur.
TimeAxis make_clock_axis(std::span<const Timestamp> timestamps, std::span<const TimeSource> sources, size_t horizon) {
  std::vector<double> instants;
  std::set<unsigned> weekdays;
  std::set<chrono::microseconds> times_of_day;
  bool has_fraction = false;
  for (const auto& [local, utc_offset] : timestamps) {
    const chrono::microseconds elapsed = local - utc_offset.value_or(chrono::minutes(0)) - timestamps[0].local;
    instants.push_back(static_cast<double>(elapsed.count()));
    weekdays.insert(get_weekday(local));
    times_of_day.insert(get_time_of_day(local));
    has_fraction |= local != chrono::floor<chrono::seconds>(local);
  }
  const Grid grid(instants, sources, 0);
  const chrono::microseconds step(std::llround(grid.get_step()));
  const auto [first, last] = std::ranges::minmax(timestamps, {}, &Timestamp::local);
  // A schedule is inferred only after it has repeated.
  const bool skips_weekdays = last.local - first.local >= chrono::weeks(2);
  const bool skips_hours = last.local - first.local >= chrono::days(3) && grid.is_exact() &&
                           chrono::days(1) % step == chrono::microseconds(0);
  const auto get_time = [&](size_t index, size_t offset) {
    return timestamps[index].local + step * static_cast<chrono::microseconds::rep>(offset);
  };
  const auto is_active = [&](size_t index, size_t offset) {
    const TimePoint time = get_time(index, offset);
    return (!skips_weekdays || weekdays.contains(get_weekday(time))) &&
           (!skips_hours || times_of_day.contains(get_time_of_day(time)));
  };
  return grid.make_axis(horizon, is_active, [&](size_t index, size_t offset) {
    const TimePoint time = get_time(index, offset);
    std::string label =
        has_fraction ? std::format("{:%F %T}", time) : std::format("{:%F %T}", chrono::floor<chrono::seconds>(time));
    if (const auto& utc_offset = timestamps[index].utc_offset)
      label += std::format("{}{:%R}", utc_offset->count() < 0 ? '-' : '+', chrono::abs(*utc_offset));
    return label;
  });
}

}  // namespace

TimeAxis make_calendar_axis(std::span<const Timestamp> timestamps, Precision precision,
                            std::span<const TimeSource> sources, size_t horizon) {
  std::vector<TimePoint> times(timestamps.size());
  std::ranges::transform(timestamps, times.begin(), &Timestamp::local);
  std::vector<TimePoint> sorted_times = times;
  std::ranges::sort(sorted_times);
  std::vector<double> day_intervals;
  for (size_t i = 1; i < sorted_times.size(); ++i) {
    const chrono::duration<double, chrono::days::period> interval = sorted_times[i] - sorted_times[i - 1];
    if (interval.count() > 0) day_intervals.push_back(interval.count());
  }
  // Daily steps use the local date, which daylight saving time and the time of a reading do not affect. That fails if
  // two readings share a date, as with jitter around midnight, or if the step is a fraction such as 36 hours.
  const double short_interval = get_quantile(day_intervals, 0.25);
  const bool shares_date = std::ranges::adjacent_find(sorted_times, [](TimePoint first, TimePoint second) {
                             return first != second && get_day(first) == get_day(second);
                           }) != sorted_times.end();
  const bool has_fractional_step =
      short_interval != std::round(short_interval) && short_interval == get_median(day_intervals);
  if (shares_date || has_fractional_step) return make_clock_axis(timestamps, sources, horizon);
  const bool has_fixed_step = std::ranges::all_of(day_intervals, [&](double interval) {
    return std::fmod(std::round(interval), std::max(std::round(short_interval), 1.0)) == 0;
  });
  if (precision <= Precision::month || (short_interval >= 27 && !has_fixed_step && precision != Precision::week))
    return make_month_axis(times, precision, sources, horizon);
  return make_day_axis(times, precision, sources, horizon);
}

TimeAxis make_numeric_axis(std::span<const double> times, std::span<const TimeSource> sources, size_t horizon) {
  const Grid grid(times, sources, 0);
  return grid.make_axis(horizon, is_always_active, [&](size_t index, size_t offset) {
    const double time = times[index] + grid.get_step() * static_cast<double>(offset);
    // Twelve digits hide the rounding error of a fractional step.
    return time == std::round(time) ? std::format("{:.0f}", time) : std::format("{:.12g}", time);
  });
}

}  // namespace forecast
