#pragma once

#include <numeric>

#include "vrnn/autodiff/norm.hpp"
#include "vrnn/autodiff/parameter.hpp"
#include "vrnn/autodiff/tape.hpp"
#include "vrnn/autodiff/tracked_vector.hpp"
#include "vrnn/kernel/rows.hpp"

namespace vrnn {

/// One parameter's gradient, before the scale of the Gradients that hold it.
template <Real T>
struct Gradient {
  std::shared_ptr<const Tensor<T>> parameter;
  Tensor<T> values;
  /// If the parameter was only looked up: the rows that `values` holds, ascending. The others are zero.
  std::optional<std::vector<size_t>> rows{};
  Shape table_shape{};  ///< with `rows`: the parameter's shape in the forward pass

  [[nodiscard]] const Shape& get_dense_shape() const { return rows ? table_shape : values.shape(); }

  /// Throws if the parameter was given another shape after the forward pass.
  void check_shape(const Shape& parameter_shape) const {
    require(parameter_shape == get_dense_shape(), "Gradients: a gradient has shape ", detail::Dims{get_dense_shape()},
            ", but its parameter now has shape ", detail::Dims{parameter_shape});
  }

  void make_dense() {
    if (!rows) return;
    Tensor<T> dense = zeros<T>(table_shape);
    add_to(dense);
    values = std::move(dense);
    rows.reset();
  }

  void add_to(Tensor<T>& dense) const {
    check_shape(dense.shape());
    if (!rows) return detail::add_into(values.data(), dense.data(), dense.size());
    const size_t width = dense.size() / dense.shape()[0];
    for (size_t i = 0; i < rows->size(); ++i) {
      kernel::copy_row(values.data() + i * width, dense.data() + (*rows)[i] * width, width,
                       kernel::WriteMode::accumulate);
    }
  }
};

/// The gradients of the parameters that a loss depends on.
template <Real T = float>
class Gradients {
 public:
  detail::TrackedVector<Gradient<T>, Gradients> entries;
  /// Multiplies every entry. It is applied in the update, so that clipping costs no pass over memory.
  double scale = 1;
  /// For each mean in the loss, the number of targets or elements that it averages. `mpi::average` weights ranks by it.
  std::vector<size_t> mean_counts;

  /// Null if the loss does not depend on the parameter. Throws if its shape has changed since the forward pass.
  [[nodiscard]] const Gradient<T>* find(const Parameter<T>& parameter) const {
    const auto found = std::ranges::find(entries, parameter.storage(), &Gradient<T>::parameter);
    if (found == entries.end()) return nullptr;
    found->check_shape(parameter.shape());
    return &*found;
  }

  /// A copy, dense and scaled. Zeros if the loss does not depend on the parameter.
  Tensor<T> operator[](const Parameter<T>& parameter) const {
    Tensor<T> dense = zeros<T>(parameter.shape());
    if (const Gradient<T>* gradient = find(parameter)) {
      gradient->add_to(dense);
    } else {
      check_not_replaced(parameter);
    }
    kernel::scale_row(dense.data(), static_cast<T>(scale), dense.size());
    return dense;
  }

  Gradients& operator*=(double factor) {
    scale *= factor;
    return *this;
  }

  /// Accumulates the gradients of another pass.
  Gradients& operator+=(Gradients other) {
    apply_scale();
    other.apply_scale();
    mean_counts.append_range(other.mean_counts);
    cached_norm_.reset();
    entries.is_exposed_ |= other.entries.is_exposed_;  // buffers may move here
    for (Gradient<T>& more : other.entries.items_) {
      const auto own = std::ranges::find(entries.items_, more.parameter, &Gradient<T>::parameter);
      if (own == entries.items_.end()) {
        entries.items_.push_back(std::move(more));
      } else {
        own->make_dense();
        more.add_to(own->values);
      }
    }
    return *this;
  }

  /// The Euclidean norm of all entries together.
  [[nodiscard]] double norm() const {
    if (cached_norm_ && !entries.is_exposed_) return *cached_norm_ * std::abs(scale);
    return compute_unscaled_norm() * std::abs(scale);
  }

  /// Makes `norm()` free until the values change or write access to `entries` is taken.
  void cache_norm() {
    if (!cached_norm_ && !entries.is_exposed_) cached_norm_ = compute_unscaled_norm();
  }

  /// Takes the gradient that has collected for a parameter, if any has.
  void take(std::shared_ptr<const Tensor<T>> parameter, detail::Adjoint<T>& adjoint) {
    if (!adjoint.gradient && adjoint.lookups.empty()) return;
    Gradient<T> entry{std::move(parameter), {}};
    if (!adjoint.lookups.empty()) {
      entry.table_shape = adjoint.shape;
      gather_lookups(entry, adjoint.lookups);
    }
    if (adjoint.gradient) {
      if (entry.rows) entry.add_to(*adjoint.gradient);
      entry.values = std::move(*adjoint.gradient);
      entry.rows.reset();
    }
    cached_norm_.reset();
    entries.items_.push_back(std::move(entry));
  }

 private:
  /// Assigning a std::vector or a smart pointer destroys the parameters in it, and their successors have no gradient.
  void check_not_replaced(const Parameter<T>& parameter) const {
    for (const Gradient<T>& entry : entries) {
      require(entry.parameter.use_count() > 1 || entry.get_dense_shape() != parameter.shape(),
              "Gradients: this parameter has no gradient, and one of its shape ", detail::Dims{parameter.shape()},
              " was destroyed after the forward pass; assign to the layers, not to the container that holds them");
    }
  }

  std::optional<double> cached_norm_;  // before `scale`

  [[nodiscard]] double compute_unscaled_norm() const {
    constexpr size_t block_size = size_t{1} << 14;
    std::vector<std::span<const T>> blocks;
    for (const Gradient<T>& entry : entries) {
      const size_t size = entry.values.size();
      for (size_t i = 0; i < size; i += block_size) {
        blocks.emplace_back(entry.values.data() + i, std::min(block_size, size - i));
      }
    }
    return detail::compute_norm(blocks, block_size);
  }

  static void gather_lookups(Gradient<T>& entry, const std::vector<detail::RowGradients<T>>& lookups) {
    std::vector<size_t>& rows = entry.rows.emplace();
    for (const auto& lookup : lookups) rows.append_range(lookup.rows);
    const size_t count = rows.size();
    std::ranges::sort(rows);
    rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
    const size_t width = detail::element_count(entry.table_shape) / entry.table_shape[0];
    entry.values = uninitialised<T>({rows.size(), width});
    if (rows.empty()) return;
    // A task owns some rows of the result, so each is summed in the order of the lookups.
    detail::parallel_ranges(rows.size(), count / rows.size() * width * detail::element_work, [&](detail::Range range) {
      const std::span<const size_t> own(rows.data() + range.begin, range.size());
      T* const sums = entry.values.data() + range.begin * width;
      std::fill_n(sums, own.size() * width, T{0});
      for (const auto& lookup : lookups) {
        for (size_t i = 0; i < lookup.rows.size(); ++i) {
          if (lookup.rows[i] - own.front() > own.back() - own.front()) continue;  // wraps around if it is below
          const auto index = static_cast<size_t>(std::ranges::lower_bound(own, lookup.rows[i]) - own.begin());
          kernel::copy_row(lookup.values.data() + i * width, sums + index * width, width,
                           kernel::WriteMode::accumulate);
        }
      }
    });
  }

  void apply_scale() {
    if (scale == 1) return;
    for (Gradient<T>& entry : entries.items_)
      kernel::scale_row(entry.values.data(), static_cast<T>(scale), entry.values.size());
    scale = 1;
  }
};

}  // namespace vrnn
