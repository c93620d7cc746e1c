#pragma once

#include "vrnn/cell/evaluate.hpp"

// The only code that is compiled for each cell: its fused loops. The code that drives them reads the plan at run time.
namespace vrnn::sequence {

/// The address of a value, for each time step and sequence.
template <class T>
struct Slot {
  T* data = nullptr;
  size_t row_stride = 0, time_stride = 0;
  size_t time_mask = ~size_t{0}, time_shift = 0;  // a mask of 1 alternates between two steps' worth of memory

  [[nodiscard]] T* at(size_t time, size_t row) const {
    return data + ((time + time_shift) & time_mask) * time_stride + row * row_stride;
  }
};

/// Some rows of one time step.
template <class T>
struct Frame {
  const Slot<T>* values;
  const Slot<T>* gradients;
  size_t time;
  Range rows;
  size_t width;
};

/// Each slot's address in one row. The compiler drops those that a loop does not use.
template <class Equations, class T>
struct RowPointers {
  static constexpr size_t slot_count = Equations::plan.slots();

  T* pointers[slot_count];

  VRNN_INLINE RowPointers(const Slot<T>* slots, size_t time, size_t row) {
#pragma GCC unroll 256
    for (size_t slot = 0; slot < slot_count; ++slot) pointers[slot] = slots[slot].at(time, row);
  }
  VRNN_INLINE T* operator[](size_t slot) const { return pointers[slot]; }
};

template <class Equations, size_t L, class T>
void run_forward_loop(const Frame<T>& frame) {
  kernel::dispatch<T>([frame]<class V>() VRNN_INLINE_LAMBDA {
    for (size_t row = frame.rows.begin; row < frame.rows.end; ++row) {
      const RowPointers<Equations, T> value_rows(frame.values, frame.time, row);
      for (size_t i = 0; i < frame.width; i += V::size) {
        const kernel::LaneMask<V> lanes(frame.width - i);
        cell::Registers<Equations, V> values;
        cell::evaluate<Equations, L>(values,
                                     [&](size_t slot) VRNN_INLINE_LAMBDA { return lanes.load(value_rows[slot] + i); });
        cell::for_each_sink<Equations, L>([&](size_t slot, size_t node)
                                              VRNN_INLINE_LAMBDA { lanes.store(value_rows[slot] + i, values[node]); });
      }
    }
  });
}

/// Consumes the sinks' gradients, leaving zeros for the next step, and adds to the gradients of what the loop read.
template <class Equations, size_t L, class T>
void run_backward_loop(const Frame<T>& frame) {
  kernel::dispatch<T>([frame]<class V>() VRNN_INLINE_LAMBDA {
    constexpr size_t node_count = Equations::plan.nodes.size();
    for (size_t row = frame.rows.begin; row < frame.rows.end; ++row) {
      const RowPointers<Equations, T> value_rows(frame.values, frame.time, row);
      const RowPointers<Equations, T> gradient_rows(frame.gradients, frame.time, row);
      for (size_t i = 0; i < frame.width; i += V::size) {
        const kernel::LaneMask<V> lanes(frame.width - i);
        cell::Registers<Equations, V> values, gradients;
        cell::evaluate<Equations, L>(values,
                                     [&](size_t slot) VRNN_INLINE_LAMBDA { return lanes.load(value_rows[slot] + i); });
#pragma GCC unroll 256
        for (size_t node = 0; node < node_count; ++node) gradients[node] = V(-0.0);  // -0 + g compiles to g
        cell::for_each_sink<Equations, L>([&](size_t slot, size_t node) VRNN_INLINE_LAMBDA {
          gradients[node] += lanes.load(gradient_rows[slot] + i);
          lanes.store(gradient_rows[slot] + i, V(0));
        });
        cell::differentiate<Equations, L>(
            values, gradients, [&](size_t slot, const V& gradient, kernel::WriteMode mode) VRNN_INLINE_LAMBDA {
              lanes.write(gradient_rows[slot] + i, gradient, mode);
            });
      }
    }
  });
}

/// A plan and its compiled parts.
template <class T>
struct Program {
  struct Loop {
    void (*forward)(const Frame<T>&);
    void (*backward)(const Frame<T>&);
  };
  struct RowOp {
    size_t node;
    void (*value)(const T* x, T* y, size_t n);
    void (*add_gradient)(const T* x, const T* y, const T* dy, T* dx, size_t n);
  };

  const cell::Plan* plan;
  cell::StaticVector<Loop, cell::max_loop_count> loops{};
  cell::StaticVector<RowOp, cell::max_node_count> row_ops{};
};

/// Without WithBackward, the loops' `backward` is null.
template <class Equations, class T, bool WithBackward = true>
inline constexpr Program<T> program = [] {
  Program<T> result{&Equations::plan};
  unroll<Equations::plan.loops.size()>([&]<size_t L>(Index<L>) {
    result.loops.add({&run_forward_loop<Equations, L, T>, nullptr});
    if constexpr (WithBackward) result.loops[L].backward = &run_backward_loop<Equations, L, T>;
  });
  unroll<Equations::plan.nodes.size()>([&]<size_t I>(Index<I>) {
    if constexpr (Equations::plan.nodes[I].kind == cell::Kind::rowwise) {
      using Op = Equations::template Op<I>;
      result.row_ops.add({I, &Op::template value<T>, &Op::template add_gradient<T>});
    }
  });
  return result;
}();

}  // namespace vrnn::sequence
