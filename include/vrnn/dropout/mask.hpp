#pragma once

#include "vrnn/core/key.hpp"
#include "vrnn/core/parallel.hpp"
#include "vrnn/core/tensor.hpp"
#include "vrnn/dropout/rate.hpp"

namespace vrnn {

/// A key for each sequence of a batch. A sequence's masks depend on its row's number, and not on the batch around it.
struct RowKeys {
  Key key;
  size_t first_row = 0;
  size_t sharing = 1;  ///< this many neighbouring rows count as one

  [[nodiscard]] RowKeys fold(std::uint64_t index) const { return {key.fold(index), first_row, sharing}; }
  Key operator[](size_t row) const { return key.fold(first_row + row / sharing); }
};

namespace detail {

/// A draw below this drops its unit.
constexpr std::uint32_t drop_threshold(double rate) { return static_cast<std::uint32_t>(rate * 0x1p32); }

/// [..., batch, width], holding `dropped` with probability `rate` and `kept` otherwise.
template <class T>
Tensor<T> draw_bernoulli(RowKeys keys, const Shape& shape, double rate, T dropped, T kept) {
  Tensor<T> mask = uninitialised<T>(shape);
  if (mask.size() == 0) return mask;
  const auto width = static_cast<std::uint32_t>(shape.back());
  const size_t batch = shape[shape.size() - 2];
  parallel_ranges(mask.size() / width, width * element_work, [&](Range rows) {
    const std::uint32_t threshold = drop_threshold(rate), count = width;
    const T low = dropped, high = kept;
    for (size_t r = rows.begin; r < rows.end; ++r) {
      const Key key = keys[r % batch].fold(r / batch);
      T* row = mask.data() + r * count;
      for (std::uint32_t i = 0; i < count; ++i) row[i] = key.bits(i) < threshold ? low : high;
    }
  });
  return mask;
}

}  // namespace detail

/// A mask of shape [..., batch, width]: 0 with probability `rate`, and otherwise 1 / (1 - rate).
template <Real T = float>
Tensor<T> draw_mask(RowKeys keys, const Shape& shape, double rate) {
  detail::require_rate("draw_mask: the rate", rate);
  require(shape.size() >= 2, "draw_mask: the shape must be [..., batch, width], but is ", detail::Dims{shape});
  return detail::draw_bernoulli<T>(keys, shape, rate, 0, static_cast<T>(1 / (1 - rate)));
}

}  // namespace vrnn
