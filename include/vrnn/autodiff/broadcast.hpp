#pragma once

#include "vrnn/autodiff/var.hpp"

namespace vrnn::detail {

/// Lines shapes up by NumPy's rules, and cuts the result into runs. Along a run, each operand either advances by one
/// element or stands still.
class Broadcast {
 public:
  explicit Broadcast(const std::vector<Shape>& shapes) {
    for (const Shape& own : shapes) widen(own);
    const size_t rank = shape_.size();
    for (const Shape& own : shapes) {
      Shape& strides = strides_.emplace_back(rank, size_t{0});
      for (size_t back = 1, stride = 1; back <= own.size(); stride *= own[own.size() - back++]) {
        if (own[own.size() - back] != 1) strides[rank - back] = stride;
      }
    }
    advances_.assign(shapes.size(), 0);
    for (outer_rank_ = rank; outer_rank_ > 0 && extends_run(outer_rank_ - 1);) run_ *= shape_[--outer_rank_];
  }

  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] bool advances(size_t operand) const { return advances_[operand] != 0; }

  /// The operand's element that lines up with element `index` of the result.
  [[nodiscard]] size_t offset(size_t operand, size_t index) const {
    size_t result = advances(operand) ? index % run_ : 0;
    index /= run_;
    for (size_t axis = outer_rank_; axis-- > 0; index /= shape_[axis]) {
      result += index % shape_[axis] * strides_[operand][axis];
    }
    return result;
  }

  /// Calls `body` with ranges of the result's elements, each inside one run.
  void for_each_run(bool in_parallel, FunctionRef<Range> body) const {
    const auto cut_at_runs = [&](Range range) {
      for (size_t begin = range.begin, end = 0; begin < range.end; begin = end) {
        body({begin, end = std::min(range.end, (begin / run_ + 1) * run_)});
      }
    };
    parallel_ranges(element_count(shape_), in_parallel ? element_work : 0, cut_at_runs, cache_line);
  }

 private:
  void widen(const Shape& own) {
    const Shape before = shape_;
    while (shape_.size() < own.size()) shape_.insert(shape_.begin(), 1);
    for (size_t back = 1; back <= own.size(); ++back) {
      size_t& size = shape_[shape_.size() - back];
      const size_t other = own[own.size() - back];
      require(size == other || size == 1 || other == 1, "an element-wise operation cannot broadcast shapes ",
              Dims{before}, " and ", Dims{own});
      if (size == 1) size = other;
    }
  }

  bool extends_run(size_t axis) {
    if (shape_[axis] == 1) return true;
    for (size_t k = 0; k < strides_.size(); ++k) {
      const char moves = strides_[k][axis] != 0 ? 1 : 0;
      if (run_ == 1) advances_[k] = moves;
      if (advances_[k] != moves) return false;
    }
    return true;
  }

  Shape shape_;
  std::vector<Shape> strides_;
  std::vector<char> advances_;
  size_t outer_rank_ = 0, run_ = 1;
};

}  // namespace vrnn::detail
