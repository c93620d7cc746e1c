#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "vrnn/autodiff/parameter_snapshot.hpp"

namespace vrnn {

/// A tensor that is learned. `pass(parameter)` is its value in a pass; using it twice shares it. A copy is a
/// parameter of its own, so copying a model takes a snapshot. Assignment replaces the value and keeps the identity by
/// which gradients find the parameter.
template <Real T = float>
class Parameter {
  using Snapshot = detail::ParameterSnapshot<T>;

 public:
  using Scalar = T;

  /// A frozen parameter gets no gradient and no update.
  bool frozen = false;

  Parameter() : Parameter(zeros<T>({0})) {}
  [[gnu::noinline]] explicit Parameter(Tensor<T> value)
      : value_(std::make_shared<Tensor<T>>(std::move(value))),
        snapshot_(std::make_shared<Snapshot>(Snapshot{value_})) {}
  /// A prepared parameter is immutable, so its copies share it.
  Parameter(const Parameter& other)
      : frozen(other.frozen),
        value_(other.is_prepared() ? other.value_ : std::make_shared<Tensor<T>>(other.value())),
        snapshot_(other.is_prepared() ? other.snapshot_ : std::make_shared<Snapshot>(Snapshot{value_})),
        is_prepared_(other.is_prepared_) {}
  Parameter(Parameter&& other) noexcept
      : frozen(other.frozen),
        value_(std::move(other.value_)),
        snapshot_(std::move(other.snapshot_)),
        is_prepared_(std::exchange(other.is_prepared_, false)) {}
  [[gnu::noinline]] ~Parameter() = default;

  Parameter& operator=(const Parameter& other) {
    if (this != &other) *this = Parameter(other);
    return *this;
  }

  /// The identity moves too if this parameter was moved from, or if only `other` has pending gradients.
  Parameter& operator=(Parameter&& other) noexcept {
    if (this == &other) return *this;
    const bool keeps_identity = value_ && other.value_ && !is_prepared() && !other.is_prepared() &&
                                (has_pending_gradient() || !other.has_pending_gradient());
    frozen = other.frozen;
    snapshot_.swap(other.snapshot_);
    std::swap(is_prepared_, other.is_prepared_);
    if (keeps_identity) {
      std::swap(*value_, *other.value_);
      snapshot_->tensor.swap(other.snapshot_->tensor);
    } else {
      value_.swap(other.value_);
    }
    may_be_shared_ = true;
    other.may_be_shared_ = true;
    return *this;
  }

  /// Copy-on-write: if a Var or a tape reads the parameter, it keeps the old buffer and the parameter gets a copy. The
  /// reference stays valid across that; a pointer to the elements does not. Throws if the parameter is prepared.
  [[nodiscard]] Tensor<T>& value() {
    check_not_moved();
    require(!is_prepared_, "Parameter: a prepared model is immutable; change the original, and prepare it again");
    if (may_be_shared_.load(std::memory_order_acquire)) unshare_buffer();
    return *value_;
  }
  [[nodiscard]] const Tensor<T>& value() const {
    check_not_moved();
    return is_prepared_ ? snapshot_->get_tensor() : *value_;
  }
  [[nodiscard]] const Shape& shape() const { return is_prepared_ ? snapshot_->get_shape() : value().shape(); }
  [[nodiscard]] size_t size() const { return is_prepared_ ? detail::element_count(shape()) : value().size(); }

  /// Whether it belongs to a result of prepare_for_inference.
  [[nodiscard]] bool is_prepared() const { return is_prepared_; }

  /// Null unless it is a prepared matrix.
  [[nodiscard]] std::shared_ptr<const kernel::PreparedWeights<T>> get_packed_weights() const {
    return is_prepared_ && snapshot_->packed ? snapshot_->packed->weights : nullptr;
  }

  /// For prepare_for_inference: makes it immutable. Unless `weights` is null, they replace the tensor.
  void prepare(std::shared_ptr<const kernel::PreparedWeights<T>> weights) {
    auto snapshot = std::make_shared<Snapshot>(std::make_shared<Tensor<T>>());
    if (weights) {
      snapshot->packed = std::make_unique<detail::PackedValue<T>>(std::move(weights), shape());
    } else {
      *snapshot->tensor = std::as_const(*this).value();
    }
    value_ = snapshot->tensor;
    snapshot_ = std::move(snapshot);
    is_prepared_ = true;
  }

  /// Identifies the parameter, wherever it is moved to and whatever is assigned to it. Write only through `value()`.
  [[nodiscard]] const std::shared_ptr<Tensor<T>>& storage() const { return value_; }

  /// The current value, which later calls of the non-const `value()` leave unchanged.
  [[nodiscard]] std::shared_ptr<const Snapshot> get_snapshot() const {
    check_not_moved();
    if (!may_be_shared_.load(std::memory_order_relaxed)) may_be_shared_ = true;
    return snapshot_;
  }

 private:
  void check_not_moved() const { require(value_ != nullptr, "Parameter: used after it was moved from"); }

  /// Whether a Pass or a Gradients holds the identity, besides `value_` and `snapshot_`.
  [[nodiscard]] bool has_pending_gradient() const { return value_.use_count() > 2; }

  [[gnu::noinline]] void unshare_buffer() {
    const std::scoped_lock lock(mutex_);  // the threads of a parallel loop may each call value()
    if (snapshot_.use_count() > 1) {
      auto next_snapshot = std::make_shared<Snapshot>(Snapshot{value_});
      snapshot_->tensor = std::make_shared<Tensor<T>>(*value_);
      std::swap(*snapshot_->tensor, *value_);
      snapshot_ = std::move(next_snapshot);
    }
    may_be_shared_.store(false, std::memory_order_release);
  }

  std::shared_ptr<Tensor<T>> value_;
  std::shared_ptr<Snapshot> snapshot_;
  bool is_prepared_ = false;
  mutable std::atomic<bool> may_be_shared_ = true;
  std::mutex mutex_;
};

template <class E>
Parameter(const xt::xexpression<E>&) -> Parameter<typename E::value_type>;

}  // namespace vrnn
