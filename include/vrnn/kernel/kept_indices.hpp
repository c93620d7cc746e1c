#pragma once

#include <cstdint>
#include <span>

#include "vrnn/core/memory.hpp"
#include "vrnn/kernel/matrix.hpp"

namespace vrnn::kernel {

using UnitIndex = std::uint32_t;

/// The positions in the ascending `indices` of those that lie in `units`.
inline Range find_index_range(std::span<const UnitIndex> indices, Range units) {
  if (indices.empty() || (units.begin <= indices.front() && indices.back() < units.end)) return {0, indices.size()};
  const auto find_position = [&](size_t unit) {
    return static_cast<size_t>(std::lower_bound(indices.begin(), indices.end(), unit) - indices.begin());
  };
  return {find_position(units.begin), find_position(units.end)};
}

/// For each sequence of a mask that holds through time, the units that it keeps, ascending.
class KeptIndices {
 public:
  /// A kernel may read this many entries past a list's end. They repeat its last index.
  static constexpr size_t padding = 4;

  KeptIndices() = default;

  /// Without a mask: one list, of all `width` units.
  template <class T>
  KeptIndices(MaskView<T> mask, size_t width);

  std::span<const UnitIndex> operator[](size_t sequence) const {
    return {indices_.data() + sequence * stride_, counts_[sequence]};
  }
  [[nodiscard]] size_t get_sequence_count() const { return counts_.size(); }

 private:
  size_t stride_ = 0;
  detail::Buffer<UnitIndex> indices_, counts_;
};

template <class T>
KeptIndices::KeptIndices(MaskView<T> mask, size_t width)
    : stride_(width + padding), indices_(mask.batch * stride_), counts_(mask.batch) {
  for (size_t b = 0; b < mask.batch; ++b) {
    const T* scales = mask ? mask.at(0, b) : nullptr;
    UnitIndex* indices = indices_.data() + b * stride_;
    UnitIndex count = 0;
    for (UnitIndex unit = 0; unit < width; ++unit) {
      indices[count] = unit;
      count += !scales || scales[unit] != 0 ? 1 : 0;
    }
    std::fill_n(indices + count, padding, count > 0 ? indices[count - 1] : 0);
    counts_[b] = count;
  }
}

/// The fraction of units that a GEMM cannot skip: 1 without a mask, and for a mask that changes at each step.
template <class T>
double get_keep_probability(MaskView<T> mask) {
  if (!mask || mask.per_step) return 1;
  const size_t size = mask.batch * mask.width;
  return 1 - static_cast<double>(std::count(mask.data, mask.data + size, T{0})) / static_cast<double>(size);
}

}  // namespace vrnn::kernel
