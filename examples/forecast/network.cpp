#include "forecast/network.hpp"

#include <vrnn/vrnn.hpp>

namespace forecast {
namespace {

/// Maps [length, batch, feature_count] to [batch, 2 * horizon]: the means, then the log-variances.
struct Network {
  static constexpr size_t hidden_size = 48;

  vrnn::Recurrent<vrnn::VariationalDropout<vrnn::GRU>> rnn;
  vrnn::Linear<float> head;

  /// The head starts at zero, so the untrained network predicts the baseline.
  Network(size_t horizon, vrnn::Key key)
      : rnn({.input = Windows::feature_count, .hidden = hidden_size, .dropout = {.state = 0.1, .output = 0.05}},
            key.fold(0)),
        head({.input = hidden_size, .output = 2 * horizon, .init = 0}, key.fold(1)) {}

  vrnn::Var<float> operator()(const vrnn::Pass& pass, const vrnn::Var<float>& x) const {
    return head(pass, select(rnn(pass, x), 0, x.shape()[0] - 1));
  }

  void fields(auto& visit) {
    visit("rnn", rnn);
    visit("head", head);
  }
};

vrnn::Tensor<float> make_input_tensor(const Windows& windows, std::span<const size_t> origins) {
  auto inputs = vrnn::uninitialised<float>({windows.get_length(), origins.size(), Windows::feature_count});
  std::ranges::copy(windows.get_inputs(origins), inputs.data());
  return inputs;
}

vrnn::Var<float> compute_loss(const Network& network, const vrnn::Pass& pass, const Windows& windows,
                              std::span<const size_t> origins) {
  // Targets have about unit variance; clipping bounds the loss of a level shift.
  constexpr double max_target = 6;
  const size_t horizon = windows.get_horizon();
  const Observations observed = windows.get_targets(origins);
  auto targets = vrnn::uninitialised<float>({origins.size(), horizon});
  auto is_observed = vrnn::uninitialised<float>({origins.size(), horizon});
  for (size_t i = 0; i < observed.size(); ++i) {
    targets.data()[i] = static_cast<float>(std::clamp(observed[i].value_or(0), -max_target, max_target));
    is_observed.data()[i] = observed[i] ? 1.0F : 0.0F;
  }
  // A missing target has a constant loss: its mean, log-variance and target are all zero.
  const vrnn::Var<float> mask = is_observed, output = network(pass, make_input_tensor(windows, origins));
  const vrnn::Var<float> means = slice(output, 1, 0, horizon) * mask;
  const vrnn::Var<float> log_variances = slice(output, 1, horizon, 2 * horizon) * mask;
  return vrnn::gaussian_loss(means, log_variances, vrnn::Var<float>(targets));
}

}  // namespace

Predictor train_network(const Windows& windows, std::span<const size_t> train_origins,
                        std::span<const size_t> validation_origins, size_t seed) {
  constexpr size_t batch_size = 48, validation_interval = 25, patience = 12, sample_count = 40;
  const size_t step_count = std::clamp<size_t>(2 * train_origins.size(), 100, 2000);
  const vrnn::Key key(seed);
  Network network(windows.get_horizon(), key.fold(0)), best_network = network;
  vrnn::AdamW optimiser(network, {});
  const auto compute_validation_loss = [&] {
    return compute_loss(network, vrnn::Pass::eval(), windows, validation_origins).item();
  };
  const Network untrained_network = network;
  const double baseline_loss = compute_validation_loss();
  double best_loss = baseline_loss;
  size_t best_step = 0;
  for (size_t step = 0; step < step_count && step <= best_step + patience * validation_interval; ++step) {
    std::array<size_t, batch_size> batch{};
    for (size_t b = 0; b < batch_size; ++b)
      batch[b] = train_origins[key.fold(1).below(train_origins.size(), step * batch_size + b)];
    const auto pass = vrnn::Pass::train(key.fold(2).fold(step));
    auto gradients = pass.backward(compute_loss(network, pass, windows, batch));
    clip_norm(gradients, 1);
    optimiser.rate = 5e-3 * vrnn::schedule::cosine(step, step_count);
    optimiser.update(network, gradients);
    if ((step + 1) % validation_interval != 0) continue;
    const double loss = compute_validation_loss();
    if (loss >= best_loss) continue;
    best_loss = loss;
    best_step = step;
    best_network = network;
  }
  // The best of many checkpoints beats the baseline by chance on a short series, so require a likelihood ratio.
  constexpr double min_log_likelihood_ratio = 5;
  if ((baseline_loss - best_loss) * static_cast<double>(validation_origins.size()) < min_log_likelihood_ratio)
    best_network = untrained_network;

  return [&windows, best_network, key](std::span<const size_t> origins) {
    const vrnn::Prediction<float> prediction =
        vrnn::monte_carlo(best_network, make_input_tensor(windows, origins),
                          {.samples = sample_count, .key = key.fold(3), .output = vrnn::Output::gaussian});
    std::vector<Gaussian> distributions(prediction.mean.size());
    for (size_t i = 0; i < distributions.size(); ++i)
      distributions[i] = {prediction.mean.data()[i], std::sqrt(prediction.variance.data()[i])};
    return distributions;
  };
}

}  // namespace forecast
