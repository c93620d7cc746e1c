// bf16 GEMMs. Every CPU runs them with the multiply instruction emulated, and a CPU that has it runs that too.
#include "support/support.hpp"

using namespace test;

namespace {

struct EmulatedBf16 : kernel::Baseline {
  static constexpr bool multiplies_bf16 = true;

  static void multiply_add(Register<float>& result, const Register<float>& a, const Register<float>& b,
                           const Register<float>& c) {
    using Bits = Register<std::uint32_t>;
    const auto get_low = [](const Register<float>& word) {
      return reinterpret_cast<Register<float>>(reinterpret_cast<Bits>(word) << 16);
    };
    const auto get_high = [](const Register<float>& word) {
      return reinterpret_cast<Register<float>>(reinterpret_cast<Bits>(word) & 0xffff0000U);
    };
    result = c + get_high(a) * get_high(b) + get_low(a) * get_low(b);
  }
};

using EmulatedVector = kernel::Vector<float, EmulatedBf16>;

Pass start_bf16_pass(bool is_emulated_multiply, Key key = Key(1)) {
  if (!is_emulated_multiply) return Pass::train(key, {.precision = Precision::bf16});
  Pass pass = Pass::train(key);
  pass.set_bf16_kernels(kernel::bf16_kernel_table<EmulatedBf16>);
  return pass;
}

/// Calls `body(is_emulated_multiply)`.
void for_each_multiplier(auto body) {
  for (const bool is_emulated_multiply : {true, false}) {
    CAPTURE(is_emulated_multiply);
    if (is_emulated_multiply || has_bf16()) body(is_emulated_multiply);
  }
}

/// The nearest number with 8 significant bits, ties to even, by arithmetic that shares nothing with the kernels'.
float round_reference(float value) {
  int exponent = 0;
  const double fraction = std::frexp(double{value}, &exponent);
  return static_cast<float>(std::ldexp(std::nearbyint(fraction * 256), exponent - 8));
}

Tensor<float> round_reference(Tensor<float> tensor) {
  for (float& value : std::span(tensor.data(), tensor.size())) value = round_reference(value);
  return tensor;
}

template <class T>
double get_relative_error(const Tensor<float>& actual, const Tensor<T>& expected) {
  double error = 0, norm = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(double{actual.data()[i]} - expected.data()[i], 2);
    norm += std::pow(expected.data()[i], 2);
  }
  return std::sqrt(error / norm);
}

/// The gradients of a language model's weights, in order.
template <class Model>
auto compute_gradients(const Model& model, const Pass& pass, size_t batch) {
  const size_t vocabulary = model.embedding.weight.shape()[0];
  const auto gradients = pass.backward(
      cross_entropy(model(pass, random_tokens({9, batch}, vocabulary)), random_tokens({9, batch}, vocabulary, 1)));
  std::vector<std::remove_cvref_t<decltype(gradients[model.embedding.weight])>> tensors;
  for_each_parameter(model,
                     [&](const std::string&, const auto& parameter) { tensors.push_back(gradients[parameter]); });
  return tensors;
}

}  // namespace

TEST_CASE("bf16 rounds to nearest, ties to even, and keeps infinities and NaN") {
  const auto round_packed = [](float value) {
    const EmulatedVector rounded = kernel::round_to_bf16(EmulatedVector(value));
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(float{rounded.data[0]}) & 0xffff0000U);
  };
  size_t mismatch_count = 0;
  for (std::uint32_t high = 0x0080; high < 0x7f7f; high += 3) {
    for (const std::uint32_t low : {0U, 1U, 0x7fffU, 0x8000U, 0x8001U, 0xffffU}) {
      const auto value = std::bit_cast<float>(high << 16 | low);
      if (round_packed(value) != round_reference(value) || round_packed(-value) != -round_reference(value))
        ++mismatch_count;
    }
  }
  CHECK(mismatch_count == 0);
  CHECK(round_packed(-INFINITY) == -INFINITY);
  for (const std::uint32_t bits : {0x7f800001U, 0x7fffffffU, 0xffffffffU})
    CHECK(std::isnan(round_packed(std::bit_cast<float>(bits))));
}

TEST_CASE("a masked bf16 linear layer equals double on the rounded operands, on random shapes") {
  for_each_multiplier([](bool is_emulated_multiply) {
    size_t rounded_count = 0;
    for (size_t seed = 0; seed < 36; ++seed) {
      const Key key(seed);
      // The last cases exceed each block size.
      const size_t time = seed == 33  ? 151
                          : seed > 33 ? 121
                                      : 15 + key.below(70, 0),
                   batch = 1 + key.below(seed < 33 ? 5 : 2, 1);
      const size_t in = seed == 34 ? (is_emulated ? 901 : 4501) : 1 + key.below(90, 2),
                   out = seed == 35 ? 2701 : 1 + key.below(300, 3);
      INFO(time, " x ", batch, " x ", in, " to ", out);
      Tensor<float> mask = draw_mask({key}, {batch, in}, std::array{0.0, 0.5, 0.75}[seed % 3]);  // exact in bf16
      if (batch > 2) std::fill_n(mask.data(), in, 0.F);
      const Tensor<float> x = random<float>({time, batch, in}, 1), w = init::uniform(Key(2), {out, in}, 0.1);
      const Tensor<float> dy = random<float>({time, batch, out}, 4);
      const auto run = [&]<class T>(const Pass& pass, const Tensor<T>& x_values, const Tensor<T>& w_values,
                                    const Tensor<T>& dy_values) {
        const Parameter<T> input(x_values), weight(w_values);
        const Var y = linear(masked(pass(input), Tensor<T>(mask)), pass(weight), Var<T>());
        const auto gradients = pass.backward(sum(y * Var(dy_values)));
        return std::array<Tensor<T>, 3>{y.value(), gradients[input], gradients[weight]};
      };
      const double keep_probability = kernel::get_keep_probability(kernel::MaskView<float>{mask.data(), batch, in});
      const bool is_rounded = kernel::amortises_bf16_packing(time * batch, keep_probability);
      rounded_count += is_rounded ? 1 : 0;
      const auto get_rounded = [=](const Tensor<float>& tensor) {
        return Tensor<double>(is_rounded ? round_reference(tensor) : tensor);
      };
      const auto actual = run(start_bf16_pass(is_emulated_multiply), x, w, dy);
      const auto expected = run(Pass::train(Key()), get_rounded(x), get_rounded(w), get_rounded(dy));
      for (size_t i = 0; i < 3; ++i) CHECK(distance(actual[i], expected[i]) < rounding<float>);
    }
    CHECK(rounded_count >= 24);
  });
}

TEST_CASE_TEMPLATE("bf16 gradients are within 1e-2 of double's", Cell, LSTM, ResetBeforeGRU) {
  for_each_multiplier([](bool is_emulated_multiply) {
    for (const double probability : {0.0, 0.5}) {
      const auto make_model = [&]<class T>(T) {
        return LanguageModel<VariationalDropout<Cell>, T>(
            {.vocabulary = 91, .hidden = 67, .dropout = {probability, probability, probability}}, Key());
      };
      const auto actual = compute_gradients(make_model(0.F), start_bf16_pass(is_emulated_multiply), 9);
      const auto expected = compute_gradients(make_model(0.0), Pass::train(Key(1)), 9);
      for (size_t i = 0; i < expected.size(); ++i) {
        const double error = get_relative_error(actual[i], expected[i]);
        CHECK_MESSAGE(error < 1e-2, "parameter ", i);
        if (expected[i].dimension() == 2) CHECK(error > 1e-4);  // or it ran in float32
      }
    }
  });
}

TEST_CASE("bf16 gradients have the same bits on any number of threads") {
  const LanguageModel<VariationalDropout<LSTM>> model(
      {.vocabulary = 301, .hidden = 331, .layers = 1, .dropout = {0.5, 0.5, 0.5}}, Key());
  for_each_multiplier([&](bool is_emulated_multiply) {
    for (const size_t batch : {3UZ, is_emulated ? 7UZ : 40UZ}) {
      const auto run = [&] { return compute_gradients(model, start_bf16_pass(is_emulated_multiply), batch); };
      const auto expected = on_threads(1, run);
      for (const int thread_count : {2, 5}) CHECK(on_threads(thread_count, run) == expected);
    }
  });
}

TEST_CASE("prepared bf16 weights equal double on the rounded operands, on random shapes") {
  for_each_multiplier([](bool is_emulated_multiply) {
    const auto& kernels = is_emulated_multiply ? kernel::prepared_kernels<EmulatedVector, false>
                                               : kernel::get_prepared_kernels<float>(Precision::bf16);
    for (size_t seed = 0; seed < 30; ++seed) {
      const size_t rows = 1 + seed % 15, in = 1 + Key(seed).below(seed < 28 ? 70 : 1500, 0),
                   out = 1 + Key(seed).below(300, 1);
      const Tensor<float> w = random<float>({out, in}, 1), x = random<float>({rows, in}, 2);
      const kernel::PreparedWeights<float> weights(detail::rows_of(w), out, 0, kernels);
      Tensor<float> y = uninitialised<float>({rows, out}), last_row = uninitialised<float>({in});
      weights.apply_linear(detail::rows_of(x), nullptr, detail::rows_of(y));
      const Var<double> expected =
          linear(Var(Tensor<double>(round_reference(x))), Var(Tensor<double>(round_reference(w))), Var<double>());
      CHECK(distance(y, expected.value()) < rounding<float>);
      weights.unpack_row(out - 1, last_row.data());
      CHECK(last_row == round_reference(part(w, out - 1)));
    }
  });
}

TEST_CASE("a bf16 model and its stream are close to float32, or are refused on a CPU without the instructions") {
  const auto layer = layer_of<LSTM, float>(65);
  CHECK_REFUSED(Pass::train(Key(), {.precision = Precision::int8}), "float32 or bf16");
  CHECK_REFUSED(layer_of<LSTM>(8)(start_bf16_pass(true), Var(random({5, 2, 8}))), "not in double");
  if (!has_bf16()) {
    CHECK_REFUSED(start_bf16_pass(false), "avx512_bf16");
    CHECK_REFUSED(prepare_for_inference(layer, {Precision::bf16}), "avx512_bf16");
    return;
  }
  const auto prepared = prepare_for_inference(layer, {Precision::bf16});
  const Var x(random<float>({20, 1, 65}));
  const Tensor<float> y = prepared(Pass::eval(), x).value();
  const double error = get_relative_error(y, layer(Pass::eval(), x).value());
  CHECK((error > 1e-4 && error < 1e-2));
  Stream stream(prepared);
  const auto first_output = stream.step(std::span(x.value().data(), 65));
  CHECK(distance(to_tensor(first_output, {1, 65}), part(y, 0)) < rounding<float>);
}
