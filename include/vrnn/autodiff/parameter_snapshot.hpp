#pragma once

#include <algorithm>
#include <bit>
#include <memory>
#include <mutex>

#include "vrnn/core/finite.hpp"
#include "vrnn/core/tensor.hpp"
#include "vrnn/kernel/prepared_weights.hpp"

namespace vrnn::detail {

/// A matrix that prepare_for_inference has packed.
template <class T>
struct PackedValue {
  std::shared_ptr<const kernel::PreparedWeights<T>> weights;
  Shape shape;
  std::once_flag is_unpacked{};
};

/// The value that Vars read from a parameter. `tensor` is the parameter's own until the parameter is written, and then
/// a tensor that has taken over the old buffer, so pointers into the buffer stay valid.
template <class T>
struct ParameterSnapshot {
  std::shared_ptr<Tensor<T>> tensor;
  std::unique_ptr<PackedValue<T>> packed{};  // if set, `tensor` is empty until something needs it

  [[nodiscard]] const Shape& get_shape() const { return packed ? packed->shape : tensor->shape(); }

  [[nodiscard]] const Tensor<T>& get_tensor() const {
    if (packed) unpack();
    return *tensor;
  }

 private:
  [[gnu::noinline]] void unpack() const {
    std::call_once(packed->is_unpacked, [&] {
      *tensor = uninitialised<T>(packed->shape);
      for (size_t r = 0; r < packed->shape[0]; ++r)
        packed->weights->unpack_row(r, tensor->data() + r * packed->shape[1]);
    });
  }
};

/// Detects a write that bypassed copy-on-write through a `Tensor&` obtained before the forward pass. It compares the
/// buffer address, the shape and a constant number of elements, so it adds no pass over the weights.
template <class T>
class SnapshotGuard {
 public:
  explicit SnapshotGuard(std::shared_ptr<const ParameterSnapshot<T>> snapshot)
      : snapshot_(std::move(snapshot)),
        data_(snapshot_->get_tensor().data()),
        shape_(snapshot_->tensor->shape()),
        fingerprint_(compute_fingerprint()) {}

  [[nodiscard]] const ParameterSnapshot<T>* get_snapshot() const { return snapshot_.get(); }

  void check_unchanged() const {
    const Tensor<T>& tensor = *snapshot_->tensor;
    require(tensor.data() == data_ && tensor.shape() == shape_ && compute_fingerprint() == fingerprint_,
            "backward: a parameter of shape ", Dims{shape_},
            " was written through a reference obtained before the forward pass; call value() again for each write");
  }

 private:
  [[nodiscard]] std::uint64_t compute_fingerprint() const {
    constexpr size_t max_probe_count = 64;
    constexpr std::uint64_t fnv_prime = 0x100000001b3U;
    const Tensor<T>& tensor = *snapshot_->tensor;
    const size_t size = tensor.size();
    const size_t stride = ceil_div(size, max_probe_count) | 1U;  // odd, so that it does not follow one column
    std::uint64_t hash = 0;
    for (size_t i = 0; i < size; i += stride) {
      hash = std::rotl((hash ^ std::bit_cast<BitsOf<T>>(tensor.data()[i])) * fnv_prime, 1);
    }
    return hash;
  }

  std::shared_ptr<const ParameterSnapshot<T>> snapshot_;
  const T* data_;
  Shape shape_;
  std::uint64_t fingerprint_;
};

}  // namespace vrnn::detail
