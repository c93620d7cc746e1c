#pragma once

#include "vrnn/autodiff/elementwise.hpp"

namespace vrnn {
namespace detail {

template <class T, class Body>
void for_each_row(kernel::MatrixView<T> matrix, Body body) {
  parallel_ranges(matrix.rows, matrix.columns * element_work, [&](Range rows) {
    for (size_t r = rows.begin; r < rows.end; ++r) body(r);
  });
}

}  // namespace detail

template <class Op, Value E>
VarOf<E> apply_to_rows(Op /*op*/, const E& expression) {
  using T = typename E::Scalar;
  const Var<T>& x = expression;
  const auto in = detail::rows_of(x.value());
  Tensor<T> result = uninitialised<T>(x.shape());
  detail::for_each_row(in, [&](size_t r) { Op::value(in[r], result.data() + r * in.columns, in.columns); });
  return operation("a row operation", std::move(result), {x},
                   [x, in](const Tensor<T>& dy, const Tensor<T>& y) {
                     T* dx = x.gradient().data();
                     detail::for_each_row(in, [&](size_t r) {
                       const size_t at = r * in.columns;
                       Op::add_gradient(in[r], y.data() + at, dy.data() + at, dx + at, in.columns);
                     });
                   })
      .with_batch_axis(x.get_batch_axis());
}

/// Normalises the last axis, then applies `gain[width]` and `offset[width]`.
template <Value E>
VarOf<E> layer_norm(const E& x, const VarOf<E>& gain, const VarOf<E>& offset) {
  return normalise(x) * gain + offset;
}

}  // namespace vrnn
