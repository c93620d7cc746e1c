#pragma once

#include "vrnn/kernel/pack.hpp"
#include "vrnn/sequence/window.hpp"

namespace vrnn::sequence {

/// Some rows of one step or, from time 0, of a slot that keeps every step.
template <class T>
MatrixView<T> view_slot(const Slot<T>& slot, size_t time, Range rows, Range columns) {
  return {slot.at(time, rows.begin) + columns.begin, rows.size(), columns.size(), slot.row_stride};
}

/// The memory of whole rows of one step.
template <class T>
std::span<const T> get_row_span(const Slot<T>& slot, size_t time, Range rows) {
  return {slot.at(time, rows.begin), rows.size() * slot.row_stride};
}

/// The memory behind a plan's slots, for their values or for their gradients.
template <class T>
class Storage {
 public:
  std::vector<Slot<T>> slots;
  PerGemm<Slot<T>> gemm_results;  // each holds all its gates side by side

  /// Values: every step's if gradients will need them, and otherwise only the output's and the input GEMM's.
  explicit Storage(const Window<T>& window);

  /// Gradients, starting at zero. Only the GEMMs' and the input's are kept for every step. A learned vector has one
  /// for each sequence, so that no two threads share it.
  Storage(const Window<T>& window, const Storage& values);

 private:
  enum class Fill : bool { uninitialised, zeros };

  /// A row operation's result, or a barrier's operand.
  static bool is_intermediate(const cell::Plan& plan, size_t slot) {
    return slot < plan.nodes.size() ? plan.nodes[slot].kind == Kind::rowwise : slot >= plan.sink_slot(plan.states);
  }

  Slot<T> allocate_slot(size_t step_count, size_t width, Fill fill);
  void allocate_state(const Window<T>& window, size_t state, size_t step_count, Fill fill);
  void allocate_gemm_results(const Window<T>& window, size_t step_count, Fill fill);
  void bind_gate_slots(const Window<T>& window);

  size_t batch_;
  std::vector<detail::Buffer<T>> buffers_;
};

template <class T>
Storage<T>::Storage(const Window<T>& window) : slots(window.get_plan().slots()), batch_(window.batch) {
  const cell::Plan& plan = window.get_plan();
  const size_t step_count = window.for_gradients ? window.time : 1;
  allocate_gemm_results(window, step_count, Fill::uninitialised);
  for (size_t s = 0; s < plan.states; ++s) {
    allocate_state(window, s, window.for_gradients || s == 0 ? window.time + 1 : 2, Fill::uninitialised);
    for (size_t b = 0; b < batch_; ++b) {
      kernel::copy_row(window.leaves[s].at(0, b), slots[s].at(0, b), window.get_width(s));
    }
  }
  for (size_t slot = plan.states; slot < plan.slots(); ++slot) {
    if (is_intermediate(plan, slot)) {
      // The padding's rows are never written, and the GEMMs read them.
      const Fill fill = window.lengths.empty() ? Fill::uninitialised : Fill::zeros;
      slots[slot] = allocate_slot(step_count, window.get_width(slot), fill);
    } else if (slot < plan.nodes.size() && plan.nodes[slot].kind == Kind::input) {
      slots[slot] = {const_cast<T*>(window.x), window.sizes.input, batch_ * window.sizes.input};
    } else if (slot < plan.nodes.size() && window.leaves[slot].data) {
      const Slot<const T>& leaf = window.leaves[slot];
      slots[slot] = {const_cast<T*>(leaf.data), leaf.row_stride, leaf.time_stride};
    }
  }
}

template <class T>
Storage<T>::Storage(const Window<T>& window, const Storage& values)
    : slots(window.get_plan().slots()), batch_(window.batch) {
  const cell::Plan& plan = window.get_plan();
  if (plan.in_place) {
    gemm_results = values.gemm_results;
    bind_gate_slots(window);
  } else {
    allocate_gemm_results(window, window.time, Fill::zeros);
  }
  for (size_t s = 0; s < plan.states; ++s) allocate_state(window, s, 2, Fill::zeros);
  for (size_t slot = plan.states; slot < plan.slots(); ++slot) {
    const bool is_node = slot < plan.nodes.size();
    if (is_intermediate(plan, slot) || (is_node && plan.nodes[slot].is_learned())) {
      slots[slot] = allocate_slot(1, window.get_width(slot), Fill::zeros);
    } else if (is_node && plan.nodes[slot].kind == Kind::input && plan.reads_input_directly) {
      slots[slot] = allocate_slot(window.time, window.sizes.input, Fill::zeros);
    }
  }
}

template <class T>
Slot<T> Storage<T>::allocate_slot(size_t step_count, size_t width, Fill fill) {
  const size_t stride = kernel::get_padded_stride<T>(width);
  detail::Buffer<T>& buffer = buffers_.emplace_back(step_count * batch_ * stride);
  if (fill == Fill::zeros) std::ranges::fill(buffer, T{0});
  return {buffer.data(), stride, step_count > 1 ? batch_ * stride : 0};
}

template <class T>
void Storage<T>::allocate_state(const Window<T>& window, size_t state, size_t step_count, Fill fill) {
  slots[state] = allocate_slot(step_count, window.get_width(state), fill);
  if (step_count == 2) slots[state].time_mask = 1;
  Slot<T>& next = slots[window.get_plan().sink_slot(state)];
  next = slots[state];
  next.time_shift = 1;
}

template <class T>
void Storage<T>::allocate_gemm_results(const Window<T>& window, size_t step_count, Fill fill) {
  for (const Kind kind : gemm_kinds) {
    if (kind == Kind::recurrent_product && window.get_plan().merged) {
      gemm_results[kind] = gemm_results[Kind::input_product];
    } else if (window.weights[kind].rows > 0) {
      gemm_results[kind] =
          allocate_slot(kind == Kind::input_product ? window.time : step_count, window.weights[kind].rows, fill);
    }
  }
  bind_gate_slots(window);
}

template <class T>
void Storage<T>::bind_gate_slots(const Window<T>& window) {
  for (size_t i = 0; i < window.get_plan().nodes.size(); ++i) {
    const cell::Node& node = window.get_plan().nodes[i];
    if (!node.is_product()) continue;
    slots[i] = gemm_results[node.kind];
    slots[i].data += window.get_columns(node.kind, {node.gate, node.gate + 1}).begin;
  }
}

}  // namespace vrnn::sequence
