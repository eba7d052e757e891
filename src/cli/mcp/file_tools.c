#include "cli/mcp/file_tools.h"

#include <inttypes.h>

#include "lib/base/base64.h"
#include "lib/base/thread.h"
#include "protocol/api/files.h"

/* The size limit of an image, and of a file to edit. */
#define WHOLE_LIMIT (3 * MIB)

/* Calls run in parallel, and of two edits to one file neither may be lost. */
static pthread_mutex_t changing = PTHREAD_MUTEX_INITIALIZER;

static int take_bounded(void *context, struct bytes piece, struct error *err)
{
    struct buffer *content = context;

    if (content->len + piece.len > WHOLE_LIMIT)
        return error_say(err, EFBIG, "the file is over 3 MiB; use `run` to change or shrink it");
    buffer_append(content, piece);
    return 0;
}

static int read_part(struct tool_call *call, int64_t offset, int64_t length, struct buffer *into,
                     struct error *err)
{
    auto_free char *path = text_format("/v1/sandboxes/%s/files:read", call->arguments.sandbox);
    struct read_body body = {{.path = call->arguments.path}, .offset = offset, .length = length};
    struct request request = {"POST",
                              path,
                              read_body_message(&body),
                              .single_try = true,
                              .write_reply = take_bounded,
                              .context = into};

    return client_send(call->client, &request, err);
}

static const char *image_type(struct bytes start)
{
    static const struct {
        size_t at;
        const char *magic, *type;
    } kinds[] = {{0, "\x89PNG\r\n", "image/png"},
                 {0, "\xff\xd8\xff", "image/jpeg"},
                 {0, "GIF87a", "image/gif"},
                 {0, "GIF89a", "image/gif"},
                 {8, "WEBPVP8", "image/webp"}};

    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (start.len > 16 &&
            !memcmp(start.ptr + kinds[i].at, kinds[i].magic, strlen(kinds[i].magic)))
            return kinds[i].type;
    return NULL;
}

static struct mcp_content image_content(const char *type, struct bytes image, struct arena *arena)
{
    auto_buffer struct buffer text = {0};

    base64_encode(image, &text);
    return (struct mcp_content){"image", .mime_type = type,
                                .data_base64 = arena_text(arena, buffer_text(&text))};
}

int tool_read(struct tool_call *call, struct error *err)
{
    int64_t offset = integer_or(call->arguments.offset, 0);
    auto_buffer struct buffer content = {0};
    struct path_body file = {.path = call->arguments.path};
    struct stat_view status = {0};

    if (read_part(call, offset, MCP_TEXT_LIMIT, &content, err) < 0)
        return error_pass(err);

    const char *type = offset ? NULL : image_type(buffer_bytes(&content));
    if (type) {
        if (read_part(call, (int64_t)content.len, WHOLE_LIMIT, &content, err) < 0)
            return error_pass(err);
        call->image = image_content(type, buffer_bytes(&content), call->arena);
        return 0;
    }
    if (memchr(buffer_text(&content), 0, content.len))
        return error_say(err, EINVAL,
                         "the file is neither text nor an image; use `run` to inspect it");
    if (tool_post(call, "/files:stat", path_body_message(&file), stat_view_target(&status), err) <
        0)
        return error_pass(err);
    if (!content.len)
        buffer_printf(&call->text, "[There is nothing to read here.]");

    struct page page = {offset, status.entry.size_bytes, content};
    content = (struct buffer){0};
    page_finish(&page, call, "read");
    return 0;
}

static int store(struct tool_call *call, struct bytes content, struct error *err)
{
    /* Bytes with no pointer would count as missing, and not as empty. */
    struct write_body body = {
        .entry = {call->arguments.path, content.len ? content : bytes_of_text("")},
        .parents = true};

    return tool_post(call, "/files:write", write_body_message(&body), NO_MESSAGE, err);
}

int tool_write(struct tool_call *call, struct error *err)
{
    scoped_lock(&changing);
    return store(call, bytes_of_text(call->arguments.content), err);
}

int tool_edit(struct tool_call *call, struct error *err)
{
    struct bytes old = bytes_of_text(call->arguments.old);
    auto_buffer struct buffer content = {0}, edited = {0};

    scoped_lock(&changing);
    if (read_part(call, 0, WHOLE_LIMIT + 1, &content, err) < 0)
        return error_pass(err);

    const char *start = buffer_text(&content), *end = start + content.len;
    const char *found = old.len ? memmem(start, content.len, old.ptr, old.len) : NULL;
    if (!found)
        return error_say(err, EINVAL,
                         "`old` is not in the file; `read` it, and copy the text exactly, with its "
                         "spaces and line ends");
    if (memmem(found + 1, end - found - 1, old.ptr, old.len))
        return error_say(err, EINVAL,
                         "`old` is in the file more than once; add the lines around it");
    buffer_append(&edited, bytes_of(start, found - start));
    buffer_append(&edited, bytes_of_text(call->arguments.new));
    buffer_append(&edited, bytes_of(found + old.len, end - found - old.len));
    return store(call, buffer_bytes(&edited), err);
}

int tool_list(struct tool_call *call, struct error *err)
{
    struct list_body body = {{.path = call->arguments.path}, integer_or(call->arguments.depth, 1)};
    auto_buffer struct buffer lines = {0};
    struct listing_view listing = {0};

    if (tool_post(call, "/files:list", list_body_message(&body), listing_view_target(&listing),
                  err) < 0)
        return error_pass(err);
    FOR_EACH (entry, listing.entries)
        buffer_printf(&lines, "%s\t%s\t%" PRId64 "\n", entry->path, entry->file_type,
                      entry->size_bytes);
    if (listing.truncated)
        buffer_printf(&lines, "[There are more; list a smaller folder, or `run` find.]\n");
    reply_paged(call, lines.len ? buffer_bytes(&lines) : bytes_of_text("The folder is empty."),
                "list");
    return 0;
}
