#pragma once

#include <cstddef>
#include <span>

#include "forecast/dates.hpp"

namespace forecast {

using std::size_t;

inline constexpr size_t max_step_count = 200'000;

/// An evenly spaced grid from the first observation to `horizon` steps after the last.
struct TimeAxis {
  std::vector<size_t> indices;      ///< the grid index of each observation, in the order of the input
  std::vector<std::string> labels;  ///< one per grid index

  bool operator==(const TimeAxis&) const = default;
};

/// Where a time was read, for error messages.
struct TimeSource {
  size_t line_number;
  std::string text;
};

/// Infers the step, and the weekdays and times of day that the series skips. Takes two or more `timestamps` in any
/// order. Throws vrnn::Error if one is repeated, if they are unevenly spaced, or if most steps are missing.
TimeAxis make_calendar_axis(std::span<const Timestamp> timestamps, Precision precision,
                            std::span<const TimeSource> sources, size_t horizon);

/// The same for plain numbers, such as years or seconds.
TimeAxis make_numeric_axis(std::span<const double> times, std::span<const TimeSource> sources, size_t horizon);

}  // namespace forecast
