#pragma once

#include <vector>
#include <vrnn/kernel/blas.hpp>

namespace forecast {

/// The x that minimises |design x - targets|. `design` is row-major, [targets.size(), column_count], of full column
/// rank. Both are taken by value, because LAPACK overwrites them.
inline std::vector<double> solve_least_squares(std::vector<double> design, std::vector<double> targets,
                                               std::size_t column_count) {
  // To LAPACK, which is column-major, `design` is the transpose.
  const int columns = vrnn::kernel::to_blas_int(column_count), rows = vrnn::kernel::to_blas_int(targets.size());
  const int target_count = 1, work_size = 64 * (columns + 1);
  std::vector<double> work(static_cast<std::size_t>(work_size));
  int status = 0;
  cxxlapack::dgels_("T", &columns, &rows, &target_count, design.data(), &columns, targets.data(), &rows, work.data(),
                    &work_size, &status);
  vrnn::require(status == 0, "LAPACK's dgels failed with status ", status);
  targets.resize(column_count);
  return targets;
}

}  // namespace forecast
