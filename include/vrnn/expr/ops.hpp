#pragma once

#include "vrnn/kernel/dispatch.hpp"
#include "vrnn/kernel/lanewise.hpp"

// The element-wise operations of cells and tensors alike. Each is its value and its derivative, on SIMD vectors.
// `derivative` takes the arguments and then the value, and returns one partial derivative for each argument.
namespace vrnn::op {

// clang-format off
struct Add {
  template <class V> VRNN_INLINE static V value(const V& a, const V& b) { return a + b; }
  template <class V> VRNN_INLINE static auto derivative(const V& /*a*/, const V& /*b*/, const V& /*y*/) { return std::array{V(1), V(1)}; }
};
struct Subtract {
  template <class V> VRNN_INLINE static V value(const V& a, const V& b) { return a - b; }
  template <class V> VRNN_INLINE static auto derivative(const V& /*a*/, const V& /*b*/, const V& /*y*/) { return std::array{V(1), V(-1)}; }
};
struct Multiply {
  template <class V> VRNN_INLINE static V value(const V& a, const V& b) { return a * b; }
  template <class V> VRNN_INLINE static auto derivative(const V& a, const V& b, const V& /*y*/) { return std::array{b, a}; }
};
struct Divide {
  template <class V> VRNN_INLINE static V value(const V& a, const V& b) { return a / b; }
  template <class V> VRNN_INLINE static auto derivative(const V& /*a*/, const V& b, const V& y) { return std::array{V(1) / b, -y / b}; }
};
/// NaN in either argument gives NaN. A tie shares the gradient.
struct Maximum {
  template <class V> VRNN_INLINE static V value(const V& a, const V& b) { return select(a >= b, a, select(a < b, b, a + b)); }
  template <class V> VRNN_INLINE static auto derivative(const V& a, const V& b, const V& /*y*/) {
    const V first = select(a == b, V(0.5), select(a > b, V(1), V(0)));
    return std::array{first, V(1) - first};
  }
};
struct Identity {
  template <class V> VRNN_INLINE static V value(const V& x) { return x; }
  template <class V> VRNN_INLINE static V derivative(const V& /*x*/, const V& /*y*/) { return V(1); }
};
struct StopGradient {
  template <class V> VRNN_INLINE static V value(const V& x) { return x; }
  template <class V> VRNN_INLINE static V derivative(const V& /*x*/, const V& /*y*/) { return V(0); }
};
struct Negate {
  template <class V> VRNN_INLINE static V value(const V& x) { return -x; }
  template <class V> VRNN_INLINE static V derivative(const V& /*x*/, const V& /*y*/) { return V(-1); }
};
struct Square {
  template <class V> VRNN_INLINE static V value(const V& x) { return x * x; }
  template <class V> VRNN_INLINE static V derivative(const V& x, const V& /*y*/) { return x + x; }
};
struct Sqrt {
  template <class V> VRNN_INLINE static V value(const V& x) { return sqrt(x); }
  template <class V> VRNN_INLINE static V derivative(const V& /*x*/, const V& y) { return V(0.5) / y; }
};
struct Abs {
  template <class V> VRNN_INLINE static V value(const V& x) { return abs(x); }
  template <class V> VRNN_INLINE static V derivative(const V& x, const V& /*y*/) { return select(x > V(0), V(1), select(x < V(0), V(-1), V(0))); }
};
struct Exp {
  template <class V> VRNN_INLINE static V value(const V& x) { return kernel::exp(x); }
  template <class V> VRNN_INLINE static V derivative(const V& /*x*/, const V& y) { return y; }
};
struct Log {
  template <class V> VRNN_INLINE static V value(const V& x) { return kernel::log(x); }
  template <class V> VRNN_INLINE static V derivative(const V& x, const V& /*y*/) { return V(1) / x; }
};
struct Sigmoid {
  template <class V> VRNN_INLINE static V value(const V& x) { return kernel::sigmoid(x); }
  template <class V> VRNN_INLINE static V derivative(const V& /*x*/, const V& y) { return y * (V(1) - y); }
};
struct Tanh {
  template <class V> VRNN_INLINE static V value(const V& x) { return kernel::tanh(x); }
  template <class V> VRNN_INLINE static V derivative(const V& /*x*/, const V& y) { return V(1) - y * y; }
};
struct Relu {
  template <class V> VRNN_INLINE static V value(const V& x) { return select(x < V(0), V(0), x); }
  template <class V> VRNN_INLINE static V derivative(const V& x, const V& /*y*/) { return select(x > V(0), V(1), V(0)); }
};
/// log(1 + e^x), without overflow.
struct Softplus {
  template <class V> VRNN_INLINE static V value(const V& x) { return Relu::value(x) + kernel::log1p(kernel::exp_bounded(-abs(x))); }
  template <class V> VRNN_INLINE static V derivative(const V& x, const V& /*y*/) { return kernel::sigmoid(x); }
};
// clang-format on

/// What the planner and the chain rule need to know of an operation.
enum class OpCode {
  add,
  linear,   ///< another whose derivatives are non-zero constants
  regular,  ///< its derivatives are finite, and zero at isolated points at most
  other
};

template <class Op, class... Candidates>
inline constexpr bool is_any_of = (std::same_as<Op, Candidates> || ...);

template <class Op>
consteval OpCode get_op_code() {
  if (std::same_as<Op, Add>) return OpCode::add;
  if (is_any_of<Op, Subtract, Negate, Identity>) return OpCode::linear;
  return is_any_of<Op, Multiply, Sigmoid, Tanh> ? OpCode::regular : OpCode::other;
}

/// The partial derivatives of any operation, as an array.
template <class Op, class V, class... Arguments>
VRNN_INLINE std::array<V, sizeof...(Arguments)> get_partials(const V& y, const Arguments&... arguments) {
  if constexpr (sizeof...(Arguments) == 1) {
    return {V(Op::derivative(arguments..., y))};
  } else {
    return Op::derivative(arguments..., y);
  }
}

/// gradient * partial. If Guarded, a zero in either gives zero even if the other is infinite, as in sqrt(relu(x)).
template <class Op, bool Guarded = true, class V>
VRNN_INLINE V apply_chain_rule(const V& gradient, const V& partial) {
  if constexpr (Guarded && get_op_code<Op>() != OpCode::add && get_op_code<Op>() != OpCode::linear) {
    return select((gradient == V(0)) | (partial == V(0)), V(0), gradient * partial);
  } else {
    return gradient * partial;
  }
}

}  // namespace vrnn::op
