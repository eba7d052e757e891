/* Tools for a sandbox's files. */
#include <inttypes.h>

#include "cli/mcp/tools.h"
#include "lib/base/base64.h"
#include "lib/base/thread.h"

/* Of an image, and of a file to edit. */
#define WHOLE_LIMIT (3 * MIB)

/* Calls come side by side, and two edits of one file must both count. */
static pthread_mutex_t changing = PTHREAD_MUTEX_INITIALIZER;

static const char *path_of(const struct tool_call *call)
{
    return json_get_text(call->arguments, "path", "");
}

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
    auto_free char *path = text_format("/v1/sandboxes/%s/files:read", call->sandbox);
    auto_json json_t *body = json_pack("{ss sI sI}", "path", path_of(call), "offset",
                                       (json_int_t)offset, "length", (json_int_t)length);
    struct request request = {
        "POST", path, body, .single_try = true, .write_reply = take_bounded, .context = into};

    return client_call(call->client, &request, NULL, err);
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

static json_t *encoded(struct bytes content)
{
    auto_buffer struct buffer text = {0};

    base64_encode(content, &text);
    return json_string(buffer_text(&text));
}

static int read_file(struct tool_call *call, struct error *err)
{
    int64_t offset = json_get_integer(call->arguments, "offset", 0);
    auto_buffer struct buffer content = {0};
    auto_json json_t *status = NULL;

    if (read_part(call, offset, MCP_TEXT_LIMIT, &content, err) < 0)
        return error_pass(err);

    const char *type = offset ? NULL : image_type(buffer_bytes(&content));
    if (type) {
        if (read_part(call, (int64_t)content.len, WHOLE_LIMIT, &content, err) < 0)
            return error_pass(err);
        call->image = json_pack("{ss ss so}", "type", "image", "mimeType", type, "data",
                                encoded(buffer_bytes(&content)));
        return 0;
    }
    if (memchr(buffer_text(&content), 0, content.len))
        return error_say(err, EINVAL,
                         "the file is neither text nor an image; use `run` to inspect it");
    if (tool_post(call, "/files:stat", json_pack("{ss}", "path", path_of(call)), &status, err) < 0)
        return error_pass(err);
    if (!content.len)
        buffer_printf(&call->text, "[There is nothing to read here.]");

    const json_t *entry = json_object_get(status, "entry");
    struct page page = {offset, json_get_integer(entry ? entry : status, "size_bytes", 0), content};
    content = (struct buffer){0};
    page_finish(&page, call, "read");
    return 0;
}

static int store(struct tool_call *call, struct bytes content, struct error *err)
{
    return tool_post(call, "/files:write",
                     json_pack("{ss so sb}", "path", path_of(call), "data_base64", encoded(content),
                               "parents", true),
                     NULL, err);
}

static int write_file(struct tool_call *call, struct error *err)
{
    scoped_lock(&changing);
    return store(call, bytes_of_text(json_get_text(call->arguments, "content", "")), err);
}

static int edit_file(struct tool_call *call, struct error *err)
{
    struct bytes old = bytes_of_text(json_get_text(call->arguments, "old", ""));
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
    buffer_append(&edited, bytes_of_text(json_get_text(call->arguments, "new", "")));
    buffer_append(&edited, bytes_of(found + old.len, end - found - old.len));
    return store(call, buffer_bytes(&edited), err);
}

static int list_folder(struct tool_call *call, struct error *err)
{
    json_t *body = json_pack("{ss sI}", "path", path_of(call), "depth",
                             (json_int_t)json_get_integer(call->arguments, "depth", 1));
    auto_buffer struct buffer lines = {0};
    auto_json json_t *listing = NULL;
    json_t *entry;
    size_t i;

    if (tool_post(call, "/files:list", body, &listing, err) < 0)
        return error_pass(err);
    json_array_foreach (json_object_get(listing, "entries"), i, entry)
        buffer_printf(&lines, "%s\t%s\t%" PRId64 "\n", json_get_text(entry, "path", ""),
                      json_get_text(entry, "file_type", ""),
                      json_get_integer(entry, "size_bytes", 0));
    if (json_get_flag(listing, "truncated", false))
        buffer_printf(&lines, "[There are more; list a smaller folder, or `run` find.]\n");
    reply_paged(call, lines.len ? buffer_bytes(&lines) : bytes_of_text("The folder is empty."),
                "list");
    return 0;
}

#define PATH_PARAMETER {"path", TEXT, "An absolute path in the sandbox."}

const struct tool mcp_file_tools[] = {
    {"read",
     read_file,
     "Read a file in a sandbox. A PNG, JPEG, GIF or WebP comes back as an image.",
     {SANDBOX_PARAMETER, PATH_PARAMETER, OFFSET_PARAMETER},
     true},
    {"write",
     write_file,
     "Create or replace a text file in a sandbox, with any missing folders.",
     {SANDBOX_PARAMETER, PATH_PARAMETER, {"content", TEXT, "All of the file."}}},
    {"edit",
     edit_file,
     "Replace one piece of text in a sandbox's file.",
     {SANDBOX_PARAMETER,
      PATH_PARAMETER,
      {"old", TEXT, "Exact text that is in the file once."},
      {"new", TEXT, "What takes its place."}}},
    {"list",
     list_folder,
     "List a folder in a sandbox: each entry's path, type and size in bytes.",
     {SANDBOX_PARAMETER,
      PATH_PARAMETER,
      {"depth", COUNT, "How many levels; 1 by default.", true},
      OFFSET_PARAMETER},
     true},
    {0},
};
