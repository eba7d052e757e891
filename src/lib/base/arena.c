#include "lib/base/arena.h"

#include <stdarg.h>
#include <stdio.h>

/* Each allocation is a block of its own, so that the sanitizers see its bounds. */
struct arena_block {
    struct arena_block *next;
    max_align_t content[];
};

void arena_free(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;

        arena->blocks = block->next;
        free(block);
    }
}

void arena_take(struct arena *into, struct arena *from)
{
    struct arena_block **end = &from->blocks;

    while (*end)
        end = &(*end)->next;
    *end = into->blocks;
    into->blocks = take_pointer(from->blocks);
}

void *arena_alloc(struct arena *arena, size_t size)
{
    size_t whole;

    if (__builtin_add_overflow(size, sizeof(struct arena_block), &whole))
        abort();
    struct arena_block *block = alloc_zeroed(whole);
    block->next = arena->blocks;
    arena->blocks = block;
    return block->content;
}

char *arena_text_of_bytes(struct arena *arena, struct bytes bytes)
{
    char *text = arena_alloc(arena, bytes.len + 1);

    if (bytes.len)
        memcpy(text, bytes.ptr, bytes.len);
    return text;
}

char *arena_text(struct arena *arena, const char *text)
{
    return text ? arena_text_of_bytes(arena, bytes_of_text(text)) : NULL;
}

char *arena_format(struct arena *arena, const char *format, ...)
{
    auto_free char *text = NULL;
    va_list arguments;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        abort();
    return arena_text_of_bytes(arena, bytes_of(text, length));
}

void *arena_grow(struct arena *arena, void *items, size_t count, size_t *capacity, size_t item_size)
{
    size_t size;

    if (items && count < *capacity)
        return items;
    *capacity = count * 2 + 4;
    if (__builtin_mul_overflow(*capacity, item_size, &size))
        abort();
    void *grown = arena_alloc(arena, size);
    if (items)
        memcpy(grown, items, count * item_size);
    return grown;
}
