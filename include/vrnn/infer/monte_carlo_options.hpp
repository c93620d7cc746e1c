#pragma once

#include "vrnn/core/error.hpp"
#include "vrnn/core/finite.hpp"
#include "vrnn/core/key.hpp"
#include "vrnn/nn/sequence_options.hpp"

namespace vrnn {

/// What the last axis of a model's output holds.
enum class Output {
  values,    ///< the predictions themselves
  gaussian,  ///< n means, then their n log-variances, as gaussian_loss trains them
  classes,   ///< logits
};

struct MonteCarloOptions {
  size_t samples = 100;  ///< in [1, 2^30]
  Key key{};
  Output output = Output::values;
  double noise = 0;                 ///< a known standard deviation of the observations, besides any from the model
  std::vector<double> quantiles{};  ///< levels in (0, 1)
  bool keep_samples = false;
  size_t most_rows = 64;                 ///< in one batch, though never less than one whole sample
  size_t most_stored = size_t{1} << 24;  ///< numbers held for quantiles; beyond that the samples are replayed
  Lengths lengths{};                     ///< one for each sequence of the input; the model must accept them
  std::optional<Layout> layout{};        ///< of the input; by default time-major
};

namespace detail {

inline void check_monte_carlo_options(const MonteCarloOptions& options) {
  require(options.samples >= 1 && options.samples <= size_t{1} << 30, "monte_carlo: samples must be in [1, 2^30], got ",
          options.samples);
  require(is_finite(options.noise) && options.noise >= 0, "monte_carlo: noise must be finite and at least 0, got ",
          options.noise);
  for (const double level : options.quantiles) {
    require(is_finite(level) && level > 0 && level < 1, "monte_carlo: quantiles must be in (0, 1), got ", level);
  }
}

}  // namespace detail
}  // namespace vrnn
