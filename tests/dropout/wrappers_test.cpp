#include "support/support.hpp"

using namespace test;

TEST_CASE("weight drop leaves the stored weights alone, and gives dropped ones no gradient") {
  auto layer = layer_of<WeightDrop<LSTM>>(6, {.weight_drop = 0.3});
  const Var x = random({4, 3, 6});
  double dropped = 0;
  for (size_t step = 0; step < 1000; ++step) {
    const auto pass = Pass::train(Key(step));
    const Var y = layer(pass, x);
    const Tensor<double> gradient = pass.backward(weighted_sum(y))[layer.weight_hh];
    dropped += static_cast<double>(std::count(gradient.begin(), gradient.end(), 0)) / (1000 * 144);
    if (step > 3) continue;
    // One mask serves the whole batch, wherever that starts in a larger one.
    auto plain = layer_of<LSTM>(6);
    for (size_t i = 0; i < gradient.size(); ++i)
      plain.weight_hh.value().data()[i] *= gradient.data()[i] == 0 ? 0 : 1 / 0.7;
    CHECK(distance(y, plain(Pass::eval(), x)) < 1e-12);
    CHECK(distance(y.value(), layer(Pass::train(Key(step), 30), x).value()) == 0);
  }
  CHECK(std::abs(dropped - 0.3) < 0.005);
  CHECK(same_weights(layer, layer_of<LSTM>(6)));
  CHECK(distance(layer(Pass::sample(Key()), x), layer_of<LSTM>(6)(Pass::eval(), x)) == 0);
}

TEST_CASE("zoneout keeps old units in training, and blends them in otherwise") {
  const auto layer = layer_of<Zoneout<LSTM>>(50, {.zoneout = {0.2, 0.6}});
  const Var x = random({40, 50}), old = random({40, 50}, 1);
  const auto after_step = [&](const auto& rnn, const Pass& pass) {
    auto state = rnn.start();
    state.values.fill(old);
    rnn.step(pass, x, state);
    return std::array{state.values[0].detach(), state.values[1].detach()};
  };
  const auto fresh = after_step(layer_of<LSTM>(50), Pass::eval()), trained = after_step(layer, Pass::train(Key()));
  for (size_t s = 0; s < 2; ++s) {
    const double rate = layer.zoneout.each[s];
    double kept = 0, renewed = 0;
    for (size_t i = 0; i < 2000; ++i) {
      kept += trained[s].value().data()[i] == old.value().data()[i] ? 1 : 0;
      renewed += std::abs(trained[s].value().data()[i] - fresh[s].value().data()[i]) < 1e-14 ? 1 : 0;
    }
    CHECK(kept + renewed == 2000);
    CHECK(std::abs(kept / 2000 - rate) < 0.045);
    CHECK(distance<double>(after_step(layer, Pass::eval())[s], rate * old + (1 - rate) * fresh[s]) < 1e-12);
    CHECK(distance(after_step(layer, Pass::eval())[s], after_step(layer, Pass::sample(Key()))[s]) == 0);
  }
}
