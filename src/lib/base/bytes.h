/* Borrowed slices for parsing, and growing buffers for building. Integers are big-endian. */
#pragma once

#include "lib/base/memory.h"

struct bytes {
    const uint8_t *ptr;
    size_t len;
};

static inline struct bytes bytes_of(const void *ptr, size_t len)
{
    return (struct bytes){ptr, len};
}

static inline struct bytes bytes_of_text(const char *text)
{
    return bytes_of(text, strlen(text));
}

/* The one bounds check. On failure nothing is consumed. */
must_check bool bytes_take(struct bytes *in, size_t count, struct bytes *ret);
must_check bool bytes_take_integer(struct bytes *in, size_t width, uint64_t *ret);

/* The same text without the mark that some editors put at the start of UTF-8. */
struct bytes bytes_skip_byte_order_mark(struct bytes text);

/* A terminated copy, for the caller to free. */
char *bytes_to_text(struct bytes bytes);

/* Writes 2 * bytes.len lower-case digits and a terminator. */
void bytes_to_hex(struct bytes bytes, char *ret);

void store_integer(uint8_t *at, size_t width, uint64_t value);

/* Starts as {0}. Once anything was appended, a NUL follows the content. */
struct buffer {
    uint8_t *ptr;
    size_t len;
    size_t capacity;
};

#define auto_buffer __attribute__((cleanup(buffer_free)))

void buffer_free(struct buffer *buffer);
/* Makes room for count more bytes and returns where they go. buffer_commit counts them in. */
uint8_t *buffer_reserve(struct buffer *buffer, size_t count);
void buffer_commit(struct buffer *buffer, size_t count);
void buffer_append(struct buffer *buffer, struct bytes bytes);
void buffer_append_integer(struct buffer *buffer, size_t width, uint64_t value);
__attribute__((format(printf, 2, 3))) void buffer_printf(struct buffer *buffer, const char *format,
                                                         ...);
void buffer_drop_front(struct buffer *buffer, size_t count);

static inline struct bytes buffer_bytes(const struct buffer *buffer)
{
    return bytes_of(buffer->ptr, buffer->len);
}

static inline const char *buffer_text(const struct buffer *buffer)
{
    return buffer->len ? (const char *)buffer->ptr : "";
}
