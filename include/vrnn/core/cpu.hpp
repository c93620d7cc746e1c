#pragma once

#include <unistd.h>
#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#include <array>
#include <cstdlib>
#include <span>
#include <string_view>

#include "vrnn/core/arithmetic.hpp"
#include "vrnn/core/error.hpp"

// What the CPU offers. Each property is read once per process.
namespace vrnn {

/// `baseline` is whatever the compiler's flags allow at 128 bits: SSE2 on x86-64, and NEON on AArch64.
enum class InstructionSet { baseline, avx2, avx512 };

enum class GemmBackend {
  native,   ///< the library's kernels, which skip dropped units
  openblas  ///< dense GEMMs, on OpenBLAS's threads
};

namespace detail {

inline constexpr size_t cache_line = 64;

inline constexpr std::array<std::string_view, 3> instruction_set_names{"baseline", "avx2", "avx512"};
inline constexpr std::array<std::string_view, 2> gemm_backend_names{"native", "openblas"};

/// An environment variable that selects one of `names`.
struct EnvironmentChoice {
  const char* variable;
  std::span<const std::string_view> names;
  size_t index;  // the default, if the value is unset, empty or invalid
  bool is_valid = true;

  [[gnu::noinline]] EnvironmentChoice(const char* name, std::span<const std::string_view> choices,
                                      size_t default_index) noexcept
      : variable(name), names(choices), index(default_index) {
    const char* value = std::getenv(variable);
    if (value == nullptr || *value == '\0') return;
    const auto found = std::ranges::find(names, value);
    is_valid = found != names.end();
    if (is_valid) index = static_cast<size_t>(found - names.begin());
  }

  [[gnu::noinline]] void check_validity() const {
    if (is_valid) return;
    std::string choices;
    for (const std::string_view name : names) choices.append(name).append(", ");
    const char* value = std::getenv(variable);
    fail(variable, " must be one of ", choices, "got ", value ? value : "another value");
  }
};

inline EnvironmentChoice read_instruction_set_limit() noexcept {
  return {"VRNN_MAX_ISA", instruction_set_names, instruction_set_names.size() - 1};
}

[[gnu::noinline]] inline InstructionSet detect_instruction_set() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return __builtin_cpu_supports("avx512f") ? InstructionSet::avx512 : InstructionSet::avx2;
  }
#endif
  return InstructionSet::baseline;
}

/// Whether the CPU has AVX-512 VNNI or Arm's dot product extension.
inline bool has_byte_dot_instruction() {
#ifdef __x86_64__
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx512vnni");
#elifdef HWCAP_ASIMDDP
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

/// Whether GEMM kernels are compiled for the baseline. OpenBLAS outruns SSE2 kernels, since it can use AVX.
#ifdef __aarch64__
inline constexpr bool has_baseline_gemm = true;
#else
inline constexpr bool has_baseline_gemm = false;
#endif

/// Bytes of one core's data caches.
struct CacheSizes {
  size_t level1 = size_t{32} << 10, level2 = size_t{512} << 10;
};

inline const CacheSizes& get_cache_sizes() {
  static const CacheSizes sizes = [] {
    CacheSizes result;
#ifdef _SC_LEVEL2_CACHE_SIZE
    result.level1 = static_cast<size_t>(std::clamp(sysconf(_SC_LEVEL1_DCACHE_SIZE), 1L << 15, 1L << 16));
    result.level2 = static_cast<size_t>(std::clamp(sysconf(_SC_LEVEL2_CACHE_SIZE), 1L << 18, 1L << 21));
#endif
    return result;
  }();
  return sizes;
}

/// For kernels, which must not throw. It ignores an invalid `VRNN_MAX_ISA`.
inline InstructionSet get_selected_instruction_set() noexcept {
  static const InstructionSet selected =
      std::min(detect_instruction_set(), static_cast<InstructionSet>(read_instruction_set_limit().index));
  return selected;
}

}  // namespace detail

/// The widest instruction set that the CPU supports and `VRNN_MAX_ISA` allows. Throws Error if that variable is
/// invalid.
inline InstructionSet get_instruction_set() {
  static const detail::EnvironmentChoice limit = detail::read_instruction_set_limit();
  limit.check_validity();
  return detail::get_selected_instruction_set();
}

/// `openblas` if `VRNN_GEMM_BACKEND` says so, or if the instruction set has no native kernels. Throws Error if that
/// variable is invalid.
inline GemmBackend get_gemm_backend() {
  static const GemmBackend selected = [] {
    const detail::EnvironmentChoice requested("VRNN_GEMM_BACKEND", detail::gemm_backend_names, 0);
    requested.check_validity();
    const bool has_kernels = get_instruction_set() != InstructionSet::baseline || detail::has_baseline_gemm;
    return has_kernels ? static_cast<GemmBackend>(requested.index) : GemmBackend::openblas;
  }();
  return selected;
}

/// Whether Precision::bf16 is available: the CPU has AVX-512 BF16, and `VRNN_MAX_ISA` allows AVX-512.
inline bool has_bf16() {
#ifdef __x86_64__
  return get_instruction_set() == InstructionSet::avx512 && __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

namespace detail {
inline void require_bf16() {
  require(has_bf16(),
          "bf16 needs a CPU with the avx512_bf16 instructions, which this one lacks or VRNN_MAX_ISA excludes");
}
}  // namespace detail

constexpr std::string_view get_name(InstructionSet instruction_set) {
  return detail::instruction_set_names[static_cast<size_t>(instruction_set)];
}
constexpr std::string_view get_name(GemmBackend backend) {
  return detail::gemm_backend_names[static_cast<size_t>(backend)];
}

}  // namespace vrnn
