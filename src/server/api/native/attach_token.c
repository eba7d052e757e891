#include "server/api/native/attach_token.h"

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
