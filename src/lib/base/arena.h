/* An arena owns many allocations and frees them together, so a decoded message needs no destructor
 * of its own. It starts as {0}, and one thread uses it at a time. */
#pragma once

#include "lib/base/bytes.h"

struct arena {
    struct arena_block *blocks;
};

#define auto_arena __attribute__((cleanup(arena_free)))

/* Leaves the arena empty and ready for more. */
void arena_free(struct arena *arena);
/* Moves everything that from owns to into. No pointer changes. */
void arena_take(struct arena *into, struct arena *from);

/* Zeroed. */
__attribute__((returns_nonnull)) void *arena_alloc(struct arena *arena, size_t size);
/* NULL gives NULL. */
char *arena_text(struct arena *arena, const char *text);
__attribute__((returns_nonnull)) char *arena_text_of_bytes(struct arena *arena, struct bytes bytes);
__attribute__((returns_nonnull, format(printf, 2, 3))) char *arena_format(struct arena *arena,
                                                                          const char *format, ...);

#define ARENA_NEW(arena, type) ((type *)arena_alloc(arena, sizeof(type)))

/* A list starts as {0}. One that borrows an array has no capacity, and is copied when it grows.
 * Of two copies of a list's struct, only one may grow. */
#define LIST_MEMBERS(type)                                                                         \
    type *items;                                                                                   \
    size_t count, capacity

/* Returns an array with the same items and room for one more. */
__attribute__((returns_nonnull)) void *arena_grow(struct arena *arena, void *items, size_t count,
                                                  size_t *capacity, size_t item_size);

/* Appends an item, and gives a pointer to it that holds until the list next grows. */
#define LIST_ADD(arena, list, ...)                                                                 \
    ({                                                                                             \
        __auto_type list_ = (list);                                                                \
        typedef __typeof__(*list_->items) item_type_;                                              \
        item_type_ item_ = __VA_ARGS__;                                                            \
        list_->items =                                                                             \
            arena_grow(arena, list_->items, list_->count, &list_->capacity, sizeof(item_type_));   \
        list_->items[list_->count] = item_;                                                        \
        &list_->items[list_->count++];                                                             \
    })

/* Declares item as a pointer to each item in turn. */
#define FOR_EACH(item, list)                                                                       \
    for (__auto_type item = (list).items; item && item < (list).items + (list).count; item++)
