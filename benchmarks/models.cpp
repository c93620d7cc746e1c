// Whole models that each use one feature, as in peers/torch_models.py: an embedding, the feature, a decoder, and an
// update.
#include <map>

#include "attention/attention.hpp"
#include "bench.hpp"
#include "custom_cell/minimal_gated_unit.hpp"
#include "tokens.hpp"

namespace bench {
namespace {

using namespace vrnn;

template <class Body>
struct Model {
  Embedding<float> embedding;
  Body body;
  Linear<float> decoder;

  void fields(auto& visit) {
    visit("embedding", embedding);
    visit("body", body);
    visit("decoder", decoder);
  }
};

Var<float> classify(Var<float> logits, const Tokens& targets) { return cross_entropy(std::move(logits), targets); }

/// The other losses, on halves of the decoder's output.
Var<float> regress(const Var<float>& output, const Tokens& /*targets*/) {
  const size_t half = output.shape().back() / 2;
  const Var first = slice(output, -1, 0, half), second = slice(output, -1, half, 2 * half),
            target = full(first.shape(), 0.5);
  return squared_error(first, target) + binary_cross_entropy_with_logits(second, target) +
         gaussian_loss(first, second, target);
}

template <class Optimiser = Sgd, class Body, class Loss = decltype(&classify)>
double time_model(const ModelSettings& s, Body body, const SequenceOptions& options = {}, Loss loss = classify) {
  const size_t width = body.output_width();
  Model<Body> model{{{s.vocab, s.hidden}, Key()}, std::move(body), {{width, s.vocab}, Key()}};
  Optimiser optimiser(model, {});
  const bool by_rows = options.layout == Layout::batch_major;
  return median_ms(2, s.steps, [&](size_t step) {
    const auto [inputs, targets] =
        random_batch(Key(step), s.vocab, by_rows ? s.batch : s.window, by_rows ? s.window : s.batch);
    const Pass pass = Pass::train(Key(step));
    auto gradients =
        pass.backward(loss(model.decoder(pass, model.body(pass, model.embedding(pass, inputs), options)), targets));
    clip_norm(gradients, 5);
    optimiser.update(model, gradients);
  });
}

template <class Cell>
Stack<Recurrent<Cell>> two_layers(const ModelSettings& s, typename Recurrent<Cell>::Options options = {}) {
  options.input = options.hidden = s.hidden;
  return {2, options, Key()};
}

/// One mask at each boundary, and one on each state.
template <class Cell>
auto variational(const ModelSettings& s) {
  auto stack = two_layers<VariationalDropout<Cell>>(s, {.dropout = {0.5, 0.5}});
  stack.layers.back().dropout.output = 0.5;
  return stack;
}

/// An encoder, and a decoder that is stepped by hand.
struct Attending {
  Recurrent<GRU> encoder;
  AttentionDecoder decoder;

  [[nodiscard]] size_t output_width() const { return 2 * encoder.output_width(); }

  Var<float> operator()(const Pass& pass, const Var<float>& x, const SequenceOptions& /*options*/) const {
    auto state = decoder.start(encoder(pass, x));
    std::vector<Var<float>> outputs(x.shape()[0]);
    for (size_t t = 0; t < outputs.size(); ++t) outputs[t] = decoder.step(pass, select(x, 0, t), state);
    return stack(outputs);
  }

  void fields(auto& visit) {
    visit("encoder", encoder);
    visit("decoder", decoder);
  }
};

}  // namespace

Json models(const ModelSettings& s) {
  const size_t h = s.hidden;
  Lengths lengths;
  for (size_t b = 0; b < s.batch; ++b) lengths.push_back(s.window - b * s.window / (2 * s.batch));
  const std::map<std::string, std::function<double()>> cases{
      {"rnn", [&] { return time_model(s, two_layers<RNN>(s)); }},
      {"relu", [&] { return time_model(s, two_layers<ReluRNN>(s)); }},
      {"peephole", [&] { return time_model(s, two_layers<PeepholeLSTM>(s)); }},
      {"projected", [&] { return time_model(s, two_layers<ProjectedLSTM>(s, {.projection = h / 2})); }},
      {"layer-norm", [&] { return time_model(s, variational<LayerNormLSTM>(s)); }},
      {"custom", [&] { return time_model(s, variational<MinimalGatedUnit>(s)); }},
      {"zoneout", [&] { return time_model(s, two_layers<Zoneout<LSTM>>(s, {.zoneout = 0.1})); }},
      {"weight-drop", [&] { return time_model(s, two_layers<WeightDrop<LSTM>>(s, {.weight_drop = 0.5})); }},
      {"lengths", [&] { return time_model(s, two_layers<LSTM>(s), {.lengths = lengths}); }},
      {"batch-major", [&] { return time_model(s, two_layers<LSTM>(s), {.layout = Layout::batch_major}); }},
      {"learned-state", [&] { return time_model(s, two_layers<LSTM>(s, {.learn_initial_state = true})); }},
      {"bidirectional", [&] { return time_model(s, Stack<Bidirectional<Recurrent<LSTM>>>(2, {h, h}, Key())); }},
      {"mixed",
       [&] { return time_model(s, MixedStack(Recurrent<LSTM>({h, h}, Key()), Recurrent<GRU>({h, h / 2}, Key()))); }},
      {"attention", [&] { return time_model(s, Attending{{{h, h}, Key()}, {h, h, Key()}}); }},
      {"losses", [&] { return time_model(s, two_layers<LSTM>(s), {}, regress); }},
      {"momentum", [&] { return time_model<Momentum>(s, two_layers<LSTM>(s)); }},
      {"adamw", [&] { return time_model<AdamW>(s, two_layers<LSTM>(s)); }}};
  Json times;
  for (const std::string& name : s.names) require(cases.contains(name), "there is no model named ", name);
  for (const auto& [name, time] : cases) {
    if (s.names.empty() || std::ranges::contains(s.names, name)) times[name] = time();
  }
  return {{"hidden", h}, {"ms_per_step", times}};
}

}  // namespace bench
