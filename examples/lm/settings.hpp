#pragma once

#include <array>
#include <cstddef>
#include <string>

namespace lm {

using std::size_t;

/// Everything that defines a run. These values are the `variational` recipe, from which the others depart.
struct Settings {
  std::string recipe = "variational";

  std::string cell = "lstm", unit = "word";
  size_t hidden = 650, layers = 2;
  bool tied = false;
  double init = 0.05;
  size_t max_vocab = 0, min_count = 0;

  std::string masks = "tied";
  double drop_input = 0.5, drop_output = 0.5, drop_state = 0.5, drop_word = 0, drop_weight = 0;

  size_t batch = 20, window = 35, epochs = 39, seed = 1;
  std::string optimiser = "sgd", loss = "sum", schedule = "hold";
  double rate = 1, factor = 0.8, clip = 5, decay = 0, shrink = 0, average = 0;
  size_t hold = 7, warm_up = 0;

  /// Calls `body(flag, setting, help)` for each.
  void describe(auto body) {
    body("recipe", recipe, "The defaults for all of the settings below");
    body("cell", cell, "The recurrent cell");
    body("unit", unit, "What a token is");
    body("hidden", hidden, "Width of the layers and of the embedding");
    body("layers", layers, "Number of recurrent layers");
    body("tied", tied, "Whether the decoder uses the embedding's weights: true or false");
    body("init", init, "Weights start uniform within plus or minus this");
    body("max-vocab", max_vocab, "Keep only this many of the commonest tokens; 0 keeps all");
    body("min-count", min_count, "Rarer tokens become <unk>; 0 means 2, or 1 if the text has <unk>");
    body("masks", masks, "Variational masks, tied or per gate, or conventional ones at each step");
    body("drop-input", drop_input, "Dropout on each layer's input");
    body("drop-output", drop_output, "Dropout on the decoder's input");
    body("drop-state", drop_state, "Dropout on the recurrent state");
    body("drop-word", drop_word, "Dropout on whole words; by character, fast has none");
    body("drop-weight", drop_weight, "Dropout on the recurrent weights");
    body("batch", batch, "Number of streams that the text is cut into");
    body("window", window, "Time steps in one update");
    body("epochs", epochs, "Passes over the text");
    body("seed", seed, "Seed of the first weights and of the masks");
    body("optimiser", optimiser, "The update rule");
    body("loss", loss, "Sum the loss over time, or take its mean; it is always averaged over the batch");
    body("rate", rate, "Learning rate; by default a quarter of the recipe's for a GRU, and 0.002 with adamw");
    body("schedule", schedule, "Hold the rate and then cut it each epoch, or take it smoothly to zero");
    body("hold", hold, "Epochs at the full rate, with --schedule hold");
    body("factor", factor, "What each later epoch multiplies the rate by");
    body("warm-up", warm_up, "Steps over which the rate first rises");
    body("clip", clip, "Limit on the norm of the gradients");
    body("decay", decay, "Each step multiplies the weights by 1 - rate * decay");
    body("shrink", shrink, "Each step of sgd multiplies the weights by 1 - shrink, whatever the rate");
    body("average", average, "Decay of a moving average of the weights, which is then scored and kept; 0 for none");
  }

  void fields(auto& visit) {
    describe([&](const char* flag, auto& setting, const char* /*help*/) { visit(flag, setting); });
  }
};

inline constexpr std::array recipe_names{"fast", "variational", "gal", "zaremba", "all-layers", "no-dropout"};

inline Settings recipe(const std::string& name) {
  Settings s{.recipe = name};
  if (name == "fast") {
    s.hidden = 512, s.layers = 1, s.tied = true, s.epochs = 16;
    s.drop_input = s.drop_state = 0.25, s.drop_output = 0.45, s.drop_word = 0.1;
    s.loss = "mean", s.schedule = "linear", s.rate = 30, s.clip = 0.25, s.decay = 4e-6;
  } else if (name == "no-dropout") {
    s.hidden = 200, s.window = 20, s.init = 0.1, s.epochs = 13, s.hold = 5, s.factor = 0.5;
    s.drop_input = s.drop_output = s.drop_state = 0;
  } else if (name == "all-layers") {
    s.masks = "per-step";
  } else if (name == "zaremba") {
    s.masks = "per-step", s.drop_state = 0, s.factor = 1 / 1.2;
  } else if (name == "gal") {
    s.masks = "per-gate", s.factor = 1 / 1.2, s.shrink = 1e-7;
    s.drop_input = s.drop_output = 0.35, s.drop_state = s.drop_word = 0.2;
  }
  return s;
}

/// The recipes' rate is for an LSTM and SGD. A GRU is unstable at it, in PyTorch too, and AdamW needs far less.
inline double default_rate(const Settings& s) {
  if (s.optimiser == "adamw") return 0.002;
  return s.cell == "gru" ? s.rate / 4 : s.rate;
}

/// By character, it would take a letter out of a whole window. A published recipe stays as it is.
inline double default_drop_word(const Settings& s) { return s.recipe == "fast" && s.unit == "char" ? 0 : s.drop_word; }

}  // namespace lm
