#include "support/support.hpp"

using namespace test;

namespace {

/// An operation's value at one point, on the selected instruction set.
template <class Op, class T>
T evaluate_at(T x) {
  return kernel::dispatch<T>([=]<class V>() VRNN_INLINE_LAMBDA -> T { return Op::value(V(x)).data[V::size - 1]; });
}

/// Written as a user would, with no attributes.
struct Wave {
  static auto value(auto x) { return select(x > 0 && x < 0.5, sin(x), pow(abs(x) + 1, 1.5) - max(x, 0.25)); }
  static auto derivative(auto x, auto /*y*/) { return x; }
};

}  // namespace

TEST_CASE_TEMPLATE("exp, log, sigmoid, tanh and softplus are within 6 epsilon, and behave at the extremes", T, float,
                   double) {
  using limits = std::numeric_limits<T>;
  const auto exp = evaluate_at<op::Exp, T>, log = evaluate_at<op::Log, T>, sigmoid = evaluate_at<op::Sigmoid, T>,
             tanh = evaluate_at<op::Tanh, T>, softplus = evaluate_at<op::Softplus, T>;

  long double max_error = 0;
  for (size_t i = 0; i < 30'000; ++i) {
    const std::array<double, 3> ranges{kernel::exp_limit<T>, 3, std::pow(10, -20 * Key(2).uniform(i))};
    const auto x = static_cast<T>((2 * Key(1).uniform(i) - 1) * ranges[i % 3]);
    const long double wide = x;
    const T positive = i % 3 == 0 ? std::exp(x) : std::abs(x);
    for (const long double ratio :
         {exp(x) / std::exp(wide), sigmoid(x) * (1 + std::exp(-wide)), tanh(x) / std::tanh(wide),
          log(positive) / std::log(static_cast<long double>(positive)), softplus(x) / std::log1p(std::exp(wide))}) {
      max_error = std::isnan(ratio) ? 1 : std::max(max_error, std::abs(ratio - 1));
    }
  }
  CHECK(max_error / limits::epsilon() < 6);

  T largest = 0;
  for (int i = 4 * 1024; i < 24 * 1024; ++i) {
    const T x = T(i) / 1024;
    largest = std::max({largest, sigmoid(x), tanh(x), -tanh(-x)});
  }
  CHECK(largest == 1);

  for (const T large : {T(1000), T(1e10), limits::max(), limits::infinity()}) {
    CHECK(exp(large) == limits::infinity());
    CHECK(exp(-large) == 0);
    CHECK(sigmoid(large) == 1);
    CHECK(sigmoid(-large) == 0);
    CHECK(tanh(large) == 1);
    CHECK(tanh(-large) == -1);
    CHECK(softplus(large) == large);
    CHECK(softplus(-large) == 0);
    CHECK(std::isnan(log(-large)));
  }
  const T nearly_overflows = std::log(limits::max()) - T(0.01);
  CHECK(exp(nearly_overflows) / std::exp(nearly_overflows) == doctest::Approx(1));
  for (const auto function : {exp, log, sigmoid, tanh, softplus}) CHECK(std::isnan(function(limits::quiet_NaN())));
  CHECK(exp(0) == 1);
  CHECK(tanh(0) == 0);
  CHECK(log(1) == 0);
  CHECK(log(0) == -limits::infinity());
  CHECK(log(limits::infinity()) == limits::infinity());
  CHECK(log(limits::denorm_min()) == doctest::Approx(std::log(limits::denorm_min())));
}

TEST_CASE_TEMPLATE("fma rounds once wherever the kernels rely on that", T, float, double) {
  const volatile T epsilon = std::numeric_limits<T>::epsilon();
  CHECK(kernel::dispatch<T>([e = T{epsilon}]<class V>() VRNN_INLINE_LAMBDA {
    const T result = fma(V(1 + e), V(1 - e), V(-1)).data[0];
    return result == -e * e || (!V::Isa::has_fma && result == 0);
  }));
}

TEST_CASE("a user's operation can use comparisons, numbers and the functions of <cmath>") {
  const Tensor<float> x = random<float>({37});
  Tensor<float> expected = x;
  for (float& v : expected) v = v > 0 && v < 0.5F ? std::sin(v) : std::pow(std::abs(v) + 1, 1.5F) - std::max(v, 0.25F);
  CHECK(distance(elementwise<Wave>(Var(x)).value(), expected) < 1e-6);
}

TEST_CASE("a zero derivative stops an infinite one") {
  const Parameter<float> x(Tensor<float>{{-2.F, 0.F, 4.F}});
  const auto get_gradient = [&](auto function) {
    const auto pass = Pass::train(Key());
    return pass.backward(sum(function(pass(x))))[x];
  };
  const Tensor<float> expected{{0.F, 0.F, 0.25F}}, last_only{{0.F, 0.F, 1.F}};
  CHECK(get_gradient([](const Var<float>& v) { return sqrt(relu(v)); }) == expected);
  CHECK(get_gradient([](const Var<float>& v) {
          return sqrt(Var(maximum(v, 0) * Var(Tensor<float>{1.F, 0.F, 1.F})));
        }) == expected);
  CHECK(get_gradient([&](const Var<float>& v) { return sqrt(masked(v, last_only)); }) == expected);
  CHECK(get_gradient([](const Var<float>& v) { return select(Var(sqrt(v)), 1, 2); }) == expected);
  CHECK(get_gradient([](const Var<float>& v) { return sqrt(sum(square(select(v, 1, 1)))); }) == zeros({1, 3}));

  struct RootCell {
    static constexpr auto step() { return sym::next(sym::set<"h">(sqrt(relu(sym::gate<"h">)))); }
  };
  Recurrent<RootCell, double> rnn({.input = 3, .hidden = 9}, Key());
  const Var input = random({4, 2, 3});
  const auto result =
      check_gradients(rnn, [&](const Pass& pass) { return sum(rnn(pass, input)); }, {.step = 1e-7, .tolerance = 1e-4});
  CHECK_MESSAGE(result.passed, result);
}

TEST_CASE("row operations stay accurate on long rows and far from zero") {
  const Tensor<float> offset_row = random<float>({1, 100'000}) * 0.01F + 285.3F;
  const Tensor<double> exact = offset_row;
  const double mean = xt::mean(exact)();
  const Tensor<double> expected = (exact - mean) / std::sqrt(xt::mean(xt::square(exact - mean))() + 1e-5);
  CHECK(distance(normalise(Var(offset_row)).value(), expected) < 1e-5);
  CHECK(normalise(Var(full({1, 5000}, 285.3F))).value() == zeros({1, 5000}));

  Tensor<float> logits = full({1, 2'000'000}, -1.1F);
  logits(0, 0) = 0;
  CHECK(std::abs(log_softmax(Var(logits)).value()(0, 0) + std::log1p(1'999'999 * std::exp(-1.1))) < 1e-5);

  const Parameter<float> scale(full({}, 1));
  const Parameter<float> gain(full({2}, 1));
  const auto pass = Pass::train(Key());
  const auto gradients = pass.backward(sum(pass(scale) * Var(full({2'000'000}, 0.1F))) +
                                       sum(pass(gain) * pass(gain) * Var(full({100'000, 2}, 0.1F))));
  CHECK(std::abs(gradients[scale]() / 2e5 - 1) < 1e-5);
  CHECK(std::abs(gradients[gain](1) / 2e4 - 1) < 1e-5);
}
