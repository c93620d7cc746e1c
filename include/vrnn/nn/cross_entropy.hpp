#pragma once

#include "vrnn/autodiff/gather.hpp"
#include "vrnn/autodiff/rowwise.hpp"

namespace vrnn {

enum class Reduction {
  mean,          ///< over the targets that count
  sum,           ///< of all
  per_sequence,  ///< summed over time and averaged over the batch; see CrossEntropyOptions::layout
  none,          ///< a loss for each target
};

struct CrossEntropyOptions {
  Reduction reduction = Reduction::mean;
  std::optional<Token> ignore{};  ///< a target that adds nothing to the loss, such as padding
  /// For `per_sequence`. By default that of the layer which produced the logits, or else time-major.
  std::optional<Layout> layout{};
};

namespace detail {

/// Returns one row's loss. Unless `gradient` is null, it gets (softmax - one hot) * weight, and may be `logits`.
template <class T>
T softmax_loss(const T* logits, size_t classes, size_t target, T weight, T* gradient) {
  const T largest = kernel::max_row(logits, classes), margin = largest - logits[target];
  const T total = kernel::sum_exp_row(logits, largest, gradient, classes);
  if (gradient) {
    kernel::scale_row(gradient, weight / total, classes);
    gradient[target] -= weight;
  }
  return margin + std::log(total);
}

/// The number of sequences in logits of at least two axes.
template <class T>
size_t get_sequence_count(const Var<T>& logits, std::optional<Layout> layout) {
  const size_t rank = logits.shape().size();
  if (layout) return logits.shape()[*layout == Layout::batch_major ? 0 : rank - 2];
  return logits.shape()[std::min(logits.get_batch_axis().get_index(rank).value_or(rank - 2), rank - 2)];
}

template <class T>
Var<T> cross_entropy(Var<T> logits, const Tokens& targets, const CrossEntropyOptions& options) {
  const Shape shape = logits.shape();
  require(!shape.empty() && logits.size() > 0, "cross_entropy: the logits must be [..., classes], but are ",
          Dims{shape});
  require_shape("cross_entropy", "the target tensor", targets.shape(), {shape.begin(), shape.end() - 1});
  const auto in = rows_of(logits.value());
  size_t counted = 0;
  for (const Token target : std::span(targets.data(), targets.size())) {
    if (target == options.ignore) continue;
    require_id("cross_entropy", "target", target, in.columns);
    ++counted;
  }
  size_t divisor = options.reduction == Reduction::mean ? std::max<size_t>(counted, 1) : 1;
  if (options.reduction == Reduction::per_sequence && targets.dimension() > 0) {
    divisor = get_sequence_count(logits, options.layout);
  }

  const size_t mean_count = options.reduction == Reduction::mean ? counted : divisor;

  // The gradient is formed now, while each row is in the cache, and over the logits if nothing else can see them.
  Tensor<T> gradient;
  if (logits.needs_gradient())
    gradient = logits.sole_value() ? std::move(*logits.sole_value()) : uninitialised<T>(shape);
  Tensor<T> losses = zeros<T>(targets.shape());
  for_each_row(in, [&](size_t r) {
    T* row = logits.needs_gradient() ? gradient.data() + r * in.columns : nullptr;
    if (const Token target = targets.data()[r]; target != options.ignore) {
      losses.data()[r] = softmax_loss(in[r], in.columns, static_cast<size_t>(target), 1 / static_cast<T>(divisor), row);
    } else if (row) {
      std::fill_n(row, in.columns, T{0});
    }
  });
  if (options.reduction != Reduction::none) {
    const double total = std::accumulate(losses.data(), losses.data() + losses.size(), 0.0);
    losses = full<T>({}, static_cast<T>(total / static_cast<double>(divisor)));
  }
  return operation("cross_entropy", std::move(losses), {logits},
                   [adjoint = logits.adjoint(), mean_count, reduction = options.reduction,
                    gradient = std::move(gradient)](const Tensor<T>& dy) mutable {
                     if (reduction != Reduction::none) adjoint->tape.lock()->mean_counts.push_back(mean_count);
                     const auto rows = rows_of(gradient);
                     for_each_row(rows, [&](size_t r) {
                       const T factor = dy.data()[dy.size() == 1 ? 0 : r];
                       if (factor != 1) kernel::scale_row(rows[r], factor, rows.columns);
                     });
                     adjoint->add(std::move(gradient));
                   });
}

}  // namespace detail

/// Softmax and negative log-likelihood in one, for logits[..., classes] and targets[...].
template <class E>
  requires Value<std::remove_cvref_t<E>>
auto cross_entropy(E&& logits, const Tokens& targets, const CrossEntropyOptions& options = {}) {
  return detail::cross_entropy<typename std::remove_cvref_t<E>::Scalar>(std::forward<E>(logits), targets, options);
}

}  // namespace vrnn
