#include "lib/policy/hosts.h"

#include <ctype.h>
#include <stdio.h>

#define LABEL_LIMIT 63

static bool is_number(const char *label)
{
    if (text_starts_with(label, "0x"))
        return label[2 + strspn(label + 2, "0123456789abcdef")] == '\0';
    return label[strspn(label, "0123456789")] == '\0';
}

bool name_parse(struct bytes text, char ret[NAME_SIZE])
{
    size_t label = 0;

    if (text.len && text.ptr[text.len - 1] == '.')
        text.len--;
    if (text.len >= NAME_SIZE)
        return false;
    for (size_t i = 0; i < text.len; i++) {
        uint8_t letter = text.ptr[i];
        if (letter == '.' && i > label)
            label = i + 1;
        else if (i - label >= LABEL_LIMIT || letter > 127 ||
                 !(isalnum(letter) || letter == '-' || letter == '_'))
            return false;
        ret[i] = (char)tolower(letter);
    }
    ret[text.len] = '\0';
    return !is_number(ret + label);
}

bool hosts_parse(const char *text, struct hosts *ret)
{
    *ret = (struct hosts){.kind = HOSTS_ANY};
    if (text_equal(text, "*"))
        return true;
    if (range_parse(text, &ret->range)) {
        ret->kind = HOSTS_RANGE;
        return true;
    }
    ret->kind = text_starts_with(text, "*.") ? HOSTS_BENEATH : HOSTS_NAME;
    return name_parse(bytes_of_text(ret->kind == HOSTS_BENEATH ? text + 2 : text), ret->name);
}

void hosts_format(const struct hosts *hosts, char ret[HOSTS_TEXT_SIZE])
{
    static const char *const prefixes[] = {
        [HOSTS_ANY] = "*", [HOSTS_BENEATH] = "*.", [HOSTS_NAME] = ""};

    if (hosts->kind == HOSTS_RANGE)
        range_format(&hosts->range, ret);
    else
        (void)snprintf(ret, HOSTS_TEXT_SIZE, "%s%s", prefixes[hosts->kind], hosts->name);
}

static bool is_beneath(const char *name, const char *parent)
{
    size_t length = strlen(name);
    size_t tail = strlen(parent);

    return length > tail && name[length - tail - 1] == '.' &&
           text_equal(name + length - tail, parent);
}

bool hosts_have_name(const struct hosts *hosts, const char *name)
{
    return hosts->kind == HOSTS_ANY ||
           (hosts->kind == HOSTS_NAME && text_equal(name, hosts->name)) ||
           (hosts->kind == HOSTS_BENEATH && is_beneath(name, hosts->name));
}

bool hosts_include(const struct hosts *outer, const struct hosts *inner)
{
    if (outer->kind == HOSTS_ANY)
        return true;
    switch (inner->kind) {
    case HOSTS_NAME:
        return hosts_have_name(outer, inner->name);
    case HOSTS_BENEATH:
        return outer->kind == HOSTS_BENEATH &&
               (text_equal(inner->name, outer->name) || is_beneath(inner->name, outer->name));
    case HOSTS_RANGE:
        return outer->kind == HOSTS_RANGE && outer->range.prefix <= inner->range.prefix &&
               range_contains(&outer->range, &inner->range.first);
    default:
        return false;
    }
}
