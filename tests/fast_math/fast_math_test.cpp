// Compiled with -ffast-math, which folds std::isnan and std::isfinite to constants.
#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include "support/support.hpp"

#ifndef __FAST_MATH__
#error "This test must be compiled with -ffast-math"
#endif

using namespace test;

namespace {

/// Read through volatile, so that the compiler sees no non-finite constant.
float make_float(std::uint32_t bits) {
  const volatile std::uint32_t opaque_bits = bits;
  return std::bit_cast<float>(std::uint32_t{opaque_bits});
}
float make_nan() { return make_float(0x7fc00000); }
float make_infinity() { return make_float(0x7f800000); }

struct OneParameter {
  Parameter<float> weight{Tensor<float>{1, 1}};

  /// Returns gradients equal to `values`.
  [[nodiscard]] Gradients<float> make_gradients(const Tensor<float>& values) const {
    const auto pass = Pass::train(Key());
    return pass.backward(sum(pass(weight) * Var(values)));
  }

  void fields(auto& visit) { visit("weight", weight); }
};

struct FixedLogits {
  struct State {};

  Tensor<float> logits;

  Var<float> operator()(const Pass& /*pass*/, const Tokens& /*tokens*/, State& /*state*/) const {
    return reshape(Var(logits), {1, 1, logits.size()});
  }
};

}  // namespace

TEST_CASE("clip_norm and update refuse non-finite gradients") {
  OneParameter model;
  Sgd sgd(model, {.rate = 1});
  for (const float value : {make_nan(), make_infinity()}) {
    auto gradients = model.make_gradients({1, value});
    CHECK_REFUSED(sgd.update(model, gradients), "weight is not finite");
    CHECK_REFUSED(clip_norm(gradients, 1), "not finite");
    CHECK_REFUSED(sgd.update(model, gradients), "weight is not finite");
  }
  auto gradients = model.make_gradients({1, 1});
  CHECK_REFUSED(clip_norm(gradients, make_nan()), "limit must be above 0");
  CHECK(std::bit_cast<std::uint32_t>(model.weight.value()(1)) == std::bit_cast<std::uint32_t>(1.F));
}

TEST_CASE("clip_norm scales gradients whose squares overflow") {
  const OneParameter model;
  auto gradients = model.make_gradients({3e25F, 4e25F});
  const double norm = clip_norm(gradients, 1);
  REQUIRE(detail::is_finite(norm));
  CHECK(norm == doctest::Approx(5e25));
  CHECK(distance(gradients[model.weight], Tensor<double>{0.6, 0.8}) < 1e-6);
}

TEST_CASE("generate refuses NaN and +inf logits, and excludes -inf ones") {
  const std::vector<Token> prompt{0};
  CHECK_REFUSED(generate(FixedLogits{{0.F, make_nan()}}, prompt), "not finite");
  CHECK_REFUSED(generate(FixedLogits{{0.F, make_infinity()}}, prompt), "not finite");
  CHECK(generate(FixedLogits{{make_float(0xff800000), 0.F}}, prompt) == std::vector<Token>(100, 1));
}

TEST_CASE("binary_cross_entropy_with_logits refuses a NaN target") {
  CHECK_REFUSED(binary_cross_entropy_with_logits(Var(zeros({1})), full({1}, make_nan())), "must be in [0, 1]");
}

TEST_CASE("softplus keeps its relative accuracy for negative arguments") {
  CHECK(softplus(Var(full({1}, -17))).item() / std::exp(-17.0) == doctest::Approx(1));
}
