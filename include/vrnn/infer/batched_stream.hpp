#pragma once

#include <optional>

#include "vrnn/infer/stream.hpp"

namespace vrnn {

/// One recurrent layer on up to `capacity` independent sequences, each in a row of its own. A step runs any of the rows
/// in one GEMM, and no row's result depends on the others. It keeps the promises of Stream.
template <class Cell, Real T = float>
class BatchedStream {
  using Equations = cell::EquationsOf<Cell>;
  static constexpr size_t state_count = Equations::plan.states;

 public:
  using Scalar = T;

  /// Throws Error if a parameter has the wrong shape, or unless `capacity` is in [1, 2^26].
  template <class Trained>
  BatchedStream(const RecurrentWeights<Trained, T>& layer, size_t capacity)
      : layer_(layer.get_prepared_layer()),
        row_states_(detail::require_width("BatchedStream: capacity", capacity), RowState::free),
        states_(capacity * state_count * layer_->stride, T{0}),
        gathered_states_(states_),
        output_(capacity * output_width(), T{0}),
        workspace_(sequence::InferenceLayout<T>(*layer_, capacity, 1).get_size(), T{0}) {
    static_assert(std::same_as<Equations, cell::EquationsOf<Trained>>,
                  "vrnn: the layer has another cell than the stream");
  }

  [[nodiscard]] size_t input_width() const noexcept { return layer_->sizes.input; }
  [[nodiscard]] size_t output_width() const noexcept { return layer_->get_width(0); }
  [[nodiscard]] size_t capacity() const noexcept { return row_states_.size(); }

  /// Starts a sequence from the initial state, in the lowest free row. Nothing if all rows are in use.
  [[nodiscard]] std::optional<size_t> join() noexcept {
    const auto row = static_cast<size_t>(std::ranges::find(row_states_, RowState::free) - row_states_.begin());
    if (row == capacity()) return std::nullopt;
    row_states_[row] = RowState::joined;
    reset(row);
    return row;
  }

  /// Both return false unless the row has joined.
  bool leave(size_t row) noexcept {
    if (!has_joined(row)) return false;
    row_states_[row] = RowState::free;
    return true;
  }
  bool reset(size_t row) noexcept {
    if (!has_joined(row)) return false;
    std::copy_n(layer_->get_initial_state(0), get_row_size(), &states_[row * get_row_size()]);
    return true;
  }

  /// A row's state, to read or to write between steps. Empty unless the row has joined.
  template <Name State>
  [[nodiscard]] auto get(this auto& self, size_t row) noexcept {
    constexpr size_t state = detail::get_state_index<Equations, State>();
    using Span = decltype(std::span(self.states_.data(), 1));
    if (!self.has_joined(row)) return Span();
    return Span(&self.states_[row * self.get_row_size() + state * self.layer_->stride], self.layer_->get_width(state));
  }

  /// Advances `rows` by x[rows.size(), input], and returns [rows.size(), output], which is valid until the next step.
  /// Other rows keep their states. If a row has not joined or is listed twice, or `x` has the wrong size, the output is
  /// empty and every state is untouched.
  // NOLINTNEXTLINE(bugprone-exception-escape): only a team of several threads throws
  std::span<const T> step(std::span<const size_t> rows, std::span<const T> x) noexcept {
    if (rows.empty() || x.size() != rows.size() * input_width() || !are_distinct_joined_rows(rows)) return {};
    const size_t row_size = get_row_size();
    for (size_t i = 0; i < rows.size(); ++i) {
      std::copy_n(&states_[rows[i] * row_size], row_size, &gathered_states_[i * row_size]);
    }
    std::array<kernel::MatrixView<T>, state_count> states;
    for (size_t s = 0; s < state_count; ++s) {
      states[s] = {&gathered_states_[s * layer_->stride], rows.size(), layer_->get_width(s), row_size};
    }
    [[maybe_unused]] const detail::FlushDenormals flush;
    const sequence::InferenceCall<T> call{1, rows.size(), x.data(), output_.data(), states.data()};
    const sequence::InferenceLayout<T> layout(*layer_, capacity(), 1);
    detail::Team team;
    sequence::InferenceThread<T>(*layer_, call, {0, rows.size()}, layout, workspace_.data(), team).run();
    for (size_t i = 0; i < rows.size(); ++i) {
      std::copy_n(&gathered_states_[i * row_size], row_size, &states_[rows[i] * row_size]);
    }
    return {output_.data(), rows.size() * output_width()};
  }

 private:
  enum class RowState : std::uint8_t { free, joined, listed };

  [[nodiscard]] size_t get_row_size() const { return state_count * layer_->stride; }
  [[nodiscard]] bool has_joined(size_t row) const { return row < capacity() && row_states_[row] == RowState::joined; }

  bool are_distinct_joined_rows(std::span<const size_t> rows) {
    size_t count = 0;
    for (; count < rows.size() && has_joined(rows[count]); ++count) row_states_[rows[count]] = RowState::listed;
    for (const size_t row : rows.first(count)) row_states_[row] = RowState::joined;
    return count == rows.size();
  }

  std::shared_ptr<const sequence::PreparedLayer<T>> layer_;
  std::vector<RowState> row_states_;
  detail::Buffer<T> states_, gathered_states_;  // [capacity, states, stride]
  detail::Buffer<T> output_, workspace_;
};

template <class Cell, class T>
BatchedStream(const RecurrentWeights<Cell, T>&, size_t) -> BatchedStream<Cell, T>;

}  // namespace vrnn
