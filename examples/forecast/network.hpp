#pragma once

#include <functional>

#include "forecast/windows.hpp"

namespace forecast {

/// The predictive distribution of one of `Windows::get_targets`.
struct Gaussian {
  double mean, deviation;
};

/// Maps origins to row-major [origins, horizon] predictions, by Monte Carlo dropout.
using Predictor = std::function<std::vector<Gaussian>(std::span<const size_t> origins)>;

/// Trains a GRU, and keeps the weights with the lowest validation loss. `windows` must outlive the result.
Predictor train_network(const Windows& windows, std::span<const size_t> train_origins,
                        std::span<const size_t> validation_origins, size_t seed);

}  // namespace forecast
