#pragma once

#include <variant>

#include "lm/model.hpp"

namespace lm {

/// A run as far as it has come. This is the checkpoint: nothing else affects the steps to follow.
template <class Model>
class Run {
 public:
  Settings settings;
  Model model;
  size_t step = 0;
  double epoch_loss = 0, epoch_seconds = 0;  // so far in this epoch; the loss sums each step's mean
  double best_valid = HUGE_VAL;
  size_t best_step = 0;  // whose weights model.safetensors should hold
  std::string metrics;   // the lines of metrics.jsonl

  Run(const Settings& given, Model initial)
      : settings(given), model(std::move(initial)), optimiser_(new_optimiser()), state_(model.start()) {
    if (settings.average != 0) average_.emplace(model, settings.average);
  }

  void take_step(const vrnn::Batches& batches, vrnn::Precision precision) {
    if (step % batches.size() == 0) state_ = model.start();
    const auto [inputs, targets] = batches[step % batches.size()];
    const bool sums = settings.loss == "sum";

    const auto pass = vrnn::Pass::train(vrnn::Key(settings.seed).fold(1).fold(step), {.precision = precision});
    const vrnn::Var loss = cross_entropy(model(pass, inputs, state_), targets,
                                         {sums ? vrnn::Reduction::per_sequence : vrnn::Reduction::mean});
    require_finite(loss.item());
    auto gradients = pass.backward(loss);
    clip_norm(gradients, settings.clip);
    std::visit(
        [&](auto& optimiser) {
          optimiser.rate = rate(batches.size());
          optimiser.update(model, gradients);
        },
        optimiser_);
    if (average_) average_->add(model);

    epoch_loss += loss.item() / static_cast<double>(sums ? settings.window : 1);
    ++step;
  }

  void require_finite(double loss) const {
    vrnn::require(std::isfinite(loss), "the loss is not finite at step ", step + 1,
                  ". The last checkpoint is untouched; try a lower --rate or --clip");
  }

  /// Calls `body` with the model to score and keep.
  template <class Body>
  auto with_result(Body body) {
    return average_ ? body(average_->applied_to(model)) : body(model);
  }

  void fields(auto& visit) {
    visit("config", settings);
    visit("model", model);
    std::visit([&](auto& optimiser) { visit("optimiser", optimiser); }, optimiser_);
    if (average_) visit("average", *average_);
    visit("state", state_);
    visit("step", step);
    visit("epoch_loss", epoch_loss);
    visit("epoch_seconds", epoch_seconds);
    visit("best_valid", best_valid);
    visit("kept_step", best_step);
    visit("metrics", metrics);
  }

 private:
  using Optimiser = std::variant<vrnn::Sgd, vrnn::AdamW>;

  [[nodiscard]] Optimiser new_optimiser() const {
    if (settings.optimiser == "adamw")
      return vrnn::AdamW(model, {.rate = settings.rate, .weight_decay = settings.decay});
    return vrnn::Sgd(model, {.rate = settings.rate, .weight_decay = settings.decay, .shrink = settings.shrink});
  }

  [[nodiscard]] double rate(size_t epoch_steps) const {
    using namespace vrnn::schedule;
    const double full = settings.rate * warm_up(step, settings.warm_up);
    if (settings.schedule == "linear") return full * linear(step, settings.epochs * epoch_steps);
    if (settings.schedule == "cosine") return full * cosine(step, settings.epochs * epoch_steps);
    return full * hold_then_decay(step / epoch_steps, settings.hold, settings.factor);
  }

  Optimiser optimiser_;
  std::optional<vrnn::WeightAverage> average_;
  typename Model::State state_;
};

}  // namespace lm
