#pragma once

#include "vrnn/kernel/rows.hpp"

// Copies and transposes into the layouts that the GEMM kernels read.
namespace vrnn::kernel {

/// A row stride of an odd number of cache lines, so that a column's elements spread over all cache sets.
template <class T>
constexpr size_t get_padded_stride(size_t columns) {
  constexpr size_t line_size = detail::cache_line / sizeof(T);
  return (ceil_div(columns, line_size) | 1) * line_size;
}

/// The matrix that is not in the cache, and so is traversed along its rows.
enum class ColdOperand : bool { source, target };

/// Transposes source[V::size, V::block_size] into target[V::block_size, V::size]. The loads place each block, so that
/// every shuffle stays within blocks.
template <class V, class T>
VRNN_INLINE void transpose_strip(const T* source, size_t source_stride, T* target, size_t target_stride,
                                 WriteMode mode) {
  constexpr size_t n = V::block_size;
  V rows[n];
#pragma GCC unroll 4
  for (size_t i = 0; i < n; ++i) {
    V::Isa::template load_blocks<T>(rows[i].data, source + i * source_stride, n * source_stride);
  }
  const auto write_pair = [&](size_t row, const V& a, const V& b) VRNN_INLINE_LAMBDA {
    const LaneMask<V> all(V::size);
    all.write(target + row * target_stride, interleave<0>(a, b), mode);
    all.write(target + (row + 1) * target_stride, interleave<1>(a, b), mode);
  };
  if constexpr (n == 2) {
    write_pair(0, rows[0], rows[1]);
  } else {
    write_pair(0, interleave<0>(rows[0], rows[2]), interleave<0>(rows[1], rows[3]));
    write_pair(2, interleave<1>(rows[0], rows[2]), interleave<1>(rows[1], rows[3]));
  }
}

/// The scalar edges of `transpose`.
template <class T>
[[gnu::noinline]] void transpose_edge(ConstMatrixView<T> source, MatrixView<T> target, WriteMode mode) {
  for (size_t r = 0; r < source.rows; ++r) {
#pragma GCC unroll 1
    for (size_t c = 0; c < source.columns; ++c) {
      target[c][r] = mode == WriteMode::accumulate ? target[c][r] + source[r][c] : source[r][c];
    }
  }
}

/// target = source', or target += source'.
template <class T>
void transpose(ConstMatrixView<T> source, MatrixView<T> target, WriteMode mode = WriteMode::overwrite,
               ColdOperand cold = ColdOperand::source) {
  const size_t rows = source.rows & ~(get_lane_count<T>() - 1);
  const size_t columns = source.columns & ~(block_bytes / sizeof(T) - 1);
  dispatch<T>([=]<class V>() VRNN_INLINE_LAMBDA {
    const bool along_source = cold == ColdOperand::source;
    const size_t row_strips = rows / V::size, column_strips = columns / V::block_size;
    const size_t source_steps[]{V::size * source.stride, V::block_size};
    const size_t target_steps[]{V::size, V::block_size * target.stride};
    const size_t outer = along_source ? 0 : 1, inner = 1 - outer;
    const size_t outer_count = along_source ? row_strips : column_strips;
    const size_t inner_count = along_source ? column_strips : row_strips;
    for (size_t i = 0; i < outer_count; ++i) {
      const T* from = source.data + i * source_steps[outer];
      T* to = target.data + i * target_steps[outer];
      for (size_t j = 0; j < inner_count; ++j) {
        transpose_strip<V>(from + j * source_steps[inner], source.stride, to + j * target_steps[inner], target.stride,
                           mode);
      }
    }
  });
  const Range edge_rows{rows, source.rows}, edge_columns{columns, source.columns};
  if (edge_rows.size() > 0) transpose_edge<T>(source.row_range(edge_rows), target.column_range(edge_rows), mode);
  if (edge_columns.size() > 0) {
    transpose_edge<T>(source.row_range({0, rows}).column_range(edge_columns), target.row_range(edge_columns), mode);
  }
}

/// Copies each row, and zeroes the rest of `target`'s, which is a whole number of vectors wide.
template <class T>
void copy_padded(ConstMatrixView<T> source, MatrixView<T> target) {
  dispatch<T>([=]<class V>() VRNN_INLINE_LAMBDA {
    constexpr size_t panel_width = V::Isa::register_count / 8 * V::size;
    if (source.columns == panel_width && target.columns == panel_width) {  // the common case, unrolled
      for (size_t r = 0; r < source.rows; ++r) {
#pragma GCC unroll 4
        for (size_t i = 0; i < panel_width; i += V::size) V::load(source[r] + i).store(target[r] + i);
      }
      return;
    }
    for (size_t r = 0; r < source.rows; ++r) {
      const T* from = source[r];
      T* to = target[r];
      for_each_vector<V>(source.columns, [&](size_t i, LaneMask<V> lanes) VRNN_INLINE_LAMBDA {
        V value = lanes.load(from + i);
        value.keep_in_register();  // or the loop becomes a call to memcpy, which is slower for short rows
        value.store(to + i);
      });
      for (size_t i = round_up(source.columns, V::size); i < target.columns; i += V::size) {
        V zero(0);
        zero.keep_in_register();
        zero.store(to + i);
      }
    }
  });
}

/// Copies w[depths, columns] into `panel`, which is [depths.size(), padded width]. The padding is zero.
template <class T>
void pack_panel(RhsView<T> w, Range depths, Range columns, MatrixView<T> panel) {
  if (!w.is_transposed) return copy_padded(w.matrix.row_range(depths).column_range(columns), panel);
  const size_t padding_begin = columns.size() & ~(get_lane_count<T>() - 1);
  if (padding_begin < panel.columns) {
    copy_padded<T>({w.matrix.data, panel.rows, 0, 0}, panel.column_range({padding_begin, panel.columns}));
  }
  transpose(w.matrix.row_range(columns).column_range(depths), panel);
}

}  // namespace vrnn::kernel
