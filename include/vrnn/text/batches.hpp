#pragma once

#include <vector>

#include "vrnn/core/tensor.hpp"

namespace vrnn {

/// Both are [time, batch]. Each target is the token after its input.
struct Batch {
  Tokens inputs, targets;
};

struct BatchOptions {
  size_t batch = 20, window = 35;
  bool keep_rest = false;  ///< ends with a shorter window, instead of leaving out the steps that fill none
};

/// A text cut into `batch` contiguous streams, and those into windows, so that state can carry from each to the next.
class Batches {
 public:
  Batches(std::vector<Token> ids, const BatchOptions& options) : ids_(std::move(ids)), options_(options) {
    require(options.batch > 0 && options.window > 0, "Batches: the batch and the window must be at least 1");
    length_ = ids_.size() / options.batch;
    const size_t steps = options.keep_rest ? 1 : options.window;
    require(length_ > steps, "the text is too short for one batch: it has ", ids_.size(), " tokens, but needs ",
            options.batch, " streams of more than ", steps);
  }

  [[nodiscard]] size_t size() const {
    return (length_ - 1) / options_.window + (options_.keep_rest && (length_ - 1) % options_.window > 0 ? 1 : 0);
  }

  Batch operator[](size_t index) const {
    require(index < size(), "Batches: there is no batch ", index, ", only ", size());
    const size_t first = index * options_.window;
    const Shape shape{std::min(options_.window, length_ - 1 - first), options_.batch};
    Batch batch{uninitialised<Token>(shape), uninitialised<Token>(shape)};
    for (size_t i = 0; i < batch.inputs.size(); ++i) {
      const size_t place = i % options_.batch * length_ + first + i / options_.batch;
      batch.inputs.data()[i] = ids_[place];
      batch.targets.data()[i] = ids_[place + 1];
    }
    return batch;
  }

  struct Iterator {
    const Batches* batches;
    size_t index;

    Batch operator*() const { return (*batches)[index]; }
    void operator++() { ++index; }
    bool operator==(const Iterator&) const = default;
  };
  [[nodiscard]] Iterator begin() const { return {this, 0}; }
  [[nodiscard]] Iterator end() const { return {this, size()}; }

 private:
  std::vector<Token> ids_;
  BatchOptions options_;
  size_t length_;
};

}  // namespace vrnn
