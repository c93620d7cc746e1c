#pragma once

#include <sys/mman.h>

#include <atomic>
#include <bit>
#include <cstdint>
#include <new>

#include "vrnn/core/cpu.hpp"

namespace vrnn::detail {

/// Recycles large blocks. Every training step allocates the same sizes, and malloc would return them to the system in
/// between, at the cost of a page fault for every 4 KB.
///
/// It takes no lock, so concurrent inference never blocks here and a fork cannot catch it in mid-update. It is
/// trivially destructible, so a static tensor may outlive any other static object. At exit, or when the shared library
/// that holds it unloads, its limit drops to zero.
class BlockCache {
 public:
  static constexpr size_t default_limit_bytes = size_t{1} << 30;
  /// A block that this many passes have not reused returns to the system.
  static constexpr size_t max_idle_pass_count = 8;

  static BlockCache& get_instance() {
    static constinit BlockCache cache;
    static const struct Lifetime {
      ~Lifetime() { cache.set_limit(0); }
    } lifetime;
    return cache;
  }

  /// Aligned to a cache line. Throws std::bad_alloc if the system has no memory even after the cache is emptied.
  [[gnu::noinline]] void* allocate(size_t bytes) {
    void* data = try_allocate(bytes);
    if (data != nullptr) return data;
    release();
    data = try_allocate(bytes);
    if (data == nullptr) throw std::bad_alloc();
    return data;
  }

  [[gnu::noinline]] void deallocate(void* data, size_t bytes) noexcept {
    if (bytes < min_cached_bytes) return deallocate_small(data);
    const size_t size_class = get_size_class(bytes), size = get_class_bytes(size_class), limit = get_limit();
    used_bytes_ -= size;
    if (size <= limit) {
      shrink_to(limit - size);
      if (try_insert(reinterpret_cast<std::uintptr_t>(data) | size_class)) return;
    }
    munmap(data, size);
  }

  /// Counts a pass, and frees the blocks that have been idle for too many.
  void notify_pass_started() {
    if (cached_bytes_.load(std::memory_order_relaxed) == 0) return;
    const size_t pass_count = ++pass_count_;
    if (pass_count % (max_idle_pass_count / 2) != 0) return;
    for (Entry& entry : get_entries()) {
      if (entry.block != 0 && entry.freed_at_pass + max_idle_pass_count <= pass_count) {
        evict(entry);
        peak_bytes_ = used_bytes_ + cached_bytes_;
      }
    }
  }

  void release() {
    shrink_to(0);
    peak_bytes_ = used_bytes_.load();
  }

  /// Returns the previous limit.
  size_t set_limit(size_t bytes) {
    const size_t previous_limit = limit_offset_.exchange(bytes - default_limit_bytes) + default_limit_bytes;
    shrink_to(bytes);
    return previous_limit;
  }

  [[nodiscard]] size_t get_cached_bytes() const { return cached_bytes_; }

 private:
  struct Entry {
    std::atomic<std::uintptr_t> block = 0;  // a page-aligned address plus its size class, or 0
    std::atomic<size_t> freed_at_pass = 0;
  };

#ifdef VRNN_ADDRESS_SANITIZER
  static constexpr bool is_sanitized = true;  // the sanitizer must see every block's exact bounds and lifetime
#else
  static constexpr bool is_sanitized = false;
#endif
  static constexpr size_t min_cached_bytes = is_sanitized ? ~size_t{0} : size_t{32} << 10;
  static constexpr size_t huge_page_bytes = size_t{2} << 20, max_entry_count = 4096;
  static constexpr std::uintptr_t size_class_mask = 4095;

  /// There are 8 classes for each power of two: 8 * exponent + the three bits after the leading one.
  static size_t get_size_class(size_t bytes) {
    size_t size = round_up(bytes, std::bit_floor(bytes) / 8);
    // Linux aligns a mapping to huge pages when its length is a multiple of them.
    if (size >= huge_page_bytes / 2) size = round_up(size, huge_page_bytes);
    const auto exponent = static_cast<size_t>(std::bit_width(size)) - 4;
    return 8 * exponent + (size >> exponent) % 8;
  }
  static size_t get_class_bytes(size_t size_class) { return (8 + size_class % 8) << (size_class / 8); }

  static void* get_address(std::uintptr_t block) {
    return reinterpret_cast<void*>(block & ~size_class_mask);  // NOLINT(performance-no-int-to-ptr)
  }

  /// Aligns by hand, and stores the offset in the byte before: glibc's aligned allocation bypasses its thread cache.
  static void* try_allocate_small(size_t bytes) {
    if (is_sanitized) return ::operator new(bytes, std::align_val_t{cache_line}, std::nothrow);
    auto* const start = static_cast<unsigned char*>(::operator new(bytes + cache_line, std::nothrow));
    if (start == nullptr) return nullptr;
    const size_t offset = cache_line - reinterpret_cast<std::uintptr_t>(start) % cache_line;
    start[offset - 1] = static_cast<unsigned char>(offset);
    return start + offset;
  }
  static void deallocate_small(void* data) {
    if (is_sanitized) return ::operator delete(data, std::align_val_t{cache_line});
    auto* const bytes = static_cast<unsigned char*>(data);
    ::operator delete(bytes - bytes[-1]);
  }

  /// Null if the system has no memory.
  void* try_allocate(size_t bytes) {
    if (bytes < min_cached_bytes) return try_allocate_small(bytes);
    const size_t size_class = get_size_class(bytes), size = get_class_bytes(size_class);
    void* data = try_take(size_class);
    if (data == nullptr) {
      // Cached and used blocks together stay within 1.5 times the peak use.
      const size_t used_bytes = used_bytes_ + size;
      shrink_to(std::max(peak_bytes_.load(), used_bytes) * 3 / 2 - used_bytes);
      data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (data == MAP_FAILED) return nullptr;
#ifdef MADV_HUGEPAGE
      madvise(data, size, MADV_HUGEPAGE);
#endif
    }
    const size_t used_bytes = used_bytes_ += size;
    if (used_bytes > peak_bytes_) peak_bytes_ = used_bytes;
    return data;
  }

  void* try_take(size_t size_class) {
    for (Entry& entry : get_entries()) {
      std::uintptr_t block = entry.block;
      if ((block & size_class_mask) != size_class || !entry.block.compare_exchange_strong(block, 0)) continue;
      cached_bytes_ -= get_class_bytes(size_class);
      return get_address(block);
    }
    return nullptr;
  }

  bool try_insert(std::uintptr_t block) {
    const size_t size = get_class_bytes(block & size_class_mask);
    cached_bytes_ += size;
    for (size_t i = 0; i < max_entry_count; ++i) {
      if (entries_[i].block != 0) continue;
      for (size_t count = entry_count_; count <= i && !entry_count_.compare_exchange_weak(count, i + 1);) {
      }
      entries_[i].freed_at_pass = pass_count_.load();
      std::uintptr_t empty = 0;
      if (entries_[i].block.compare_exchange_strong(empty, block)) return true;
    }
    cached_bytes_ -= size;
    return false;
  }

  void evict(Entry& entry) {
    const std::uintptr_t block = entry.block.exchange(0);
    if (block == 0) return;
    const size_t size = get_class_bytes(block & size_class_mask);
    munmap(get_address(block), size);
    cached_bytes_ -= size;
  }

  /// Evicts the blocks that have been idle longest.
  void shrink_to(size_t bytes) {
    while (cached_bytes_ > bytes) {
      Entry* oldest = nullptr;
      for (Entry& entry : get_entries()) {
        if (entry.block != 0 && (!oldest || entry.freed_at_pass < oldest->freed_at_pass)) oldest = &entry;
      }
      if (!oldest) return;
      evict(*oldest);
    }
  }

  std::span<Entry> get_entries() { return {entries_.data(), entry_count_.load()}; }
  [[nodiscard]] size_t get_limit() const { return limit_offset_ + default_limit_bytes; }

  // Everything starts at zero, so that the table takes no space in the executable.
  std::array<Entry, max_entry_count> entries_;
  std::atomic<size_t> entry_count_ = 0, cached_bytes_ = 0, used_bytes_ = 0, peak_bytes_ = 0, pass_count_ = 0;
  std::atomic<size_t> limit_offset_ = 0;  // the limit minus its default, modulo 2^64
};

}  // namespace vrnn::detail
