#pragma once

#include <map>
#include <tuple>

#include "vrnn/autodiff/gradients.hpp"
#include "vrnn/autodiff/layout_log.hpp"
#include "vrnn/autodiff/masked.hpp"
#include "vrnn/dropout/layer_id.hpp"
#include "vrnn/dropout/mask.hpp"
#include "vrnn/kernel/bf16_kernels.hpp"
#include "vrnn/kernel/precision.hpp"

namespace vrnn {

enum class Mode {
  train,   ///< gradients, and every kind of dropout
  eval,    ///< neither
  sample,  ///< no gradients, and dropout's masks: each row of the batch is one Monte Carlo sample
};

struct TrainOptions {
  size_t first_row = 0;  ///< as in Pass::train(key, first_row)
  /// Of the operands of GEMMs. Weights, states, sums and gradients keep the model's type.
  Precision precision = Precision::float32;
};

/// One run through a model, on one thread. It owns the tape, the mode and the randomness.
class Pass {
 public:
  /// `first_row` is the index of this batch's first sequence in a larger batch, of which this pass has a part.
  static Pass train(Key key, size_t first_row = 0) { return {Mode::train, {key, first_row}}; }
  /// Throws Error for int8, and for bf16 unless has_bf16(). A template, so that only its callers compile bf16 kernels.
  template <std::same_as<float> T = float>
  static Pass train(Key key, const TrainOptions& options) {
    require(options.precision != Precision::int8,
            "Pass::train: precision must be float32 or bf16; int8 is for inference");
    Pass pass = train(key, options.first_row);
    if (options.precision == Precision::bf16) pass.set_bf16_kernels(kernel::get_bf16_kernel_table<T>());
    return pass;
  }
  /// The batch holds samples `first_sample` and onward, each on `rows_each` neighbouring rows.
  static Pass sample(Key key, size_t first_sample = 0, size_t rows_each = 1) {
    require(rows_each > 0, "Pass::sample: each sample needs at least one row");
    return {Mode::sample, {key, first_sample, rows_each}};
  }
  static Pass eval() { return {Mode::eval, {Key()}}; }

  Pass(Pass&&) = default;
  Pass& operator=(Pass&&) = default;

  [[nodiscard]] Mode mode() const { return mode_; }

  /// The parameter's current value, which a later update, load or assignment does not change.
  template <Real T>
  [[gnu::noinline]] Var<T> operator()(const Parameter<T>& parameter) const {
    require(
        mode_ != Mode::train || !parameter.is_prepared() || parameter.frozen,
        "Pass::train: a prepared model cannot be trained; train the original, or freeze this part before preparing it");
    auto snapshot = parameter.get_snapshot();
    if (mode_ != Mode::train || parameter.frozen) return {std::move(snapshot), nullptr};
    require(!record_->finished, "Pass: this pass has finished its backward(); start a new one");
    record_->guard_snapshot(snapshot);
    auto& used = std::get<std::vector<Use<T>>>(record_->used);
    auto found = std::ranges::find(used, parameter.storage(), &Use<T>::first);
    if (found == used.end()) {
      found = used.emplace(found, parameter.storage(), detail::new_adjoint<T>(record_, parameter.shape()));
      found->second->is_parameter = true;
    }
    detail::require_shape("Pass", "a parameter that this pass has already used", parameter.shape(),
                          found->second->shape);
    return {std::move(snapshot), found->second};
  }

  /// Keys that this pass has not given out before.
  [[nodiscard]] RowKeys fresh_keys() const { return keys_.fold(0).fold(record_->draws++); }

  /// Keys for the masks that a layer holds for the whole pass. They depend on the order of the layers' first calls.
  [[nodiscard]] RowKeys get_layer_keys(const detail::LayerId& layer) const {
    auto& layer_keys = record_->layer_keys;
    if (const auto found = layer_keys.find(layer.get_number()); found != layer_keys.end()) return found->second;
    // Both formulas are fixed, so that a key gives the same masks in every release.
    const RowKeys keys = mode_ == Mode::sample ? keys_.fold(1).fold(layer_keys.size()) : fresh_keys();
    layer_keys.emplace(layer.get_number(), keys);
    return keys;
  }

  /// `parameter` times the layer's one weight mask for this pass, which does not depend on `first_row`.
  template <Real T>
  [[nodiscard]] Var<T> drop_weights(const detail::LayerId& layer, const Parameter<T>& parameter, double rate) const {
    const Var<T> weights = (*this)(parameter);
    Var<T>& dropped = std::get<WeightsByLayer<T>>(record_->dropped_weights)[layer.get_number()];
    if (dropped.empty()) {
      dropped = masked(weights, draw_mask<T>({fresh_keys().key}, weights.shape(), rate));
    } else if (const Var<T>& source = dropped.masking()->source;
               source.get_snapshot() != weights.get_snapshot() || source.adjoint() != weights.adjoint()) {
      dropped = masked(weights, dropped.masking()->mask);  // the parameter was written or frozen since the last call
    }
    return dropped;
  }

  void set_bf16_kernels(const kernel::KernelTable<float>& kernels) { record_->bf16_kernels = &kernels; }

  [[nodiscard]] detail::LayoutLog& get_layout_log() const { return record_->layout_log; }

  /// Finishes the pass, and returns the gradients of `loss`, which is one number.
  template <Value E>
  [[gnu::noinline]] Gradients<typename E::Scalar> backward(const E& expression) const {
    using T = typename E::Scalar;
    require(mode_ == Mode::train, "backward: only Pass::train records gradients");
    require(!record_->finished, "backward: this pass has finished already; start a new one");
    const Var<T>& loss = expression;
    require(loss.size() == 1, "backward: the loss must be one number, but has shape ", detail::Dims{loss.shape()});
    require(loss.needs_gradient(), "backward: the loss depends on no parameter that can be trained");
    require(owns(loss), "backward: the loss comes from another pass");
    *loss.adjoint()->zeroed().data() = 1;
    record_->dropped_weights = {};
    record_->run_backward();

    Gradients<T> gradients;
    gradients.mean_counts = std::move(record_->mean_counts);
    for (auto& [parameter, adjoint] : std::get<std::vector<Use<T>>>(record_->used)) gradients.take(parameter, *adjoint);
    record_->used = {};
    return gradients;
  }

  template <Real T>
  [[nodiscard]] bool owns(const Var<T>& x) const {
    return x.needs_gradient() && x.adjoint()->tape.lock() == record_;
  }

  /// Remembers a pass without keeping it alive.
  class Tracker {
   public:
    /// Returns whether `pass` differs from that of the previous call.
    bool switch_to(const Pass& pass) {
      has_pass_ = true;
      return std::exchange(tape_, pass.record_).lock() != pass.record_;
    }
    [[nodiscard]] bool has_pass() const { return has_pass_; }

   private:
    std::weak_ptr<detail::Tape> tape_;
    bool has_pass_ = false;
  };

 private:
  template <class T>
  using Use = std::pair<std::shared_ptr<Tensor<T>>, std::shared_ptr<detail::Adjoint<T>>>;

  template <class T>
  using WeightsByLayer = std::map<std::uint64_t, Var<T>>;

  struct Record : detail::Tape {
    std::tuple<std::vector<Use<float>>, std::vector<Use<double>>> used;
    std::map<std::uint64_t, RowKeys> layer_keys;
    std::tuple<WeightsByLayer<float>, WeightsByLayer<double>> dropped_weights;
    detail::LayoutLog layout_log;
    size_t draws = 0;
  };

  [[gnu::noinline]] Pass(Mode mode, RowKeys keys) : mode_(mode), keys_(keys) {
    detail::BlockCache::get_instance().notify_pass_started();
  }

  Mode mode_;
  RowKeys keys_;
  std::shared_ptr<Record> record_ = std::make_shared<Record>();
};

}  // namespace vrnn
