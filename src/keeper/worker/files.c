#include "keeper/worker/files.h"

#include <limits.h>
#include <poll.h>

#include "keeper/worker/transfer.h"
#include "protocol/link/build_ops.h"
#include "protocol/link/fields.h"
#include "protocol/link/file_ops.h"
#include "protocol/link/link.h"
#include "protocol/link/workspace_ops.h"
#include "protocol/reasons.h"

static int add_argument(struct buffer *request, enum file_tag tag, const char *key,
                        const json_t *value, struct error *err)
{
    if (json_is_string(value) && json_string_length(value) >= PATH_MAX)
        return error_refuse(err, ENAMETOOLONG, REASON_GUEST_PATH,
                            "%s is over the limit of %d bytes", key, PATH_MAX - 1);
    if (json_integer_value(value) < 0)
        return error_say(err, EINVAL, "%s must not be negative", key);

    for (size_t i = 0; i < json_array_size(value); i++) {
        if (add_argument(request, tag, key, json_array_get(value, i), err) < 0)
            return error_pass(err);
    }
    if (json_is_string(value))
        fields_add(request, tag, bytes_of(json_string_value(value), json_string_length(value)));
    else if (json_is_integer(value))
        fields_add_integer(request, tag, json_integer_value(value));
    else if (json_is_boolean(value))
        fields_add_integer(request, tag, json_is_true(value));
    return 0;
}

/* A build's VM never outlives a crash. The caller of a batch ends it with file.sync. */
static enum file_durability durability_of(const json_t *request)
{
    return json_object_get(request, "bench")          ? FILE_MAY_BE_LOST
           : json_get_flag(request, "batched", false) ? FILE_WHOLE_OR_LOST
                                                      : FILE_KEPT;
}

static int transfer_begin(struct transfer *transfer, struct link *link, uint16_t operation,
                          struct error *err)
{
    static const struct {
        const char *key;
        enum file_tag tag;
    } arguments[] = {
        {"path", FILE_PATH},
        {"user", FILE_USER},
        {"new_path", FILE_NEW_PATH},
        {"depth", FILE_DEPTH},
        {"parents", FILE_PARENTS},
        {"recursive", FILE_RECURSIVE},
        {"offset", FILE_OFFSET},
        {"length", FILE_LENGTH},
        {"append", FILE_APPEND},
        {"mode", FILE_MODE},
        {"owner", FILE_OWNER},
        {"keep_owners", FILE_KEEP_OWNERS},
        {"privileged", FILE_PRIVILEGED},
        {"detailed", FILE_DETAILED},
        {"notes", FILE_NOTE},
        {"root", FILE_ROOT},
        {"uid", FILE_UID},
        {"gid", FILE_GID},
    };
    auto_buffer struct buffer request = {0};

    for (size_t i = 0; i < COUNT_OF(arguments); i++) {
        const json_t *value = json_object_get(transfer->call->request, arguments[i].key);
        if (add_argument(&request, arguments[i].tag, arguments[i].key, value, err) < 0)
            return error_pass(err);
    }
    fields_add_integer(&request, FILE_DURABILITY, durability_of(transfer->call->request));
    transfer->link = link;
    return link_open(link, operation, buffer_bytes(&request), &transfer->stream, err);
}

static int serve_sync(void *link, struct call *call, struct error *err)
{
    auto_transfer struct transfer transfer = {.call = call};

    if (link_open(link, LINK_SYNC, bytes_of(NULL, 0), &transfer.stream, err) < 0)
        return error_pass(err);
    return transfer_receive_fields(&transfer, err);
}

/* Takes the guest's last answer about a change, and sees to it that the change outlasts a crash. */
static int receive_outcome(struct transfer *transfer, struct error *err)
{
    if (transfer_receive_fields(transfer, err) < 0)
        return error_pass(err);
    if (durability_of(transfer->call->request) != FILE_KEPT ||
        fields_integer(buffer_bytes(&transfer->message), FILE_SYNCED, false))
        return 0;
    return serve_sync(transfer->link, transfer->call, err);
}

/* Takes the result. The node's notice about a damaged snapshot goes with it. */
static void set_result(struct call *call, json_t *result)
{
    (void)json_object_set(result, "notice", json_object_get(call->request, "notice"));
    call->result = result;
}

static bool copy_number(json_t *object, const char *key, struct bytes fields, uint16_t tag,
                        int64_t max)
{
    int64_t number = fields_integer(fields, tag, -1);

    json_object_set_new(object, key, json_integer(number));
    return number >= 0 && number <= max;
}

static void copy_text(json_t *object, const char *key, struct bytes fields, uint16_t tag)
{
    struct bytes text;

    if (fields_next(&fields, tag, &text))
        json_object_set_new(object, key, json_from_bytes(text));
}

static void copy_details(json_t *entry, struct bytes fields)
{
    int64_t final_mode = fields_integer(fields, ENTRY_FINAL_MODE, -1);
    auto_json json_t *notes = json_array();

    copy_text(entry, "owner", fields, ENTRY_OWNER);
    copy_text(entry, "group", fields, ENTRY_GROUP);
    copy_text(entry, "final_path", fields, ENTRY_FINAL_PATH);
    if (final_mode >= 0)
        json_object_update_new(entry,
                               json_pack("{ss si}", "final_type", transfer_type_name(final_mode),
                                         "final_mode", (int)(final_mode & 07777)));
    for (struct bytes note;
         json_array_size(notes) < NOTES_LIMIT && fields_next(&fields, ENTRY_NOTE, &note);)
        json_array_append_new(notes, json_from_bytes(note));
    if (json_array_size(notes))
        json_object_set(entry, "notes", notes);
}

/* NULL if it is malformed. */
static json_t *parse_entry(struct bytes fields)
{
    auto_free char *path = fields_text(fields, ENTRY_PATH);
    auto_free char *target = fields_text(fields, ENTRY_TARGET);
    int64_t mode = fields_integer(fields, ENTRY_MODE, -1);

    if (!path || path[0] != '/' || strlen(path) >= PATH_MAX || mode < 0 ||
        (target && strlen(target) >= PATH_MAX))
        return NULL;

    const char *name = path[1] ? strrchr(path, '/') + 1 : path;
    auto_json json_t *entry =
        json_pack("{s:o, s:o, s:s, s:i, s:I}", "path", json_from_bytes(bytes_of_text(path)), "name",
                  json_from_bytes(bytes_of_text(name)), "type", transfer_type_name(mode), "mode",
                  (int)(mode & 07777), "modified_at_ms",
                  (json_int_t)fields_integer(fields, ENTRY_MODIFIED_MS, 0));
    if (target && S_ISLNK(mode))
        json_object_set_new(entry, "target", json_from_bytes(bytes_of_text(target)));
    copy_details(entry, fields);
    bool sound = copy_number(entry, "size", fields, ENTRY_SIZE, INT64_MAX) &&
                 copy_number(entry, "uid", fields, ENTRY_UID, UINT32_MAX) &&
                 copy_number(entry, "gid", fields, ENTRY_GID, UINT32_MAX) &&
                 copy_number(entry, "links", fields, ENTRY_LINKS, UINT32_MAX);
    return sound ? take_pointer(entry) : NULL;
}

static int receive_entry(struct transfer *transfer, struct error *err)
{
    struct bytes fields;

    if (transfer_receive_fields(transfer, err) < 0)
        return error_pass(err);
    struct bytes reply = buffer_bytes(&transfer->message);
    json_t *entry = fields_next(&reply, FILE_ENTRY, &fields) ? parse_entry(fields) : NULL;
    if (!entry)
        return transfer_malformed(err);
    set_result(transfer->call, json_pack("{s:o}", "entry", entry));
    return 0;
}

static int receive_listing(struct transfer *transfer, struct error *err)
{
    auto_json json_t *entries = json_array();
    bool truncated = false;
    size_t total = 0;
    int type;

    while ((type = transfer_receive(transfer, err)) == MESSAGE_FIELDS) {
        struct bytes rest = buffer_bytes(&transfer->message), fields;

        total += rest.len;
        if (!rest.len || total > FILE_LIST_BYTES_LIMIT)
            return transfer_malformed(err);
        truncated = fields_integer(rest, FILE_TRUNCATED, 0);
        while (fields_next(&rest, FILE_ENTRY, &fields)) {
            if (json_array_size(entries) == FILE_LIST_LIMIT ||
                json_array_append_new(entries, parse_entry(fields)) < 0)
                return transfer_malformed(err);
        }
    }
    if (type != MESSAGE_END)
        return type < 0 ? type : transfer_malformed(err);
    set_result(transfer->call, json_pack("{s:O, s:b}", "entries", entries, "truncated", truncated));
    return 0;
}

static int download(struct transfer *transfer, struct error *err)
{
    struct call *call = transfer->call;

    if (receive_entry(transfer, err) < 0 || call_reply(call, err) < 0)
        return error_pass(err);
    return transfer_relay_data(transfer, json_get_integer(call->request, "length", INT64_MAX), err);
}

/* The guest has nothing to say before the end of an upload, unless it fails. */
static int receive_from_caller(struct transfer *transfer, struct buffer *frame, struct error *err)
{
    while (io_wait(transfer->call->fd, POLLIN, deadline_after(TRANSFER_GLANCE_MS)) == -ETIMEDOUT) {
        int type = stream_receive(transfer->stream, &transfer->message, 0, err);
        if (type != -ETIMEDOUT)
            return type < 0 ? type : transfer_malformed(err);
    }
    return channel_receive(transfer->call->fd, frame, FOREVER, err);
}

static int forward_upload(struct transfer *transfer, struct error *err)
{
    auto_buffer struct buffer frame = {0};
    int type;

    while ((type = receive_from_caller(transfer, &frame, err)) == FRAME_DATA) {
        struct bytes rest = buffer_bytes(&frame), chunk;

        while (rest.len && bytes_take(&rest, min_size(rest.len, LINK_CHUNK), &chunk)) {
            if (transfer_send(transfer, MESSAGE_DATA, chunk, err) < 0)
                return error_pass(err);
        }
    }
    if (type != FRAME_END)
        return type < 0 ? type : error_say(err, EPROTO, "received a message in place of data");
    return transfer_send(transfer, MESSAGE_END, bytes_of(NULL, 0), err);
}

static int upload(struct transfer *transfer, struct error *err)
{
    auto_json json_t *result = json_object();

    if (transfer_receive_fields(transfer, err) < 0 || call_reply(transfer->call, err) < 0 ||
        forward_upload(transfer, err) < 0 || receive_outcome(transfer, err) < 0)
        return error_pass(err);

    struct bytes totals = buffer_bytes(&transfer->message);
    if (!copy_number(result, "files_written", totals, FILE_FILES_WRITTEN, INT64_MAX) ||
        !copy_number(result, "bytes_written", totals, FILE_BYTES_WRITTEN, INT64_MAX))
        return transfer_malformed(err);
    return channel_reply(transfer->call->fd, result, err);
}

/* Opens the operation's stream, and lets carry_on do the rest. */
static int serve(struct link *link, struct call *call, uint16_t operation,
                 int (*carry_on)(struct transfer *, struct error *), struct error *err)
{
    auto_transfer struct transfer transfer = {.call = call};

    if (transfer_begin(&transfer, link, operation, err) < 0)
        return error_pass(err);
    return carry_on(&transfer, err);
}

static int serve_stat(void *link, struct call *call, struct error *err)
{
    return serve(link, call, LINK_FILE_STAT, receive_entry, err);
}

static int serve_list(void *link, struct call *call, struct error *err)
{
    return serve(link, call, LINK_FILE_LIST, receive_listing, err);
}

static int serve_mkdir(void *link, struct call *call, struct error *err)
{
    return serve(link, call, LINK_FILE_MKDIR, receive_outcome, err);
}

static int serve_remove(void *link, struct call *call, struct error *err)
{
    return serve(link, call, LINK_FILE_REMOVE, receive_outcome, err);
}

static int serve_rename(void *link, struct call *call, struct error *err)
{
    return serve(link, call, LINK_FILE_RENAME, receive_outcome, err);
}

static int serve_change(void *link, struct call *call, struct error *err)
{
    return serve(link, call, LINK_FILE_CHANGE, receive_outcome, err);
}

static int serve_read(void *link, struct call *call, struct error *err)
{
    return serve(link, call, LINK_FILE_READ, download, err);
}

static int serve_pack(void *link, struct call *call, struct error *err)
{
    return serve(link, call, LINK_FILE_PACK, download, err);
}

static int serve_write(void *link, struct call *call, struct error *err)
{
    return serve(link, call, LINK_FILE_WRITE, upload, err);
}

static int serve_create(void *link, struct call *call, struct error *err)
{
    return serve(link, call, LINK_FILE_CREATE, upload, err);
}

static int serve_unpack(void *link, struct call *call, struct error *err)
{
    return serve(link, call, LINK_FILE_UNPACK, upload, err);
}

static int relay_changes(struct transfer *transfer, struct error *err)
{
    static const char *const kinds[] = {"created", "modified", "removed", "renamed", "chmod"};

    if (transfer_receive_fields(transfer, err) < 0 || call_reply(transfer->call, err) < 0)
        return error_pass(err);
    while (transfer_receive_fields(transfer, err) >= 0) {
        struct bytes fields = buffer_bytes(&transfer->message), entry;
        uint64_t kind = fields_integer(fields, FILE_CHANGE, -1);
        auto_json json_t *change = json_object();

        if (kind >= COUNT_OF(kinds))
            return transfer_malformed(err);
        copy_text(change, "path", fields, FILE_CHANGED);
        json_object_set_new(change, "kind", json_string(kinds[kind]));
        if (fields_next(&fields, FILE_ENTRY, &entry))
            (void)json_object_set_new(change, "entry", parse_entry(entry));
        if (channel_send_json(transfer->call->fd, change, FOREVER, err) < 0)
            break;
    }
    return error_pass(err);
}

static int serve_watch(void *link, struct call *call, struct error *err)
{
    return serve(link, call, LINK_FILE_WATCH, relay_changes, err);
}

static int relay_export(struct transfer *transfer, struct error *err)
{
    if (transfer_receive_fields(transfer, err) < 0 || call_reply(transfer->call, err) < 0)
        return error_pass(err);
    return transfer_relay_data(transfer, INT64_MAX, err);
}

static int serve_export(void *link, struct call *call, struct error *err)
{
    return serve(link, call, LINK_BUILD_EXPORT, relay_export, err);
}

static int serve_mount(void *link, struct call *call, struct error *err)
{
    return serve(link, call, LINK_BUILD_MOUNT, transfer_receive_fields, err);
}

static int relay_both_ways(struct transfer *transfer, struct error *err)
{
    if (transfer_receive_fields(transfer, err) < 0 || call_reply(transfer->call, err) < 0 ||
        forward_upload(transfer, err) < 0)
        return error_pass(err);
    return transfer_relay_data(transfer, INT64_MAX, err);
}

static int serve_workspace(void *link, struct call *call, struct error *err)
{
    return serve(link, call, LINK_WORKSPACE, relay_both_ways, err);
}

const struct call_handler file_calls[] = {
    {CALL_FILE_STAT, serve_stat},
    {CALL_FILE_LIST, serve_list},
    {CALL_FILE_MKDIR, serve_mkdir},
    {CALL_FILE_REMOVE, serve_remove},
    {CALL_FILE_RENAME, serve_rename},
    {CALL_FILE_READ, serve_read},
    {CALL_FILE_PACK, serve_pack},
    {CALL_FILE_WRITE, serve_write},
    {CALL_FILE_UNPACK, serve_unpack},
    {CALL_FILE_EXPORT, serve_export},
    {CALL_FILE_MOUNT, serve_mount},
    {CALL_FILE_WATCH, serve_watch},
    {CALL_FILE_WORKSPACE, serve_workspace},
    {CALL_FILE_CHANGE, serve_change},
    {CALL_FILE_SYNC, serve_sync},
    {CALL_FILE_CREATE, serve_create},
    {0},
};
