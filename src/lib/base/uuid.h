/* Every object has one UUIDv7, held as lower-case hyphenated text. Prefixes such as "sbx_" belong
 * to the API dialects. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define UUID_LENGTH 36
#define SHORT_ID_LENGTH 12

struct uuid {
    char text[UUID_LENGTH + 1];
};

struct uuid uuid_new(void);
/* Takes either letter case and gives lower case. NULL is not a UUID. */
bool uuid_parse(const char *text, struct uuid *ret);

/* When it was made, by its maker's wall clock. */
int64_t uuid_time_ms(const char *uuid);

/* The spelling without hyphens, for host names. */
struct uuid uuid_plain(const char *text);
bool uuid_parse_plain(const char *text, struct uuid *ret);

/* The random tail, which people use as a short id. */
static inline const char *uuid_short(const char *uuid)
{
    return uuid + UUID_LENGTH - SHORT_ID_LENGTH;
}
