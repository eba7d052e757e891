#include "lib/config/proxy_url.h"

#include <curl/curl.h>

#include "lib/base/base64.h"

/* NULL if the URL has no such part. */
static char *part_of(CURLU *url, CURLUPart part, unsigned flags)
{
    char *found = NULL;
    char *copy = curl_url_get(url, part, &found, flags) == CURLUE_OK ? text_copy(found) : NULL;

    curl_free(found);
    return copy;
}

static const struct upstream_proxy *describe(CURLU *url, struct arena *arena)
{
    auto_free char *scheme = part_of(url, CURLUPART_SCHEME, 0);
    auto_free char *host = part_of(url, CURLUPART_HOST, 0);
    auto_free char *port = part_of(url, CURLUPART_PORT, CURLU_DEFAULT_PORT);
    auto_free char *user = part_of(url, CURLUPART_USER, CURLU_URLDECODE);
    auto_free char *password = part_of(url, CURLUPART_PASSWORD, CURLU_URLDECODE);
    auto_free char *pair = text_format("%s:%s", user ? user : "", password ? password : "");
    auto_buffer struct buffer basic = {0};
    int64_t number;

    if (!text_equal(scheme, "http") || !host || !port ||
        !text_to_integer(port, 1, UINT16_MAX, &number))
        return NULL;
    buffer_printf(&basic, "Basic ");
    base64_encode(bytes_of_text(pair), &basic);
    host[strcspn(host, "]")] = '\0';

    struct upstream_proxy *proxy = ARENA_NEW(arena, struct upstream_proxy);
    *proxy = (struct upstream_proxy){arena_text(arena, host + (*host == '[')), (int)number,
                                     user ? arena_text(arena, buffer_text(&basic)) : NULL};
    return proxy;
}

const struct upstream_proxy *proxy_url_parse(const char *text, struct arena *arena)
{
    CURLU *url = curl_url();
    const struct upstream_proxy *proxy =
        curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK ? describe(url, arena) : NULL;

    curl_url_cleanup(url);
    return proxy;
}
