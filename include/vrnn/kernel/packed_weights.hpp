#pragma once

#include "vrnn/kernel/kernel_table.hpp"

namespace vrnn::kernel {

/// Columns split into panels of `width`. The last panel is padded to a multiple of `grain`, which divides `width`.
struct PanelLayout {
  size_t column_count = 0, width = 1, grain = width;

  [[nodiscard]] size_t get_panel_count() const { return ceil_div(column_count, width); }
  [[nodiscard]] Range get_columns(size_t panel) const {
    return {panel * width, std::min(column_count, (panel + 1) * width)};
  }
  [[nodiscard]] size_t get_padded_width(size_t panel) const {
    const size_t remaining = column_count - panel * width;
    return remaining >= width ? width : round_up(remaining, grain);
  }
};

/// An owning copy of a GEMM's right-hand side, as [panel][words of depth][padded width].
template <class T>
class PackedWeights {
 public:
  PackedWeights() = default;
  PackedWeights(const KernelTable<T>& kernels, RhsView<T> w, size_t panel_width, size_t grain);

  [[nodiscard]] const PanelLayout& get_layout() const { return layout_; }
  [[nodiscard]] size_t get_byte_count() const { return values_.size() * sizeof(T); }
  [[nodiscard]] MatrixView<const T> get_panel(size_t panel) const {
    return {values_.data() + panel * layout_.width * depth_, depth_, layout_.get_padded_width(panel)};
  }

 private:
  PanelLayout layout_;
  size_t depth_ = 0;
  detail::Buffer<T> values_;
};

template <class T>
PackedWeights<T>::PackedWeights(const KernelTable<T>& kernels, RhsView<T> w, size_t panel_width, size_t grain)
    : layout_{w.get_column_count(), panel_width, grain},
      depth_(kernels.count_words(w.get_depth())),
      values_(depth_ * round_up(layout_.column_count, grain)) {
  const size_t thread_count = detail::select_thread_count(values_.size() * detail::element_work);
  const auto pack = [&](size_t p, Range words) {
    const size_t width = layout_.get_padded_width(p);
    const MatrixView<T> panel{values_.data() + p * panel_width * depth_, depth_, width};
    kernels.pack_panel(w, kernels.get_depths(words, w.get_depth()), layout_.get_columns(p), panel.row_range(words));
  };
  // Either way, a task reads whole rows of the source.
  constexpr size_t rows_per_task = 16;
  const size_t task_count = w.is_transposed ? layout_.get_panel_count() : ceil_div(depth_, rows_per_task);
  detail::parallel_for(task_count, thread_count, [&](size_t task, size_t /*rank*/) {
    if (w.is_transposed) return pack(task, {0, depth_});
    const Range words{task * rows_per_task, std::min(depth_, (task + 1) * rows_per_task)};
    for (size_t p = 0; p < layout_.get_panel_count(); ++p) pack(p, words);
  });
}

}  // namespace vrnn::kernel
