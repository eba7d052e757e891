/* Allocation and scope-bound ownership. Every size is bounded before it gets here, so a failed
 * allocation means that the host is out of memory, and the process aborts. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define must_check __attribute__((warn_unused_result))
#define auto_free __attribute__((cleanup(free_pointer)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((int64_t)1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* Hands a pointer on and leaves NULL behind. */
#define take_pointer(variable)                                                                     \
    ({                                                                                             \
        __typeof__(variable) taken_ = (variable);                                                  \
        (variable) = NULL;                                                                         \
        taken_;                                                                                    \
    })

static inline void free_pointer(void *pointer)
{
    free(*(void **)pointer);
}

static inline size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* False if either is NULL. */
bool text_equal(const char *a, const char *b);

static inline bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

__attribute__((returns_nonnull)) void *alloc_zeroed(size_t size);
__attribute__((returns_nonnull)) void *alloc_resize(void *old, size_t count, size_t size);
__attribute__((returns_nonnull)) char *text_copy(const char *text);
__attribute__((returns_nonnull, format(printf, 1, 2))) char *text_format(const char *format, ...);

/* Copies into a fixed buffer, always terminated. False if the text was cut. */
bool text_set(char *buffer, size_t size, const char *text);

/* A whole decimal number in [min, max], with nothing around it. */
must_check bool text_to_integer(const char *text, int64_t min, int64_t max, int64_t *ret);
