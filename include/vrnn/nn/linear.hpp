#pragma once

#include "vrnn/autodiff/pass.hpp"
#include "vrnn/autodiff/product.hpp"
#include "vrnn/nn/linear_weights.hpp"

namespace vrnn {

/// [..., input] to [..., output]. It skips the dropped units of a masked input.
template <Real T = float>
struct Linear : LinearWeights<T> {
  Linear(const LinearOptions& options, Key key) : LinearWeights<T>(options, key) {}

  Var<T> operator()(const Pass& pass, const Var<T>& x) const {
    this->check_shapes();
    return linear(x, pass(this->weight), this->bias.size() > 0 ? pass(this->bias) : Var<T>());
  }
};

}  // namespace vrnn
