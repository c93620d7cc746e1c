#pragma once

#include "forecast/statistics.hpp"

namespace forecast {

/// A forecast and its 90% interval.
struct Point {
  double mean, lower, upper;
};

struct Result {
  std::vector<Point> future;                   ///< one per lead time
  std::vector<std::optional<Point>> held_out;  ///< by time index: the test forecast made `horizon` steps earlier
  std::vector<size_t> outliers;                ///< time indices that the model treated as missing
  double rmse = 0, baseline_rmse = 0;          ///< on the test split, over all lead times, without outliers
  double coverage = 0;                         ///< likewise, with outliers
  std::vector<double> coverage_by_lead;
};

/// Trains on the first 62% of the observed values, validates on the next 18% and tests on the rest. The first and the
/// last of `values` must be observed. Throws vrnn::Error if they are too few for `horizon`, or constant.
Result compute_forecast(const Observations& values, size_t horizon, size_t seed);

}  // namespace forecast
