#pragma once

#include <numeric>

#include "vrnn/autodiff/var.hpp"
#include "vrnn/kernel/pack.hpp"

// Operations that only move numbers. A negative axis counts from the end.
namespace vrnn {
namespace detail {

/// A shape seen as [outer, size, inner] around one of its axes.
struct Axis {
  size_t index, outer = 1, size = 1, inner = 1;

  Axis(const char* function, const Shape& shape, int axis)
      : index(static_cast<size_t>(axis < 0 ? axis + static_cast<int>(shape.size()) : axis)) {
    require(index < shape.size(), function, ": shape ", Dims{shape}, " has no axis ", axis);
    for (size_t i = 0; i < shape.size(); ++i) (i < index ? outer : i == index ? size : inner) *= shape[i];
  }

  /// The elements whose index along the axis lies in `range`.
  template <class T>
  [[nodiscard]] kernel::MatrixView<T> part(T* data, Range range) const {
    return {data + range.begin * inner, outer, range.size() * inner, size * inner};
  }
};

template <class T>
void copy_matrix(kernel::ConstMatrixView<T> from, kernel::MatrixView<T> to, kernel::WriteMode write) {
  parallel_ranges(to.rows, to.columns * element_work, [&](Range rows) {
    for (size_t r = rows.begin; r < rows.end; ++r) kernel::copy_row(from[r], to[r], to.columns, write);
  });
}

/// Swaps two axes, `first` before `second`.
template <class T>
Tensor<T> swap_axes(const Tensor<T>& x, const Axis& first, const Axis& second) {
  Shape shape = x.shape();
  std::swap(shape[first.index], shape[second.index]);
  Tensor<T> y = uninitialised<T>(shape);
  if (y.size() == 0) return y;
  // x is [outer, first, between, second, inner].
  const size_t between = first.inner / second.size / second.inner, inner = second.inner;
  parallel_ranges(first.outer * between, first.size * second.size * inner * element_work, [&](Range planes) {
    for (size_t plane = planes.begin; plane < planes.end; ++plane) {
      const size_t start = plane / between * first.size * first.inner, middle = plane % between;
      const kernel::MatrixView<const T> from{x.data() + start + middle * second.size * inner, first.size, second.size,
                                             first.inner};
      const kernel::MatrixView<T> to{y.data() + start + middle * first.size * inner, second.size, first.size,
                                     between * first.size * inner};
      if (inner == 1) kernel::transpose(from, to);
      for (size_t i = 0; inner > 1 && i < first.size; ++i) {
        for (size_t j = 0; j < second.size; ++j) kernel::copy_row(from[i] + j * inner, to[j] + i * inner, inner);
      }
    }
  });
  return y;
}

}  // namespace detail

template <Value E>
VarOf<E> reshape(const E& expression, const Shape& shape) {
  using T = typename E::Scalar;
  const Var<T>& x = expression;
  require(detail::element_count(shape) == x.size(), "reshape: cannot turn ", detail::Dims{x.shape()}, " into ",
          detail::Dims{shape});
  return operation("reshape", to_tensor(std::span(x.value().data(), x.size()), shape), {x},
                   [adjoint = x.adjoint()](Tensor<T>& dy) { adjoint->add(std::move(dy)); });
}

/// Swaps two axes: by default, the last two.
template <Value E>
VarOf<E> transpose(const E& expression, int one = -2, int other = -1) {
  using T = typename E::Scalar;
  const Var<T>& x = expression;
  const auto swapped = [one, other](const Tensor<T>& tensor) {
    const detail::Axis a("transpose", tensor.shape(), one), b("transpose", tensor.shape(), other);
    if (a.index == b.index) return tensor;
    return a.index < b.index ? detail::swap_axes(tensor, a, b) : detail::swap_axes(tensor, b, a);
  };
  const size_t first = detail::Axis("transpose", x.shape(), one).index,
               second = detail::Axis("transpose", x.shape(), other).index;
  return operation("transpose", swapped(x.value()), {x},
                   [swapped, adjoint = x.adjoint()](const Tensor<T>& dy) { adjoint->add(swapped(dy)); })
      .with_batch_axis(x.get_batch_axis().swap_axes(first, second, x.shape().size()));
}

/// The indices in [begin, end) along an axis.
template <Value E>
VarOf<E> slice(const E& expression, int along, size_t begin, size_t end) {
  using T = typename E::Scalar;
  const Var<T>& x = expression;
  const detail::Axis axis("slice", x.shape(), along);
  require(begin <= end && end <= axis.size, "slice: ", begin, " to ", end, " is not within axis ", along, " of shape ",
          detail::Dims{x.shape()});
  Shape shape = x.shape();
  shape[axis.index] = end - begin;
  Tensor<T> y = uninitialised<T>(shape);
  const size_t width = (end - begin) * axis.inner;
  detail::copy_matrix<T>(axis.part(x.value().data(), {begin, end}), {y.data(), axis.outer, width},
                         kernel::WriteMode::overwrite);
  return operation("slice", std::move(y), {x},
                   [=, adjoint = x.adjoint()](const Tensor<T>& dy) {
                     detail::copy_matrix<T>({dy.data(), axis.outer, width},
                                            axis.part(adjoint->zeroed().data(), {begin, end}),
                                            kernel::WriteMode::accumulate);
                   })
      .with_batch_axis(x.get_batch_axis());
}

/// One index along an axis, without that axis: `select(y, 0, t)` is time step t.
template <Value E>
VarOf<E> select(const E& x, int along, size_t index) {
  const VarOf<E> part = slice(x, along, index, index + 1);
  Shape shape = part.shape();
  const size_t axis = detail::Axis("select", shape, along).index;
  shape.erase(shape.begin() + axis);
  return reshape(part, shape).with_batch_axis(part.get_batch_axis().remove_axis(axis, part.shape().size()));
}

template <Real T>
Var<T> concatenate(const std::vector<Var<T>>& parts, int along = -1) {
  require(!parts.empty(), "concatenate: there is nothing to join");
  Shape shape = parts[0].shape();
  const size_t index = detail::Axis("concatenate", shape, along).index;
  std::vector<size_t> starts{0};
  for (const Var<T>& part : parts) {
    shape[index] = part.shape().size() == shape.size() ? part.shape()[index] : shape[index];
    detail::require_shape("concatenate", "a part", part.shape(), shape);
    starts.push_back(starts.back() + shape[index]);
  }
  shape[index] = starts.back();
  const detail::Axis axis("concatenate", shape, along);
  Tensor<T> y = uninitialised<T>(shape);
  for (size_t k = 0; k < parts.size(); ++k) {
    const auto to = axis.part(y.data(), {starts[k], starts[k + 1]});
    detail::copy_matrix<T>({parts[k].value().data(), to.rows, to.columns}, to, kernel::WriteMode::overwrite);
  }
  return operation("concatenate", std::move(y), parts,
                   [=](const Tensor<T>& dy) {
                     for (size_t k = 0; k < parts.size(); ++k) {
                       if (!parts[k].needs_gradient()) continue;
                       const auto from = axis.part(dy.data(), {starts[k], starts[k + 1]});
                       const auto [to, write] = parts[k].adjoint()->target();
                       detail::copy_matrix<T>(from, {to.data, from.rows, from.columns}, write);
                     }
                   })
      .with_batch_axis(detail::merge_batch_axes(parts));
}

template <Real T>
Var<T> concatenate(std::initializer_list<Var<T>> parts, int along = -1) {
  return concatenate(std::vector(parts), along);
}

/// Joins values of one shape along a new first axis, as time steps into a sequence.
template <Real T>
Var<T> stack(const std::vector<Var<T>>& steps) {
  require(!steps.empty(), "stack: there is nothing to join");
  Shape shape = steps[0].shape();
  for (const Var<T>& step : steps) detail::require_shape("stack", "a step", step.shape(), shape);
  shape.insert(shape.begin(), steps.size());
  if (shape.size() > 1) return reshape(concatenate(steps, 0), shape).with_batch_axis(detail::merge_batch_axes(steps));
  std::vector<Var<T>> numbers;
  numbers.reserve(steps.size());
  for (const Var<T>& step : steps) numbers.push_back(reshape(step, {1}));
  return concatenate(numbers);
}

}  // namespace vrnn
