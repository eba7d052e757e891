#include "lib/config/bucket_url.h"

json_t *bucket_url_parse(const char *text)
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
    return json_pack("{ss ss% ss% ss}", "scheme", scheme, "authority", authority, authority_length,
                     "name", path + 1, name_length, "prefix", path + name_length + 2);
}
