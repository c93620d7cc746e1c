#pragma once

#include <memory>

#include "vrnn/kernel/prepared_weights.hpp"
#include "vrnn/sequence/slot_layout.hpp"
#include "vrnn/sequence/window.hpp"

namespace vrnn::sequence {

/// Views of what one inference call reads and writes.
template <class T>
struct InferenceCall {
  size_t time = 0, batch = 0;
  const T* x = nullptr;  // [time, batch, input]
  T* output = nullptr;   // [time, batch, output], with zeros in the padding
  /// Each state's [batch, width], read at the start and written at the end.
  const MatrixView<T>* states = nullptr;
  std::span<const size_t> lengths{};  // [batch], or empty if every sequence fills the window
  PerGemm<GateMasks<T>> masks{};
};

/// Everything of a recurrent layer that inference needs. It is immutable, so threads and streams share it.
template <class T>
struct PreparedLayer {
  const Program<T>* program;
  const SlotLayout* layout;
  cell::Sizes sizes;
  size_t stride;  // of the layout's rows
  PerGemm<std::shared_ptr<const kernel::PreparedWeights<T>>> weights{};
  detail::Buffer<T> constants{};
  /// run_inference. As a pointer, it is compiled only in programs that prepare a layer.
  void (*run)(const PreparedLayer&, const InferenceCall<T>&) = nullptr;

  [[nodiscard]] const cell::Plan& get_plan() const { return *program->plan; }
  [[nodiscard]] size_t get_width(size_t slot) const { return sizes[get_plan().slot_width(slot)]; }
  [[nodiscard]] const T* get_initial_state(size_t state) const { return constants.data() + state * stride; }
  /// The padded width of one step of the input GEMM's result.
  [[nodiscard]] size_t get_input_gemm_width() const { return get_plan().gates(Kind::input_product).size() * stride; }
  [[nodiscard]] bool has_reduced_precision() const {
    return std::ranges::any_of(
        weights.items, [](const auto& matrix) { return matrix && matrix->get_precision() != Precision::float32; });
  }
};

}  // namespace vrnn::sequence
