#include "support/support.hpp"

using namespace test;

namespace {

/// The same masks, written out for every step, so that nothing is skipped.
template <class T>
DropoutMasks<T> at_every_step(const DropoutMasks<T>& held, size_t time) {
  const auto repeat = [=](const std::optional<Tensor<T>>& mask) -> std::optional<Tensor<T>> {
    if (!mask) return std::nullopt;
    const Var<T> steps = stack(std::vector<Var<T>>(time, *mask));
    return mask->dimension() == 2 ? steps.value() : transpose(steps, 0, 1).value();
  };
  return {repeat(held.input), repeat(held.state), repeat(held.output)};
}

/// The share of places where both masks keep, or both drop.
double agreement(const Tensor<double>& a, const Tensor<double>& b) {
  double same = 0;
  for (size_t i = 0; i < a.size(); ++i) same += (a.data()[i] == 0) == (b.data()[i] == 0) ? 1 : 0;
  return same / static_cast<double>(a.size());
}

}  // namespace

TEST_CASE_TEMPLATE("skipping equals masking in a layer, on random shapes and rates", T, float, double) {
  for_cells<LSTM, GRU>([]<class Cell>(Cell) {
    for (size_t seed = 0; seed < 12; ++seed) {
      CAPTURE(seed);
      const Key key(seed);
      const size_t time = 1 + key.below(25, 0), batch = 1 + key.below(7, 1), width = 1 + key.below(110, 2);
      const DropoutRates rates{0.9 * key.uniform(3), 0.9 * key.uniform(4), 0.9 * key.uniform(5), seed % 2 == 0};
      const Parameter<T> x(random<T>({time, batch, width}));
      const WithInput<Recurrent<VariationalDropout<Cell>, T>, T> skipping{
          layer_of<VariationalDropout<Cell>, T>(width, {.dropout = rates}), x};
      const WithInput<Recurrent<StepDropout<Cell>, T>, T> masking{layer_of<StepDropout<Cell>, T>(width), x};

      const auto one = Pass::train(key), other = Pass::train(key);
      auto held = skipping.model.start();
      const Var y = skipping.model(one, one(skipping.x), held);
      auto stepwise = masking.model.start();
      stepwise.hold(at_every_step(held.masks(), time));
      const Var expected = masking.model(other, other(masking.x), stepwise);
      CHECK(distance(y, expected) < 10 * rounding<T>);
      CHECK(gradient_distance(skipping, one.backward(weighted_sum(y)), masking,
                              other.backward(weighted_sum(expected))) < 10 * rounding<T>);
    }
  });
}

TEST_CASE("per-step dropout draws new masks at each step, and each step uses its own") {
  for_cells<LSTM, GRU>([]<class Cell>(Cell) {
    constexpr size_t time = 5, batch = 16, width = 64;
    const Parameter<double> x(random({time, batch, width}));
    const WithInput<Recurrent<StepDropout<Cell>, double>, double> whole{
        layer_of<StepDropout<Cell>>(width, {.dropout = {0.5, 0.5, 0.5}}), x};
    const WithInput<Recurrent<VariationalDropout<Cell>, double>, double> stepped{
        layer_of<VariationalDropout<Cell>>(width), x};
    const auto one = Pass::train(Key()), other = Pass::train(Key());
    auto drawn = whole.model.start();
    const Var y = whole.model(one, one(whole.x), drawn);

    const auto masks_at = [&masks = drawn.masks()](size_t t) {
      return DropoutMasks<double>{select(Var(*masks.input), 1, t).value(), select(Var(*masks.state), 1, t).value(),
                                  part(*masks.output, t)};
    };
    const double four_sigma = 4 * 0.5 / std::sqrt(batch * width);
    auto given = stepped.model.start();
    std::vector<Var<double>> steps(time);
    for (size_t t = 0; t < time; ++t) {
      const auto now = masks_at(t), next = masks_at((t + 1) % time);
      CHECK(std::abs(agreement(*now.input, *next.input) - 0.5) < four_sigma);
      CHECK(std::abs(agreement(*now.state, *next.state) - 0.5) < four_sigma);
      given.hold(now);
      steps[t] = stepped.model.step(other, select(other(stepped.x), 0, t), given);
    }
    const Var expected = stack(steps);
    CHECK(distance(y, expected) < 1e-10);
    CHECK(gradient_distance(whole, one.backward(weighted_sum(y)), stepped, other.backward(weighted_sum(expected))) <
          1e-9);
  });
}

TEST_CASE("a GRU's carried state stays within [-1, 1] for 10,000 steps") {
  for_cells<VariationalDropout<GRU>, StepDropout<GRU>, VariationalDropout<ResetBeforeGRU>>([]<class Cell>(Cell) {
    auto layer = layer_of<Cell>(8, {.dropout = {.state = 0.5}});
    randomise(layer, 2);
    const double largest = max(reshape(abs(layer(Pass::train(Key()), random({10'000, 2, 8}))), {160'000}), 0).item();
    CHECK(largest <= 1);
    CHECK(largest > 0.9);
  });
}

TEST_CASE("state dropout leaves the memory alone") {
  const Tensor<double> initial = random({3, 8});
  for_cells<VariationalDropout<LSTM>, StepDropout<LSTM>, VariationalDropout<GRU>, VariationalDropout<ResetBeforeGRU>>(
      [&]<class Cell>(Cell) {
        auto layer = layer_of<Cell>(8, {.dropout = {.state = 0.5}});
        std::fill_n(layer.bias_ih.value().data(), 8, -100);     // shuts the LSTM's input gate
        std::fill_n(layer.bias_ih.value().data() + 8, 8, 100);  // the forget or update gate keeps everything
        auto state = layer.start();
        state.values.fill(initial);
        layer(Pass::train(Key()), random({30, 3, 8}), state);
        CHECK(distance(state.values.back().value(), initial) < 1e-12);
      });
}

TEST_CASE("each key gives other masks, and replays them") {
  const auto layer = layer_of<VariationalDropout<LSTM>>(16, {.dropout = {0.5, 0.5, 0.5}});
  const auto run = [&](size_t seed) { return layer(Pass::train(Key(seed)), random({5, 2, 16})).value(); };
  for (size_t a = 0; a < 5; ++a) {
    for (size_t b = 0; b < 5; ++b) CHECK((distance(run(a), run(b)) == 0) == (a == b));
  }
}

TEST_CASE("fifty single steps equal one call of fifty, with gradients") {
  for_every_cell([]<class Cell>(Cell) {
    const auto layer = layer_of<VariationalDropout<Cell>>(11, {.dropout = {0.4, 0.4, 0.4, true}});
    const Var x = random({50, 3, 11});
    const auto one = Pass::train(Key()), other = Pass::train(Key());
    auto state = layer.start();
    std::vector<Var<double>> steps(50);
    for (size_t t = 0; t < 50; ++t) steps[t] = layer.step(one, select(x, 0, t), state);
    const Var stepped = stack(steps), whole = layer(other, x);
    CHECK(distance(stepped, whole) < 1e-10);
    CHECK(gradient_distance(layer, one.backward(weighted_sum(stepped)), layer, other.backward(weighted_sum(whole))) <
          1e-9);
  });
}

TEST_CASE("every row, role, gate, layer and direction has a mask of its own") {
  const Stack<Bidirectional<Recurrent<VariationalDropout<GRU>, double>>> model(2, {128, 128, 0, {0.5, 0.5, 0.5, true}},
                                                                               Key());
  auto state = model.start();
  model(Pass::train(Key()), full<double>({1, 64, 128}, 1), state);
  std::vector<Tensor<double>> masks{part(*state.layers[0].forward.masks().input, 0)};
  for (const auto& layer : state.layers) {
    for (const auto* direction : {&layer.forward, &layer.reverse}) {
      masks.insert(masks.end(), {*direction->masks().output, part(*direction->masks().state, 0),
                                 part(*direction->masks().state, 2)});
    }
  }
  const double four_sigma = 4 * 0.5 / std::sqrt(64 * 128);
  for (size_t a = 0; a < masks.size(); ++a) {
    CHECK(std::abs(mean(Var(masks[a])).item() / 2 - 0.5) < four_sigma);
    for (size_t b = 0; b < a; ++b) CHECK(std::abs(agreement(masks[a], masks[b]) - 0.5) < four_sigma);
  }
  double closest = 0;
  for (size_t a = 0; a < 64; ++a) {
    for (size_t b = 0; b < a; ++b) closest = std::max(closest, agreement(part(masks[0], a), part(masks[0], b)));
  }
  CHECK(closest < 0.75);
}

TEST_CASE("state dropout zeroes no output; output dropout zeroes the same units at every step") {
  const auto zero_count = [](const Var<double>& y) { return std::count(y.value().begin(), y.value().end(), 0); };
  const Var x = random({20, 4, 16});
  CHECK(zero_count(layer_of<VariationalDropout<LSTM>>(16, {.dropout = {.state = 0.5}})(Pass::train(Key()), x)) == 0);
  const Var held = layer_of<VariationalDropout<LSTM>>(16, {.dropout = {.output = 0.5}})(Pass::train(Key()), x);
  CHECK(zero_count(held) > 0);
  CHECK(zero_count(held) == 20 * zero_count(sum(abs(held.detach()), 0)));
  const Var fresh = layer_of<StepDropout<LSTM>>(16, {.dropout = {.output = 0.5}})(Pass::train(Key()), x);
  CHECK(zero_count(fresh) > 500);
  CHECK(zero_count(sum(abs(fresh.detach()), 0)) == 0);
}

TEST_CASE("batches of 2, 3 and 1 go through one model in one pass") {
  auto layer = layer_of<VariationalDropout<LSTM>>(6, {.dropout = {0.3, 0.3, 0.3}});
  const auto result = check_gradients(layer, [&](const Pass& pass) {
    std::vector<Var<double>> outputs;
    for (const size_t batch : {2UZ, 3UZ, 1UZ}) outputs.push_back(layer(pass, random({4, batch, 6}, batch)));
    return weighted_sum(reshape(concatenate(outputs, 1), {4, 6, 6}));
  });
  CHECK_MESSAGE(result.passed, result);
}

TEST_CASE("a word is dropped at all its places in a sequence, and then gets no gradient") {
  const Embedding<double> embedding({.vocabulary = 4, .width = 3, .word_dropout = 0.5}, Key());
  const std::array<Token, 5> the_dog_and_the_cat{0, 1, 2, 0, 3};
  Tokens tokens = zeros<Token>({5, 40});
  for (size_t i = 0; i < tokens.size(); ++i) tokens.data()[i] = the_dog_and_the_cat[i / 40];
  const auto pass = Pass::train(Key());
  const Var y = embedding(pass, tokens);
  int kept = 0;
  for (size_t b = 0; b < 40; ++b) {
    CHECK(y.value()(0, b, 0) == y.value()(3, b, 0));
    kept += y.value()(0, b, 0) == 2 * embedding.weight.value()(0, 0) ? 1 : 0;
  }
  CHECK((kept > 8 && kept < 32));
  CHECK(pass.backward(sum(y))[embedding.weight](0, 0) == 2 * 2 * kept);

  const Tokens by_rows = xt::transpose(tokens);
  CHECK(distance(transpose(embedding(Pass::train(Key()), by_rows, Layout::batch_major), 0, 1).value(), y.value()) == 0);
  CHECK(distance(embedding(Pass::sample(Key()), tokens), embedding(Pass::eval(), tokens)) == 0);
}

TEST_CASE("evaluation at rate 0.9 is bit for bit that at rate 0") {
  const Var x = random({9, 3, 11});
  const DropoutRates rates{0.9, 0.9, 0.9, true};
  for_every_cell([&]<class Cell>(Cell) {
    const auto layer = layer_of<VariationalDropout<Cell>>(11, {.dropout = rates});
    auto state = layer.start();
    state.hold({.output = zeros<double>({3, 11})});
    CHECK(distance(layer(Pass::eval(), x, state), layer_of<VariationalDropout<Cell>>(11)(Pass::eval(), x)) == 0);
  });
  CHECK(distance(layer_of<StepDropout<LSTM>>(11, {.dropout = rates})(Pass::eval(), x),
                 layer_of<LSTM>(11)(Pass::eval(), x)) == 0);
  CHECK(distance(Dropout{0.9}(Pass::eval(), x), x) == 0);
}

TEST_CASE("bad rates are refused by name") {
  using All = Zoneout<WeightDrop<VariationalDropout<LSTM>>>;
  for (const double rate : {1.0, -0.1, 1.5, std::nan("")}) {
    CHECK_REFUSED(layer_of<All>(3, {.dropout = {.input = rate}}), "dropout.input is");
    CHECK_REFUSED(layer_of<All>(3, {.dropout = {.state = rate}}), "dropout.state is");
    CHECK_REFUSED(layer_of<All>(3, {.dropout = {.output = rate}}), "dropout.output is");
    CHECK_REFUSED(layer_of<All>(3, {.zoneout = {0, rate}}), "zoneout is");
    CHECK_REFUSED(layer_of<All>(3, {.weight_drop = rate}), "weight_drop is");
    CHECK_REFUSED(Embedding<double>({3, 3, rate}, Key()), "word_dropout is");
    CHECK_REFUSED(Dropout{rate}(Pass::eval(), Var(random({2, 2}))), "Dropout: the rate is");
  }
}

TEST_CASE("masks that keep nothing give what zero weights give") {
  auto layer = layer_of<VariationalDropout<LSTM>>(70);
  auto state = layer.start();
  state.hold({zeros<double>({1, 2, 70}), zeros<double>({4, 2, 70})});
  const Parameter x(random({12, 2, 70}));
  const auto pass = Pass::train(Key());
  const Var y = layer(pass, pass(x), state);
  const auto gradients = pass.backward(weighted_sum(y));
  for (const Parameter<double>* unused : {&x, &std::as_const(layer.weight_ih), &std::as_const(layer.weight_hh)}) {
    CHECK(distance(gradients[*unused], zeros(unused->shape())) == 0);
  }
  layer.weight_ih.value().fill(0);
  layer.weight_hh.value().fill(0);
  CHECK(distance(y, layer(Pass::eval(), x.value())) == 0);
  state.hold({zeros<double>({1, 3, 70})});
  CHECK_REFUSED(layer(Pass::train(Key()), x.value(), state),
                "the input mask has shape [1, 3, 70], but must have [1, 2, 70]");
}

TEST_CASE("a new pass draws new masks and carries the state on, unless the masks are held") {
  const auto layer = layer_of<VariationalDropout<GRU>>(16, {.dropout = {.state = 0.5}});
  const Var x = random({3, 2, 16});
  auto state = layer.start();
  layer(Pass::train(Key(1)), x, state);
  const auto first = state.masks();
  auto given = layer.start();
  given.get<"h">() = state.get<"h">().detach();
  CHECK(distance(layer(Pass::train(Key(2)), x, state), layer(Pass::train(Key(2)), x, given)) == 0);
  CHECK(*state.masks().state != *first.state);
  state.hold(first);
  layer(Pass::train(Key(3)), x, state);
  CHECK(*state.masks().state == *first.state);
}

TEST_CASE("a mask depends on its key and row alone") {
  const auto draw = [] { return draw_mask({Key(7)}, {300, 500}, 0.5); };
  const Tensor<float> mask = on_threads(1, draw);
  CHECK(mask == on_threads(3, draw));
  CHECK(part(mask, 123) == part(draw_mask({Key(7), 120}, {4, 500}, 0.5), 3));
  // The same in every process, on every machine and in every release.
  CHECK(Checksum().add(StoredTensor::view(mask).bytes).text() == "12094416733743482146");
}
