#pragma once

#include <span>
#include <vector>

#include "vrnn/kernel/matrix.hpp"
#include "vrnn/sequence/loops.hpp"

namespace vrnn::kernel {
template <class T>
struct KernelTable;
}

namespace vrnn::sequence {

using cell::Kind;
using kernel::MatrixView;
using kernel::WriteMode;

/// An array with an entry for each kind of GEMM in a cell.
template <class Item>
struct PerGemm {
  std::array<Item, 3> items{};

  Item& operator[](Kind kind) { return items[static_cast<size_t>(kind)]; }
  const Item& operator[](Kind kind) const { return items[static_cast<size_t>(kind)]; }
};

inline constexpr std::array gemm_kinds{Kind::input_product, Kind::recurrent_product, Kind::projection};

/// The masks on one GEMM's left-hand side: none, one for all gates, or one for each.
template <class T>
struct GateMasks {
  kernel::MaskView<T> first;
  size_t gate_stride = 0;  // 0 if they are tied

  /// Calls `body(gates, mask)` for each run of gates that share a mask.
  template <class Body>
  void for_each(Range gates, const Body& body) const {
    const size_t run_size = gate_stride == 0 ? gates.size() : 1;
    for (size_t gate = gates.begin; gate < gates.end; gate += run_size) {
      kernel::MaskView<T> mask = first;
      mask.data += gate * gate_stride;
      body(Range{gate, gate + run_size}, mask);
    }
  }
};

/// Views of everything that one call of a layer reads. They must outlive its backward pass.
template <class T>
struct Window {
  const Program<T>* program = nullptr;
  size_t time = 0, batch = 0;
  cell::Sizes sizes;
  const T* x = nullptr;                    // [time, batch, input], finite in the padding too
  std::vector<size_t> lengths{};           // [batch], or empty if every sequence fills the window
  PerGemm<MatrixView<const T>> weights{};  // [gates * width, operand's width]
  PerGemm<GateMasks<T>> masks{};
  std::vector<Slot<const T>> leaves{};  // by node: the initial states, the learned vectors and the noise
  bool for_gradients = false;
  const kernel::KernelTable<T>* kernels = nullptr;  // of the pass's precision

  [[nodiscard]] const cell::Plan& get_plan() const { return *program->plan; }
  [[nodiscard]] size_t get_row_count() const { return time * batch; }
  [[nodiscard]] size_t get_width(size_t slot) const { return sizes[get_plan().slot_width(slot)]; }
  /// False in a sequence's padding.
  [[nodiscard]] bool is_active(size_t t, size_t sequence) const { return lengths.empty() || t < lengths[sequence]; }

  /// The rows of a GEMM's weights, and the columns of its result, that belong to `gates`.
  [[nodiscard]] Range get_columns(Kind kind, Range gates) const {
    const size_t gate_width = kind == Kind::projection ? sizes.projected : sizes.hidden;
    return {gates.begin * gate_width, gates.end * gate_width};
  }

  /// Calls `body(run)` for each maximal run of `rows` that is active at step `t`.
  template <class Body>
  void for_each_active_run(size_t t, Range rows, const Body& body) const {
    for (size_t begin = rows.begin, end = 0; begin < rows.end; begin = end + 1) {
      end = lengths.empty() ? rows.end : begin;
      while (end < rows.end && is_active(t, end)) ++end;
      if (end > begin) body(Range{begin, end});
    }
  }
};

}  // namespace vrnn::sequence
