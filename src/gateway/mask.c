#include "gateway/mask.h"

#include <ctype.h>
#include <openssl/crypto.h>

#include "lib/base/base64.h"
#include "lib/http/message.h"

#define SHORTEST_NEEDLE 8

static void add_needle(struct needles *needles, struct bytes needle)
{
    if (needle.len < SHORTEST_NEEDLE)
        return;
    for (size_t i = 0; i < needles->count; i++) {
        if (needles->list[i].len == needle.len &&
            memcmp(needles->list[i].ptr, needle.ptr, needle.len) == 0)
            return;
    }
    needles->list = alloc_resize(needles->list, needles->count + 1, sizeof(*needles->list));
    needles->list[needles->count] = (struct buffer){0};
    buffer_append(&needles->list[needles->count++], needle);
    needles->longest = needle.len > needles->longest ? needle.len : needles->longest;

    unsigned start = needle.ptr[0] << 8 | needle.ptr[1];
    needles->starts[start / 8] |= 1 << start % 8;
}

/* Adds the base64 digits that depend only on the value, for when offset other bytes come before
 * it. */
static void add_base64(struct needles *needles, struct bytes value, size_t offset)
{
    auto_buffer struct buffer shifted = {0};
    auto_buffer struct buffer encoded = {0};

    buffer_append(&shifted, bytes_of("\0\0", offset));
    buffer_append(&shifted, value);
    base64_encode(buffer_bytes(&shifted), &encoded);

    size_t first = (offset * 8 + 5) / 6;
    struct bytes digits = bytes_of(encoded.ptr + first, shifted.len * 8 / 6 - first);
    add_needle(needles, digits);
    for (uint8_t *at = encoded.ptr; *at; at++)
        *at = *at == '+' ? '-' : *at == '/' ? '_' : *at;
    add_needle(needles, digits);
}

static void add_escaped(struct needles *needles, const char *value, const char *escaped)
{
    auto_buffer struct buffer text = {0};

    for (; *value; value++)
        buffer_printf(&text, strchr(escaped, *value) ? "\\%c" : "%c", *value);
    add_needle(needles, buffer_bytes(&text));
}

static void add_percent_encoded(struct needles *needles, const char *value, const char *keep)
{
    auto_buffer struct buffer text = {0};

    percent_encode(bytes_of_text(value), keep, &text);
    add_needle(needles, buffer_bytes(&text));
    for (size_t i = 0; i + 2 < text.len; i++) {
        for (size_t digit = i + 1; text.ptr[i] == '%' && digit <= i + 2; digit++)
            text.ptr[digit] = tolower(text.ptr[digit]);
    }
    add_needle(needles, buffer_bytes(&text));
}

void needles_add(struct needles *needles, const char *value)
{
    add_needle(needles, bytes_of_text(value));
    add_percent_encoded(needles, value, "");
    add_percent_encoded(needles, value, "/");
    add_escaped(needles, value, "\"\\");
    add_escaped(needles, value, "\"\\/");
    for (size_t offset = 0; offset < 3 && strlen(value) >= SHORTEST_NEEDLE; offset++)
        add_base64(needles, bytes_of_text(value), offset);
}

void needles_free(struct needles *needles)
{
    for (size_t i = 0; i < needles->count; i++) {
        explicit_bzero(needles->list[i].ptr, needles->list[i].len);
        buffer_free(&needles->list[i]);
    }
    free(needles->list);
}

/* The length of the longest needle that starts here. */
static size_t match_at(const struct needles *needles, struct bytes text)
{
    size_t longest = 0;

    for (size_t i = 0; i < needles->count; i++) {
        const struct buffer *needle = &needles->list[i];
        if (needle->len <= text.len && needle->len > longest &&
            CRYPTO_memcmp(needle->ptr, text.ptr, needle->len) == 0)
            longest = needle->len;
    }
    return longest;
}

/* How much of the text's end is held back. A secret has no control character, so it is all that
 * follows the last one, up to a secret's length. Holding back only true prefixes of a secret would
 * let a guest that can steer an answer guess the secret a byte at a time. */
static size_t undecided_tail(const struct needles *needles, struct bytes text)
{
    size_t length = 0;

    while (length < min_size(text.len, needles->longest - 1) &&
           !iscntrl(text.ptr[text.len - 1 - length]))
        length++;
    return length;
}

static size_t next_candidate(const struct needles *needles, struct bytes text, size_t at)
{
    for (; at + 1 < text.len; at++) {
        unsigned start = text.ptr[at] << 8 | text.ptr[at + 1];
        if (needles->starts[start / 8] & 1 << start % 8)
            break;
    }
    return at;
}

void masker_feed(struct masker *masker, struct bytes input, bool flush, struct buffer *out)
{
    if (!masker->needles->count) {
        buffer_append(out, input);
        return;
    }
    buffer_append(&masker->held, input);
    struct bytes text = buffer_bytes(&masker->held);
    if (!text.len)
        return;

    uint8_t *copy = memcpy(buffer_reserve(out, text.len), text.ptr, text.len);
    size_t end = text.len - (flush ? 0 : undecided_tail(masker->needles, text));
    memset(copy, '*', masker->covered);
    for (size_t at = 0; (at = next_candidate(masker->needles, text, at)) < end; at++) {
        size_t length = match_at(masker->needles, bytes_of(text.ptr + at, text.len - at));

        memset(copy + at, '*', length);
        masker->found |= length > 0;
        masker->covered = length && at + length > masker->covered ? at + length : masker->covered;
    }
    buffer_commit(out, end);
    buffer_drop_front(&masker->held, end);
    masker->covered -= min_size(masker->covered, end);
}

void masker_free(struct masker *masker)
{
    buffer_free(&masker->held);
}

void mask_text(const struct needles *needles, char *text)
{
    auto_buffer struct buffer masked = {0};
    struct masker masker = {needles};

    masker_feed(&masker, bytes_of_text(text), true, &masked);
    memcpy(text, buffer_text(&masked), masked.len);
    masker_free(&masker);
}
