#pragma once

#include "vrnn/kernel/dispatch.hpp"
#include "vrnn/kernel/sparse_step.hpp"

namespace vrnn::kernel {

/// Which GEMM of a layer with weights [out, in].
enum class GemmRole {
  window,          ///< the output or the weight gradient, for all time steps at once
  input_gradient,  ///< dy weights, for all time steps at once
  step             ///< one time step of the recurrence, repeated with the same weights
};

enum class GemmKernel {
  openblas,    ///< dense
  unpacked,    ///< dense dot products, directly on transposed weights
  dense_tile,  ///< on packed panels
  sparse       ///< skips each sequence's dropped units
};

struct GemmProblem {
  GemmRole role = GemmRole::window;
  size_t step_count = 1, batch = 1, input_count = 0, output_count = 0;
  double keep_probability = 1;
  /// The weights are [out, in], and the GEMM is forward.
  bool allows_unpacked = false;
  /// Its tiles are in bf16. Unpacked kernels and sparse steps are faster in float, and stay so.
  bool is_bf16 = false;
};

/// Whether a window GEMM uses each weight often enough to repay rounding it to bf16.
constexpr bool amortises_bf16_packing(size_t row_count, double keep_probability) {
  constexpr double min_kept_rows = 24;
  return static_cast<double>(row_count) * keep_probability >= min_kept_rows;
}

/// The only place that chooses a kernel. It ignores the thread count, so that no result depends on that.
template <class T>
GemmKernel select_gemm_kernel(const GemmProblem& problem) {
  // Up to this many rows, packing the weights takes longer than the GEMM.
  constexpr size_t max_unpacked_rows = 4;
  // One row is bound by memory bandwidth, so packing pays only over more steps than this.
  constexpr size_t max_unpacked_steps = 12;
  // Skipping costs each sequence about this many more time steps, and must save at least 5%.
  constexpr double sparse_overhead_steps = 3, max_sparse_cost = 0.95;
  // The input gradient's horizontal sum costs about as much as this many vectors of its dot product.
  constexpr size_t horizontal_sum_vectors = 8;
  // A sparse step loads a weight for every multiply-add, which then takes this much longer than in a dense tile.
  const bool has_wide_vectors = get_lane_count<T>() * sizeof(T) > 32;
  const double sparse_step_slowdown = has_wide_vectors ? 2.4 : 1.7;
  // Unlike a tile, it cannot hide fetching weights from beyond the L2 cache, which costs as much as this many rows.
  const double sparse_step_fetch_rows = has_wide_vectors ? 3.6 : 1.6;

  const bool is_step = problem.role == GemmRole::step,
             uses_openblas = get_gemm_backend() == GemmBackend::openblas && !problem.is_bf16;
  if (problem.allows_unpacked) {
    if (problem.step_count * problem.batch <= max_unpacked_rows) return GemmKernel::unpacked;
    // OpenBLAS would pack the weights again at every step.
    if (is_step && problem.batch == 1 && (uses_openblas || problem.step_count <= max_unpacked_steps)) {
      return GemmKernel::unpacked;
    }
  }
  if (uses_openblas) return GemmKernel::openblas;

  if (is_step) {
    const size_t padded_count = round_up(problem.output_count, sparse_step_vectors * get_lane_count<T>());
    double relative_cost = problem.keep_probability * sparse_step_slowdown * static_cast<double>(padded_count) /
                           static_cast<double>(problem.output_count);
    const bool fits_cache = problem.input_count * padded_count * sizeof(T) <= detail::get_cache_sizes().level2;
    if (!fits_cache && problem.batch > 1) relative_cost += sparse_step_fetch_rows / static_cast<double>(problem.batch);
    if (problem.is_bf16) relative_cost *= 2;
    return relative_cost < 1 && get_gemm_backend() == GemmBackend::native ? GemmKernel::sparse : GemmKernel::dense_tile;
  }
  const auto step_count = static_cast<double>(problem.step_count);
  bool is_sparse = problem.keep_probability * (step_count + sparse_overhead_steps) < max_sparse_cost * step_count;
  if (problem.role == GemmRole::input_gradient) {
    const auto dot_cost = static_cast<double>(problem.output_count +
                                              horizontal_sum_vectors * get_lane_count<T>() * (problem.is_bf16 ? 2 : 1));
    is_sparse = is_sparse && problem.keep_probability * dot_cost <= static_cast<double>(problem.output_count);
  }
  return is_sparse ? GemmKernel::sparse : GemmKernel::dense_tile;
}

}  // namespace vrnn::kernel
