#include "keeper/worker/files.h"

#include <poll.h>

#include "keeper/worker/file_messages.h"
#include "keeper/worker/transfer.h"
#include "protocol/link/build_ops.h"
#include "protocol/link/fields.h"
#include "protocol/link/file_ops.h"
#include "protocol/link/link.h"
#include "protocol/link/workspace_ops.h"

/* A file call in progress. */
struct file_call {
    struct transfer transfer;
    struct link *link;
    struct file_arguments arguments;
    enum file_durability durability;
    const char *notice; /* the node's, about a damaged snapshot; or NULL */
};

static int open_stream(struct file_call *file, uint16_t operation, struct error *err)
{
    struct call *call = file->transfer.call;
    auto_buffer struct buffer request = {0};
    struct call_target target = {0};
    struct file_notice notice = {0};

    if (call_decode(call, file_arguments_target(&file->arguments), err) < 0 ||
        call_decode(call, call_target_target(&target), err) < 0 ||
        call_decode(call, file_notice_target(&notice), err) < 0 ||
        file_encode_arguments(&file->arguments, &request, err) < 0)
        return error_pass(err);
    file->notice = notice.notice;
    /* A build's VM never outlives a crash. The caller of a batch ends it with file.sync. */
    file->durability = *target.build_vm.text     ? FILE_MAY_BE_LOST
                       : file->arguments.batched ? FILE_WHOLE_OR_LOST
                                                 : FILE_KEPT;
    fields_add_integer(&request, FILE_DURABILITY, file->durability);
    return link_open(file->link, operation, buffer_bytes(&request), &file->transfer.stream, err);
}

static int serve_sync(void *link, struct call *call, struct error *err)
{
    auto_transfer struct transfer transfer = {.call = call};

    if (link_open(link, LINK_SYNC, bytes_of(NULL, 0), &transfer.stream, err) < 0)
        return error_pass(err);
    return transfer_receive_fields(&transfer, err);
}

static int receive_nothing(struct file_call *file, struct error *err)
{
    return transfer_receive_fields(&file->transfer, err);
}

/* Takes the guest's last answer about a change, and syncs the change if the guest has not. */
static int receive_outcome(struct file_call *file, struct error *err)
{
    if (transfer_receive_fields(&file->transfer, err) < 0)
        return error_pass(err);
    if (file->durability != FILE_KEPT ||
        fields_integer(buffer_bytes(&file->transfer.message), FILE_SYNCED, false))
        return 0;
    return serve_sync(file->link, file->transfer.call, err);
}

static int receive_entry(struct file_call *file, struct error *err)
{
    struct call *call = file->transfer.call;
    struct file_entry_reply reply = {.notice = file->notice};
    struct bytes fields;

    if (transfer_receive_fields(&file->transfer, err) < 0)
        return error_pass(err);

    struct bytes answer = buffer_bytes(&file->transfer.message);
    if (!fields_next(&answer, FILE_ENTRY, &fields) ||
        !file_decode_entry(fields, &call->arena, &reply.entry))
        return transfer_malformed(err);
    call_set_result(call, file_entry_reply_message(&reply));
    return 0;
}

static int receive_listing(struct file_call *file, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct file_listing listing = {.notice = file->notice};
    size_t total = 0;
    int type;

    while ((type = transfer_receive(&file->transfer, err)) == MESSAGE_FIELDS) {
        struct bytes rest = buffer_bytes(&file->transfer.message), fields;

        total += rest.len;
        if (!rest.len || total > FILE_LIST_BYTES_LIMIT)
            return transfer_malformed(err);
        listing.truncated = fields_integer(rest, FILE_TRUNCATED, 0);
        while (fields_next(&rest, FILE_ENTRY, &fields)) {
            struct file_entry entry = {0};

            if (listing.entries.count == FILE_LIST_LIMIT ||
                !file_decode_entry(fields, &arena, &entry))
                return transfer_malformed(err);
            LIST_ADD(&arena, &listing.entries, entry);
        }
    }
    if (type != MESSAGE_END)
        return type < 0 ? type : transfer_malformed(err);
    call_set_result(file->transfer.call, file_listing_message(&listing));
    return 0;
}

static int download(struct file_call *file, struct error *err)
{
    if (receive_entry(file, err) < 0 || call_reply(file->transfer.call, err) < 0)
        return error_pass(err);
    return transfer_relay_data(&file->transfer, integer_or(file->arguments.length, INT64_MAX), err);
}

/* The guest has nothing to say before the end of an upload, unless it fails. */
static int receive_from_caller(struct transfer *transfer, struct buffer *frame, struct error *err)
{
    while (io_wait(transfer->call->fd, POLLIN, deadline_after(TRANSFER_CHECK_MS)) == -ETIMEDOUT) {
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

/* Replies to the caller once the guest has accepted the operation. */
static int relay_acceptance(struct file_call *file, struct error *err)
{
    if (transfer_receive_fields(&file->transfer, err) < 0)
        return error_pass(err);
    return call_reply(file->transfer.call, err);
}

static int upload(struct file_call *file, struct error *err)
{
    struct file_totals totals = {0};

    if (relay_acceptance(file, err) < 0 || forward_upload(&file->transfer, err) < 0 ||
        receive_outcome(file, err) < 0)
        return error_pass(err);
    if (!file_decode_totals(buffer_bytes(&file->transfer.message), &totals))
        return transfer_malformed(err);
    return channel_send_reply(file->transfer.call->fd, file_totals_message(&totals), err);
}

static int relay_events(struct file_call *file, struct error *err)
{
    if (relay_acceptance(file, err) < 0)
        return error_pass(err);
    while (transfer_receive_fields(&file->transfer, err) >= 0) {
        auto_arena struct arena arena = {0};
        struct file_event event = {0};

        if (!file_decode_event(buffer_bytes(&file->transfer.message), &arena, &event))
            return transfer_malformed(err);
        if (channel_send_message(file->transfer.call->fd, file_event_message(&event), FOREVER,
                                 err) < 0)
            break;
    }
    return error_pass(err);
}

static int relay_export(struct file_call *file, struct error *err)
{
    if (relay_acceptance(file, err) < 0)
        return error_pass(err);
    return transfer_relay_data(&file->transfer, INT64_MAX, err);
}

static int relay_both_ways(struct file_call *file, struct error *err)
{
    if (relay_acceptance(file, err) < 0 || forward_upload(&file->transfer, err) < 0)
        return error_pass(err);
    return transfer_relay_data(&file->transfer, INT64_MAX, err);
}

/* Opens the operation's stream, and lets carry_on do the rest. */
static int serve(struct link *link, struct call *call, uint16_t operation,
                 int (*carry_on)(struct file_call *, struct error *), struct error *err)
{
    struct file_call file = {{call}, link};
    int result = open_stream(&file, operation, err) < 0 ? error_pass(err) : carry_on(&file, err);

    transfer_end(&file.transfer);
    return result;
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

static int serve_watch(void *link, struct call *call, struct error *err)
{
    return serve(link, call, LINK_FILE_WATCH, relay_events, err);
}

static int serve_export(void *link, struct call *call, struct error *err)
{
    return serve(link, call, LINK_BUILD_EXPORT, relay_export, err);
}

static int serve_mount(void *link, struct call *call, struct error *err)
{
    return serve(link, call, LINK_BUILD_MOUNT, receive_nothing, err);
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
