/* Tells which sanitizer this build has. GCC and Clang each say so in a way of their own. */
#pragma once

#ifdef __has_feature
#define COMPILER_HAS(feature) __has_feature(feature)
#else
#define COMPILER_HAS(feature) 0
#endif

#if defined(__SANITIZE_ADDRESS__) || COMPILER_HAS(address_sanitizer)
#define WITH_ADDRESS_SANITIZER 1
#else
#define WITH_ADDRESS_SANITIZER 0
#endif

#if defined(__SANITIZE_THREAD__) || COMPILER_HAS(thread_sanitizer)
#define WITH_THREAD_SANITIZER 1
#else
#define WITH_THREAD_SANITIZER 0
#endif

/* Both runtimes make system calls of their own, and map more memory than any limit would allow. */
#if WITH_ADDRESS_SANITIZER || WITH_THREAD_SANITIZER
#define WITH_SANITIZER 1
#else
#define WITH_SANITIZER 0
#endif
