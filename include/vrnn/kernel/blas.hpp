#pragma once

#include "vrnn/core/memory.hpp"
#include "vrnn/kernel/blas_headers.hpp"
#include "vrnn/kernel/matrix.hpp"
#include "vrnn/kernel/simd.hpp"

// The calls to OpenBLAS and its LAPACK.
namespace vrnn::kernel {

inline int to_blas_int(size_t size) {
  constexpr int limit = std::numeric_limits<int>::max();
  require(size <= limit, "OpenBLAS: a matrix dimension must be at most ", limit, ", got ", size);
  return static_cast<int>(size);
}

/// c = a b, or c += a b.
template <class T>
void gemm_openblas(RhsView<T> a, RhsView<T> b, MatrixView<T> c, WriteMode mode) {
  const auto get_form = [](RhsView<T> operand) { return operand.is_transposed ? cxxblas::Trans : cxxblas::NoTrans; };
  cxxblas::gemm(cxxblas::RowMajor, get_form(a), get_form(b), to_blas_int(c.rows), to_blas_int(c.columns),
                to_blas_int(b.get_depth()), T{1}, a.matrix.data, to_blas_int(a.matrix.stride), b.matrix.data,
                to_blas_int(b.matrix.stride), mode == WriteMode::accumulate ? T{1} : T{0}, c.data,
                to_blas_int(c.stride));
}

/// Replaces the rows, of which there are at most `matrix.columns`, by those that Gram-Schmidt would give.
inline void orthonormalise_rows(MatrixView<double> matrix) {
  // To LAPACK the rows are columns. Their QR factorisation is unique once R's diagonal is positive.
  const int length = to_blas_int(matrix.columns), count = to_blas_int(matrix.rows), stride = to_blas_int(matrix.stride);
  constexpr size_t lapack_block_size = 64;
  detail::Buffer<double> reflector_scales(matrix.rows), diagonal(matrix.rows), work(matrix.rows * lapack_block_size);
  const int work_size = to_blas_int(work.size());
  int status = 0;
  cxxlapack::dgeqrf_(&length, &count, matrix.data, &stride, reflector_scales.data(), work.data(), &work_size, &status);
  require(status == 0, "LAPACK's dgeqrf failed with status ", status);
  for (size_t r = 0; r < matrix.rows; ++r) diagonal[r] = matrix[r][r];
  cxxlapack::dorgqr_(&length, &count, &count, matrix.data, &stride, reflector_scales.data(), work.data(), &work_size,
                     &status);
  require(status == 0, "LAPACK's dorgqr failed with status ", status);
  for (size_t r = 0; r < matrix.rows; ++r) {
    if (diagonal[r] < 0) std::transform(matrix[r], matrix[r] + matrix.columns, matrix[r], std::negate());
  }
}

}  // namespace vrnn::kernel
