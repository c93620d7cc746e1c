#pragma once

#include <algorithm>
#include <limits>

#include "vrnn/core/arithmetic.hpp"
#include "vrnn/core/error.hpp"

namespace vrnn::detail {

/// How the layers of one pass have interpreted their inputs' axes. It covers the values whose batch axis is unknown,
/// such as a model's input or the result of `reshape`.
class LayoutLog {
 public:
  void record_batch_major_layer() {
    has_batch_major_layer_ = true;
    check_consistency();
  }

  void record_time_major_assumption() {
    has_time_major_assumption_ = true;
    check_consistency();
  }

  void record_batch_size(size_t batch_size) {
    min_batch_size_ = std::min(min_batch_size_, batch_size);
    max_batch_size_ = std::max(max_batch_size_, batch_size);
  }

  /// Whether every recorded batch size, if there is any, equals `batch_size`.
  [[nodiscard]] bool has_only_batch_size(size_t batch_size) const {
    return min_batch_size_ >= batch_size && max_batch_size_ <= batch_size;
  }

 private:
  void check_consistency() const {
    require(!has_batch_major_layer_ || !has_time_major_assumption_,
            "Dropout: the batch axis of x is unknown and this pass has a batch-major layer; state the layout, as in "
            "dropout(pass, x, Layout::batch_major)");
  }

  bool has_batch_major_layer_ = false, has_time_major_assumption_ = false;
  size_t min_batch_size_ = std::numeric_limits<size_t>::max(), max_batch_size_ = 0;
};

}  // namespace vrnn::detail
