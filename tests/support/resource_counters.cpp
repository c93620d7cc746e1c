#include "support/resource_counters.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <cstdlib>
#include <new>

// clang-format off
void* operator new(size_t size, std::align_val_t alignment, const std::nothrow_t& /*tag*/) noexcept {
  ++test::allocation_count;
  test::allocated_bytes += size;
  return std::aligned_alloc(size_t(alignment), (size / size_t(alignment) + 1) * size_t(alignment));
}
void* operator new(size_t size, std::align_val_t alignment) {
  void* memory = operator new(size, alignment, std::nothrow);
  return memory ? memory : throw std::bad_alloc();
}
void* operator new(size_t size, const std::nothrow_t& tag) noexcept { return operator new(size, std::align_val_t{16}, tag); }
void* operator new(size_t size) { return operator new(size, std::align_val_t{16}); }
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { operator delete(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { operator delete(memory); }
void operator delete(void* memory, size_t /*size*/, std::align_val_t /*alignment*/) noexcept { operator delete(memory); }
// clang-format on

extern "C" decltype(mmap) __real_mmap;
extern "C" void* __wrap_mmap(void* address, size_t size, int protection, int flags, int descriptor, off_t offset) {
  ++test::allocation_count;
  test::allocated_bytes += size;
  return __real_mmap(address, size, protection, flags, descriptor, offset);
}

extern "C" decltype(pthread_mutex_lock) __real_pthread_mutex_lock;
extern "C" int __wrap_pthread_mutex_lock(pthread_mutex_t* mutex) {
  ++test::lock_count;
  return __real_pthread_mutex_lock(mutex);
}
