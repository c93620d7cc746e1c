#include <dlfcn.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <fstream>

#include "support/support.hpp"

using namespace test;

namespace {

#ifdef VRNN_ADDRESS_SANITIZER
constexpr bool is_cache_disabled = true;
#else
constexpr bool is_cache_disabled = false;
#endif

constexpr size_t mebibyte = size_t{1} << 20;

size_t get_virtual_bytes() {
  size_t page_count = 0;
  std::ifstream("/proc/self/statm") >> page_count;
  return page_count * static_cast<size_t>(getpagesize());
}

std::ptrdiff_t count_threads() { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); }

void allocate_and_free(size_t bytes) { const detail::Buffer<char> buffer(bytes); }

}  // namespace

TEST_CASE("the cache stays within its limit" * doctest::skip(is_cache_disabled)) {
  release_memory();
  allocate_and_free(64 * mebibyte);
  CHECK(get_cache_memory() == 64 * mebibyte);
  const size_t previous_limit = set_cache_limit(10 * mebibyte);
  CHECK(get_cache_memory() == 0);
  for (const size_t size : {4UZ, 6UZ, 8UZ, 32UZ}) allocate_and_free(size * mebibyte);
  CHECK(get_cache_memory() == 8 * mebibyte);
  CHECK(set_cache_limit(previous_limit) == 10 * mebibyte);
}

TEST_CASE("the cache shrinks after a large pass, and keeps what later passes use" * doctest::skip(is_cache_disabled)) {
  const Linear<float> layer({.input = 4, .output = 1024}, Key());
  release_memory();
  layer(Pass::eval(), zeros({16'384, 4}));
  CHECK(get_cache_memory() >= 64 * mebibyte);
  for (size_t i = 0; i < 12; ++i) layer(Pass::eval(), zeros({64, 4}));
  CHECK(get_cache_memory() >= sizeof(float) * 64 * 1024);
  CHECK(get_cache_memory() < mebibyte);
}

TEST_CASE("the cache is released before an allocation fails" * doctest::skip(is_cache_disabled)) {
  const pid_t child = fork();
  if (child == 0) {
    allocate_and_free(512 * mebibyte);
    const rlimit limit{get_virtual_bytes() + 32 * mebibyte, RLIM_INFINITY};
    if (get_cache_memory() < 512 * mebibyte || setrlimit(RLIMIT_AS, &limit) != 0) _exit(2);
    try {
      allocate_and_free(128 * mebibyte);
    } catch (const std::bad_alloc&) {
      _exit(1);
    }
    _exit(0);
  }
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
}

TEST_CASE("unloading a shared library frees its memory and ends its threads") {
  const auto load_and_run = [] {
    void* plugin = dlopen(VRNN_PLUGIN_PATH, RTLD_NOW);
    REQUIRE(plugin != nullptr);
    CHECK(reinterpret_cast<bool (*)()>(dlsym(plugin, "run_model"))());
    dlclose(plugin);
  };
  load_and_run();
  REQUIRE(dlopen(VRNN_PLUGIN_PATH, RTLD_NOW | RTLD_NOLOAD) == nullptr);
  const size_t initial_bytes = get_virtual_bytes();
  const std::ptrdiff_t initial_thread_count = count_threads();
  for (size_t i = 0; i < 200; ++i) load_and_run();
  // A joined thread can stay listed for a moment. A leak would be one thread, and at least 8 MiB, for each load.
  CHECK(count_threads() <= initial_thread_count + 1);
  if (!is_cache_disabled) CHECK(get_virtual_bytes() < initial_bytes + 150 * mebibyte);
}
