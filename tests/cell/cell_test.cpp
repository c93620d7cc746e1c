#include "support/support.hpp"

using namespace test;

namespace {

template <class Layer>
void check_layer_gradients(Layer layer, size_t input, const Lengths& lengths = {}) {
  WithInput<Layer> all{std::move(layer), Parameter(random({9, 3, input}))};
  const auto result = check_gradients(
      all,
      [&](const Pass& pass) {
        typename Layer::State state;
        const Var first =
            all.model(pass, pass(all.x), state, {lengths});  // the second call takes the final states' gradients
        return weighted_sum(concatenate({first, all.model(pass, slice(pass(all.x), 0, 0, 2), state)}, 0));
      },
      {.most_probes = 25});
  CHECK_MESSAGE(result.passed, result);
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

std::vector<double> standardised(std::vector<double> values) {
  const auto n = static_cast<double>(values.size());
  double mean = 0, variance = 0;
  for (const double v : values) mean += v / n;
  for (const double v : values) variance += (v - mean) * (v - mean) / n;
  for (double& v : values) v = (v - mean) / std::sqrt(variance + 1e-5);
  return values;
}

/// One sequence through the peephole or the layer-norm LSTM, in plain loops.
Tensor<double> plain_lstm(const CellWeights<double>& w, const Tensor<double>& x, bool normalises) {
  const size_t n = w.output_width();
  const auto vector = [&](const std::string& name, size_t j) {
    return w.vectors.contains(name) ? w.vectors.at(name).value()(j) : 0;
  };
  std::vector<double> h(n), c(n);
  Tensor<double> y = zeros<double>({x.shape()[0], 1, n});
  for (size_t t = 0; t < x.shape()[0]; ++t) {
    std::array<std::vector<double>, 4> gate;
    for (size_t g = 0; g < 4; ++g) {
      gate[g].resize(n);
      for (size_t j = 0; j < n; ++j) {
        for (size_t k = 0; k < n; ++k)
          gate[g][j] += w.weight_ih.value()(g * n + j, k) * x(t, 0, k) + w.weight_hh.value()(g * n + j, k) * h[k];
      }
      if (normalises) gate[g] = standardised(gate[g]);
      for (size_t j = 0; j < n; ++j) {
        gate[g][j] =
            gate[g][j] * (normalises ? vector(std::string("gain_") + "ifgo"[g], j) : 1) + w.bias_ih.value()(g * n + j);
      }
    }
    for (size_t j = 0; j < n; ++j) {
      c[j] = logistic(gate[1][j] + vector("peephole_f", j) * c[j]) * c[j] +
             logistic(gate[0][j] + vector("peephole_i", j) * c[j]) * std::tanh(gate[2][j]);
    }
    for (size_t j = 0; j < n; ++j) {
      const double read = normalises ? standardised(c)[j] * vector("gain_c", j) + vector("offset_c", j) : c[j];
      y(t, 0, j) = h[j] = logistic(gate[3][j] + vector("peephole_o", j) * c[j]) * std::tanh(read);
    }
  }
  return y;
}

}  // namespace

TEST_CASE("every cell's gradients match finite differences, under each kind of mask") {
  for_every_cell([]<class Cell>(Cell) {
    check_layer_gradients(layer_of<VariationalDropout<Cell>>(11, {.learn_initial_state = true}), 11);
    check_layer_gradients(layer_of<VariationalDropout<Cell>>(11, {.dropout = {0.5, 0.5, 0.5}}), 11, {9, 0, 4});
    check_layer_gradients(layer_of<VariationalDropout<Cell>>(11, {.dropout = {0.5, 0.5, 0.5, true}}), 11);
  });
}

TEST_CASE("wrappers compose in any order, with right gradients") {
  const DropoutRates rates{0.3, 0.3, 0.3, true};
  for_cells<Zoneout<WeightDrop<VariationalDropout<LSTM>>>, VariationalDropout<Zoneout<WeightDrop<GRU>>>,
            WeightDrop<StepDropout<Zoneout<ProjectedLSTM>>>, Zoneout<VariationalDropout<WeightDrop<LayerNormLSTM>>>>(
      [&]<class Cell>(Cell) {
        check_layer_gradients(layer_of<Cell>(7, {.dropout = rates, .zoneout = 0.3, .weight_drop = 0.3}), 7, {5, 9, 8});
      });
}

TEST_CASE("stacks and directions compose, with right gradients") {
  using Variational = Recurrent<VariationalDropout<GRU>, double>;
  const DropoutRates rates{0.3, 0.3, 0.3, true};
  check_layer_gradients(
      MixedStack(Bidirectional<Variational>({4, 3, 0, rates}, Key(1)), Variational({6, 7, 0, rates}, Key(2)),
                 Variational({7, 5, 0, rates}, Key(3)), Recurrent<StepDropout<LSTM>, double>({5, 6, 0, rates}, Key(4)),
                 layer_of<VariationalDropout<Highway>>(6, {.dropout = rates})),
      4, {9, 2, 6});
}

TEST_CASE("the peephole and layer-norm LSTMs match plain loops") {
  const Tensor<double> x = random({6, 1, 19});
  const auto peephole = layer_of<PeepholeLSTM>(19);
  const auto normalised = layer_of<LayerNormLSTM>(19);
  CHECK(distance(peephole(Pass::eval(), x).value(), plain_lstm(peephole, x, false)) < 1e-12);
  CHECK(distance(normalised(Pass::eval(), x).value(), plain_lstm(normalised, x, true)) < 1e-12);
}

TEST_CASE("a cell with the planner's rarer paths matches the same equations on tensors") {
  const auto layer = layer_of<Highway>(5);
  const Var x = random({4, 3, 5}), weights = layer.weight_hh.value();
  Var h = zeros<double>({3, 5}), m = h;
  for (size_t t = 0; t < 4; ++t) {
    const Var now = select(x, 0, t);
    const Var gate =
        sigmoid(linear(now, layer.weight_ih.value()) * linear(h, slice(weights, 0, 0, 5)) + Var(layer.bias_ih.value()));
    const Var mixed = linear(gate * h, slice(weights, 0, 5, 10)) + softmax(m * 2.5) - reshape(mean(gate, 1), {3, 1});
    h = gate * now + (1 - gate) * tanh(mixed);
    m = gate;
  }
  CHECK(distance(select(layer(Pass::eval(), x), 0, 3), h) < 1e-12);
  CHECK_REFUSED((Recurrent<Highway, double>({.input = 4, .hidden = 5}, Key())), "input (4) must equal hidden (5)");
}
