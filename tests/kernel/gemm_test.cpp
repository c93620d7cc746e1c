#include "support/support.hpp"

using namespace test;

namespace {

struct GemmCase {
  size_t time, batch, in, out;
  double probability;
};

/// A masked linear layer and its gradients, against plain loops that multiply by the zeros.
template <class T>
void check_window_gemms(const GemmCase& c) {
  INFO(c.time, " x ", c.batch, " x ", c.in, " to ", c.out, " at ", c.probability);
  const Parameter<T> x(random<T>({c.time, c.batch, c.in}, 1)), w(init::uniform<T>(Key(2), {c.out, c.in}, 0.1)),
      b(random<T>({c.out}, 3));
  Tensor<T> mask = draw_mask<T>({Key(c.in)}, {c.batch, c.in}, c.probability);
  if (c.batch > 2) std::fill_n(mask.data(), c.in, T{0});
  if (c.batch > 3) std::fill_n(mask.data() + 2 * c.in - c.in / 2, c.in / 2, T{1});  // a segment with none dropped
  const Tensor<T> dy = random<T>({c.time, c.batch, c.out}, 4);

  auto y = zeros<double>(dy.shape()), dx = zeros<double>(x.shape()), dw = zeros<double>(w.shape()),
       db = zeros<double>(b.shape());
  for (size_t r = 0; r < c.time * c.batch; ++r) {
    for (size_t o = 0; o < c.out; ++o) {
      const double d = 2 * dy.data()[r * c.out + o];
      y.data()[r * c.out + o] = b.value().data()[o];
      db.data()[o] += d;
      for (size_t i = 0; i < c.in; ++i) {
        const double m = mask.data()[r % c.batch * c.in + i], input = x.value().data()[r * c.in + i],
                     weight = w.value().data()[o * c.in + i];
        y.data()[r * c.out + o] += input * m * weight;
        dx.data()[r * c.in + i] += d * m * weight;
        dw.data()[o * c.in + i] += d * m * input;
      }
    }
  }

  // Twice, so that gradients are both written and added to.
  const auto pass = Pass::train(Key());
  const Var first = linear(masked(pass(x), mask), pass(w), pass(b)),
            second = linear(masked(pass(x), mask), pass(w), pass(b));
  const auto gradients = pass.backward(sum((first + second) * Var(dy)));
  CHECK(distance(first.value(), y) < rounding<T>);
  CHECK(distance(gradients[x], dx) < rounding<T>);
  CHECK(distance(gradients[w], dw) < rounding<T>);
  CHECK(distance(gradients[b], db) < rounding<T>);
}

/// The largest error of a StepGemm against plain loops, forward and backward, for each way of dividing its work.
template <class T>
double get_step_gemm_error(size_t batch, size_t in, size_t out, double probability = 0) {
  using kernel::Direction;
  using kernel::WriteMode;
  const Tensor<T> w = init::uniform<T>(Key(2), {out, in}, 1 / std::sqrt(in + out)), dy = random<T>({batch, out}, 4);
  Tensor<T> mask = draw_mask<T>({Key(in)}, {batch, in}, probability);
  if (probability > 0 && batch > 2) std::fill_n(&mask(1, 0), in, T{0});
  const Tensor<T> x = random<T>({batch, in}, 1) * mask, addend = random<T>({batch, out}, 3);
  auto expected_y = zeros<double>({batch, out}), expected_dx = zeros<double>({batch, in});
  for (size_t i = 0; i < batch * out; ++i) {
    for (size_t k = 0; k < in; ++k) {
      const double weight = w.data()[i % out * in + k];
      expected_y.data()[i] += weight * x.data()[i / out * in + k];
      expected_dx.data()[i / out * in + k] += weight * dy.data()[i] * mask.data()[i / out * in + k];
    }
  }

  double max_error = 0;
  const kernel::MaskView<T> mask_view{mask.data(), batch, in};
  for (const kernel::StepShape shape : {kernel::StepShape{100, batch}, {100, batch, batch}, {100, batch, 1, 3}}) {
    kernel::StepGemm<T> gemm(kernel::get_kernel_table<T>(), {w.data(), out, in},
                             probability > 0 ? mask_view : kernel::MaskView<T>{}, shape);
    const auto multiply = [&](const Tensor<T>& input, Tensor<T> output, WriteMode mode) {
      const bool is_split = gemm.get_kernel() != kernel::GemmKernel::openblas;
      for (size_t team_index = 0; team_index < shape.team_count; ++team_index) {
        const detail::Range rows = detail::partition_range(batch, shape.team_count, team_index);
        detail::Team team;
        for (team.size = is_split ? shape.team_size : 1; team.rank < team.size; ++team.rank) {
          gemm.multiply(detail::rows_of(input).row_range(rows), detail::rows_of(output).row_range(rows), mode,
                        {team, out, rows.begin});
        }
      }
      return output;
    };
    gemm.prepare(Direction::forward);
    const Tensor<T> y = multiply(x, addend, WriteMode::overwrite);
    const Tensor<T> increment = multiply(x, addend, WriteMode::accumulate) - addend;
    gemm.release();
    gemm.prepare(Direction::backward);
    const Tensor<T> dx = multiply(dy, random<T>({batch, in}, 5), WriteMode::overwrite) * mask;
    max_error =
        std::max({max_error, distance(y, expected_y), distance(increment, expected_y), distance(dx, expected_dx)});
  }
  return max_error;
}

}  // namespace

TEST_CASE_TEMPLATE("skipping equals masking in the window GEMMs, on random shapes and probabilities", T, float,
                   double) {
  for (size_t seed = 0; seed < 40; ++seed) {
    const Key key(seed);
    check_window_gemms<T>({1 + key.below(30, 0), 1 + key.below(5, 1), 1 + key.below(90, 2), 1 + key.below(400, 3),
                           seed % 8 == 0 ? 0 : 0.95 * key.uniform(4)});
  }
  // Beyond each of the block sizes, and the smallest of all.
  for (const GemmCase& c : {GemmCase{9, 4, 4500, 70, 0.7},
                            {11, 3, 300, 2300, 0.6},
                            {160, 2, 33, 260, 0.5},
                            {7, 2, 20, 4500, 0},
                            {1, 2, 67, 35, 0.5},
                            {1, 1, 1, 1, 0}}) {
    check_window_gemms<T>(c);
  }
}

TEST_CASE_TEMPLATE("a dense step equals a plain loop, at every height and width of tile", T, float, double) {
  for (size_t batch = 1; batch <= 13; ++batch) {
    double max_error = 0;
    for (size_t out = 1; out <= 9 * kernel::get_lane_count<T>(); out += 1 + batch / 7) {
      max_error = std::max(max_error, get_step_gemm_error<T>(batch, 11, out));
    }
    CHECK_MESSAGE(max_error < rounding<T>, batch, " rows");
  }
}

TEST_CASE_TEMPLATE("a dense step equals a plain loop, at every short depth and at one of several slices", T, float,
                   double) {
  for (size_t in = 1; in <= 25; ++in) CHECK(get_step_gemm_error<T>(7, in, 35) < rounding<T>);
  CHECK(get_step_gemm_error<T>(7, 9001, 35) < rounding<T>);
}

TEST_CASE_TEMPLATE("skipping equals masking in a step, on random shapes and probabilities", T, float, double) {
  size_t sparse_count = 0;
  for (size_t seed = 0; seed < 30; ++seed) {
    const Key key(seed);
    const size_t batch = 1 + key.below(seed % 5 == 0 ? 70 : 9, 0), in = 1 + key.below(250, 1),
                 out = 1 + key.below(400, 2);
    const double probability = 0.6 + 0.38 * key.uniform(3);
    const kernel::GemmProblem problem{kernel::GemmRole::step, 100, batch, in, out, 1 - probability};
    sparse_count += kernel::select_gemm_kernel<T>(problem) == kernel::GemmKernel::sparse ? 1U : 0U;
    CHECK_MESSAGE(get_step_gemm_error<T>(batch, in, out, probability) < rounding<T>, batch, " x ", in, " to ", out,
                  " at ", probability);
  }
  if (get_gemm_backend() == GemmBackend::native) CHECK(sparse_count >= 15);
}

TEST_CASE("typical GEMMs get the expected kernels") {
  using enum kernel::GemmKernel;
  using enum kernel::GemmRole;
  const bool is_native = get_gemm_backend() == GemmBackend::native;
  const auto check = [=](kernel::GemmProblem problem, kernel::GemmKernel expected) {
    CHECK(kernel::select_gemm_kernel<float>(problem) == (is_native || expected == unpacked ? expected : openblas));
  };
  const bool has_wide_vectors = get_instruction_set() == InstructionSet::avx512;
  for (const kernel::GemmRole role : {window, input_gradient, step}) {
    check({role, 35, 20, 650, 2600, 0.2}, sparse);
    check({role, 35, 20, 650, 2600, 0.5}, role == step && has_wide_vectors ? dense_tile : sparse);
    check({role, 35, 20, 650, 2600, 1}, dense_tile);
  }
  check({window, 1, 20, 650, 2600, 0.5}, dense_tile);
  check({input_gradient, 35, 20, 650, 8, 0.5}, dense_tile);
  check({step, 35, 20, 650, 2600, 0.9}, dense_tile);
  check({step, 1, 1, 650, 2600, 1, true}, unpacked);
}

TEST_CASE("a dropped input unit has no effect even if it is not finite, whichever kernel runs") {
  for (const size_t time : {1UZ, 3UZ, 40UZ}) {
    for (const double probability : {0.02, 0.6}) {
      Tensor<float> mask = draw_mask({Key(time)}, {2, 50}, probability), x = random<float>({time, 2, 50});
      mask(0, 7) = 0;
      const Linear<float> layer({.input = 50, .output = 90}, Key());
      const auto run = [&] {
        const auto pass = Pass::train(Key());
        const Var y = layer(pass, masked(Var(x), mask));
        return std::tuple(Var(masked(Var(x), mask)).value(), y.value(), pass.backward(sum(y))[layer.weight]);
      };
      const auto expected = run();
      for (const float value : {NAN, INFINITY}) {
        x(0, 0, 7) = value;
        CHECK(run() == expected);
      }
    }
  }
}

TEST_CASE_TEMPLATE("transpose moves every element, at every size of edge", T, float, double) {
  for (size_t rows = 1; rows <= 35; rows += 2) {
    for (size_t columns = 1; columns <= 10; ++columns) {
      const Tensor<T> x = random<T>({rows, columns});
      CHECK(transpose(Var(x)).value() == Tensor<T>(xt::transpose(x)));
    }
  }
}
