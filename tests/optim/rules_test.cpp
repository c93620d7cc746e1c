#include "support/support.hpp"

using namespace test;

namespace {

struct UnitWeights {
  Parameter<float> weight{Tensor<float>{1.F, 0.75F, -0.3F}};

  void fields(auto& visit) { visit("weight", weight); }

  [[nodiscard]] Gradients<float> get_gradients(double value) const {
    const auto pass = Pass::train(Key());
    return pass.backward(sum(pass(weight) * value));
  }
};

}  // namespace

TEST_CASE("a decay below the rounding error of float is applied in full") {
  constexpr size_t step_count = 100'000;
  const auto check_decay = [](double decay, auto make_optimiser) {
    UnitWeights model;
    const Tensor<float> initial = model.weight.value();
    auto optimiser = make_optimiser(model);
    const Gradients<float> gradients = model.get_gradients(0);
    for (size_t step = 0; step < step_count; ++step) optimiser.update(model, gradients);
    for (size_t i = 0; i < initial.size(); ++i) {
      const double observed = -std::log(double{model.weight.value()(i)} / initial(i)) / step_count;
      CHECK(std::abs(observed / decay - 1) < 0.02);
    }
  };
  for (const double decay : {1e-7, 2e-8})
    check_decay(decay, [=](auto& model) { return Sgd(model, {.shrink = decay}); });
  check_decay(1e-8, [](auto& model) { return AdamW(model, {.rate = 1e-4, .weight_decay = 1e-4}); });
}

TEST_CASE("Adam steps by at most its learning rate after a gradient whose square overflows") {
  for (const double large : {1e20, 3e38}) {
    UnitWeights model;
    Adam adam(model, {.rate = 1e-3});
    adam.update(model, model.get_gradients(large));
    CHECK(std::abs(model.weight.value()(0) - 0.999) < 1e-6);
    for (size_t step = 0; step < 2; ++step) adam.update(model, model.get_gradients(1));
    CHECK(std::abs(model.weight.value()(0) - 0.998) < 1e-3);
  }
}
