#pragma once

#include "vrnn/kernel/rows.hpp"

namespace vrnn::kernel {

/// y = x weights' + bias, or y += x weights', by dot products with the rows of weights[out, in]. `bias` may be null.
template <class T>
void gemm_unpacked(ConstMatrixView<T> x, ConstMatrixView<T> weights, const T* bias, MatrixView<T> y, WriteMode mode) {
  dispatch<T>([=]<class V>() VRNN_INLINE_LAMBDA {
    constexpr size_t group_size = V::block_size;
    for (size_t first = 0; first < y.columns; first += group_size) {
      const T* rows[group_size];
#pragma GCC unroll 4
      for (size_t i = 0; i < group_size; ++i) rows[i] = weights[std::min(first + i, y.columns - 1)];
      for (size_t r = 0; r < x.rows; ++r) {
        V sums[group_size];
#pragma GCC unroll 4
        for (size_t i = 0; i < group_size; ++i) sums[i] = V(0);
        for_each_vector<V>(x.columns, [&](size_t k, LaneMask<V> lanes) VRNN_INLINE_LAMBDA {
          const V factor = lanes.load(x[r] + k);
#pragma GCC unroll 4
          for (size_t i = 0; i < group_size; ++i) {
            __builtin_prefetch(rows[i] + k + group_size * weights.stride);
            sums[i] = fma(factor, lanes.load(rows[i] + k), sums[i]);
          }
        });
        // The results fit one block, and masked stores are slow on some CPUs.
        using Block = Vector<T, Baseline>;
        const LaneMask<Block> outputs(y.columns - first);
        T totals[group_size]{};
        accumulate_first_block(totals, sum_strided<group_size>(sum_within_blocks(sums)));
        outputs.write(y[r] + first, bias ? Block::load(totals) + outputs.load(bias + first) : Block::load(totals),
                      mode);
      }
    }
  });
}

}  // namespace vrnn::kernel
