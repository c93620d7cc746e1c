#pragma once

#include <numeric>

#include "forecast/statistics.hpp"

namespace forecast {

/// Subtracts the trend and the seasonal component, both estimated as the median difference at each phase.
inline Observations remove_seasonality(Observations values) {
  const Observations differences = get_differences(values);
  const size_t period = find_period(differences);
  std::vector<std::vector<double>> phase_differences(period);
  for (size_t t = 0; t < values.size(); ++t) {
    if (differences[t]) phase_differences[t % period].push_back(*differences[t]);
  }
  std::vector<double> phase_medians(period);
  std::ranges::transform(phase_differences, phase_medians.begin(), get_median);
  double component = 0;
  for (size_t t = 0; t < values.size(); ++t) {
    component += phase_medians[t % period];
    if (values[t]) *values[t] -= component;
  }
  return values;
}

/// The indices where `deviations` is far beyond both the nearby `differences` and the other deviations, ascending.
inline std::vector<size_t> find_anomalies(const Observations& deviations, const Observations& differences,
                                          const Observations& values) {
  constexpr double rare_ratio = 3, extreme_ratio = 50;
  constexpr size_t scale_radius = 32;
  const std::vector<double> magnitudes = get_magnitudes(deviations);
  if (magnitudes.size() < 5) return {};
  // A size that 1% of the deviations (at least four) reach belongs to the distribution, unless it is extreme.
  const double recurring_deviation =
      get_quantile(magnitudes, std::min(0.99, 1 - 3 / static_cast<double>(magnitudes.size() - 1)));
  const double global_quartile = get_quantile(get_magnitudes(differences), 0.75);
  std::vector<size_t> anomalies;
  for (size_t t = 0; t < deviations.size(); ++t) {
    if (!deviations[t]) continue;
    const size_t end = std::min(std::max(t, scale_radius) + scale_radius, values.size());
    const size_t begin = end - std::min(end, 2 * scale_radius);
    const std::vector<double> nearby = get_magnitudes(std::span(differences).subspan(begin, end - begin));
    const double scale = get_quantile(nearby, 0.9), quartile = std::max(get_quantile(nearby, 0.75), global_quartile);
    const double magnitude = std::abs(*deviations[t]), rounding_error = 1e-12 * std::abs(*values[t]);
    const bool is_rare = magnitude > 2 * recurring_deviation && magnitude > rare_ratio * scale;
    const bool is_extreme = global_quartile > rounding_error && magnitude > extreme_ratio * quartile;
    if (magnitude > rounding_error && (is_rare || is_extreme)) anomalies.push_back(t);
  }
  return anomalies;
}

/// The indices of isolated spikes, ascending (a Hampel filter). `values` must have three or more observations.
inline std::vector<size_t> find_outliers(const Observations& values) {
  const Observations adjusted = remove_seasonality(values);
  std::vector<size_t> indices;
  std::vector<double> observed;
  for (size_t t = 0; t < adjusted.size(); ++t) {
    if (!adjusted[t]) continue;
    indices.push_back(t);
    observed.push_back(*adjusted[t]);
  }
  Observations deviations(values.size());
  for (size_t i = 0; i < observed.size(); ++i) {
    // A median of three at the ends, so that two final values at a new level count as a level shift.
    const size_t radius = i >= 2 && i + 2 < observed.size() ? 2 : 1;
    const size_t centre = std::clamp<size_t>(i, 1, observed.size() - 2);
    const auto window = std::span(observed).subspan(centre - radius, 2 * radius + 1);
    // A random walk moves by the square root of the length of a gap.
    const size_t gap = std::max(indices[centre] - indices[centre - 1], indices[centre + 1] - indices[centre]);
    deviations[indices[i]] =
        (observed[i] - get_median({window.begin(), window.end()})) / std::sqrt(static_cast<double>(gap));
  }
  return find_anomalies(deviations, get_differences(adjusted), values);
}

/// Subtracts level shifts from `values`, which must be free of outliers. Returns the sum of the shifts up to each
/// index.
inline std::vector<double> remove_level_shifts(Observations& values) {
  const Observations differences = get_differences(remove_seasonality(values));
  std::vector<double> offsets(values.size());
  for (const size_t t : find_anomalies(differences, differences, values)) offsets[t] = *differences[t];
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  for (size_t t = 0; t < values.size(); ++t) {
    if (values[t]) *values[t] -= offsets[t];
  }
  return offsets;
}

}  // namespace forecast
