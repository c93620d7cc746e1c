#pragma once

#if __cplusplus < 202302L
#error "vrnn needs C++23: compile with -std=c++23"
#endif

// Forces inlining into a kernel's entry point, whose instruction set then applies, so that vectors stay in registers.
// GCC's `flatten` is recursive and does that alone; Clang's inlines only one level.
#if defined(__clang__) && defined(__OPTIMIZE__)
#define VRNN_INLINE_LAMBDA __attribute__((always_inline))
#else
#define VRNN_INLINE_LAMBDA
#endif
#define VRNN_INLINE VRNN_INLINE_LAMBDA inline

#ifdef __SANITIZE_ADDRESS__
#define VRNN_ADDRESS_SANITIZER
#elif __has_feature(address_sanitizer)
#define VRNN_ADDRESS_SANITIZER
#endif
