#pragma once

// GCC sees bounds faults in branches of xtensor's small vector that cannot be reached.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Warray-bounds"
#if __has_include(<xtensor/containers/xarray.hpp>)
#include <xtensor/containers/xarray.hpp>
#else
// Before 0.26, xtensor has no subfolders.
#include <xtensor/xarray.hpp>
#endif
#pragma GCC diagnostic pop

#include <cstdint>
#include <ostream>
#include <span>

#include "vrnn/core/error.hpp"
#include "vrnn/core/memory.hpp"

namespace vrnn {

/// An xt::xarray in aligned, recycled memory. Any xtensor container, view or expression converts to it.
template <class T>
using Tensor = xt::xarray_container<xt::uvector<T, detail::Allocator<T>>, xt::layout_type::row_major>;

using Shape = xt::dynamic_shape<size_t>;

using Token = std::int64_t;
using Tokens = Tensor<Token>;

namespace detail {

/// Prints a shape as [2, 3].
struct Dims {
  const Shape& shape;

  friend std::ostream& operator<<(std::ostream& out, const Dims& dims) {
    out << '[';
    for (size_t i = 0; i < dims.shape.size(); ++i) out << (i > 0 ? ", " : "") << dims.shape[i];
    return out << ']';
  }
};

[[gnu::noinline]] inline size_t element_count(const Shape& shape) {
  constexpr size_t most = size_t{1} << 40;
  size_t count = 1;
  for (const size_t size : shape) {
    require(size == 0 || count <= most / size, "a tensor of shape ", Dims{shape},
            " is beyond the limit of 2^40 numbers");
    count *= size;
  }
  return count;
}

[[gnu::noinline]] inline void require_shape(const char* function, std::string_view argument, const Shape& shape,
                                            const Shape& expected) {
  require(shape == expected, function, ": ", argument, " has shape ", Dims{shape}, ", but must have ", Dims{expected});
}

}  // namespace detail

template <class T>
Tensor<T> uninitialised(const Shape& shape) {
  detail::element_count(shape);
  return Tensor<T>(shape);
}

template <class T = float>
Tensor<T> full(const Shape& shape, std::type_identity_t<T> value) {
  Tensor<T> tensor = uninitialised<T>(shape);
  std::fill_n(tensor.data(), tensor.size(), value);
  return tensor;
}

template <class T = float>
Tensor<T> zeros(const Shape& shape) {
  return full<T>(shape, 0);
}

/// A copy of row-major numbers in the caller's own memory.
template <class T, size_t Extent>
Tensor<std::remove_const_t<T>> to_tensor(std::span<T, Extent> values, const Shape& shape) {
  require(values.size() == detail::element_count(shape), "to_tensor: ", values.size(), " numbers cannot fill shape ",
          detail::Dims{shape});
  auto tensor = uninitialised<std::remove_const_t<T>>(shape);
  std::copy(values.begin(), values.end(), tensor.data());
  return tensor;
}

}  // namespace vrnn

/// xtensor instantiates this trait for every conversion and assignment, so no consumer of Tokens can be given floats
/// that were truncated to ids.
template <class Source>
  requires std::floating_point<typename Source::value_type>
struct xt::has_assign_to<vrnn::Tokens, Source, void> : std::false_type {
  static_assert(!std::floating_point<typename Source::value_type>,
                "vrnn: ids and class targets must be integers, not floats; convert whole numbers with xt::cast<Token>");
};
