#pragma once

#include "vrnn/kernel/kept_indices.hpp"
#include "vrnn/kernel/prefetcher.hpp"
#include "vrnn/kernel/simd.hpp"

// The microkernels of a recurrent step that skips dropped units. Each sequence has its own mask and one row, so every
// multiply-add loads its own weight. That pays only while the sequences share a block of weights in the L1 cache.
namespace vrnn::kernel {

/// The width of a panel. Hiding FMA latency takes at least 8 accumulators.
inline constexpr size_t sparse_step_vectors = 8;

/// The kept units of one sequence that belong to one block. Every segment but a sequence's last is a multiple of
/// KeptIndices::padding long.
using IndexSegment = std::span<const UnitIndex>;

/// One block of one panel, for `activations.rows` sequences.
template <class T>
struct SparseStep {
  const T* panel;                   // [depth, sparse_step_vectors vectors]
  const IndexSegment* segments;     // [rows]
  MatrixView<const T> activations;  // forward: x[rows, depth]; backward: dy[rows, at most the panel's width]
  MatrixView<T> sums;               // forward: y[rows, the panel's width]; backward: see accumulate_sparse_dots
  Prefetcher next_block;            // one iteration for every KeptIndices::padding units
};

/// sums[r] += activations[r][k] * panel[k], for each k in segments[r].
template <class V>
VRNN_INLINE void accumulate_sparse_rows(const SparseStep<ScalarOf<V>>& step) {
  using T = ScalarOf<V>;
  constexpr size_t width = sparse_step_vectors * V::size, k_unroll = KeptIndices::padding;
  SparseStep<T> s = step;  // a copy, which no store can alias
  for (size_t r = 0; r < s.activations.rows; ++r) {
    const T* x = s.activations[r];
    T* y = s.sums[r];
    V sums[sparse_step_vectors];
#pragma GCC unroll 8
    for (size_t v = 0; v < sparse_step_vectors; ++v) sums[v] = V::load(y + v * V::size);
    const auto accumulate = [&](size_t k) VRNN_INLINE_LAMBDA {
      const V factor(x[k]);
      const T* weights = s.panel + k * width;
      asm("" : "+r"(weights));  // an indexed address would cost each multiply-add another micro-op
#pragma GCC unroll 8
      for (size_t v = 0; v < sparse_step_vectors; ++v) sums[v] = fma(factor, V::load(weights + v * V::size), sums[v]);
    };
    const UnitIndex *index = s.segments[r].data(), *end = index + s.segments[r].size();
    for (; index + k_unroll <= end; index += k_unroll) {
      s.next_block.template advance<sizeof(V) / 16>(1);
#pragma GCC unroll 4
      for (size_t i = 0; i < k_unroll; ++i) accumulate(index[i]);
    }
#pragma GCC unroll 1
    for (; index < end; ++index) accumulate(*index);
#pragma GCC unroll 8
    for (size_t v = 0; v < sparse_step_vectors; ++v) sums[v].store(y + v * V::size);
  }
}

/// Adds dot(activations[r], panel[k]) for each k in segments[r] to `sums.data`, which holds one vector for each group
/// of V::block_size units, in order. Unit i of a group has its partial sums in lane i of every block.
template <class V>
VRNN_INLINE void accumulate_sparse_dots(const SparseStep<ScalarOf<V>>& step) {
  using T = ScalarOf<V>;
  constexpr size_t width = sparse_step_vectors * V::size, group_size = V::block_size;
  SparseStep<T> s = step;  // a copy, which no store can alias
  T* totals = s.sums.data;
  for (size_t r = 0; r < s.activations.rows; ++r) {
    V dy[sparse_step_vectors];
#pragma GCC unroll 8
    for (size_t v = 0; v < sparse_step_vectors; ++v) dy[v] = V::load(s.activations[r] + v * V::size);
    const UnitIndex *index = s.segments[r].data(), *end = index + s.segments[r].size();
    for (; index < end; index += group_size, totals += V::size) {
      s.next_block.template advance<sizeof(V) / 16>(1);
      const T* weights[group_size];
      V dots[group_size];
#pragma GCC unroll 4
      for (size_t i = 0; i < group_size; ++i) {
        weights[i] = s.panel + size_t{index[i]} * width;
        dots[i] = dy[i % 2] * V::load(weights[i] + i % 2 * V::size);
      }
#pragma GCC unroll 8
      for (size_t v = 1; v < sparse_step_vectors; ++v) {
#pragma GCC unroll 4
        for (size_t i = 0; i < group_size; ++i) {
          // Consecutive loads alternate between the halves of a cache line: on Zen 3, two from one half conflict.
          const size_t column = v ^ (i % 2);
          dots[i] = fma(dy[column], V::load(weights[i] + column * V::size), dots[i]);
        }
      }
      (V::load(totals) + sum_within_blocks(dots)).store(totals);
    }
  }
}

}  // namespace vrnn::kernel
