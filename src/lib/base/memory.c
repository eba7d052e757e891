#include "lib/base/memory.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

static void *checked(void *pointer)
{
    if (!pointer) {
        (void)fputs("berth: out of memory\n", stderr);
        abort();
    }
    return pointer;
}

void *alloc_zeroed(size_t size)
{
    return checked(calloc(1, size ? size : 1));
}

void *alloc_resize(void *old, size_t count, size_t size)
{
    return checked(reallocarray(old, count ? count : 1, size));
}

char *text_copy(const char *text)
{
    return checked(strdup(text));
}

char *text_format(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text);
}

bool text_equal(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

bool text_set(char *buffer, size_t size, const char *text)
{
    size_t length = strnlen(text, size - 1);

    memmove(buffer, text, length);
    bool whole = text[length] == '\0';
    buffer[length] = '\0';
    return whole;
}

bool text_to_integer(const char *text, int64_t min, int64_t max, int64_t *ret)
{
    const char *digits = text + (text[0] == '-');
    char *end = NULL;

    if (*digits < '0' || *digits > '9')
        return false;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (errno || *end || value < min || value > max)
        return false;
    *ret = value;
    return true;
}
