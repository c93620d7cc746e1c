#include "bench.hpp"
#include "tokens.hpp"

namespace bench {
namespace {

using namespace vrnn;

/// A step's arithmetic, with dropped units skipped everywhere but in the sequential recurrent products.
double gigaflop(const LanguageModelSettings& s) {
  const double kept = s.mode == "eval" ? 1 : 1 - s.drop;
  const auto layers = static_cast<double>(s.layers * (s.cell == "lstm" ? 4 : 3) * s.hidden * s.hidden);
  const auto decoder = static_cast<double>(s.hidden * s.vocab);
  const double per_token =
      s.mode == "train" ? layers * (2 + 4 * kept) + decoder * 3 * kept : layers * (1 + kept) + decoder * kept;
  return 2e-9 * per_token * static_cast<double>(s.batch * s.window);
}

template <class Cell>
double time_steps(const LanguageModelSettings& s) {
  LanguageModel<VariationalDropout<Cell>> model({.vocabulary = s.vocab,
                                                 .hidden = s.hidden,
                                                 .layers = s.layers,
                                                 .dropout = {s.drop, s.drop, s.drop, s.per_gate},
                                                 .init = 0.05},
                                                Key());
  Sgd sgd(model, {.rate = 1});
  return median_ms(2, s.steps, [&](size_t step) {
    const Key key = Key(1).fold(step);
    const auto [inputs, targets] = random_batch(key, s.vocab, s.window, s.batch);
    const Pass pass = s.mode == "train" ? Pass::train(key, {.precision = s.precision})
                      : s.mode == "mc"  ? Pass::sample(key)
                                        : Pass::eval();
    const Var loss = cross_entropy(model(pass, inputs), targets);
    require(std::isfinite(loss.item()), "the loss is not finite");
    if (s.mode != "train") return;
    auto gradients = pass.backward(loss);
    clip_norm(gradients, 5);
    sgd.update(model, gradients);
  });
}

}  // namespace

Json language_model(const LanguageModelSettings& s) {
  const double ms = s.cell == "lstm" ? time_steps<LSTM>(s) : time_steps<GRU>(s);
  return {{"mode", s.mode},
          {"cell", s.cell},
          {"hidden", s.hidden},
          {"layers", s.layers},
          {"vocab", s.vocab},
          {"batch", s.batch},
          {"window", s.window},
          {"drop", s.drop},
          {"precision", get_name(s.precision)},
          {"gflop", gigaflop(s)},
          {"ms_per_step", ms},
          {"tokens_per_s", std::lround(static_cast<double>(s.batch * s.window) * 1e3 / ms)}};
}

}  // namespace bench
