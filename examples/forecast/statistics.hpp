#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

namespace forecast {

using std::size_t;

/// One element per time step; `nullopt` is a missing value.
using Observations = std::vector<std::optional<double>>;

/// The nearest-rank quantile at `level` in [0, 1], or 0 if `values` is empty.
inline double get_quantile(std::vector<double> values, double level) {
  if (values.empty()) return 0;
  const auto nth = values.begin() + std::lround(level * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, nth);
  return *nth;
}

inline double get_median(std::vector<double> values) { return get_quantile(std::move(values), 0.5); }

/// The absolute values of the elements that are not missing.
inline std::vector<double> get_magnitudes(std::span<const std::optional<double>> values) {
  std::vector<double> magnitudes;
  for (const auto& value : values) {
    if (value) magnitudes.push_back(std::abs(*value));
  }
  return magnitudes;
}

/// Element t is values[t] - values[t - 1], and is missing if either operand is.
inline Observations get_differences(std::span<const std::optional<double>> values) {
  Observations differences(values.size());
  for (size_t t = 1; t < values.size(); ++t) {
    if (values[t] && values[t - 1]) differences[t] = *values[t] - *values[t - 1];
  }
  return differences;
}

/// The magnitude above which a difference is a level shift or a spike. Zeros are left out for intermittent series.
inline double get_difference_limit(std::span<const std::optional<double>> differences) {
  std::vector<double> magnitudes = get_magnitudes(differences);
  std::erase(magnitudes, 0.0);
  return 2 * get_quantile(std::move(magnitudes), 0.92);
}

/// The lag with the highest autocorrelation of `differences`, or 1 if none is five standard errors above zero.
inline size_t find_period(std::span<const std::optional<double>> differences) {
  constexpr size_t max_period = 1500;
  const double limit = get_difference_limit(differences);
  double sum = 0, observed_count = 0;
  for (const auto& difference : differences) {
    if (!difference) continue;
    sum += std::clamp(*difference, -limit, limit);
    ++observed_count;
  }
  std::vector<double> centred(differences.size());
  for (size_t t = 0; t < centred.size(); ++t) {
    if (differences[t]) centred[t] = std::clamp(*differences[t], -limit, limit) - sum / observed_count;
  }
  const auto get_autocovariance = [&](size_t lag) {
    double total = 0;
    for (size_t t = lag; t < centred.size(); ++t) total += centred[t] * centred[t - lag];
    return total;
  };
  size_t period = 1;
  double max_autocovariance = 5 * get_autocovariance(0) / std::sqrt(static_cast<double>(centred.size()));
  for (size_t lag = 2; lag <= std::min(centred.size() / 3, max_period); ++lag) {
    const double autocovariance = get_autocovariance(lag);
    if (autocovariance <= max_autocovariance) continue;
    max_autocovariance = autocovariance;
    period = lag;
  }
  return period;
}

}  // namespace forecast
