#pragma once

#include "vrnn/autodiff/product.hpp"
#include "vrnn/nn/sequence_layer.hpp"
#include "vrnn/sequence/backward.hpp"

namespace vrnn::detail {

/// `mask` is [1 or gates, (time,) batch, width], or empty for none.
template <class T>
sequence::GateMasks<T> view_gate_masks(const Var<T>& mask) {
  if (mask.empty()) return {};
  const Shape& shape = mask.shape();
  return {{mask.value().data(), shape[shape.size() - 2], shape.back(), shape.size() == 4},
          shape[0] == 1 ? 0 : mask.size() / shape[0]};
}

/// One call of a recurrent layer, as a single entry on the tape. It holds the Vars behind the window's views.
template <class T>
class WindowOperation {
 public:
  using Kind = cell::Kind;

  /// `input_mask` is [1 or gates, (time,) batch, input], or empty.
  [[gnu::noinline]] WindowOperation(const sequence::Program<T>& program, cell::Sizes sizes, Var<T> x,
                                    const Lengths& lengths, Var<T> input_mask, Var<T> state_mask)
      : window_{&program, x.shape()[0], x.shape()[1], sizes}, x_(std::move(x)), leaves_(program.plan->nodes.size()) {
    window_.lengths = lengths;
    window_.leaves.resize(leaves_.size());
    if (!program.plan->reads_input_directly) absorb_mask_of_x(input_mask);
    if (!lengths.empty()) x_ = arrange_in_time(x_, lengths, false);
    window_.x = x_.value().data();
    set_mask(Kind::input_product, std::move(input_mask));
    set_mask(Kind::recurrent_product, std::move(state_mask));
  }

  [[gnu::noinline]] void set_weights(Kind kind, const Var<T>& weights) {
    weights_[kind] = weights;
    window_.weights[kind] = rows_of(weights.value());
  }

  /// A node's values start at `offset` in `source`.
  [[gnu::noinline]] void set_leaf(size_t node, const Var<T>& source, size_t offset, size_t row_stride = 0,
                                  size_t time_stride = 0) {
    leaves_[node] = {source, offset};
    window_.leaves[node] = {source.value().data() + offset, row_stride, time_stride};
  }

  /// Returns the output, then the final states.
  [[gnu::noinline]] static std::vector<Var<T>> run(const std::shared_ptr<WindowOperation>& self) {
    std::vector<Var<T>> inputs(self->weights_.items.begin(), self->weights_.items.end());
    inputs.push_back(self->x_);
    for (const Leaf& leaf : self->leaves_) inputs.push_back(leaf.source);
    const auto tape = tape_of<T>("Recurrent", inputs);
    self->window_.for_gradients = tape != nullptr;
    self->window_.kernels = &get_gemm_kernels<T>(tape.get());
    const sequence::Forward<T>& forward = self->forward_.emplace(std::move(self->window_));

    const sequence::Window<T>& w = forward.window;
    std::vector<Var<T>> results;
    const auto add_result = [&](const Shape& shape) {
      const auto value = std::make_shared<Tensor<T>>(uninitialised<T>(shape));
      results.emplace_back(value, self->results_.emplace_back(new_adjoint<T>(tape, shape)));
      return value->data();
    };
    forward.copy_output(add_result({w.time, w.batch, w.get_width(0)}));
    for (size_t s = 0; s < w.get_plan().states; ++s) forward.copy_final_state(s, add_result({w.batch, w.get_width(s)}));
    if (tape) tape->steps.emplace_back([self] { self->backward(); });
    return results;
  }

 private:
  struct Leaf {
    Var<T> source;
    size_t offset = 0;
  };

  /// Moves a mask that x carries into the input mask, so that the product skips its zeros too.
  void absorb_mask_of_x(Var<T>& input_mask) {
    const auto masking = x_.masking();
    if (!masking) return;
    Shape shape = masking->mask.shape();
    shape.insert(shape.begin(), input_mask.empty() ? 1 : input_mask.shape()[0]);
    if (!input_mask.empty() && input_mask.shape() != shape) return;
    Tensor<T> product = input_mask.empty() ? full<T>(shape, 1) : input_mask.value();
    const size_t each = masking->mask.size();
    for (T* gate = product.data(); gate != product.data() + product.size(); gate += each) {
      kernel::mask_row(gate, masking->mask.value().data(), gate, each);
    }
    input_mask = std::move(product);
    x_ = masking->source;
  }

  void set_mask(Kind kind, Var<T> mask) {
    if (mask.empty()) return;
    window_.masks[kind] = view_gate_masks(mask);
    masks_[kind] = std::move(mask);
  }

  void backward() {
    std::vector<const T*> incoming;
    incoming.reserve(results_.size());
    for (const auto& result : results_) incoming.push_back(result->gradient ? result->gradient->data() : nullptr);
    if (std::ranges::count(incoming, nullptr) == std::ssize(incoming)) return;
    const sequence::Backward<T> backward(*forward_, incoming[0], std::span(incoming).subspan(1));
    for (const auto& result : results_) result->gradient.reset();

    for (const Kind kind : sequence::gemm_kinds) {
      if (!weights_[kind].needs_gradient()) continue;
      const auto [dweight, write] = weights_[kind].adjoint()->target();
      backward.compute_weight_gradient(kind, dweight, write);
    }
    if (x_.needs_gradient()) {
      const auto [dx, write] = x_.adjoint()->target();
      backward.compute_input_gradient(dx, write);
    }
    for (size_t node = 0; node < leaves_.size(); ++node) {
      const auto& [source, offset] = leaves_[node];
      if (!source.needs_gradient()) continue;
      backward.add_leaf_gradient(node, source.gradient().data() + offset, forward_->window.leaves[node].row_stride);
    }
  }

  sequence::Window<T> window_;
  Var<T> x_;
  sequence::PerGemm<Var<T>> weights_, masks_;
  std::vector<Leaf> leaves_;
  std::optional<sequence::Forward<T>> forward_;
  std::vector<std::shared_ptr<Adjoint<T>>> results_;
};

}  // namespace vrnn::detail
