#pragma once

#include <map>

#include "vrnn/autodiff/broadcast.hpp"
#include "vrnn/autodiff/expression_loops.hpp"

// Element-wise expressions of Vars. However long, one runs as a single loop with a single tape entry.
namespace vrnn {
namespace detail {

/// The gradient of a broadcast operand, to which many runs add. Their sum is moved into double precision at intervals,
/// so that its rounding error does not grow with their number.
template <class T>
class BroadcastGradient {
 public:
  /// The additions to each element between two flushes.
  static constexpr size_t flush_interval = 64;

  explicit BroadcastGradient(Tensor<T>& gradient)
      : gradient_(gradient.data()), partial_sums_(gradient.size()), totals_(gradient_, gradient_ + gradient.size()) {}

  T* get_partial_sums() { return partial_sums_.data(); }

  void record_run(size_t element_count) {
    pending_count_ += element_count;
    if (pending_count_ >= flush_interval * totals_.size()) flush();
  }

  void flush() {
    for (size_t i = 0; i < totals_.size(); ++i) totals_[i] += std::exchange(partial_sums_[i], 0);
    pending_count_ = 0;
  }

  void finish() {
    flush();
    std::ranges::transform(totals_, gradient_, [](double total) { return static_cast<T>(total); });
  }

 private:
  T* gradient_;
  std::vector<T> partial_sums_;
  std::vector<double> totals_;
  size_t pending_count_ = 0;
};

/// Runs `loop` over `result`, which is the value or its gradient.
template <class T>
void for_each_run(const Broadcast& broadcast, const std::vector<Var<T>>& operands, bool backward, RunLoop<T> loop,
                  Tensor<T>& result) {
  std::vector<RunOperand<T>> starts;
  std::map<T*, BroadcastGradient<T>> long_sums;  // by gradient, since an operand may occur several times
  bool shares_a_gradient = false;                // between runs, which then cannot be on different threads
  for (size_t k = 0; k < operands.size(); ++k) {
    T* gradient = backward && operands[k].needs_gradient() ? operands[k].gradient().data() : nullptr;
    shares_a_gradient |= gradient && operands[k].size() != result.size();
    if (gradient && result.size() > 4 * BroadcastGradient<T>::flush_interval * operands[k].size()) {
      gradient = long_sums.try_emplace(gradient, operands[k].gradient()).first->second.get_partial_sums();
    }
    starts.push_back({operands[k].value().data(), gradient, broadcast.advances(k)});
  }
  broadcast.for_each_run(!shares_a_gradient, [&](Range run) {
    xt::svector<RunOperand<T>, 8> run_operands(starts.begin(), starts.end());
    for (size_t k = 0; k < run_operands.size(); ++k) {
      const size_t offset = broadcast.offset(k, run.begin);
      run_operands[k].value += offset;
      if (run_operands[k].gradient) run_operands[k].gradient += offset;
    }
    loop(run_operands.data(), result.data() + run.begin, run.size());
    for (auto& [gradient, sum] : long_sums) sum.record_run(run.size());
  });
  for (auto& [gradient, sum] : long_sums) sum.finish();
}

template <class T>
Var<T> evaluate_fused(const std::vector<Var<T>>& operands, RunLoop<T> forward, RunLoop<T> backward) {
  std::vector<Shape> shapes;
  shapes.reserve(operands.size());
  for (const Var<T>& operand : operands) shapes.push_back(operand.shape());
  const Broadcast broadcast(shapes);
  Tensor<T> y = uninitialised<T>(broadcast.shape());
  for_each_run(broadcast, operands, false, forward, y);
  return operation("an element-wise operation", std::move(y), operands,
                   [=](Tensor<T>& dy) { for_each_run(broadcast, operands, true, backward, dy); })
      .with_batch_axis(merge_batch_axes(operands));
}

}  // namespace detail

/// An expression that has not been evaluated. It holds its operands by value, so it cannot dangle.
template <Real T, class Root>
struct Expr : Numeric {
  using Scalar = T;

  std::vector<Var<T>> operands;

  operator Var<T>() const {
    return detail::evaluate_fused<T>(operands, &detail::evaluate_run<Root, T>, &detail::differentiate_run<Root, T>);
  }

  /// The value as a constant. It records nothing, so it works after the pass has finished.
  [[nodiscard]] Var<T> detach() const {
    Expr constant = *this;
    for (Var<T>& operand : constant.operands) operand = operand.detach();
    return constant;
  }
  [[nodiscard]] Tensor<T> value() const { return detach().value(); }
  [[nodiscard]] T item() const { return detach().item(); }
};

namespace detail {

template <class A>
struct Branch {
  using Root = Placeholder;
};
template <class T, class Node>
struct Branch<Expr<T, Node>> {
  using Root = Node;
};

template <class First, class... Rest>
auto first_scalar() {
  if constexpr (Value<First>) {
    return typename First::Scalar{};
  } else {
    return first_scalar<Rest...>();
  }
}

}  // namespace detail

template <class Op, class... Arguments>
auto join_expressions(Op /*op*/, Numeric /*tag*/, const Arguments&... arguments) {
  using T = decltype(detail::first_scalar<Arguments...>());
  Expr<T, Formula<Op, typename detail::Branch<Arguments>::Root...>> joined;
  const auto append = [&]<class A>(const A& argument) {
    if constexpr (Literal<A>) {
      joined.operands.emplace_back(full<T>({}, static_cast<T>(argument)));
    } else if constexpr (!std::same_as<typename A::Scalar, T>) {
      static_assert(std::same_as<typename A::Scalar, T>, "vrnn: one expression cannot mix float and double");
    } else if constexpr (std::same_as<A, Var<T>>) {
      joined.operands.push_back(argument);
    } else {
      joined.operands.append_range(argument.operands);
    }
  };
  (append(arguments), ...);
  return joined;
}

}  // namespace vrnn
