/* Reads a list's parameters limit and cursor. A cursor is "pc1_", the list's name, a dot and the
 * position of the last item shown: a UUID, a number, or a name in hex. */
#pragma once

#include "lib/base/arena.h"
#include "lib/http/target.h"

struct page_request {
    const char *list;
    size_t limit;
    const char *after; /* the position in the cursor, or NULL */
};

/* is_position tells which positions the list can have. */
int page_parse(const struct http_target *target, const char *list,
               bool (*is_position)(const char *text), struct page_request *ret, struct error *err);
bool page_position_is_uuid(const char *text);

/* The cursor of the page after the item at this position. NULL gives NULL. */
const char *page_cursor(const struct page_request *page, const char *last, struct arena *arena);
