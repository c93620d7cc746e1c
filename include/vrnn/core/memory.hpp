#pragma once

#include <memory>
#include <vector>

#include "vrnn/core/block_cache.hpp"

namespace vrnn {
namespace detail {

/// Aligns to a cache line, recycles large blocks, and leaves new elements uninitialised.
template <class T>
struct Allocator {
  using value_type = T;

  Allocator() = default;
  template <class U>
  explicit Allocator(const Allocator<U>& /*other*/) {}

  T* allocate(size_t count) { return static_cast<T*>(BlockCache::get_instance().allocate(count * sizeof(T))); }
  void deallocate(T* data, size_t count) { BlockCache::get_instance().deallocate(data, count * sizeof(T)); }
  void construct(T* /*element*/) {}
  bool operator==(const Allocator&) const = default;
};

template <class T>
using Buffer = std::vector<T, Allocator<T>>;

}  // namespace detail

/// Returns to the system the memory that is cached for the next pass.
inline void release_memory() { detail::BlockCache::get_instance().release(); }

/// Limits the memory that is cached for the next pass; 0 disables the cache. Returns the previous limit, at first 1
/// GiB.
inline size_t set_cache_limit(size_t bytes) { return detail::BlockCache::get_instance().set_limit(bytes); }

/// The bytes that are cached now. Memory that tensors use is not counted.
inline size_t get_cache_memory() { return detail::BlockCache::get_instance().get_cached_bytes(); }

}  // namespace vrnn
