#pragma once

#include <optional>

#include "vrnn/autodiff/parameter.hpp"
#include "vrnn/nn/init.hpp"

namespace vrnn {
namespace detail {

inline size_t require_width(const char* name, size_t width) {
  require(width >= 1 && width <= size_t{1} << 26, name, " is ", width, ", but must be from 1 to 2^26");
  return width;
}

/// PyTorch's default for a uniform start, unless the caller has chosen a bound.
inline double init_bound(std::optional<double> chosen, size_t width) {
  return chosen.value_or(1 / std::sqrt(static_cast<double>(width)));
}

}  // namespace detail

struct LinearOptions {
  size_t input = 0, output = 0;
  bool bias = true;
  std::optional<double> init{};  ///< parameters start uniform within this; by default 1 / sqrt(input)
};

/// A Linear layer without the means to run it: enough to load, and to build a LinearStream from.
template <Real T = float>
struct LinearWeights {
  Parameter<T> weight;  ///< [output, input]
  Parameter<T> bias;    ///< [output], or empty

  explicit LinearWeights(const LinearOptions& options, Key key = Key())
      : input_width_(detail::require_width("Linear: input", options.input)),
        output_width_(detail::require_width("Linear: output", options.output)) {
    const double bound = detail::init_bound(options.init, input_width_);
    weight.value() = init::uniform<T>(key.fold(0), {output_width_, input_width_}, bound);
    if (options.bias) bias.value() = init::uniform<T>(key.fold(1), {output_width_}, bound);
  }

  /// Throws an Error that names the parameter if its shape does not match the constructor's options.
  void check_shapes() const {
    detail::require_shape("Linear", "weight", weight.shape(), {output_width_, input_width_});
    check_bias_shape();
  }

  void fields(auto& visit) {
    if (weight.size() > 0) {
      check_shapes();
    } else {
      check_bias_shape();  // the owner has tied the weight to another parameter
    }
    visit.matrix("weight", weight);
    if (bias.size() > 0) visit("bias", bias);
  }

 private:
  void check_bias_shape() const {
    if (bias.size() > 0) detail::require_shape("Linear", "bias", bias.shape(), {output_width_});
  }

  size_t input_width_, output_width_;
};

}  // namespace vrnn
