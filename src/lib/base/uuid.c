#include "lib/base/uuid.h"

#include <ctype.h>
#include <stdio.h>

#include "lib/base/io.h"

struct uuid uuid_new(void)
{
    int64_t now = clock_wall_ns();
    uint8_t raw[16];
    char hex[33];
    struct uuid id;

    /* The 12 bits after the version hold the fraction of the millisecond, so ids sort by age. */
    store_integer(raw, 6, now / 1000000);
    store_integer(raw + 6, 2, 0x7000 | now % 1000000 * 4096 / 1000000);
    random_fill(raw + 8, 8);
    raw[8] = 0x80 | (raw[8] & 0x3f);
    bytes_to_hex(bytes_of(raw, sizeof(raw)), hex);
    (void)snprintf(id.text, sizeof(id.text), "%.8s-%.4s-%.4s-%.4s-%.12s", hex, hex + 8, hex + 12,
                   hex + 16, hex + 20);
    return id;
}

bool uuid_parse(const char *text, struct uuid *ret)
{
    struct uuid id = {0};

    if (!text || strnlen(text, UUID_LENGTH + 1) != UUID_LENGTH)
        return false;
    for (int i = 0; i < UUID_LENGTH; i++) {
        bool hyphen = i == 8 || i == 13 || i == 18 || i == 23;
        if (hyphen ? text[i] != '-' : !isxdigit((unsigned char)text[i]))
            return false;
        id.text[i] = (char)tolower((unsigned char)text[i]);
    }
    *ret = id;
    return true;
}

int64_t uuid_time_ms(const char *uuid)
{
    char *rest;
    int64_t high = strtoll(uuid, &rest, 16);

    return high << 16 | strtoll(rest + 1, NULL, 16);
}

struct uuid uuid_plain(const char *text)
{
    struct uuid plain = {0};

    for (size_t length = 0; *text && length < UUID_LENGTH; text++) {
        if (*text != '-')
            plain.text[length++] = *text;
    }
    return plain;
}

bool uuid_parse_plain(const char *text, struct uuid *ret)
{
    if (!text || strlen(text) != UUID_LENGTH - 4)
        return false;

    auto_free char *hyphenated =
        text_format("%.8s-%.4s-%.4s-%.4s-%s", text, text + 8, text + 12, text + 16, text + 20);
    return uuid_parse(hyphenated, ret);
}
