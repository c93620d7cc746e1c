#pragma once

#include "vrnn/autodiff/var.hpp"

namespace vrnn {

/// x[..., batch, width] times a constant mask, which is [batch, width] or shaped like x. Linear and Recurrent skip
/// the mask's zeros. To everything else, the result is simply the product.
template <Value E>
VarOf<E> masked(const E& expression, const VarOf<E>& mask) {
  using T = typename E::Scalar;
  const Var<T>& x = expression;
  const Shape& shape = x.shape();
  require(shape.size() >= 2, "masked: x must be [..., batch, width], but is ", detail::Dims{shape});
  if (mask.shape() != shape) detail::require_shape("masked", "the mask", mask.shape(), {shape.end() - 2, shape.end()});
  require(!mask.needs_gradient(), "masked: the mask must be a constant; use x * mask for a learned one");
  if (x.masking() && x.masking()->mask.shape() == mask.shape()) {
    return masked(x.masking()->source, Var<T>(masked(x.masking()->mask, mask).value()))
        .with_batch_axis(x.get_batch_axis());
  }

  auto masking = std::shared_ptr<typename Var<T>::Masking>(new typename Var<T>::Masking{x, mask});
  const auto tape = detail::tape_of<T>("masked", std::span(&x, 1));
  auto adjoint = detail::new_adjoint<T>(tape, shape);
  if (tape) {
    tape->steps.emplace_back([adjoint, masking] {
      if (!adjoint->gradient) return;
      const auto [dx, write] = masking->source.adjoint()->target();
      masking->apply(detail::rows_of(*adjoint->gradient), dx, write);
    });
  }
  return Var<T>(nullptr, std::move(adjoint), std::move(masking)).with_batch_axis(x.get_batch_axis());
}

}  // namespace vrnn
