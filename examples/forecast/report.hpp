#pragma once

#include <format>

#include "forecast/forecaster.hpp"
#include "forecast/series.hpp"

namespace forecast {

/// Formats `value` with at least seven significant digits, and enough to show three digits of `resolution`.
inline std::string format_value(double value, double resolution) {
  double digit_count = 7;
  if (value != 0 && resolution > 0) {
    const double exponent = std::floor(std::log10(std::abs(value)));
    digit_count = std::max(digit_count, exponent - std::floor(std::log10(resolution)) + 3);
    if (exponent < 15) digit_count = std::max(digit_count, exponent + 1);  // avoids an exponent
  }
  return std::format("{:.{}g}", value, static_cast<int>(std::min(digit_count, 17.0)));
}

inline std::string format_report(const Series& series, const Result& result) {
  const size_t step_count = series.values.size(), observed_count = get_magnitudes(series.values).size();
  std::string text = std::format("Read {} values", observed_count);
  if (series.has_times) {
    text += std::format(" from {} to {}", series.labels[0], series.labels[step_count - 1]);
  } else {
    text += " in file order, without a time column";
  }
  if (observed_count < step_count) text += std::format("; {} missing", step_count - observed_count);
  text += ".\n";
  constexpr size_t max_listed_count = 10;
  for (const size_t index : std::span(result.outliers).first(std::min(result.outliers.size(), max_listed_count)))
    text += std::format("Outlier treated as missing: {} at {}.\n", *series.values[index], series.labels[index]);
  if (result.outliers.size() > max_listed_count)
    text += std::format("{} more outliers are listed by --json.\n", result.outliers.size() - max_listed_count);
  text += std::format(
      "On the last fifth: RMSE {:.4g}, against {:.4g} for repeating the last value; {:.1f}% inside the interval.\n\n",
      result.rmse, result.baseline_rmse, 100 * result.coverage);

  const size_t label_width = std::max<size_t>(series.labels.back().size(), 4);
  text += std::format("{:>5}  {:<{}} {:>14} {:>32}\n", "ahead", series.has_times ? "time" : "row", label_width,
                      "forecast", "90% interval");
  for (size_t lead_index = 0; lead_index < result.future.size(); ++lead_index) {
    const auto& [mean, lower, upper] = result.future[lead_index];
    text += std::format("{:5}  {:<{}} {:>14} {:>14} to {:>14}\n", lead_index + 1,
                        series.labels[step_count + lead_index], label_width, format_value(mean, upper - lower),
                        format_value(lower, upper - lower), format_value(upper, upper - lower));
  }
  return text;
}

}  // namespace forecast
