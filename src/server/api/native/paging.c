#include "server/api/native/paging.h"

#include "protocol/api/body.h"
#include "server/api/query.h"

#define DEFAULT_PAGE_SIZE 100
#define PAGE_SIZE_LIMIT 1000

int page_parse(const struct http_target *target, const char *list,
               bool (*is_position)(const char *text), struct page_request *ret, struct error *err)
{
    auto_free char *prefix = text_format("pc1_%s.", list);
    const char *limit, *cursor;

    if (query_text(target, "limit", &limit, err) < 0 ||
        query_text(target, "cursor", &cursor, err) < 0)
        return error_pass(err);
    if (limit && (!*limit || limit[strspn(limit, DIGITS)]))
        return bad_value(err, "limit", "must be a whole number, 0 or more");
    if (cursor && !(text_starts_with(cursor, prefix) && is_position(cursor + strlen(prefix))))
        return bad_value(err, "cursor", "must be the next_cursor of a page of this list");

    size_t size = limit ? min_size(strtoull(limit, NULL, 10), PAGE_SIZE_LIMIT) : 0;
    *ret = (struct page_request){.list = list,
                                 .limit = size ? size : DEFAULT_PAGE_SIZE,
                                 .after = cursor ? cursor + strlen(prefix) : NULL};
    return 0;
}

bool page_position_is_uuid(const char *text)
{
    struct uuid id;

    return uuid_parse(text, &id) && text_equal(text, id.text);
}

const char *page_cursor(const struct page_request *page, const char *last, struct arena *arena)
{
    return last ? arena_format(arena, "pc1_%s.%s", page->list, last) : NULL;
}
