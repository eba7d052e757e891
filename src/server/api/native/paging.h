/* "?limit&cursor" in, {data, next_cursor} out. A cursor is "pc1_", the list's name, a dot and the
 * position of the last item: a UUID, or a name in hex. */
#pragma once

#include "server/api/request.h"

struct page_request {
    const char *list;
    size_t limit;
    const char *after; /* the position in the cursor, or NULL */
};

/* is_position tells which positions the list can have. */
int page_parse(const struct http_target *target, const char *list,
               bool (*is_position)(const char *text), struct page_request *ret, struct error *err);
bool page_position_is_uuid(const char *text);

/* Takes the items. last is the position of the last of them, or NULL if no page follows. */
int page_reply(struct api_request *request, const struct page_request *page, json_t *items,
               const char *last);
