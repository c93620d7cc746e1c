#pragma once

#include "vrnn/infer/stream_block.hpp"
#include "vrnn/kernel/gemv.hpp"
#include "vrnn/nn/recurrent_weights.hpp"

namespace vrnn {
namespace detail {

template <class Equations, Name State>
consteval size_t get_state_index() {
  constexpr size_t index = Equations::plan.state(State.view());
  static_assert(index != cell::npos, "vrnn: the cell has no state of this name");
  return index % Equations::plan.states;
}

}  // namespace detail

/// One recurrent layer on one sequence, as in evaluation. Its copies share its weights, and so do all streams of one
/// prepared layer. Nothing but construction and copying allocates, locks, throws or wakes a thread. Sizes left at 0 are
/// taken from the layer.
template <class Cell, Real T = float, size_t Input = 0, size_t Hidden = 0>
class Stream {
  using Equations = cell::EquationsOf<Cell>;
  using Kind = cell::Kind;
  using Region = sequence::SlotLayout::Region;
  static constexpr const cell::Plan& plan = Equations::plan;
  static constexpr const sequence::SlotLayout& layout = sequence::slot_layout<Equations>;
  static constexpr size_t input_gate_count = plan.gates(Kind::input_product).size();

 public:
  using Scalar = T;

  /// Throws Error if a parameter has the wrong shape, or if the layer's sizes are not Input and Hidden.
  template <class Trained>
  explicit Stream(const RecurrentWeights<Trained, T>& layer)
      : layer_(layer.get_prepared_layer()),
        sizes_(layer.sizes()),
        stride_(layer_->stride),
        chunk_steps_(detail::get_chunk_steps(layer_->get_input_gemm_width() * sizeof(T))),
        work_(layout.work_row_count * stride_, T{0}) {
    static_assert(std::same_as<Equations, cell::EquationsOf<Trained>>,
                  "vrnn: the layer has another cell than the stream");
    require((Input == 0 || sizes_.input == Input) && (Hidden == 0 || sizes_.hidden == Hidden),
            "Stream: the layer has input ", sizes_.input, " and hidden ", sizes_.hidden,
            ", but the stream is fixed at ", Input, " and ", Hidden);
    if (layer_->has_reduced_precision()) {
      advance_ = &advance_reduced_precision;
      workspace_.assign(sequence::InferenceLayout<T>(*layer_, 1, chunk_steps_).get_size(), 0);
    } else {
      advance_ = kernel::visit_instruction_set([]<class Isa>(Isa) -> Advance {
        return &Isa::template call<advance<kernel::Vector<T, Isa>>, Stream&, const T*, T*, size_t>;
      });
      workspace_.assign(chunk_steps_ * layer_->get_input_gemm_width(), 0);
    }
    for (const Kind kind : sequence::gemm_kinds) {
      if (layer_->weights[kind]) panels_[kind] = layer_->weights[kind]->get_panels();
    }
    constants_ = layer_->constants.data();
    reset();
  }

  [[nodiscard]] size_t input_width() const noexcept { return Input != 0 ? Input : sizes_.input; }
  [[nodiscard]] size_t output_width() const noexcept { return get_state_width(0); }

  /// The output, which is valid until the next step and may be that step's `x`. If `x` has the wrong size, the output
  /// is empty and the state is untouched.
  std::span<const T> step(std::span<const T> x) noexcept {
    if (x.size() != input_width()) return {};
    [[maybe_unused]] const detail::FlushDenormals flush;
    advance_(*this, x.data(), nullptr, 1);
    return get_state(0);
  }

  /// Runs x[steps, input] into y[steps, output]. Returns false, and does nothing, if the sizes do not fit each other,
  /// or if the two overlap other than by y starting at x with an output no wider than the input.
  bool process(std::span<const T> x, std::span<T> y) noexcept {
    return detail::process_in_chunks(
        x, y, input_width(), output_width(), chunk_steps_,
        [&](const T* inputs, T* outputs, size_t step_count) { advance_(*this, inputs, outputs, step_count); });
  }

  void reset() noexcept {
    for (size_t s = 0; s < plan.states; ++s) std::copy_n(layer_->get_initial_state(s), stride_, get_state(s).data());
  }

  /// A state's elements, to read or to write between steps.
  template <Name State>
  [[nodiscard]] auto get(this auto& self) noexcept {
    return self.get_state(detail::get_state_index<Equations, State>());
  }

  /// A saved state is the cell's states one after another, in the order of its next(), on every CPU.
  [[nodiscard]] size_t state_size() const noexcept {
    size_t size = 0;
    for (size_t s = 0; s < plan.states; ++s) size += get_state_width(s);
    return size;
  }

  /// Both return false, and copy nothing, unless the span has `state_size()` elements.
  bool copy_state(std::span<T> target) const noexcept {
    if (target.size() != state_size()) return false;
    T* next = target.data();
    for (size_t s = 0; s < plan.states; ++s) next = std::ranges::copy(get_state(s), next).out;
    return true;
  }
  bool restore(std::span<const T> source) noexcept {
    if (source.size() != state_size()) return false;
    for (size_t s = 0; s < plan.states; ++s) {
      std::copy_n(source.data(), get_state_width(s), get_state(s).data());
      source = source.subspan(get_state_width(s));
    }
    return true;
  }

 private:
  /// Runs up to `chunk_steps_` steps. With one step, `y` may be null.
  using Advance = void (*)(Stream& self, const T* x, T* y, size_t step_count);

  [[nodiscard]] size_t get_width(cell::Width which) const {
    return which == cell::Width::hidden && Hidden != 0 ? Hidden : sizes_[which];
  }
  [[nodiscard]] size_t get_state_width(size_t state) const { return get_width(plan.nodes[state].width); }
  [[nodiscard]] auto get_state(this auto& self, size_t state) {
    return std::span(self.work_.data() + layout.slots[state].row * self.stride_, self.get_state_width(state));
  }

  static void advance_reduced_precision(Stream& self, const T* x, T* y, size_t step_count) {
    std::array<kernel::MatrixView<T>, plan.states> states;
    for (size_t s = 0; s < plan.states; ++s) states[s] = {self.get_state(s).data(), 1, self.get_state_width(s)};
    T* const output = y ? y : self.work_.data() + layout.slots[plan.sink_slot(0)].row * self.stride_;
    const sequence::InferenceCall<T> call{step_count, 1, x, output, states.data()};
    const sequence::InferenceLayout<T> workspace_layout(*self.layer_, 1, self.chunk_steps_);
    detail::Team team;
    sequence::InferenceThread<T>(*self.layer_, call, {0, 1}, workspace_layout, self.workspace_.data(), team).run();
  }

  /// A small float layer is bound by latency, so its whole step is one kernel.
  template <class V>
  VRNN_INLINE static void advance(Stream& self, const T* x, T* y, size_t step_count) {
    constexpr size_t max_inline_input_width = 4;  // such an input GEMM hides in the latency of the recurrence
    const size_t stride = Hidden != 0 && !plan.projects() ? detail::round_up(Hidden, V::size) : self.stride_;
    const size_t input_width = self.input_width(), gemm_width = input_gate_count * stride;
    const bool hoists = input_gate_count > 0 && input_width > max_inline_input_width && step_count > 1;
    T* const input_gemm = self.workspace_.data();
    if (hoists) self.run_input_gemm({x, step_count, input_width}, {input_gemm, step_count, gemm_width});
    for (size_t t = 0; t < step_count; ++t, x += input_width) {
      self.is_reversed_ = !self.is_reversed_;
      if (!hoists) {
        kernel::gemv<V, T>(x, input_width, self.panels_[Kind::input_product], nullptr, input_gemm, gemm_width,
                           self.is_reversed_);
      }
      self.template run_step<V>(x, input_gemm + (hoists ? t * gemm_width : 0), stride);
      if (!y) return;
      kernel::map_row<V>(self.output_width(), y + t * self.output_width(), std::identity(), self.work_.data());
    }
  }

  [[gnu::noinline]] void run_input_gemm(kernel::MatrixView<const T> x, kernel::MatrixView<T> y) const {
    layer_->weights[Kind::input_product]->multiply(x, 0, {}, y);
  }

  template <class V>
  VRNN_INLINE void run_step(const T* x, T* input_gemm, size_t stride) {
    T* const work = work_.data();
    T* const constants = const_cast<T*>(constants_);
    const auto locate = [=](sequence::SlotLayout::Location location) VRNN_INLINE_LAMBDA {
      T* const base = location.region == Region::work        ? work
                      : location.region == Region::constants ? constants
                                                             : input_gemm;
      return base + location.row * stride;
    };
    // A single loop has read a state's old value before it writes the new one, so it works in place.
    constexpr bool is_in_place = plan.loops.size() == 1;
    const auto get_row = [=](size_t slot) VRNN_INLINE_LAMBDA {
      const bool is_new_state = slot >= plan.sink_slot(0) && slot < plan.sink_slot(plan.states);
      return locate(layout.slots[is_in_place && is_new_state ? slot - plan.sink_slot(0) : slot]);
    };

    detail::unroll<plan.stages>([&]<size_t Stage>(detail::Index<Stage>) VRNN_INLINE_LAMBDA {
      detail::unroll<plan.blocks.size()>([&]<size_t B>(detail::Index<B>) VRNN_INLINE_LAMBDA {
        constexpr cell::Block block = plan.blocks[B];
        if constexpr (block.stage == Stage) {
          constexpr auto location = layout.locate_gate(block.kind, block.gates.begin);
          const size_t depth = get_width(plan.slot_width(block.operand));
          const size_t first_panel = block.gates.begin * stride / V::size;
          const size_t width = block.kind == Kind::projection ? detail::round_up(sizes_.projected, V::size)
                                                              : block.gates.size() * stride;
          T* const y = locate(location);
          kernel::gemv<V, T>(get_row(block.operand), depth,
                             panels_[block.kind] + first_panel * kernel::get_prepared_panel_stride(depth, V::size),
                             location.region == Region::input_gemm ? y : nullptr, y, width, is_reversed_);
        }
      });
      detail::unroll<plan.nodes.size()>([&]<size_t I>(detail::Index<I>) VRNN_INLINE_LAMBDA {
        if constexpr (plan.nodes[I].kind == Kind::rowwise && plan.nodes[I].stage == Stage) {
          run_row_op<I>(get_row(plan.nodes[I].operand), get_row(I));
        }
      });
      detail::unroll<plan.loops.size()>([&]<size_t L>(detail::Index<L>) VRNN_INLINE_LAMBDA {
        if constexpr (plan.loops[L].stage == Stage) run_loop<V, L>(x, get_row, get_width(plan.loops[L].width));
      });
    });
    for (size_t s = 0; !is_in_place && s < plan.states; ++s) {
      kernel::map_row<V>(stride, get_row(s), std::identity(), get_row(plan.sink_slot(s)));
    }
  }

  template <size_t I>
  [[gnu::noinline]] void run_row_op(const T* x, T* y) const {
    Equations::template Op<I>::value(x, y, get_width(plan.nodes[I].width));
  }

  template <class V, size_t L>
  VRNN_INLINE static void run_loop(const T* x, const auto& get_row, size_t width) {
    for (size_t i = 0; i < width; i += V::size) {
      cell::Registers<Equations, V> values;
      cell::evaluate<Equations, L>(values, [&](size_t slot) VRNN_INLINE_LAMBDA {
        if (layout.slots[slot].region == Region::input) return kernel::LaneMask<V>(width - i).load(x + i);
        return V::load(get_row(slot) + i);
      });
      cell::for_each_sink<Equations, L>([&](size_t slot, size_t node)
                                            VRNN_INLINE_LAMBDA { values[node].store(get_row(slot) + i); });
    }
  }

  std::shared_ptr<const sequence::PreparedLayer<T>> layer_;
  sequence::PerGemm<const T*> panels_;
  const T* constants_ = nullptr;
  cell::Sizes sizes_;
  size_t stride_, chunk_steps_;
  Advance advance_ = nullptr;
  detail::Buffer<T> work_, workspace_;
  bool is_reversed_ = false;
};

template <class Cell, class T>
Stream(const RecurrentWeights<Cell, T>&) -> Stream<Cell, T>;

}  // namespace vrnn
