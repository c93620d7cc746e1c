#pragma once

#include <functional>
#include <span>

#include "vrnn/core/arithmetic.hpp"
#include "vrnn/core/denormals.hpp"

// What the `process` members of all streams share.
namespace vrnn::detail {

/// The steps that a stream processes at once, given the bytes that it buffers for each. It bounds a stream's memory.
constexpr size_t get_chunk_steps(size_t step_bytes) {
  constexpr size_t max_bytes = size_t{48} << 10, max_steps = 64;
  return std::clamp<size_t>(max_bytes / std::max<size_t>(step_bytes, 1), 1, max_steps);
}

/// Calls `body(x, y, step_count)` on chunks of up to `chunk_steps`, with denormals flushed. Returns false, and does
/// nothing, unless x[steps, input_width] and y[steps, output_width] fit each other, and writing y cannot overtake
/// reading x.
template <class Input, class T, class Body>
bool process_in_chunks(std::span<const Input> x, std::span<T> y, size_t input_width, size_t output_width,
                       size_t chunk_steps, const Body& body) {
  const size_t step_count = x.size() / input_width;
  if (x.size() != step_count * input_width || y.size() != step_count * output_width) return false;
  const std::less<const void*> precedes;
  const bool overlaps = precedes(x.data(), y.data() + y.size()) && precedes(y.data(), x.data() + x.size());
  const bool is_in_place = static_cast<const void*>(x.data()) == y.data() && output_width <= input_width;
  if (overlaps && !is_in_place && step_count > 1) return false;
  [[maybe_unused]] const FlushDenormals flush;
  for (size_t first = 0; first < step_count; first += chunk_steps) {
    body(x.data() + first * input_width, y.data() + first * output_width, std::min(chunk_steps, step_count - first));
  }
  return true;
}

}  // namespace vrnn::detail
