#pragma once

#include <atomic>
#include <cstddef>

// A program that links resource_counters.cpp also needs the linker's --wrap for mmap and pthread_mutex_lock.
namespace test {

/// Of operator new and mmap, on any thread.
inline std::atomic<std::size_t> allocation_count = 0, allocated_bytes = 0;
inline std::atomic<std::size_t> lock_count = 0;

struct ResourceUse {
  std::size_t allocation_count, allocated_bytes, lock_count;
};

template <class Body>
ResourceUse measure_resources(const Body& body) {
  const ResourceUse before{allocation_count, allocated_bytes, lock_count};
  body();
  return {allocation_count - before.allocation_count, allocated_bytes - before.allocated_bytes,
          lock_count - before.lock_count};
}

}  // namespace test
