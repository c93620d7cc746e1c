#pragma once

#include "vrnn/core/arithmetic.hpp"

namespace vrnn::kernel {

/// A row-major view whose rows are `stride` elements apart.
template <class T>
struct MatrixView {
  T* data = nullptr;
  size_t rows = 0, columns = 0, stride = columns;

  T* operator[](size_t row) const { return data + row * stride; }
  [[nodiscard]] MatrixView row_range(Range r) const { return {(*this)[r.begin], r.size(), columns, stride}; }
  [[nodiscard]] MatrixView column_range(Range r) const { return {data + r.begin, rows, r.size(), stride}; }
  operator MatrixView<const T>() const { return {data, rows, columns, stride}; }
};

/// It takes no part in deducing T, so a writable view converts.
template <class T>
using ConstMatrixView = std::type_identity_t<MatrixView<const T>>;

/// The right-hand side of a GEMM: [depth, columns], or its transpose, as a layer stores its weights.
template <class T>
struct RhsView {
  MatrixView<const T> matrix;
  bool is_transposed = false;

  [[nodiscard]] size_t get_depth() const { return is_transposed ? matrix.columns : matrix.rows; }
  [[nodiscard]] size_t get_column_count() const { return is_transposed ? matrix.rows : matrix.columns; }
};

/// A dropout mask over time-major rows: row `r` belongs to sequence `r % batch`.
template <class T>
struct MaskView {
  const T* data = nullptr;  // [batch, width], or [time, batch, width] if per_step; null for no mask
  size_t batch = 1, width = 0;
  bool per_step = false;

  explicit operator bool() const { return data != nullptr; }
  const T* operator[](size_t row) const { return data + (per_step ? row : row % batch) * width; }
  [[nodiscard]] const T* at(size_t time, size_t sequence) const {
    return data + ((per_step ? time * batch : 0) + sequence) * width;
  }
};

}  // namespace vrnn::kernel
