#pragma once

#include "vrnn/core/parallel.hpp"
#include "vrnn/kernel/dispatch.hpp"
#include "vrnn/kernel/math.hpp"
#include "vrnn/kernel/matrix.hpp"

// Loops over rows. Those that take V are building blocks for a kernel; the others dispatch.
namespace vrnn::kernel {

/// y = f(x...), vector by vector.
template <class V, class T, class Function, class... Rows>
VRNN_INLINE void map_row(size_t count, T* y, const Function& f, const Rows*... x) {
  for_each_vector<V>(
      count, [&](size_t i, LaneMask<V> lanes) VRNN_INLINE_LAMBDA { lanes.store(y + i, f(lanes.load(x + i)...)); });
}

/// The sum of `term(offset, lanes)` over a row. Partial sums are added in double, so that long rows stay accurate.
template <class V, class Term>
VRNN_INLINE double reduce_row(size_t count, const Term& term) {
  constexpr size_t segment_size = 32 * V::size;
  double total = 0;
  for (size_t first = 0; first < count; first += segment_size) {
    V sum(0);
    for_each_vector<V>(std::min(segment_size, count - first), [&](size_t i, LaneMask<V> lanes) VRNN_INLINE_LAMBDA {
      sum += lanes.pad(term(first + i, lanes));
    });
    total += sum_lanes(sum);
  }
  return total;
}

template <class T>
VRNN_INLINE void prefetch_row(const T* row, size_t count) {
  for (size_t i = 0; i < count; i += detail::cache_line / sizeof(T)) __builtin_prefetch(row + i, 0, 2);
}

/// target = source, or target += source.
template <class T>
void copy_row(const T* source, T* target, size_t count, WriteMode mode = WriteMode::overwrite) {
  if (mode == WriteMode::overwrite) {
    std::copy_n(source, count, target);
    return;
  }
  dispatch<T>([=]<class V>() VRNN_INLINE_LAMBDA { map_row<V>(count, target, std::plus(), target, source); });
}

template <class T>
void scale_row(T* x, T factor, size_t count) {
  dispatch<T>([=]<class V>() VRNN_INLINE_LAMBDA {
    map_row<V>(count, x, [=](const V& v) VRNN_INLINE_LAMBDA { return v * factor; }, x);
  });
}

/// x += addend
template <class T>
void shift_row(T* x, T addend, size_t count) {
  dispatch<T>([=]<class V>() VRNN_INLINE_LAMBDA {
    map_row<V>(count, x, [=](const V& v) VRNN_INLINE_LAMBDA { return v + addend; }, x);
  });
}

/// target = source * mask, or +=. A dropped element is zero even if it is not finite, as it is where a GEMM skips it.
template <class T>
void mask_row(const T* source, const T* mask, T* target, size_t count, WriteMode mode = WriteMode::overwrite) {
  dispatch<T>([=]<class V>() VRNN_INLINE_LAMBDA {
    for_each_vector<V>(count, [&](size_t i, LaneMask<V> lanes) VRNN_INLINE_LAMBDA {
      const V scale = lanes.load(mask + i);
      lanes.write(target + i, select(scale == V(0), V(0), lanes.load(source + i) * scale), mode);
    });
  });
}

/// mask_row on each row.
template <class T>
void apply_mask(ConstMatrixView<T> source, MaskView<T> mask, MatrixView<T> target, WriteMode mode) {
  detail::parallel_ranges(target.rows, target.columns * detail::element_work, [&](Range rows) {
    for (size_t r = rows.begin; r < rows.end; ++r) mask_row(source[r], mask[r], target[r], target.columns, mode);
  });
}

/// Adds the matrix's column sums to `sums`. The summation is pairwise, so its error grows with log(rows).
template <class T>
void add_column_sums(ConstMatrixView<T> matrix, T* sums) {
  constexpr size_t max_leaf_rows = 36;
  if (matrix.rows > max_leaf_rows) {
    detail::Buffer<T> subtotal(matrix.columns, T{0});
    add_column_sums<T>(matrix.row_range({0, matrix.rows / 2}), subtotal.data());
    add_column_sums<T>(matrix.row_range({matrix.rows / 2, matrix.rows}), subtotal.data());
    return copy_row(subtotal.data(), sums, matrix.columns, WriteMode::accumulate);
  }
  dispatch<T>([=]<class V>() VRNN_INLINE_LAMBDA {
    for_each_vector<V>(matrix.columns, [&](size_t i, LaneMask<V> lanes) VRNN_INLINE_LAMBDA {
      V sum(0);
      for (size_t r = 0; r < matrix.rows; ++r) sum += lanes.load(matrix[r] + i);
      lanes.accumulate(sums + i, sum);
    });
  });
}

/// The sum of x - shift.
template <class T>
double sum_shifted_row(const T* x, T shift, size_t count) {
  return dispatch<T>([=]<class V>() VRNN_INLINE_LAMBDA {
    return reduce_row<V>(count,
                         [&](size_t i, LaneMask<V> lanes) VRNN_INLINE_LAMBDA { return lanes.load(x + i) - shift; });
  });
}

/// The sum of (x - shift)^2.
template <class T>
double sum_squares(const T* x, T shift, size_t count) {
  return dispatch<T>([=]<class V>() VRNN_INLINE_LAMBDA {
    return reduce_row<V>(count, [&](size_t i, LaneMask<V> lanes) VRNN_INLINE_LAMBDA {
      const V deviation = lanes.load(x + i) - shift;
      return deviation * deviation;
    });
  });
}

template <class T>
T sum_row(const T* x, size_t count) {
  return static_cast<T>(sum_shifted_row(x, T{0}, count));
}

template <class T>
T dot_rows(const T* a, const T* b, size_t count) {
  return static_cast<T>(dispatch<T>([=]<class V>() VRNN_INLINE_LAMBDA {
    return reduce_row<V>(
        count, [&](size_t i, LaneMask<V> lanes) VRNN_INLINE_LAMBDA { return lanes.load(a + i) * lanes.load(b + i); });
  }));
}

/// NaN elements are ignored.
template <class T>
T max_row(const T* x, size_t count) {
  return dispatch<T>([=]<class V>() VRNN_INLINE_LAMBDA {
    constexpr T lowest = std::numeric_limits<T>::lowest();
    V maxima(lowest);
    for_each_vector<V>(count, [&](size_t i, LaneMask<V> lanes)
                                  VRNN_INLINE_LAMBDA { maxima = max(lanes.pad(lanes.load(x + i), lowest), maxima); });
    return max_lanes(maxima);
  });
}

/// The sum of exp(x - shift), whose terms go to `y` unless it is null. `y` may be `x`. No x may exceed `shift`.
template <class T>
T sum_exp_row(const T* x, T shift, T* y, size_t count) {
  return static_cast<T>(dispatch<T>([=]<class V>() VRNN_INLINE_LAMBDA {
    return reduce_row<V>(count, [&](size_t i, LaneMask<V> lanes) VRNN_INLINE_LAMBDA {
      const V term = exp_bounded(lanes.load(x + i) - shift);
      if (y) lanes.store(y + i, term);
      return term;
    });
  }));
}

}  // namespace vrnn::kernel
