#include "keeper/worker/diff.h"

#include <limits.h>

#include "keeper/worker/transfer.h"
#include "protocol/link/diff_ops.h"
#include "protocol/link/fields.h"

#define MOUNT_TIMEOUT_MS 300000

static void add_filled_slots(struct buffer *fields, const struct call *call)
{
    fields_add_integer(fields, REVIEW_FILLED_SLOTS,
                       json_get_integer(call->request, "filled_slots", 0));
}

static int enter(void *link, struct call *call, struct error *err)
{
    auto_buffer struct buffer request = {0};

    add_filled_slots(&request, call);
    return link_call(link, LINK_REVIEW_ENTER, buffer_bytes(&request), NULL, MOUNT_TIMEOUT_MS, err);
}

static int replay(void *link, struct call *call, struct error *err)
{
    return link_call(link, LINK_REVIEW_REPLAY, bytes_of(NULL, 0), NULL, MOUNT_TIMEOUT_MS, err);
}

/* Absolute, with no step that is empty, "." or "..": a client may join it to a folder of its own.
 */
static bool is_plain_path(const char *path)
{
    if (!path || strlen(path) >= PATH_MAX)
        return false;
    while (*path++ == '/') {
        size_t length = strcspn(path, "/");
        if (length <= 2 && strspn(path, ".") == length)
            return false;
        path += length;
        if (!*path)
            return true;
    }
    return false;
}

static json_t *parse_change(struct bytes fields)
{
    static const char *const kinds[] = {
        [CHANGE_ADDED] = "added", [CHANGE_CHANGED] = "changed", [CHANGE_DELETED] = "deleted"};
    auto_free char *path = fields_text(fields, CHANGE_PATH);
    int64_t kind = fields_integer(fields, CHANGE_KIND, 0);
    int64_t mode = fields_integer(fields, CHANGE_MODE, -1);
    int64_t size = fields_integer(fields, CHANGE_SIZE, -1);

    if (!is_plain_path(path) || kind < CHANGE_ADDED || kind > CHANGE_DELETED || mode < 0 ||
        size < 0)
        return NULL;
    return json_pack("{s:o, s:s, s:s, s:I, s:i}", "path", json_from_bytes(bytes_of_text(path)),
                     "change", kinds[kind], "type", transfer_type_name(mode), "size",
                     (json_int_t)size, "mode", (int)(mode & 07777));
}

json_t *review_parse_changes(struct bytes fields)
{
    auto_json json_t *changes = json_array();

    for (struct bytes change; fields_next(&fields, DIFF_CHANGE, &change);) {
        if (json_array_append_new(changes, parse_change(change)) < 0)
            return NULL;
    }
    return json_array_size(changes) ? take_pointer(changes) : NULL;
}

static int relay_changes(struct transfer *transfer, struct error *err)
{
    int type;

    while ((type = transfer_receive(transfer, err)) == MESSAGE_FIELDS) {
        auto_json json_t *frame =
            json_pack("{s:o}", "changes", review_parse_changes(buffer_bytes(&transfer->message)));
        if (!frame)
            return transfer_malformed(err);
        if (channel_send_json(transfer->call->fd, frame, FOREVER, err) < 0)
            return error_pass(err);
    }
    if (type != MESSAGE_END)
        return type < 0 ? type : transfer_malformed(err);
    return channel_send(transfer->call->fd, FRAME_END, bytes_of(NULL, 0), FOREVER, err);
}

static int diff(void *link, struct call *call, struct error *err)
{
    auto_transfer struct transfer transfer = {.call = call};
    auto_buffer struct buffer request = {0};
    bool is_patch = json_get_flag(call->request, "patch", false);

    add_filled_slots(&request, call);
    fields_add_text(&request, DIFF_PATH, json_get_text(call->request, "path", "/"));
    fields_add_text(&request, DIFF_EXCLUDED, json_get_text(call->request, "exclude", ""));
    fields_add_integer(&request, DIFF_PATCH, is_patch);
    fields_add_integer(&request, DIFF_SAME_IMAGE,
                       json_get_flag(call->request, "same_image", false));
    if (link_open(link, LINK_REVIEW_DIFF, buffer_bytes(&request), &transfer.stream, err) < 0 ||
        call_reply(call, err) < 0)
        return error_pass(err);
    return is_patch ? transfer_relay_data(&transfer, INT64_MAX, err)
                    : relay_changes(&transfer, err);
}

const struct call_handler review_calls[] = {
    {CALL_HELPER_ENTER, enter},
    {CALL_HELPER_REPLAY, replay},
    {CALL_DIFF, diff},
    {0},
};
