#include "cli/mcp/tools.h"

#include <inttypes.h>

struct page page_for(const struct tool_call *call)
{
    return (struct page){integer_or(call->arguments.offset, 0)};
}

int page_take(void *page, struct bytes piece, struct error *err)
{
    struct page *into = page;
    size_t skipped =
        into->offset > into->total ? min_size(into->offset - into->total, piece.len) : 0;

    into->total += (int64_t)piece.len;
    if (skipped < piece.len)
        buffer_append(&into->content,
                      bytes_of(piece.ptr + skipped,
                               min_size(piece.len - skipped, MCP_TEXT_LIMIT - into->content.len)));
    return 0;
}

void page_finish(struct page *page, struct tool_call *call, const char *tool)
{
    struct bytes shown = buffer_bytes(&page->content);
    bool has_more = shown.len && page->offset + (int64_t)shown.len < page->total;

    /* A character must not be split between two pages. */
    for (size_t back = 1;
         has_more && back <= 3 && back < shown.len && shown.ptr[shown.len - back] >= 0x80; back++)
        if (shown.ptr[shown.len - back] >= 0xc0) {
            shown.len -= back;
            break;
        }
    buffer_append(&call->text, shown);
    if (has_more)
        buffer_printf(&call->text,
                      "\n[Cut: there are %" PRId64
                      " bytes. For more, call `%s` with offset %" PRId64 ".]\n",
                      page->total, tool, page->offset + (int64_t)shown.len);
    buffer_free(&page->content);
}

void reply_paged(struct tool_call *call, struct bytes text, const char *tool)
{
    struct page page = page_for(call);

    (void)page_take(&page, text, NULL);
    page_finish(&page, call, tool);
}

int tool_post(struct tool_call *call, const char *suffix, struct message body, struct message ret,
              struct error *err)
{
    auto_free char *path = text_format("/v1/sandboxes/%s%s", call->arguments.sandbox, suffix);

    return client_call(call->client, &(struct request){"POST", path, body}, call->arena, ret, err);
}
