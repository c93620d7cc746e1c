#pragma once

#include "vrnn/autodiff/var.hpp"

namespace vrnn {
namespace detail {

inline void require_id(const char* function, const char* what, Token id, size_t count) {
  require(id >= 0 && static_cast<size_t>(id) < count, function, ": ", what, " ", id, " is out of range: there are ",
          count, ", from 0");
}

/// Row `i` of the result is `scales[i]` times row `rows[i]` of the table. No scales means ones, and a scale of zero
/// gives zeros whatever the table holds.
template <class T>
Var<T> gather_rows(const Var<T>& table, size_t width, std::vector<size_t> rows, std::vector<T> scales,
                   const Shape& shape) {
  Tensor<T> y = uninitialised<T>(shape);
  const kernel::PreparedWeights<T>* packed = table.get_packed_weights();
  if (packed && packed->get_depth() != width) packed = nullptr;
  const T* from = packed ? nullptr : table.value().data();
  const auto scale = [width](T* row, T factor) {
    if (factor == 0) std::fill_n(row, width, T{0});
    if (factor != 1) kernel::scale_row(row, factor, width);
  };
  parallel_ranges(rows.size(), width * element_work, [&](Range range) {
    for (size_t i = range.begin; i < range.end; ++i) {
      if (packed) {
        packed->unpack_row(rows[i], y.data() + i * width);
      } else {
        kernel::copy_row(from + rows[i] * width, y.data() + i * width, width);
      }
      if (!scales.empty()) scale(y.data() + i * width, scales[i]);
    }
  });
  return operation("gather", std::move(y), {table},
                   [=, adjoint = table.adjoint(), rows = std::move(rows), scales = std::move(scales)](Tensor<T>& dy) {
                     for (size_t i = 0; i < scales.size(); ++i) scale(dy.data() + i * width, scales[i]);
                     if (adjoint->is_parameter && adjoint->shape[0] * width == element_count(adjoint->shape)) {
                       return adjoint->lookups.push_back({rows, std::move(dy)});
                     }
                     T* to = adjoint->zeroed().data();
                     for (size_t i = 0; i < rows.size(); ++i) {
                       kernel::copy_row(dy.data() + i * width, to + rows[i] * width, width,
                                        kernel::WriteMode::accumulate);
                     }
                   });
}

template <class T>
Var<T> look_up(const char* function, const Var<T>& table, const Tokens& ids, std::vector<T> scales = {}) {
  require(!table.shape().empty() && table.size() > 0, function, ": cannot index shape ", Dims{table.shape()});
  std::vector<size_t> rows(ids.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    require_id(function, "id", ids.data()[i], table.shape()[0]);
    rows[i] = static_cast<size_t>(ids.data()[i]);
  }
  Shape shape = ids.shape();
  for (size_t axis = 1; axis < table.shape().size(); ++axis) shape.push_back(table.shape()[axis]);
  return gather_rows(table, table.size() / table.shape()[0], std::move(rows), std::move(scales), shape);
}

}  // namespace detail

/// Looks `ids` up along the first axis: table[n, ...] and ids[a, b] give [a, b, ...].
template <Value E>
VarOf<E> gather(const E& table, const Tokens& ids) {
  return detail::look_up("gather", VarOf<E>(table), ids);
}

/// One element of each row: x[..., n] and ids[...] give [...].
template <Value E>
VarOf<E> pick(const E& expression, const Tokens& ids) {
  const VarOf<E>& x = expression;
  require(!x.shape().empty(), "pick: x has no axis to pick from");
  detail::require_shape("pick", "ids", ids.shape(), {x.shape().begin(), x.shape().end() - 1});
  std::vector<size_t> places(ids.size());
  for (size_t i = 0; i < places.size(); ++i) {
    detail::require_id("pick", "id", ids.data()[i], x.shape().back());
    places[i] = i * x.shape().back() + static_cast<size_t>(ids.data()[i]);
  }
  return detail::gather_rows(x, 1, std::move(places), {}, ids.shape());
}

}  // namespace vrnn
