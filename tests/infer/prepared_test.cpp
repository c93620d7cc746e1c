#include <thread>

#include "support/support.hpp"

using namespace test;

namespace {

constexpr PrepareOptions int8{Precision::int8};

struct Regressor {
  std::shared_ptr<Recurrent<GRU>> rnn = std::make_shared<Recurrent<GRU>>(Recurrent<GRU>::Options{40, 40}, Key(1));
  std::shared_ptr<Recurrent<GRU>> same_rnn = rnn;
  Linear<float> head{{40, 33}, Key(2)};
  Parameter<float> mixing{random<float>({33, 33})}, offsets{random<float>({2, 33}, 1)};

  Var<float> operator()(const Pass& pass, const Var<float>& x) const {
    return linear(head(pass, (*same_rnn)(pass, (*rnn)(pass, x))), pass(mixing)) + pass(offsets);
  }
  void fields(auto& visit) {
    visit("rnn", rnn);
    visit("same_rnn", same_rnn);
    visit("head", head);
    visit("mixing", mixing);
    visit("offsets", offsets);
  }
};

struct BorrowedLayer {
  Linear<float>& layer;

  void fields(auto& visit) { visit("layer", layer); }
};

template <class Model>
size_t count_weight_bytes(const Model& model) {
  size_t bytes = 0;
  for_each_parameter(model, [&](const std::string&, const Parameter<float>& parameter) {
    const auto packed = parameter.get_packed_weights();
    bytes += packed ? packed->get_byte_count() : parameter.size() * sizeof(float);
  });
  return bytes;
}

}  // namespace

TEST_CASE("a prepared layer matches the original, for every cell, with lengths, masks and a carried state") {
  for_every_cell([&]<class Cell>(Cell) {
    for (const size_t width : {5UZ, 37UZ}) {
      const auto layer = layer_of<VariationalDropout<Cell>, float>(
          width, {.dropout = {0.3, 0.3, 0.3, width == 5}, .learn_initial_state = true});
      const Var x = random<float>({45, 7, width});
      const auto run = [&](const auto& model, const Pass& pass) {
        auto state = model.start();
        const Var first = model(pass, slice(x, 0, 0, 3), state, {.lengths = {3, 0, 1, 2, 3, 3, 2}});
        return concatenate({first, model(pass, x, state)}, 0).value();
      };
      const auto prepared = prepare_for_inference(layer), quantized = prepare_for_inference(layer, int8);
      REQUIRE(prepared.find_prepared_layer());
      CHECK(distance(run(prepared, Pass::eval()), run(layer, Pass::eval())) < 1e-4);
      CHECK(distance(run(prepared, Pass::sample(Key(3))), run(layer, Pass::sample(Key(3)))) < 1e-4);
      const Tensor<float> expected = run(layer, Pass::eval()), error = run(quantized, Pass::eval()) - expected;
      CHECK(std::sqrt(xt::sum(xt::square(error))() / xt::sum(xt::square(expected))()) < 0.05);
      CHECK(quantized.find_prepared_layer()->has_reduced_precision() == (width == 37));
    }
  });
}

TEST_CASE("a prepared layer's result depends on neither the threads nor the rest of the batch") {
  for_cells<LSTM, GRU, ResetBeforeGRU, LayerNormLSTM, Highway>([&]<class Cell>(Cell) {
    for (const Precision precision : {Precision::float32, Precision::int8}) {
      const auto layer = prepare_for_inference(layer_of<Cell, float>(300), {precision});
      const Var x = random<float>({9, 50, 300});
      const Var expected = on_threads(1, [&] { return layer(Pass::eval(), x); });
      for (const size_t batch : {1UZ, 5UZ, 50UZ}) {
        const Var y = on_threads(batch == 5 ? 5 : 2, [&] { return layer(Pass::eval(), slice(x, 1, 0, batch)); });
        CHECK(y.value() == slice(expected, 1, 0, batch).value());
      }
    }
  });
}

TEST_CASE("a prepared model is a snapshot, and leaves the original trainable") {
  Regressor model;
  const Var x = random<float>({6, 2, 40});
  const Tensor<float> expected = model(Pass::eval(), x).value();
  auto prepared = prepare_for_inference(model);
  const auto quantized = prepare_for_inference(model, int8);
  CHECK(prepared.rnn == prepared.same_rnn);
  CHECK(same_weights(model, prepared));
  CHECK(quantized.mixing.value() == model.mixing.value());  // only a layer's declared matrices lose precision

  randomise(model);
  CHECK(distance(prepared(Pass::eval(), x).value(), expected) < 1e-5);
  CHECK(distance(quantized(Pass::eval(), x).value(), expected) < 0.05);
  CHECK_REFUSED(prepared(Pass::train(Key()), x), "a prepared model cannot be trained");
  CHECK_REFUSED(prepared.head.bias.value(), "immutable");
  CHECK_REFUSED(prepare_for_inference(prepared), "prepared already");
  CHECK_REFUSED(prepare_for_inference(BorrowedLayer{model.head}), "shares layer.weight with the original");
  CHECK_REFUSED(prepare_for_inference(Linear<double>({4, 4}, Key()), int8), "int8 needs a model in float");

  // A parameter that is replaced takes effect.
  auto layer = prepare_for_inference(*model.rnn);
  layer.bias_ih = model.rnn->bias_ih = Parameter(full({120}, 1));
  CHECK(distance(layer(Pass::eval(), x), (*model.rnn)(Pass::eval(), x)) < 1e-5);
}

TEST_CASE("a state that is still in use is not overwritten") {
  const auto layer = prepare_for_inference(layer_of<GRU, float>(8));
  const Var x = random<float>({2, 1, 8});
  auto state = layer.start();
  layer(Pass::eval(), x, state);
  const auto saved = state;
  const Tensor<float> expected = state.get<"h">().value();
  layer(Pass::eval(), x, state);
  CHECK(saved.get<"h">().value() == expected);
  CHECK(state.get<"h">().value() != expected);
  CHECK_REFUSED(layer(Pass::eval(), zeros({1, 3, 8}), state), "state h has shape [1, 8]");
}

TEST_CASE("score, generate and monte_carlo accept a prepared model, and threads share it") {
  const LanguageModel<VariationalDropout<LSTM>> model(
      {.vocabulary = 300, .hidden = 160, .tied = true, .dropout = {0.3, 0.3, 0.3}, .init = 0.2}, Key());
  const auto prepared = prepare_for_inference(model), quantized = prepare_for_inference(model, int8);
  const Tokens tokens = random_tokens({60, 1}, 300);
  const std::vector<Token> ids(tokens.begin(), tokens.end());
  const double expected = score(model, ids).total_loss;
  CHECK(std::abs(score(prepared, ids).total_loss / expected - 1) < 1e-5);
  CHECK(std::abs(score(quantized, ids).total_loss / expected - 1) < 1e-2);
  CHECK(std::abs(monte_carlo_score(prepared, ids, 3, Key()).total_loss /
                     monte_carlo_score(model, ids, 3, Key()).total_loss -
                 1) < 1e-5);
  CHECK(generate(prepared, ids, {.length = 10}) == generate(model, ids, {.length = 10}));
  CHECK(distance(monte_carlo(prepared, tokens, {.samples = 3}).mean, monte_carlo(model, tokens, {.samples = 3}).mean) <
        1e-3);
  CHECK(count_weight_bytes(prepared) < count_weight_bytes(model) * 103 / 100);
  CHECK(count_weight_bytes(quantized) < count_weight_bytes(model) * 30 / 100);

  std::array<double, 4> losses{};
  {
    std::array<std::jthread, 4> threads;
    for (size_t i = 0; i < 4; ++i) threads[i] = std::jthread([&, i] { losses[i] = score(quantized, ids).total_loss; });
  }
  CHECK(std::ranges::count(losses, score(quantized, ids).total_loss) == 4);
}

TEST_CASE("int8's error does not accumulate over 1,000 steps of Silero's trained LSTM" *
          doctest::skip(std::string_view(VRNN_MODELS_DIR).empty())) {
  Recurrent<LSTM> layer({128, 128}, Key());
  load(Path(VRNN_MODELS_DIR) / "silero_vad_16k.safetensors", layer, "lstm_cell.");
  const Var x = relu(Var(random<float>({1000, 1, 128})));  // its encoder ends in a ReLU
  const Var error = abs(prepare_for_inference(layer, int8)(Pass::eval(), x) - layer(Pass::eval(), x));
  CHECK(mean(slice(error, 0, 900, 1000)).item() < 0.006);
  CHECK(distance(error.value(), zeros(error.shape())) < 0.15);  // its large weights amplify the error in single units
}
