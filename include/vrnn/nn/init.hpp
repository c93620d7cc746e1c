#pragma once

#include "vrnn/core/finite.hpp"
#include "vrnn/core/key.hpp"
#include "vrnn/core/parallel.hpp"
#include "vrnn/core/tensor.hpp"

// Random tensors, for a parameter's first value. A weight's shape is [out, in].
namespace vrnn::init {

template <Real T, class Draw>
Tensor<T> generate(const Shape& shape, Draw draw) {
  Tensor<T> tensor = uninitialised<T>(shape);
  detail::parallel_ranges(tensor.size(), 8 * detail::element_work, [&](detail::Range range) {
    for (size_t i = range.begin; i < range.end; ++i) tensor.data()[i] = static_cast<T>(draw(i));
  });
  return tensor;
}

/// Between -bound and bound.
template <Real T = float>
Tensor<T> uniform(Key key, const Shape& shape, double bound = 1) {
  require(bound >= 0 && detail::is_finite(bound), "init::uniform: the bound is ", bound, ", but must be at least 0");
  return generate<T>(shape, [=](size_t i) { return (2 * key.uniform(i) - 1) * bound; });
}

template <Real T = float>
Tensor<T> normal(Key key, const Shape& shape, double deviation = 1) {
  return generate<T>(shape, [=](size_t i) { return key.normal(i) * deviation; });
}

inline void require_matrix(const char* function, const Shape& shape) {
  require(shape.size() == 2 && shape[0] > 0 && shape[1] > 0, function, ": the shape must be [out, in], but is ",
          detail::Dims{shape});
}

/// Uniform with variance 2 / (in + out) (Glorot and Bengio, 2010).
template <Real T = float>
Tensor<T> xavier(Key key, const Shape& shape) {
  require_matrix("init::xavier", shape);
  return uniform<T>(key, shape, std::sqrt(6 / static_cast<double>(shape[0] + shape[1])));
}

/// Normal with variance 2 / in (He and others, 2015).
template <Real T = float>
Tensor<T> kaiming(Key key, const Shape& shape) {
  require_matrix("init::kaiming", shape);
  return normal<T>(key, shape, std::sqrt(2 / static_cast<double>(shape[1])));
}

}  // namespace vrnn::init
