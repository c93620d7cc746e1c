// A shared library for resources_test.cpp to load and unload.
#include <vrnn/nn/init.hpp>

/// Uses the thread pool, and leaves a block in the cache.
extern "C" [[gnu::visibility("default")]] bool run_model() {
  vrnn::detail::run_team(2, [](vrnn::detail::Team& team) { team.synchronize(); });
  return vrnn::uninitialised<float>({2048, 1024}).size() > 0;
}
