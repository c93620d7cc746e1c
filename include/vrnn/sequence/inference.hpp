#pragma once

#include "vrnn/kernel/pack.hpp"
#include "vrnn/sequence/prepared_layer.hpp"

// A prepared layer run through time. It keeps nothing for a backward pass, so it works in a small reusable workspace.
namespace vrnn::sequence {

/// The workspace of some sequences that one team runs. The input GEMM takes `chunk_steps` time steps at once.
template <class T>
struct InferenceLayout {
  size_t sequence_count, chunk_steps;
  size_t work_stride, input_gemm_stride, operand_stride, quantized_size = 0;

  InferenceLayout(const PreparedLayer<T>& layer, size_t sequences, size_t steps)
      : sequence_count(sequences),
        chunk_steps(steps),
        work_stride(kernel::get_padded_stride<T>(layer.layout->work_row_count * layer.stride)),
        input_gemm_stride(kernel::get_padded_stride<T>(layer.get_input_gemm_width())),
        operand_stride(kernel::get_padded_stride<T>(std::max(layer.sizes.input, layer.stride))) {
    for (const auto& weights : layer.weights.items) {
      if (weights) quantized_size = std::max(quantized_size, weights->get_workspace_size(sequences * steps));
    }
    quantized_size = round_up(quantized_size, detail::cache_line / sizeof(T));
  }

  [[nodiscard]] size_t get_shared_size() const {
    return sequence_count * (work_stride + chunk_steps * input_gemm_stride);
  }
  [[nodiscard]] size_t get_thread_size() const {
    return sequence_count * chunk_steps * operand_stride + quantized_size;
  }
  [[nodiscard]] size_t get_size(size_t team_size = 1) const {
    return get_shared_size() + team_size * get_thread_size();
  }
};

/// One thread's part of an inference call: `sequences`, and its team's share of their hidden units. A team of several
/// needs a plan without row operations or a projection. It allocates nothing.
template <class T>
class InferenceThread {
 public:
  InferenceThread(const PreparedLayer<T>& layer, const InferenceCall<T>& call, Range sequences,
                  const InferenceLayout<T>& layout, T* workspace, detail::Team& team);

  void run();

 private:
  using Region = SlotLayout::Region;

  [[nodiscard]] bool is_active(size_t t, size_t row) const {
    return call_.lengths.empty() || t < call_.lengths[sequences_.begin + row];
  }
  /// This thread's units of a value that is `width` wide.
  [[nodiscard]] size_t count_units(size_t width) const { return team_.size == 1 ? width : units_.size(); }
  /// Whole rows, whichever units this thread has.
  [[nodiscard]] MatrixView<T> view_rows(size_t slot, size_t t, size_t width) const {
    return {slots_[slot].at(t, 0) - units_.begin, sequences_.size(), width, slots_[slot].row_stride};
  }

  [[nodiscard]] Slot<T> locate(SlotLayout::Location location) const;
  void multiply_gates(Kind kind, Range gates, MatrixView<const T> x, MatrixView<T> y, bool accumulates, size_t t) const;
  void run_input_gemm(Range times);
  void run_step_gemm(const cell::Block& block, size_t t);
  void run_stage(size_t stage, size_t t);
  void finish_step(size_t t);

  const PreparedLayer<T>& layer_;
  const cell::Plan& plan_;
  const InferenceCall<T>& call_;
  const InferenceLayout<T>& layout_;
  detail::Team& team_;
  Range sequences_, units_;
  T *work_, *input_gemm_, *operand_, *quantized_;
  union {  // so that only the plan's own slots are initialised
    Slot<T> slots_[cell::max_node_count + cell::max_sink_count];
  };
};

template <class T>
InferenceThread<T>::InferenceThread(const PreparedLayer<T>& layer, const InferenceCall<T>& call, Range sequences,
                                    const InferenceLayout<T>& layout, T* workspace, detail::Team& team)
    : layer_(layer),
      plan_(layer.get_plan()),
      call_(call),
      layout_(layout),
      team_(team),
      sequences_(sequences),
      units_(partition_range(layer.sizes.hidden, team.size, team.rank, detail::cache_line / sizeof(T))),
      work_(workspace),
      input_gemm_(workspace + layout.sequence_count * layout.work_stride),
      operand_(workspace + layout.get_shared_size() + team.rank * layout.get_thread_size()),
      quantized_(operand_ + layout.get_thread_size() - layout.quantized_size) {
  for (size_t slot = 0; slot < plan_.slots(); ++slot) {
    std::construct_at(slots_ + slot, locate(layer.layout->slots[slot]));
  }
  // A state alternates between its two rows.
  for (size_t s = 0; s < plan_.states; ++s) {
    slots_[s].time_stride = layer.stride;
    slots_[s].time_mask = 1;
    slots_[plan_.sink_slot(s)] = slots_[s];
    slots_[plan_.sink_slot(s)].time_shift = 1;
  }
}

/// The slot of a location, at this thread's first unit.
template <class T>
Slot<T> InferenceThread<T>::locate(SlotLayout::Location location) const {
  if (location.region == Region::none) return {};
  if (location.region == Region::input) {
    const size_t width = layer_.sizes.input;
    return {const_cast<T*>(call_.x) + sequences_.begin * width + units_.begin, width, call_.batch * width};
  }
  const size_t offset = location.row * layer_.stride + units_.begin;
  if (location.region == Region::work) return {work_ + offset, layout_.work_stride};
  if (location.region == Region::constants) return {const_cast<T*>(layer_.constants.data()) + offset};
  return {input_gemm_ + offset, layout_.input_gemm_stride, sequences_.size() * layout_.input_gemm_stride};
}

template <class T>
void InferenceThread<T>::run() {
  for (size_t s = 0; s < plan_.states; ++s) {
    for (size_t row = 0; row < sequences_.size(); ++row) {
      const T* const state = call_.states[s][sequences_.begin + row] + units_.begin;
      kernel::copy_row(state, slots_[s].at(0, row), count_units(layer_.get_width(s)));
    }
  }
  for (size_t first = 0; first < call_.time; first += layout_.chunk_steps) {
    const Range times{first, std::min(call_.time, first + layout_.chunk_steps)};
    run_input_gemm(times);
    for (size_t t = times.begin; t < times.end; ++t) {
      for (size_t stage = 0; stage < plan_.stages; ++stage) run_stage(stage, t);
      finish_step(t);
    }
  }
  for (size_t s = 0; s < plan_.states; ++s) {
    for (size_t row = 0; row < sequences_.size(); ++row) {
      T* const state = call_.states[s][sequences_.begin + row] + units_.begin;
      kernel::copy_row(slots_[s].at(call_.time, row), state, count_units(layer_.get_width(s)));
    }
  }
}

/// This thread's units of `gates`. `y` starts at its first unit of gate 0.
template <class T>
void InferenceThread<T>::multiply_gates(Kind kind, Range gates, MatrixView<const T> x, MatrixView<T> y,
                                        bool accumulates, size_t t) const {
  const kernel::PreparedWeights<T>& weights = *layer_.weights[kind];
  const MatrixView<const T> lhs = weights.prepare_lhs(x, quantized_);
  const size_t stride = weights.get_gate_stride(), call_count = team_.size == 1 ? 1 : gates.size();
  // Whole vectors are faster, so the last thread also computes the gate's padding.
  const size_t thread_width = units_.end == layer_.sizes.hidden ? stride - units_.begin : units_.size();
  const size_t width = team_.size == 1 ? gates.size() * stride : thread_width;
  const bool is_reversed = t % 2 != 0;
  for (size_t i = 0; i < call_count; ++i) {
    const size_t column = (gates.begin + (is_reversed ? call_count - 1 - i : i)) * stride;
    const MatrixView<T> result = y.column_range({column, column + width});
    weights.multiply(lhs, column + units_.begin, accumulates ? MatrixView<const T>(result) : MatrixView<const T>{},
                     result, is_reversed);
  }
}

template <class T>
void InferenceThread<T>::run_input_gemm(Range times) {
  constexpr Kind kind = Kind::input_product;
  for (size_t i = 0; i < plan_.nodes.size(); ++i) {
    if (layer_.layout->slots[i].region == Region::input_gemm) slots_[i].time_shift = 0 - times.begin;
  }
  const size_t width = layer_.sizes.input, row_count = times.size() * sequences_.size();
  const MatrixView<T> y{input_gemm_ + units_.begin, row_count, 0, layout_.input_gemm_stride};
  call_.masks[kind].for_each({0, plan_.gates(kind).size()}, [&](Range gates, kernel::MaskView<T> mask) {
    MatrixView<const T> x{call_.x + (times.begin * call_.batch + sequences_.begin) * width, row_count, width};
    if (mask || (sequences_.size() < call_.batch && times.size() > 1)) {
      T* target = operand_;
      for (size_t t = times.begin; t < times.end; ++t) {
        for (size_t b = sequences_.begin; b < sequences_.end; ++b, target += layout_.operand_stride) {
          const T* const source = call_.x + (t * call_.batch + b) * width;
          if (mask) {
            kernel::mask_row(source, mask.at(t, b), target, width);
          } else {
            kernel::copy_row(source, target, width);
          }
        }
      }
      x = {operand_, row_count, width, layout_.operand_stride};
    }
    multiply_gates(kind, gates, x, y, false, 0);
  });
}

template <class T>
void InferenceThread<T>::run_step_gemm(const cell::Block& block, size_t t) {
  const SlotLayout::Location first_gate = layer_.layout->locate_gate(block.kind, 0);
  const bool is_merged = first_gate.region == Region::input_gemm;
  const Slot<T> result = locate(first_gate);
  const MatrixView<T> y{result.at(is_merged ? t % layout_.chunk_steps : 0, 0), sequences_.size(), 0, result.row_stride};
  const MatrixView<T> operand = view_rows(block.operand, t, layer_.get_width(block.operand));
  call_.masks[block.kind].for_each(block.gates, [&](Range gates, kernel::MaskView<T> mask) {
    const MatrixView<T> masked{operand_, operand.rows, operand.columns, layout_.operand_stride};
    for (size_t row = 0; mask && row < operand.rows; ++row) {
      kernel::mask_row(operand[row], mask.at(t, sequences_.begin + row), masked[row], operand.columns);
    }
    multiply_gates(block.kind, gates, mask ? masked : operand, y, is_merged, t);
  });
}

template <class T>
void InferenceThread<T>::run_stage(size_t stage, size_t t) {
  // A GEMM reads every thread's units of its operand. With several stages, the next step may overwrite that operand
  // only after a later barrier.
  if (std::ranges::contains(plan_.blocks, stage, &cell::Block::stage)) team_.synchronize();
  for (const cell::Block& block : plan_.blocks) {
    if (block.stage == stage) run_step_gemm(block, t);
  }
  // Rows in the padding are computed too, and finish_step discards them. Only row operations, which may throw, skip
  // them.
  for (const auto& op : layer_.program->row_ops) {
    const cell::Node& node = plan_.nodes[op.node];
    for (size_t row = 0; node.stage == stage && row < sequences_.size(); ++row) {
      if (is_active(t, row))
        op.value(slots_[node.operand].at(t, row), slots_[op.node].at(t, row), layer_.sizes[node.width]);
    }
  }
  for (size_t l = 0; l < plan_.loops.size(); ++l) {
    if (plan_.loops[l].stage != stage) continue;
    const size_t width = count_units(layer_.sizes[plan_.loops[l].width]);
    layer_.program->loops[l].forward({slots_, nullptr, t, {0, sequences_.size()}, width});
  }
}

/// Writes the output. In the padding it is zero, and the states do not change.
template <class T>
void InferenceThread<T>::finish_step(size_t t) {
  const size_t output_width = layer_.get_width(0), unit_count = count_units(output_width);
  for (size_t row = 0; row < sequences_.size(); ++row) {
    T* const output = call_.output + (t * call_.batch + sequences_.begin + row) * output_width + units_.begin;
    if (is_active(t, row)) {
      kernel::copy_row(slots_[0].at(t + 1, row), output, unit_count);
      continue;
    }
    std::fill_n(output, unit_count, T{0});
    for (size_t s = 0; s < plan_.states; ++s) {
      kernel::copy_row(slots_[s].at(t, row), slots_[s].at(t + 1, row), count_units(layer_.get_width(s)));
    }
  }
}

/// Whether threads can divide the hidden units. With one barrier before each GEMM, an operand must be a state, which
/// alternates between two rows, or be protected by the next GEMM's barrier.
constexpr bool allows_unit_split(const cell::Plan& plan) {
  if (plan.projects() || std::ranges::contains(plan.nodes, Kind::rowwise, &cell::Node::kind)) return false;
  const bool has_several_barriers =
      std::ranges::any_of(plan.blocks, [&](const cell::Block& block) { return block.stage != plan.blocks[0].stage; });
  return has_several_barriers ||
         std::ranges::all_of(plan.blocks, [&](const cell::Block& block) { return block.operand < plan.states; });
}

/// Divides the call among threads: by sequences if each thread's cache holds all the weights, and otherwise by units.
template <class T>
void run_inference(const PreparedLayer<T>& layer, const InferenceCall<T>& call) {
  constexpr size_t min_cost_rows = 4;  // fewer rows are bound by loading the weights, and take as long
  constexpr size_t node_work = 4, min_work_per_barrier = size_t{1} << 15, min_units_per_thread = 32;
  constexpr size_t min_chunk_rows = 96, min_rows_to_amortise_weights = 24;

  size_t weight_bytes = 0;
  for (const auto& weights : layer.weights.items) weight_bytes += weights ? weights->get_byte_count() : 0;
  const size_t row_work = weight_bytes / sizeof(T) + layer.get_plan().nodes.size() * layer.sizes.hidden * node_work;
  const size_t step_work = std::max(call.batch, min_cost_rows) * row_work;
  const size_t thread_count = detail::select_native_thread_count(call.time * step_work * 2);
  const size_t cache_bytes = detail::get_cache_sizes().level2;

  size_t team_count = std::min(thread_count, call.batch), team_size = 1;
  const size_t min_rows_per_thread = weight_bytes <= cache_bytes / 2 ? 1 : min_rows_to_amortise_weights;
  if (thread_count > 1 && call.batch < thread_count * min_rows_per_thread && allows_unit_split(layer.get_plan())) {
    const size_t useful_size =
        std::min({thread_count, step_work / min_work_per_barrier, layer.sizes.hidden / min_units_per_thread});
    if (useful_size >= team_count) {
      team_size = useful_size;
      team_count = 1;
    }
  }

  // A chunk's results stay in the L2 cache, unless that would leave too few rows to amortise loading the weights.
  const size_t sequence_count = ceil_div(call.batch, team_count);
  const size_t chunk_rows = std::max(min_chunk_rows, cache_bytes / 4 / sizeof(T) / (layer.get_input_gemm_width() + 1));
  const size_t chunk_count = std::clamp<size_t>(call.time * sequence_count / chunk_rows, 1, call.time);
  const InferenceLayout<T> layout(layer, sequence_count, ceil_div(call.time, chunk_count));
  detail::Workspace<T> workspace(team_count, layout.get_size(team_size));
  detail::parallel_for(team_count, team_count, [&](size_t team_index, size_t rank) {
    detail::run_team(team_size, [&](detail::Team& team) {
      team.synchronize();  // a member that never began would be cancelled, and its units left out
      InferenceThread<T>(layer, call, partition_range(call.batch, team_count, team_index), layout, workspace[rank],
                         team)
          .run();
    });
  });
}

}  // namespace vrnn::sequence
