#include "server/api/native/ids.h"

json_t *native_id(const char *prefix, const char *uuid)
{
    return json_sprintf("%s%s", prefix, uuid);
}

bool native_parse_id(struct bytes text, const char *prefix, struct uuid *ret)
{
    auto_free char *id = bytes_to_text(text);

    return text_starts_with(id, prefix) && uuid_parse(id + strlen(prefix), ret);
}

const char *native_bare_token(const char *token)
{
    return text_starts_with(token, ATTACH_TOKEN_PREFIX) ? token + strlen(ATTACH_TOKEN_PREFIX) : "";
}

bool native_token_subprotocol(const struct http_head *head, struct buffer *into)
{
    struct http_items offers = {head, "Sec-WebSocket-Protocol"};
    struct bytes offer;

    while (http_items_next(&offers, &offer)) {
        if (memmem(offer.ptr, offer.len, ATTACH_TOKEN_PREFIX, strlen(ATTACH_TOKEN_PREFIX))) {
            buffer_append(into, offer);
            return true;
        }
    }
    return false;
}
