#include "support/support.hpp"

using namespace test;

namespace {

template <class Layer>
void check_against_torch(const std::string& name, typename Layer::Options options, const SequenceOptions& how = {}) {
  CAPTURE(name);
  options.input = 4;
  options.hidden = 5;
  Stack<Layer> model(2, options, Key());
  load(torch_cases(), model, name + ".weights.");
  const Parameter x(torch(name + ".x"));
  const auto pass = Pass::train(Key());
  auto state = model.start();
  const Var y = model(pass, pass(x), state, how);
  const auto gradients = pass.backward(sum(y * Var(torch(name + ".dy"))));
  CHECK(distance(y.value(), torch(name + ".y")) < 1e-12);
  CHECK(distance(gradients[x], torch(name + ".dx")) < 1e-12);
  if constexpr (requires { state.layers[1].reverse; }) {
    CHECK(distance(state.layers[1].reverse.values[0].value(), part(torch(name + ".h"), 3)) < 1e-12);
  } else {
    CHECK(distance(state.layers[1].values[0].value(), part(torch(name + ".h"), 1)) < 1e-12);
  }
  for_each_parameter(model, [&](const std::string& own, const Parameter<double>& parameter) {
    Tensor<double> expected = torch(name + ".gradients." + own);
    if (own.starts_with("bias_hh")) expected = part(expected.reshape({3, 5}), 2);
    CHECK(distance(gradients[parameter], expected) < 1e-12);
  });

  // What load_state_dict demands: the same names and shapes, and no others.
  const TemporaryDirectory directory;
  save(directory / "exported", model, {.prefix = name + ".weights."});
  const auto shapes_in = [&](const Safetensors& file) {
    std::map<std::string, Shape> shapes;
    for (const auto& [key, tensor] : file.tensors) {
      if (key.starts_with(name + ".weights.")) shapes[key] = tensor.shape;
    }
    return shapes;
  };
  CHECK((shapes_in(Safetensors::read(directory / "exported")) == shapes_in(torch_cases())));
}

}  // namespace

TEST_CASE("layers match PyTorch's") {
  check_against_torch<Recurrent<RNN, double>>("rnn", {});
  check_against_torch<Recurrent<ReluRNN, double>>("relu", {});
  check_against_torch<Recurrent<ProjectedLSTM, double>>("projected", {.projection = 3});
  check_against_torch<Recurrent<GRU, double>>("no_bias", {.bias = false});
  check_against_torch<Recurrent<GRU, double>>("batch_major", {}, {.layout = Layout::batch_major});
  check_against_torch<Bidirectional<Recurrent<LSTM, double>>>("bidirectional", {}, {.lengths = {3, 6, 5}});
}

TEST_CASE("padding, even of NaN, changes no output, state or gradient") {
  for_cells<LSTM, ResetBeforeGRU, ProjectedLSTM, LayerNormLSTM>([]<class Cell>(Cell) {
    using Layer = Recurrent<VariationalDropout<Cell>, double>;
    const size_t projection = std::same_as<Cell, ProjectedLSTM> ? 3 : 0;
    Stack<Bidirectional<Layer>> model(2, {4, 5, projection, {0.3, 0.3, 0.3}}, Key());
    randomise(model);
    const Lengths lengths{3, 6, 5};
    Parameter x(random({6, 3, 4}));
    for (size_t b = 0; b < 3; ++b) {
      for (size_t t = lengths[b]; t < 6; ++t) std::fill_n(&x.value()(t, b, 0), 4, std::nan(""));
    }
    const auto loss_of = [](const Var<double>& y, const auto& state) {
      return sum(square(y)) + sum(state.layers[1].reverse.values.back());
    };
    const auto row = [&](const Var<double>& all, size_t b) { return slice(slice(all, 1, b, b + 1), 0, 0, lengths[b]); };

    const auto pass = Pass::train(Key());
    auto state = model.start();
    const Var y = model(pass, pass(x), state, {lengths});
    const auto together = pass.backward(loss_of(y, state));
    Gradients<double> apart;
    for (size_t b = 0; b < 3; ++b) {
      const auto alone = Pass::train(Key(), b);
      auto own = model.start();
      const Var expected = model(alone, row(alone(x), b), own);
      CHECK(distance(row(y.detach(), b), expected) < 1e-12);
      CHECK(sum(abs(slice(select(y.detach(), 1, b), 0, lengths[b], 6))).item() == 0);
      CHECK(distance(part(state.layers[1].forward.values[0].value(), b),
                     part(own.layers[1].forward.values[0].value(), 0)) < 1e-12);
      apart += alone.backward(loss_of(expected, own));
    }
    CHECK(gradient_distance(model, together, model, apart) < 1e-10);
    CHECK(distance(together[x], apart[x]) < 1e-10);
  });
}

TEST_CASE("a sequence of length 0 gives zeros and its initial state") {
  for_every_cell([]<class Cell>(Cell) {
    const auto layer = layer_of<VariationalDropout<Cell>>(5, {.learn_initial_state = true});
    for (const bool trains : {false, true}) {
      auto state = layer.start();
      const Var y = layer(trains ? Pass::train(Key()) : Pass::eval(), random({3, 2, 5}), state, {{0, 3}}).detach();
      CHECK(sum(abs(select(y, 1, 0))).item() == 0);
      CHECK(distance(slice(y, 1, 1, 2), layer(Pass::eval(), slice(Var(random({3, 2, 5})), 1, 1, 2))) < 1e-12);
      for (size_t s = 0; s < state.values.size(); ++s)
        CHECK(part(state.values[s].value(), 0) == layer.initial_state(s)->value());
    }
  });
}

TEST_CASE("a given initial state gets its gradient") {
  WithInput<Recurrent<LSTM, double>> all{layer_of<LSTM>(5), Parameter(random({2, 5}))};
  CHECK(check_gradients(all, [&](const Pass& pass) {
          auto state = all.model.start();
          state.get<"h">() = tanh(pass(all.x));
          state.get<"c">() = pass(all.x);
          return weighted_sum(all.model(pass, random({4, 2, 5}), state));
        }).passed);
}

TEST_CASE("a wide layer gives one sequence the same result alone as in a batch") {
  const auto layer = layer_of<LSTM, float>(1030);
  for (const size_t time : {5UZ, 14UZ}) {  // too few steps to pack the weights for, and enough
    const Var x = random<float>({time, 2, 1030});
    CHECK(distance(layer(Pass::eval(), slice(x, 1, 0, 1)), slice(layer(Pass::eval(), x), 1, 0, 1)) < 1e-5);
  }
}

TEST_CASE("a layer takes xtensor's containers and views, and spans") {
  const auto layer = layer_of<GRU>(3);
  const xt::xarray<double> x = random({4, 2, 3});
  const Var expected = layer(Pass::eval(), Tensor<double>(x));
  CHECK(distance(layer(Pass::eval(), x), expected) == 0);
  CHECK(distance(layer(Pass::eval(), xt::transpose(xt::xarray<double>(xt::transpose(x)))), expected) == 0);
  CHECK(distance(layer(Pass::eval(), {std::span(x.data(), x.size()), {4, 2, 3}}), expected) == 0);
}

TEST_CASE("a layer refuses wrong shapes and lengths") {
  const auto layer = layer_of<LSTM>(3);
  const auto pass = Pass::eval();
  CHECK_REFUSED(layer(pass, random({2, 3})), "must be [time, batch, input]");
  CHECK_REFUSED(layer(pass, random({0, 2, 3})), "not empty");
  CHECK_REFUSED(layer(pass, random({2, 2, 4})), "x has shape [2, 2, 4], but must have [2, 2, 3]");
  CHECK_REFUSED(layer(pass, random({2, 2, 3}), {.lengths = {1}}), "1 lengths for 2 sequences");
  CHECK_REFUSED(layer(pass, random({2, 2, 3}), {.lengths = {1, 3}}), "a length is 3");
  auto state = layer.start();
  layer(pass, random({2, 2, 3}), state);
  CHECK_REFUSED(layer(pass, random({2, 5, 3}), state), "state h has shape [2, 3], but must have [5, 3]");
}

TEST_CASE("initialisers have their stated spread") {
  const auto variance = [](const Tensor<double>& w) { return mean(square(Var(w))).item(); };
  CHECK(variance(init::xavier<double>(Key(), {100, 300})) * 200 == doctest::Approx(1).epsilon(0.02));
  CHECK(variance(init::kaiming<double>(Key(), {100, 300})) * 150 == doctest::Approx(1).epsilon(0.02));
  CHECK(variance(init::uniform<double>(Key(), {100, 300}, 3)) == doctest::Approx(3).epsilon(0.02));
  Tensor<double> identity = zeros<double>({20, 20});
  for (size_t i = 0; i < 20; ++i) identity(i, i) = 4;
  const Var wide = init::orthogonal<double>(Key(), {20, 50}, 2), tall = init::orthogonal<double>(Key(), {50, 20}, 2);
  CHECK(distance(matmul(wide, transpose(wide)).value(), identity) < 1e-12);
  CHECK(distance(matmul(transpose(tall), tall).value(), identity) < 1e-12);
}
