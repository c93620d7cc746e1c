#include "support/support.hpp"

using namespace test;

namespace {

template <class T>
Tensor<T> apply_prepared(const kernel::PreparedWeights<T>& weights, const Tensor<T>& x, const Tensor<T>& bias) {
  Tensor<T> y = uninitialised<T>({x.shape()[0], bias.size()});
  weights.apply_linear(detail::rows_of(x), bias.data(), detail::rows_of(y));
  return y;
}

template <class T>
Tensor<double> apply_plain_loop(const Tensor<T>& w, const Tensor<T>& x, const Tensor<T>& bias) {
  const size_t out = w.shape()[0], in = w.shape()[1];
  auto y = zeros<double>({x.shape()[0], out});
  for (size_t i = 0; i < y.size(); ++i) {
    y.data()[i] = bias.data()[i % out];
    for (size_t k = 0; k < in; ++k) y.data()[i] += double{x.data()[i / out * in + k]} * w.data()[i % out * in + k];
  }
  return y;
}

template <class T>
Tensor<T> unpack_all(const kernel::PreparedWeights<T>& weights) {
  Tensor<T> w = uninitialised<T>({weights.get_row_count(), weights.get_depth()});
  for (size_t r = 0; r < weights.get_row_count(); ++r) weights.unpack_row(r, &w(r, 0));
  return w;
}

kernel::PreparedWeights<float> quantize(const Tensor<float>& w) {
  return {detail::rows_of(w), w.shape()[0], 0, Precision::int8};
}

}  // namespace

TEST_CASE_TEMPLATE("prepared weights equal a plain loop, on random shapes", T, float, double) {
  for (size_t seed = 0; seed < 40; ++seed) {
    const Key key(seed);
    const size_t rows = 1 + seed % 15, in = 1 + key.below(seed < 38 ? 70 : 1500, 0), out = 1 + key.below(300, 1);
    const Tensor<T> w = random<T>({out, in}, 1), x = random<T>({rows, in}, 2), bias = random<T>({out}, 3);
    const kernel::PreparedWeights<T> weights(detail::rows_of(w), out, 0, Precision::float32);
    CHECK(unpack_all(weights) == w);
    CHECK(distance(apply_prepared(weights, x, bias), apply_plain_loop(w, x, bias)) < rounding<T>);
  }
}

TEST_CASE("int8 is exact on inputs that quantize exactly, so no sum saturates") {
  for (size_t seed = 0; seed < 30; ++seed) {
    const Key key(seed);
    const size_t rows = 1 + seed % 11, in = 32 + key.below(seed < 28 ? 70 : 3000, 0), out = 32 + key.below(150, 1);
    // Rows of weights are random, all equal, of one sign, or one outlier. Inputs are integers in [0, 255] or [-255, 0].
    Tensor<float> w = random<float>({out, in}, seed), x = zeros({rows, in});
    for (size_t k = 0; k < in; ++k) {
      w(0, k) = 1;
      w(1, k) = -1;
      w(2, k) = std::abs(w(2, k));
      w(3, k) = k == 5 ? 1 : 1e-3F;
      w(4, k) = 0;
      for (size_t r = 0; r < rows; ++r) {
        const auto level = static_cast<float>(r % 3 == 0 || k == 0 ? 255 : key.below(256, r * in + k));
        x(r, k) = r % 2 == 0 ? level : -level;
      }
    }
    const auto weights = quantize(w);
    REQUIRE(weights.is_int8());
    const Tensor<float> dequantized = unpack_all(weights), bias = random<float>({out}, 3);
    CHECK(distance(dequantized, w) <= 2.001 / 126);  // half of a step, which is at most 4 / 126
    const Tensor<double> error =
        (apply_prepared(weights, x, bias) - apply_plain_loop(dequantized, x, bias)) / (255.0 * double(in));
    CHECK(distance(error, zeros({rows, out})) < 2e-7);
  }
}

TEST_CASE("int8 has a relative error of about 2% at any scale, and a row does not depend on its batch") {
  const Tensor<float> bias = zeros({100});
  for (const auto& [weight_scale, input_scale] :
       {std::pair(1.F, 1.F), {1e-25F, 1e30F}, {1e25F, 1e-30F}, {1e-5F, 3e38F / 5}}) {
    const Tensor<float> w = init::normal(Key(1), {100, 200}) * weight_scale;
    Tensor<float> x = init::normal(Key(2), {9, 200}) * input_scale;
    const auto weights = quantize(w);
    const Tensor<double> expected = apply_plain_loop(w, x, bias);
    const Tensor<float> y = apply_prepared(weights, x, bias);
    CHECK(std::sqrt(xt::sum(xt::square(y - expected))() / xt::sum(xt::square(expected))()) < 0.025);

    x(0, 3) = NAN;
    x(1, 199) = INFINITY;
    std::fill_n(&x(2, 0), 200, 0.F);
    const Tensor<float> changed = apply_prepared(weights, x, bias);
    CHECK((std::isnan(changed(0, 7)) && std::isnan(changed(1, 7))));
    CHECK(part(changed, 2) == bias);
    CHECK(part(changed, 8) == part(y, 8));
    CHECK(part(apply_prepared(weights, to_tensor(std::span(&x(8, 0), 200), {1, 200}), bias), 0) == part(y, 8));
  }
  CHECK_REFUSED(quantize(full({40, 40}, INFINITY)), "int8 needs finite weights");
}
