#pragma once

#include <initializer_list>

#include "vrnn/autodiff/batch_axis.hpp"
#include "vrnn/autodiff/tape.hpp"
#include "vrnn/expr/formula.hpp"

namespace vrnn {

/// A value in a pass: a tensor that never changes and, if it depends on a parameter, a place for its gradient.
/// Copies are cheap, and share both.
template <Real T = float>
class Var : public Numeric {
 public:
  using Scalar = T;

  /// A mask that has not been multiplied in, so that a product can skip its zeros.
  struct Masking;

  Var() = default;

  // Not inlined: each touches four reference counts, and the copies of that code would dominate compile time.
  [[gnu::noinline]] Var(const Var&) = default;
  Var(Var&&) noexcept = default;
  [[gnu::noinline]] Var& operator=(const Var&) = default;
  [[gnu::noinline]] Var& operator=(Var&&) noexcept = default;
  [[gnu::noinline]] ~Var() = default;

  // Constants, from any xtensor container, view or expression.
  Var(Tensor<T> value) : value_(std::make_shared<Tensor<T>>(std::move(value))) {}
  template <class E>
  Var(const xt::xexpression<E>& value) : Var(Tensor<T>(value)) {}
  Var(std::span<const T> values, const Shape& shape) : Var(to_tensor(values, shape)) {}

  Var(std::shared_ptr<Tensor<T>> value, std::shared_ptr<detail::Adjoint<T>> adjoint,
      std::shared_ptr<Masking> masking = nullptr)
      : value_(std::move(value)), adjoint_(std::move(adjoint)), masking_(std::move(masking)) {}

  Var(std::shared_ptr<const detail::ParameterSnapshot<T>> snapshot, std::shared_ptr<detail::Adjoint<T>> adjoint)
      : snapshot_(std::move(snapshot)), adjoint_(std::move(adjoint)) {}

  [[nodiscard]] bool empty() const { return !value_ && !snapshot_ && !masking_; }
  [[nodiscard]] const Shape& shape() const {
    if (snapshot_) return snapshot_->get_shape();
    return masking_ ? masking_->source.shape() : value().shape();
  }
  [[nodiscard]] size_t size() const { return value_ ? value_->size() : detail::element_count(shape()); }

  [[nodiscard]] const Tensor<T>& value() const& {
    if (masking_) return masking_->product();
    if (snapshot_) return snapshot_->get_tensor();
    require(value_ != nullptr, "a Var was used before it was given a value");
    return *value_;
  }
  /// A copy, since a reference would outlive the temporary.
  [[nodiscard]] Tensor<T> value() const&& { return value(); }

  [[nodiscard]] T item() const {
    require(size() == 1, "item: needs one number, but the shape is ", detail::Dims{shape()});
    return *value().data();
  }

  /// The same value as a constant, which any pass may use.
  [[nodiscard]] Var detach() const {
    Var constant = *this;
    constant.adjoint_ = nullptr;
    if (masking_) {
      constant.value_ = std::make_shared<Tensor<T>>(value());
      constant.masking_ = nullptr;
    }
    return constant;
  }

  [[nodiscard]] bool needs_gradient() const { return adjoint_ != nullptr; }

  /// For an operation's backward step to add to. It starts at zero. Throws at any other time, because the
  /// gradients of intermediate values are freed as `backward` proceeds.
  [[nodiscard]] Tensor<T>& gradient() const {
    require(needs_gradient(), "gradient: this Var is a constant; ask needs_gradient() first");
    const auto tape = adjoint_->tape.lock();
    require(tape && tape->is_in_backward,
            "gradient: available only inside an operation's backward step; to get the gradient of a value, add a "
            "Parameter of zeros to it and read that parameter's gradient");
    return adjoint_->zeroed();
  }

  // For the library's own operations.
  [[nodiscard]] const std::shared_ptr<detail::Adjoint<T>>& adjoint() const { return adjoint_; }
  [[nodiscard]] const std::shared_ptr<Masking>& masking() const { return masking_; }
  [[nodiscard]] detail::BatchAxis get_batch_axis() const { return batch_axis_; }
  [[nodiscard]] Var with_batch_axis(detail::BatchAxis axis) && {
    batch_axis_ = axis;
    return std::move(*this);
  }
  /// Null unless this is a parameter's value.
  [[nodiscard]] const std::shared_ptr<const detail::ParameterSnapshot<T>>& get_snapshot() const { return snapshot_; }
  /// Null unless this is a matrix of a prepared model.
  [[nodiscard]] const kernel::PreparedWeights<T>* get_packed_weights() const {
    return snapshot_ && snapshot_->packed ? snapshot_->packed->weights.get() : nullptr;
  }
  /// The tensor, to overwrite, if nothing else can see it.
  [[nodiscard]] Tensor<T>* sole_value() { return value_.use_count() == 1 ? value_.get() : nullptr; }

 private:
  // At most one of value_, snapshot_ and masking_ is set.
  std::shared_ptr<Tensor<T>> value_;
  std::shared_ptr<const detail::ParameterSnapshot<T>> snapshot_;
  std::shared_ptr<detail::Adjoint<T>> adjoint_;
  std::shared_ptr<Masking> masking_;
  detail::BatchAxis batch_axis_;
};

template <class E>
Var(const xt::xexpression<E>&) -> Var<typename E::value_type>;
template <std::derived_from<Numeric> E>
Var(const E&) -> Var<typename E::Scalar>;

template <Real T>
struct Var<T>::Masking {
  Var source;
  Var mask;  // [batch, width], or shaped like the source
  std::once_flag multiplied{};
  Tensor<T> result{};

  [[nodiscard]] kernel::MaskView<T> view() const {
    const kernel::MatrixView<const T> rows = detail::rows_of(mask.value());
    if (mask.shape().size() == 2) return {rows.data, rows.rows, rows.columns};
    return {rows.data, source.shape()[source.shape().size() - 2], rows.columns, true};
  }

  /// to = from * mask, or +=.
  void apply(kernel::MatrixView<const T> from, kernel::MatrixView<T> to, kernel::WriteMode write) const {
    kernel::apply_mask(from, view(), to, write);
  }

  const Tensor<T>& product() {
    std::call_once(multiplied, [&] {
      result = uninitialised<T>(source.shape());
      apply(detail::rows_of(source.value()), detail::rows_of(result), kernel::WriteMode::overwrite);
    });
    return result;
  }
};

/// A Var, or an expression that evaluates to one.
template <class E>
concept Value = std::derived_from<E, Numeric>;

template <Value E>
using VarOf = Var<typename E::Scalar>;

namespace detail {

/// The tape that an operation on `inputs` belongs on, or null if they are all constants.
template <class T>
std::shared_ptr<Tape> tape_of(const char* function, std::span<const Var<T>> inputs) {
  std::shared_ptr<Tape> tape;
  for (const Var<T>& input : inputs) {
    if (!input.needs_gradient()) continue;
    std::shared_ptr<Tape> own = input.adjoint()->tape.lock();
    require(own && !own->finished, function, ": a value comes from a finished pass; detach() makes it a constant");
    require(!tape || tape == own, function, ": the values come from two different passes");
    tape = std::move(own);
  }
  for (const Var<T>& input : inputs) {
    // Pass::operator() has registered those that need a gradient. A constant may come from another pass.
    if (tape && input.get_snapshot() && !input.needs_gradient()) tape->guard_snapshot(input.get_snapshot());
  }
  return tape;
}

template <class T>
std::shared_ptr<Adjoint<T>> new_adjoint(const std::shared_ptr<Tape>& tape, const Shape& shape) {
  return tape ? std::make_shared<Adjoint<T>>(Adjoint<T>{tape, shape}) : nullptr;
}

}  // namespace detail

/// Makes `result` the outcome of an operation on `inputs`. If the loss depends on it, `backward(dy)` or
/// `backward(dy, y)` is called once, and adds to the `gradient()` of each input that needs one. It may overwrite `dy`.
template <Real T, class Backward>
Var<T> operation(const char* name, Tensor<T> result, const std::type_identity_t<std::vector<Var<T>>>& inputs,
                 Backward backward) {
  const auto tape = detail::tape_of<T>(name, inputs);
  auto value = std::make_shared<Tensor<T>>(std::move(result));
  auto adjoint = detail::new_adjoint<T>(tape, value->shape());
  if (tape) {
    constexpr bool reads_result = std::invocable<Backward, Tensor<T>&, const Tensor<T>&>;
    tape->steps.emplace_back([adjoint, y = reads_result ? value : nullptr, backward = std::move(backward)]() mutable {
      if (!adjoint->gradient) return;
      if constexpr (reads_result) {
        backward(*adjoint->gradient, std::as_const(*y));
      } else {
        backward(*adjoint->gradient);
      }
      adjoint->gradient.reset();
    });
  }
  return {std::move(value), std::move(adjoint)};
}

template <Value E>
VarOf<E> stop_gradient(const E& x) {
  return VarOf<E>(x).detach();
}

}  // namespace vrnn
