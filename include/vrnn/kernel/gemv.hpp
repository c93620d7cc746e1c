#pragma once

#include "vrnn/kernel/prepared_tile.hpp"

namespace vrnn::kernel {

/// y[width] = addend + x[depth] weights, on the panels of float PreparedWeights. `addend` may be y or null.
///
/// Unlike PreparedWeights::multiply it is inlined into a stream's step, so that compile-time sizes unroll it, and it
/// splits the sums of a narrow result, whose time is all latency. Callers alternate `is_reversed`, so that each call
/// starts with the weights that the previous one left in the cache.
template <class V, class T>
VRNN_INLINE void gemv(const T* x, size_t depth, const T* panels, const T* addend, T* y, size_t width,
                      bool is_reversed) {
  const size_t panel_stride = get_prepared_panel_stride(depth, V::size);
  const auto multiply_panels = [&]<size_t Vectors>(size_t first_panel, Index<Vectors>) VRNN_INLINE_LAMBDA {
    constexpr size_t chain_count = std::min<size_t>(12 / Vectors, 4);  // independent sums hide FMA latency
    const size_t offset = first_panel * V::size;
    const T* weights = panels + first_panel * panel_stride;
    V sums[chain_count * Vectors];
#pragma GCC unroll 12
    for (size_t i = 0; i < chain_count * Vectors; ++i) {
      sums[i] = addend && i < Vectors ? V::load(addend + offset + i * V::size) : V(-0.0);
    }
    const auto accumulate = [&](size_t k, size_t chain) VRNN_INLINE_LAMBDA {
      const V factor(x[k]);
#pragma GCC unroll 8
      for (size_t v = 0; v < Vectors; ++v) {
        V& sum = sums[chain * Vectors + v];
        sum = fma(factor, V::load(weights + v * panel_stride + k * V::size), sum);
      }
    };
    const size_t unrolled_depth = depth / chain_count * chain_count;
    for (size_t k = 0; k < unrolled_depth; k += chain_count) {
#pragma GCC unroll 4
      for (size_t chain = 0; chain < chain_count; ++chain) accumulate(k + chain, chain);
    }
#pragma GCC unroll 4
    for (size_t chain = 0; chain + 1 < chain_count; ++chain) {
      if (unrolled_depth + chain < depth) accumulate(unrolled_depth + chain, chain);
    }
#pragma GCC unroll 8
    for (size_t v = 0; v < Vectors; ++v) {
      if constexpr (chain_count > 2) sums[v] += sums[2 * Vectors + v];
      if constexpr (chain_count > 3) sums[Vectors + v] += sums[3 * Vectors + v];
      if constexpr (chain_count > 1) sums[v] += sums[Vectors + v];
      sums[v].store(y + offset + v * V::size);
    }
  };
  const size_t panel_count = width / V::size, wide_count = panel_count / 8;
  for (size_t i = 0; i < wide_count; ++i) multiply_panels(8 * (is_reversed ? wide_count - 1 - i : i), Index<8>{});
  if ((panel_count & 4) != 0) multiply_panels(panel_count & ~size_t{7}, Index<4>{});
  if ((panel_count & 2) != 0) multiply_panels(panel_count & ~size_t{3}, Index<2>{});
  if ((panel_count & 1) != 0) multiply_panels(panel_count - 1, Index<1>{});
}

}  // namespace vrnn::kernel
