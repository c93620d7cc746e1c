#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "vrnn/autodiff/parameter_snapshot.hpp"
#include "vrnn/core/parallel.hpp"
#include "vrnn/core/tensor.hpp"
#include "vrnn/kernel/rows.hpp"

namespace vrnn::kernel {
template <class T>
struct KernelTable;
}

namespace vrnn::detail {

/// The backward steps of a pass, in the order of the forward ones. It is a flat list, so its length is no danger to
/// the stack.
struct Tape {
  std::vector<std::function<void()>> steps;
  bool finished = false;  // no more steps can be recorded
  bool is_in_backward = false;
  const kernel::KernelTable<float>* bf16_kernels = nullptr;  // set in a mixed-precision pass
  std::vector<size_t> mean_counts;                           // filled by backward; see Gradients::mean_counts
  std::tuple<std::vector<SnapshotGuard<float>>, std::vector<SnapshotGuard<double>>> guards;

  /// Registers a parameter value that the steps may point into.
  template <class T>
  void guard_snapshot(const std::shared_ptr<const ParameterSnapshot<T>>& snapshot) {
    auto& typed_guards = std::get<std::vector<SnapshotGuard<T>>>(guards);
    if (std::ranges::contains(typed_guards, snapshot.get(), &SnapshotGuard<T>::get_snapshot)) return;
    typed_guards.emplace_back(snapshot);
  }

  /// Runs the steps in reverse order. Each is destroyed once it has run, which frees its activations.
  void run_backward() {
    finished = true;
    for (const auto& guard : std::get<0>(guards)) guard.check_unchanged();
    for (const auto& guard : std::get<1>(guards)) guard.check_unchanged();
    guards = {};
    is_in_backward = true;
    try {
      for (; !steps.empty(); steps.pop_back()) steps.back()();
    } catch (...) {
      is_in_backward = false;
      throw;
    }
    is_in_backward = false;
  }
};

/// A tensor as a matrix of its last axis.
template <class T>
kernel::MatrixView<T> rows_of(Tensor<T>& tensor) {
  const size_t columns = tensor.dimension() == 0 ? 1 : tensor.shape().back();
  return {tensor.data(), columns == 0 ? 0 : tensor.size() / columns, columns};
}
template <class T>
kernel::MatrixView<const T> rows_of(const Tensor<T>& tensor) {
  return rows_of(const_cast<Tensor<T>&>(tensor));
}

template <class T>
void add_into(const T* from, T* to, size_t count) {
  parallel_ranges(
      count, element_work,
      [&](Range r) { kernel::copy_row(from + r.begin, to + r.begin, r.size(), kernel::WriteMode::accumulate); },
      cache_line);
}

/// The gradient of some rows of a table: `values[i]` belongs to row `rows[i]`.
template <class T>
struct RowGradients {
  std::vector<size_t> rows;
  Tensor<T> values;
};

/// Where a value's gradient collects.
template <class T>
struct Adjoint {
  std::weak_ptr<Tape> tape;
  Shape shape;
  std::optional<Tensor<T>> gradient{};  // absent while it is zero
  bool is_parameter = false;
  std::vector<RowGradients<T>> lookups{};  // a parameter's are kept apart, so that unused rows cost nothing

  Tensor<T>& zeroed() { return gradient ? *gradient : gradient.emplace(zeros<T>(shape)); }

  /// For a kernel that writes every element, so that the first need not wait for zeros.
  std::pair<kernel::MatrixView<T>, kernel::WriteMode> target() {
    if (gradient) return {rows_of(*gradient), kernel::WriteMode::accumulate};
    return {rows_of(gradient.emplace(uninitialised<T>(shape))), kernel::WriteMode::overwrite};
  }

  /// `more` has as many elements, in any shape.
  void add(Tensor<T>&& more) {
    if (gradient) return add_into(more.data(), gradient->data(), more.size());
    gradient.emplace(std::move(more)).reshape(shape);
  }
};

}  // namespace vrnn::detail
