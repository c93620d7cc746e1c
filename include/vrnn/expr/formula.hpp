#pragma once

#include "vrnn/expr/ops.hpp"
#include "vrnn/expr/row_ops.hpp"

// The operators and functions that cells' symbols and tensors share.
namespace vrnn {

/// The base of everything in a cell's equations. Symbols are empty, so equal types are equal values.
struct Symbol {};

/// The base of Var and of unevaluated expressions of Vars.
struct Numeric {};

template <class A>
concept Symbolic = std::derived_from<A, Symbol>;

template <class A>
concept Expression = Symbolic<A> || std::derived_from<A, Numeric>;

template <class A>
concept Literal = std::is_arithmetic_v<A>;

template <class A, class B>
concept Operands = (Expression<A> && (Expression<B> || Literal<B>)) || (Literal<A> && Expression<B>);

template <class Op, class... Arguments>
struct Formula : Symbol {};

template <class Op, class Argument>
struct RowFormula : Symbol {};

/// Applies an element-wise operation, such as one of the user's own. See vrnn::op for the form that it takes.
template <class Op, class... Arguments>
  requires(Expression<Arguments> || ...)
constexpr auto elementwise(const Arguments&... arguments) {
  if constexpr ((Symbolic<Arguments> && ...)) {
    return Formula<Op, Arguments...>{};
  } else if constexpr ((Symbolic<Arguments> || ...)) {
    static_assert((Symbolic<Arguments> && ...), "vrnn: a number in a cell must be written as constant<2>, not as 2");
    return Formula<Op, std::conditional_t<Symbolic<Arguments>, Arguments, Symbol>...>{};
  } else {
    return join_expressions(Op{}, Numeric{}, arguments...);  // in autodiff/elementwise.hpp
  }
}

/// Applies an operation to each row, which is the last axis of a tensor.
template <class Op, Expression A>
constexpr auto rowwise(const A& a) {
  if constexpr (Symbolic<A>) {
    return RowFormula<Op, A>{};
  } else {
    return apply_to_rows(Op{}, a);  // in autodiff/rowwise.hpp
  }
}

// clang-format off
template <class A, class B> requires Operands<A, B> constexpr auto operator+(const A& a, const B& b) { return elementwise<op::Add>(a, b); }
template <class A, class B> requires Operands<A, B> constexpr auto operator-(const A& a, const B& b) { return elementwise<op::Subtract>(a, b); }
template <class A, class B> requires Operands<A, B> constexpr auto operator*(const A& a, const B& b) { return elementwise<op::Multiply>(a, b); }
template <class A, class B> requires Operands<A, B> constexpr auto operator/(const A& a, const B& b) { return elementwise<op::Divide>(a, b); }
template <class A, class B> requires Operands<A, B> constexpr auto maximum(const A& a, const B& b) { return elementwise<op::Maximum>(a, b); }
template <class A, class B> requires Operands<A, B> constexpr auto minimum(const A& a, const B& b) { return -maximum(-a, -b); }

constexpr auto operator-(const Expression auto& a) { return elementwise<op::Negate>(a); }
constexpr auto square(const Expression auto& a) { return elementwise<op::Square>(a); }
constexpr auto sqrt(const Expression auto& a) { return elementwise<op::Sqrt>(a); }
constexpr auto abs(const Expression auto& a) { return elementwise<op::Abs>(a); }
constexpr auto exp(const Expression auto& a) { return elementwise<op::Exp>(a); }
constexpr auto log(const Expression auto& a) { return elementwise<op::Log>(a); }
constexpr auto sigmoid(const Expression auto& a) { return elementwise<op::Sigmoid>(a); }
constexpr auto tanh(const Expression auto& a) { return elementwise<op::Tanh>(a); }
constexpr auto relu(const Expression auto& a) { return elementwise<op::Relu>(a); }
constexpr auto softplus(const Expression auto& a) { return elementwise<op::Softplus>(a); }
constexpr auto stop_gradient(const Symbolic auto& a) { return elementwise<op::StopGradient>(a); }

constexpr auto normalise(const Expression auto& a) { return rowwise<op::Normalise>(a); }
constexpr auto softmax(const Expression auto& a) { return rowwise<op::Softmax>(a); }
constexpr auto log_softmax(const Expression auto& a) { return rowwise<op::LogSoftmax>(a); }
constexpr auto row_mean(const Expression auto& a) { return rowwise<op::RowMean>(a); }
// clang-format on

}  // namespace vrnn
