#pragma once

#include <vrnn/vrnn.hpp>

namespace bench {

inline vrnn::Batch random_batch(vrnn::Key key, size_t vocabulary, size_t window, size_t batch) {
  std::vector<vrnn::Token> ids((window + 1) * batch);
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = static_cast<vrnn::Token>(key.below(vocabulary, i));
  return vrnn::Batches(std::move(ids), {batch, window})[0];
}

}  // namespace bench
