#pragma once

#include "vrnn/kernel/blas.hpp"
#include "vrnn/nn/init.hpp"

// Apart from init.hpp, because <vrnn/stream.hpp> must not need LAPACK.
namespace vrnn::init {

/// Orthonormal rows, or columns if those are fewer, times `gain` (Saxe, McClelland and Ganguli, 2014). Throws Error
/// unless `shape` is [out, in].
template <Real T = float>
Tensor<T> orthogonal(Key key, const Shape& shape, double gain = 1) {
  require_matrix("init::orthogonal", shape);
  const bool is_tall = shape[0] > shape[1];
  const size_t count = std::min(shape[0], shape[1]), length = std::max(shape[0], shape[1]);
  Tensor<double> basis = normal<double>(key, {count, length});
  const kernel::MatrixView<double> rows{basis.data(), count, length};
  kernel::orthonormalise_rows(rows);
  return generate<T>(shape, [&](size_t i) { return gain * (is_tall ? rows[i % count][i / count] : rows.data[i]); });
}

}  // namespace vrnn::init
