#pragma once

#include <numeric>

#include "vrnn/expr/formula.hpp"

// The SIMD loops of an element-wise expression.
namespace vrnn::detail {

/// Stands for one operand in an expression's tree.
struct Placeholder {};

/// A tree's value and derivatives. Its operands are numbered from left to right, starting at `First`.
template <class Node>
struct Tree {
  static constexpr size_t operand_count = 1;

  template <size_t First, class V>
  VRNN_INLINE static V evaluate(const V* operands) {
    return operands[First];
  }
  template <size_t First, class V>
  VRNN_INLINE static void differentiate(const V* /*operands*/, const V& dy, V* gradients) {
    gradients[First] = dy;
  }
};

template <class Op, class... Branches>
struct Tree<Formula<Op, Branches...>> {
  static constexpr size_t operand_count = (Tree<Branches>::operand_count + ...);

  template <size_t First, class V>
  VRNN_INLINE static V evaluate(const V* operands) {
    return [&]<size_t... B>(std::index_sequence<B...>) VRNN_INLINE_LAMBDA {
      return Op::value(Tree<Branches>::template evaluate<First + count_operands_before(B)>(operands)...);
    }(std::index_sequence_for<Branches...>{});
  }

  /// The compiler merges the values that this computes more than once.
  template <size_t First, class V>
  VRNN_INLINE static void differentiate(const V* operands, const V& dy, V* gradients) {
    [&]<size_t... B>(std::index_sequence<B...>) VRNN_INLINE_LAMBDA {
      const V values[]{Tree<Branches>::template evaluate<First + count_operands_before(B)>(operands)...};
      const auto partials = op::get_partials<Op, V>(Op::value(values[B]...), values[B]...);
      (Tree<Branches>::template differentiate<First + count_operands_before(B)>(
           operands, op::apply_chain_rule<Op>(dy, partials[B]), gradients),
       ...);
    }(std::index_sequence_for<Branches...>{});
  }

 private:
  static constexpr size_t count_operands_before(size_t branch) {
    constexpr std::array counts{Tree<Branches>::operand_count...};
    return std::accumulate(counts.begin(), counts.begin() + branch, size_t{0});
  }
};

/// One operand along one run.
template <class T>
struct RunOperand {
  const T* value;
  T* gradient;    // null if it needs none
  bool advances;  // otherwise it is broadcast along the run

  template <class V>
  [[nodiscard]] VRNN_INLINE V load(kernel::LaneMask<V> lanes, size_t i) const {
    return advances ? lanes.load(value + i) : V(*value);
  }
};

template <class Root, class T>
void evaluate_run(const RunOperand<T>* operands, T* y, size_t count) {
  kernel::dispatch<T>([=]<class V>() VRNN_INLINE_LAMBDA {
    constexpr size_t operand_count = Tree<Root>::operand_count;
    for (size_t i = 0; i < count; i += V::size) {
      const kernel::LaneMask<V> lanes(count - i);
      V values[operand_count];
#pragma GCC unroll 64
      for (size_t k = 0; k < operand_count; ++k) values[k] = operands[k].load(lanes, i);
      lanes.store(y + i, Tree<Root>::template evaluate<0>(values));
    }
  });
}

template <class Root, class T>
void differentiate_run(const RunOperand<T>* operands, T* dy, size_t count) {
  constexpr size_t operand_count = Tree<Root>::operand_count;
  // A broadcast operand's gradient is summed in segments, and those in double, so that long runs stay accurate.
  constexpr size_t segment_size = 1024;
  std::array<double, operand_count> totals{};
  for (size_t first = 0; first < count; first += segment_size) {
    kernel::dispatch<T>([=, &totals, end = std::min(count, first + segment_size)]<class V>() VRNN_INLINE_LAMBDA {
      V sums[operand_count];
#pragma GCC unroll 64
      for (size_t k = 0; k < operand_count; ++k) sums[k] = V(0);
      for (size_t i = first; i < end; i += V::size) {
        const kernel::LaneMask<V> lanes(end - i);
        V values[operand_count], gradients[operand_count];
#pragma GCC unroll 64
        for (size_t k = 0; k < operand_count; ++k) values[k] = operands[k].load(lanes, i);
        Tree<Root>::template differentiate<0>(values, lanes.load(dy + i), gradients);
#pragma GCC unroll 64
        for (size_t k = 0; k < operand_count; ++k) {
          if (!operands[k].gradient) continue;
          if (operands[k].advances) {
            lanes.accumulate(operands[k].gradient + i, gradients[k]);
          } else {
            sums[k] += lanes.pad(gradients[k]);
          }
        }
      }
#pragma GCC unroll 64
      for (size_t k = 0; k < operand_count; ++k) totals[k] += kernel::sum_lanes(sums[k]);
    });
  }
  for (size_t k = 0; k < operand_count; ++k) {
    if (operands[k].gradient && !operands[k].advances) *operands[k].gradient += static_cast<T>(totals[k]);
  }
}

template <class T>
using RunLoop = void (*)(const RunOperand<T>*, T*, size_t);

}  // namespace vrnn::detail
