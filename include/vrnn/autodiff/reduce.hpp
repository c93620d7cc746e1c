#pragma once

#include "vrnn/autodiff/elementwise.hpp"
#include "vrnn/autodiff/gather.hpp"
#include "vrnn/autodiff/shape.hpp"
#include "vrnn/core/finite.hpp"

// Reductions, of everything or along one axis, which the result then lacks.
namespace vrnn {
namespace detail {

inline Shape without_axis(Shape shape, const Axis& axis) {
  shape.erase(shape.begin() + axis.index);
  return shape;
}

/// Columns that one task sums; their partial sums stay in L1.
inline constexpr size_t column_tile_width = 256;

/// The sum or mean over the middle of [outer, size, inner].
template <class T>
Var<T> reduce_axis(const Var<T>& x, const Axis& axis, const Shape& shape, bool is_mean) {
  const T factor = is_mean ? 1 / static_cast<T>(axis.size) : 1;
  Tensor<T> y = zeros<T>(shape);
  const T* input = x.value().data();
  const size_t tile_count = ceil_div(axis.inner, column_tile_width);
  const size_t tile_work = axis.size * std::min(axis.inner, column_tile_width) * element_work;
  parallel_ranges(axis.outer * tile_count, tile_work, [&](Range tasks) {
    for (size_t task = tasks.begin; task < tasks.end; ++task) {
      if (axis.inner == 1) {
        y.data()[task] = kernel::sum_row(input + task * axis.size, axis.size);
        continue;
      }
      const size_t outer = task / tile_count, first_column = task % tile_count * column_tile_width;
      const size_t column_count = std::min(column_tile_width, axis.inner - first_column);
      kernel::add_column_sums<T>(
          {input + outer * axis.size * axis.inner + first_column, axis.size, column_count, axis.inner},
          y.data() + outer * axis.inner + first_column);
    }
  });
  kernel::scale_row(y.data(), factor, y.size());
  return operation("sum", std::move(y), {x}, [=, adjoint = x.adjoint()](Tensor<T>& dy) {
    if (is_mean && dy.dimension() == 0) adjoint->tape.lock()->mean_counts.push_back(axis.size);
    kernel::scale_row(dy.data(), factor, dy.size());
    T* dx = adjoint->zeroed().data();
    for (size_t o = 0; o < axis.outer; ++o, dx += axis.size * axis.inner) {
      const T* row = dy.data() + o * axis.inner;
      if (axis.inner == 1) {
        kernel::shift_row(dx, *row, axis.size);
      } else if (axis.inner > 1) {
        copy_matrix<T>({row, axis.size, axis.inner, 0}, {dx, axis.size, axis.inner}, kernel::WriteMode::accumulate);
      }
    }
  });
}

template <class T>
Var<T> sum_or_mean(const char* function, const Var<T>& x, std::optional<int> along, bool averages) {
  const Axis axis(function, along ? x.shape() : Shape{x.size()}, along.value_or(0));
  return reduce_axis(x, axis, along ? without_axis(x.shape(), axis) : Shape{}, averages);
}

}  // namespace detail

template <Value E>
VarOf<E> sum(const E& x, std::optional<int> along = {}) {
  return detail::sum_or_mean("sum", VarOf<E>(x), along, false);
}

template <Value E>
VarOf<E> mean(const E& x, std::optional<int> along = {}) {
  return detail::sum_or_mean("mean", VarOf<E>(x), along, true);
}

/// The index of the first maximum along an axis, or of the first NaN if there is one. Throws if the axis is empty.
template <Value E>
Tokens argmax(const E& expression, int along = -1) {
  const VarOf<E>& x = expression;
  const detail::Axis axis("argmax", x.shape(), along);
  require(axis.size > 0, "argmax: axis ", along, " of shape ", detail::Dims{x.shape()}, " is empty");
  Tokens indices = uninitialised<Token>(detail::without_axis(x.shape(), axis));
  for (size_t i = 0; i < indices.size(); ++i) {
    const auto* line = x.value().data() + i / axis.inner * axis.size * axis.inner + i % axis.inner;
    size_t best = 0;
    for (size_t j = 0; j < axis.size; ++j) {
      if (detail::is_nan(line[j * axis.inner])) {
        best = j;
        break;
      }
      if (line[j * axis.inner] > line[best * axis.inner]) best = j;
    }
    indices.data()[i] = static_cast<Token>(best);
  }
  return indices;
}

template <Value E>
VarOf<E> max(const E& expression, int along) {
  const VarOf<E>& x = expression;
  const detail::Axis axis("max", x.shape(), along);
  const Tokens best = argmax(x, along);
  std::vector<size_t> indices(best.size());
  for (size_t i = 0; i < indices.size(); ++i) {
    indices[i] = (i / axis.inner * axis.size + static_cast<size_t>(best.data()[i])) * axis.inner + i % axis.inner;
  }
  return detail::gather_rows(x, 1, std::move(indices), {}, best.shape());
}

}  // namespace vrnn
