#include "support/support.hpp"

using namespace test;

namespace {

/// Feeds x[time, 1, width] to a stream.
template <class T>
Tensor<T> streamed(auto& stream, const Tensor<T>& x) {
  Tensor<T> y = zeros<T>({x.shape()[0], 1, stream.output_width()});
  for (size_t t = 0; t < x.shape()[0]; ++t) std::ranges::copy(stream.step({&x(t, 0, 0), x.shape()[2]}), &y(t, 0, 0));
  return y;
}

}  // namespace

TEST_CASE("a stream matches its layer, for every cell") {
  const auto check = [](const auto& layer) {
    Stream stream(layer);
    const Tensor<double> x = random({12, 1, layer.input_width()});
    CHECK(distance(streamed(stream, x), layer(Pass::eval(), x).value()) < 1e-11);
  };
  for_every_cell([&]<class Cell>(Cell) {
    for (const size_t width : {3UZ, 16UZ, 29UZ, 70UZ})
      check(layer_of<VariationalDropout<Cell>>(width, {.dropout = {0.5, 0.5, 0.5}, .learn_initial_state = true}));
  });
  check(layer_of<Zoneout<LSTM>>(9, {.zoneout = {0.2, 0.6}}));
}

TEST_CASE("sizes fixed at compile time give the same result") {
  const auto layer = layer_of<GRU, float>(24);
  Stream<GRU, float, 24, 24> fixed(layer);
  const Tensor<float> x = random<float>({12, 1, 24});
  CHECK(distance(streamed(fixed, x), layer(Pass::eval(), x).value()) < 1e-5);
  CHECK_REFUSED((Stream<GRU, float, 24, 24>(layer_of<GRU, float>(8))), "fixed at 24 and 24");
  static_assert(noexcept(fixed.step({})));
}

TEST_CASE("a chain matches its model, and its state can be reset, copied and restored") {
  const Stack<Recurrent<LSTM, double>> rnn(3, {.input = 2, .hidden = 7, .learn_initial_state = true}, Key());
  const Linear<double> head({7, 3}, Key());
  StreamChain chain(streams_of(rnn.layers), LinearStream(head, op::Tanh{}));
  const Tensor<double> x = random({10, 1, 2}), first = streamed(chain, x);
  CHECK(distance(first, tanh(head(Pass::eval(), rnn(Pass::eval(), x))).value()) < 1e-12);

  std::vector<double> saved(chain.state_size());
  CHECK(chain.copy_state(saved));
  auto copy = chain;
  const Tensor<double> second = streamed(chain, x);
  CHECK(second != first);
  CHECK(streamed(copy, x) == second);
  CHECK(chain.restore(saved));
  CHECK(!chain.restore(std::span(saved).first(3)));
  CHECK(chain.step(saved).empty());
  CHECK(streamed(chain, x) == second);
  chain.reset();
  CHECK(streamed(chain, x) == first);
  CHECK_REFUSED(StreamChain(LinearStream(head), LinearStream(head)), "takes 7 numbers, but gets 3");
}

TEST_CASE("a stream can be given its own output") {
  LinearWeights<float> weights({.input = 72, .output = 72, .bias = false});
  weights.weight.value() = full({72, 72}, 1);
  LinearStream linear_stream(weights);
  CHECK(std::ranges::count(linear_stream.step(linear_stream.step(std::vector<float>(72, 1))), 72 * 72) == 72);

  Stream aliased(layer_of<Highway, float>(72)), copied = aliased;
  const std::vector<float> x(72, 0.5F), output(std::from_range, copied.step(x));
  CHECK(std::ranges::equal(aliased.step(aliased.step(x)), copied.step(output)));
}

TEST_CASE("a stream's saved state is the layer's states, without padding") {
  const auto layer = layer_of<ProjectedLSTM, float>(11);
  const Tensor<float> x = random<float>({1, 1, 11});
  auto state = layer.start();
  layer(Pass::eval(), x, state);
  Stream stream(layer);
  stream.step({x.data(), x.size()});
  Tensor<float> saved = zeros({1, 9 + 11});
  REQUIRE(stream.copy_state({saved.data(), saved.size()}));
  CHECK(distance(saved, concatenate({state.get<"h">(), state.get<"c">()}).value()) < 1e-6);
}

TEST_CASE("a stream refuses a parameter of the wrong shape") {
  RecurrentWeights<GRU> layer({.input = 3, .hidden = 8});
  layer.weight_hh.value() = zeros({8, 24});
  CHECK_REFUSED(Stream(layer), "weight_hh");
  LinearWeights<float> dense({.input = 3, .output = 8});
  dense.bias.value() = zeros({90});
  CHECK_REFUSED(LinearStream(dense), "bias");
}

TEST_CASE("blocks equal steps and the prepared layer, in float32 and int8, and in place") {
  for_cells<LSTM, GRU, ProjectedLSTM, LayerNormLSTM, Highway>([&]<class Cell>(Cell) {
    for (const auto& [width, precision] :
         {std::pair(4UZ, Precision::float32), {45UZ, Precision::float32}, {45UZ, Precision::int8}}) {
      const auto layer =
          prepare_for_inference(layer_of<Cell, float>(width, {.learn_initial_state = true}), {precision});
      const Tensor<float> x = random<float>({150, 1, width}), expected = layer(Pass::eval(), x).value();
      Stream by_step(layer), by_block = by_step;
      CHECK(distance(streamed(by_step, x), expected) < 1e-4);
      Tensor<float> buffer = x;
      const std::span output(buffer.data(), expected.size());
      REQUIRE(by_block.process({buffer.data(), buffer.size()}, output));
      CHECK(distance(to_tensor(output, expected.shape()), expected) < 1e-4);
      CHECK(!by_block.process({buffer.data(), 2 * width}, output.first(by_block.output_width())));
      CHECK(!by_block.process({buffer.data(), 2 * width}, output.subspan(1, 2 * by_block.output_width())));
    }
  });
}

TEST_CASE("a stream's states can be read and set by name") {
  const auto layer = layer_of<LSTM, float>(9);
  const Tensor<float> x = random<float>({4, 1, 9}), c = random<float>({1, 9}, 1);
  auto state = layer.start();
  state.get<"c">() = c;
  Stream stream(layer);
  std::ranges::copy(c, stream.get<"c">().begin());
  CHECK(distance(streamed(stream, x), layer(Pass::eval(), x, state).value()) < 1e-6);
  CHECK(distance(to_tensor(std::as_const(stream).get<"c">(), {1, 9}), state.get<"c">().value()) < 1e-6);
}

TEST_CASE("each row of a batched stream equals a stream of its own, as rows join, leave and reset") {
  for (const Precision precision : {Precision::float32, Precision::int8}) {
    const auto layer = prepare_for_inference(layer_of<LSTM, float>(35, {.learn_initial_state = true}), {precision});
    BatchedStream batched(layer, 9);
    std::map<size_t, Stream<LSTM>> references;
    for (size_t step = 0; step < 60; ++step) {
      const Key key(step);
      const std::optional<size_t> joined = batched.join();
      CHECK(joined.has_value() == (references.size() < 9));
      if (joined) references.emplace(*joined, layer);
      const size_t chosen = key.below(9, 0);
      if (step % 3 == 0) CHECK(batched.leave(chosen) == (references.erase(chosen) == 1));
      if (step % 7 == 1 && batched.reset(chosen)) references.at(chosen).reset();

      std::vector<size_t> rows;
      for (const auto& [row, stream] : references) {
        if (key.uniform(1 + row) < 0.8) rows.insert(rows.begin(), row);
      }
      const Tensor<float> x = random<float>({rows.size(), 35}, step);
      const std::span<const float> y = batched.step(rows, {x.data(), x.size()});
      REQUIRE(y.size() == x.size());
      for (size_t i = 0; i < rows.size(); ++i) {
        Stream<LSTM>& reference = references.at(rows[i]);
        CHECK(distance(to_tensor(y.subspan(i * 35, 35), {35}), to_tensor(reference.step({&x(i, 0), 35}), {35})) < 1e-5);
        CHECK(distance(to_tensor(batched.get<"c">(rows[i]), {35}), to_tensor(reference.get<"c">(), {35})) < 1e-5);
      }
    }
    const size_t row = references.begin()->first;
    const std::vector<float> x(70);
    CHECK(batched.step(std::array{row, row}, x).empty());
    CHECK(batched.step(std::array{row, 9UZ}, x).empty());
    CHECK(batched.step(std::array{row}, x).empty());
    CHECK(batched.get<"h">(9).empty());
    CHECK(batched.step(std::array{row}, std::span(x).first(35)).size() == 35);
  }
}

TEST_CASE("a chain with an embedding, a residual connection and a normalisation matches its model") {
  const Embedding<float> embedding({.vocabulary = 50, .width = 20}, Key());
  const auto rnn = layer_of<GRU, float>(20);
  const Parameter gain(random<float>({20}, 1)), offset(random<float>({20}, 2));
  const Tokens tokens = random_tokens({100, 1}, 50);
  const auto pass = Pass::eval();
  const Var embedded = embedding(pass, tokens);
  const Tensor<float> expected =
      linear(layer_norm(embedded + rnn(pass, embedded), pass(gain), pass(offset)), pass(embedding.weight)).value();

  StreamChain chain(EmbeddingStream(embedding.weight), ResidualStream(Stream(rnn)), LayerNormStream(gain, offset),
                    LinearStream(embedding.weight, {}));
  Tensor<float> y = zeros(expected.shape());
  const std::span output(y.data(), y.size());
  CHECK(!chain.process(std::vector<Token>{3, 50}, output.first(100)));
  CHECK(chain.step(std::array<Token, 1>{-1}).empty());
  CHECK(chain.get<1>().inner.get<"h">()[0] == 0);
  REQUIRE(chain.process({tokens.data(), 99}, output.first(99UZ * 50)));
  std::ranges::copy(chain.step({&tokens(99, 0), 1}), &y(99, 0, 0));
  CHECK(distance(y, expected) < 1e-5);
  CHECK_REFUSED(ResidualStream(LinearStream(embedding.weight, {})), "must equal the output width 50");
}
