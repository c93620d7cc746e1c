#pragma once

#include "vrnn/core/name.hpp"
#include "vrnn/expr/formula.hpp"

namespace vrnn {

/// The order of a cell's gates in its weights: `static constexpr Gates<"r", "z", "n"> gates{};`
template <Name... Names>
struct Gates {};

namespace cell {

/// What a node of the equations is. The first five index Plan::gates_by_kind.
enum class Kind {
  input_product,
  recurrent_product,
  projection,
  bias,
  recurrent_bias,
  weight,
  gain,
  offset,
  state,
  input,
  noise,
  constant,
  elementwise,
  rowwise,
};

// clang-format off
template <Kind Which, Name Called> struct Leaf : Symbol {};
template <Kind Which, Name Gate, class Operand> struct Product : Symbol {};
template <auto Value> struct Constant : Symbol {};
template <Name State, class Value> struct Set {};
template <class... Sets> struct Next {};
// clang-format on

}  // namespace cell

/// The vocabulary of a cell's `step()`.
namespace sym {

/// This step's input.
inline constexpr cell::Leaf<cell::Kind::input, "x"> x;

/// A state as the last step left it.
template <Name State>
inline constexpr cell::Leaf<cell::Kind::state, State> prev;

template <auto Value>
inline constexpr cell::Constant<Value> constant;

/// The gate's part of `bias_ih`, and of `bias_hh`. The second is for a bias that cannot be merged into the first.
template <Name Gate>
inline constexpr cell::Leaf<cell::Kind::bias, Gate> bias;
template <Name Gate>
inline constexpr cell::Leaf<cell::Kind::recurrent_bias, Gate> recurrent_bias;

/// Learned vectors, saved under their own names. They start at random, at one and at zero.
template <Name Called>
inline constexpr cell::Leaf<cell::Kind::weight, Called> weight;
template <Name Called>
inline constexpr cell::Leaf<cell::Kind::gain, Called> gain;
template <Name Called>
inline constexpr cell::Leaf<cell::Kind::offset, Called> offset;

/// The gate's part of `weight_ih`, times `x`. Input dropout masks the operand.
template <Name Gate, Symbolic Operand>
constexpr auto input(Operand /*x*/) {
  return cell::Product<cell::Kind::input_product, Gate, Operand>{};
}

/// The gate's part of `weight_hh`, times the operand. State dropout masks the operand here, and nowhere else.
template <Name Gate, Symbolic Operand>
constexpr auto recurrent(Operand /*h*/) {
  return cell::Product<cell::Kind::recurrent_product, Gate, Operand>{};
}

/// `weight_hr` times the operand: from the hidden width to the projection's.
template <Symbolic Operand>
constexpr auto project(Operand /*hidden*/) {
  return cell::Product<cell::Kind::projection, "", Operand>{};
}

template <Name Gate>
inline constexpr auto gate = input<Gate>(x) + recurrent<Gate>(prev<"h">) + bias<Gate>;

template <Name State, class Value>
constexpr auto set(Value /*value*/) {
  return cell::Set<State, Value>{};
}

/// The new states. The first is also the cell's output.
template <class... Sets>
constexpr auto next(Sets... /*sets*/) {
  return cell::Next<Sets...>{};
}

}  // namespace sym
}  // namespace vrnn
