#include "keeper/worker/diff.h"

#include <limits.h>

#include "keeper/worker/file_messages.h"
#include "keeper/worker/transfer.h"
#include "protocol/link/diff_ops.h"
#include "protocol/link/fields.h"

#define MOUNT_TIMEOUT_MS 300000

static int enter(void *link, struct call *call, struct error *err)
{
    auto_buffer struct buffer request = {0};
    struct helper_disks disks = {0};

    if (call_decode(call, helper_disks_target(&disks), err) < 0)
        return error_pass(err);
    fields_add_integer(&request, HELPER_FILLED_SLOTS, disks.filled_slots);
    return link_call(link, LINK_HELPER_ENTER, buffer_bytes(&request), NULL, MOUNT_TIMEOUT_MS, err);
}

static int replay(void *link, struct call *call, struct error *err)
{
    return link_call(link, LINK_HELPER_REPLAY, bytes_of(NULL, 0), NULL, MOUNT_TIMEOUT_MS, err);
}

/* A client may join the path to a folder of its own, so it must be absolute, and have no step that
 * is empty, "." or "..". */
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

static bool parse_change(struct bytes fields, struct arena *arena, struct diff_change *ret)
{
    static const enum diff_change_kind kinds[] = {[CHANGE_ADDED] = DIFF_ADDED,
                                                  [CHANGE_CHANGED] = DIFF_CHANGED,
                                                  [CHANGE_DELETED] = DIFF_DELETED};
    auto_free char *path = fields_text(fields, CHANGE_PATH);
    int64_t kind = fields_integer(fields, CHANGE_KIND, 0);
    int64_t mode = fields_integer(fields, CHANGE_MODE, -1);
    int64_t size = fields_integer(fields, CHANGE_SIZE, -1);

    if (!is_plain_path(path) || kind < CHANGE_ADDED || kind > CHANGE_DELETED || mode < 0 ||
        size < 0)
        return false;
    *ret = (struct diff_change){arena_text(arena, path), kinds[kind], file_type_of_mode(mode), size,
                                (int)(mode & 07777)};
    return true;
}

bool diff_decode_changes(struct bytes fields, struct arena *arena, struct diff_batch *ret)
{
    *ret = (struct diff_batch){0};
    for (struct bytes encoded; fields_next(&fields, DIFF_CHANGE, &encoded);) {
        struct diff_change change = {0};

        if (!parse_change(encoded, arena, &change))
            return false;
        LIST_ADD(arena, &ret->changes, change);
    }
    return ret->changes.count > 0;
}

static int relay_changes(struct transfer *transfer, struct error *err)
{
    int type;

    while ((type = transfer_receive(transfer, err)) == MESSAGE_FIELDS) {
        auto_arena struct arena arena = {0};
        struct diff_batch batch = {0};

        if (!diff_decode_changes(buffer_bytes(&transfer->message), &arena, &batch))
            return transfer_malformed(err);
        if (channel_send_message(transfer->call->fd, diff_batch_message(&batch), FOREVER, err) < 0)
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
    struct diff_arguments arguments = {0};
    struct helper_disks disks = {0};

    if (call_decode(call, diff_arguments_target(&arguments), err) < 0 ||
        call_decode(call, helper_disks_target(&disks), err) < 0)
        return error_pass(err);
    fields_add_integer(&request, HELPER_FILLED_SLOTS, disks.filled_slots);
    fields_add_text(&request, DIFF_PATH, arguments.path ? arguments.path : "/");
    fields_add_text(&request, DIFF_EXCLUDED, arguments.exclude ? arguments.exclude : "");
    fields_add_integer(&request, DIFF_PATCH, arguments.patch);
    fields_add_integer(&request, DIFF_SAME_IMAGE, disks.same_image);
    if (link_open(link, LINK_DIFF, buffer_bytes(&request), &transfer.stream, err) < 0 ||
        call_reply(call, err) < 0)
        return error_pass(err);
    return arguments.patch ? transfer_relay_data(&transfer, INT64_MAX, err)
                           : relay_changes(&transfer, err);
}

const struct call_handler helper_calls[] = {
    {CALL_HELPER_ENTER, enter},
    {CALL_HELPER_REPLAY, replay},
    {CALL_DIFF, diff},
    {0},
};
