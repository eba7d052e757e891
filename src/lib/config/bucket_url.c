#include "lib/config/bucket_url.h"

const struct bucket_url *bucket_url_parse(const char *text, struct arena *arena)
{
    const char *scheme = strncasecmp(text, "https://", strlen("https://")) == 0 ? "https"
                         : strncasecmp(text, "http://", strlen("http://")) == 0 ? "http"
                                                                                : NULL;
    if (!scheme)
        return NULL;

    const char *authority = text + strlen(scheme) + strlen("://");
    size_t authority_length = strspn(authority, BUCKET_WORD_CHARACTERS ":[]");
    const char *rest = authority + authority_length;
    if (!authority_length || *rest != '/' || strlen(rest) > BUCKET_PATH_LIMIT ||
        rest[strspn(rest, BUCKET_WORD_CHARACTERS "/")])
        return NULL;

    auto_free char *path = text_format("%s%s", rest, rest[strlen(rest) - 1] == '/' ? "" : "/");
    size_t name_length = strcspn(path + 1, "/");
    if (!name_length || strstr(path, "//") || strstr(path, "/."))
        return NULL;

    struct bucket_url *url = ARENA_NEW(arena, struct bucket_url);
    *url = (struct bucket_url){scheme,
                               arena_text_of_bytes(arena, bytes_of(authority, authority_length)),
                               arena_text_of_bytes(arena, bytes_of(path + 1, name_length)),
                               arena_text(arena, path + name_length + 2)};
    return url;
}

void bucket_forget_environment(void)
{
    static const char *const names[] = BUCKET_VARIABLES;

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char *value = getenv(names[i]);

        /* /proc shows the bytes that the process started with. */
        if (value)
            explicit_bzero(value, strlen(value));
        (void)unsetenv(names[i]);
    }
}
