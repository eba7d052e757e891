#include "server/api/file_transfer.h"

#include "server/control/resources/diff.h"

#define GUEST_TIMEOUT_MS (300 * 1000)
#define PIECE_LIMIT (256 * KIB)

/* Any reply from a damaged snapshot may have a notice, which the client gets as a header. */
int file_call_open_on_disk(struct api_request *request, struct rpc rpc, struct error *err)
{
    struct diff_side side = *request->sandbox.text
                                ? (struct diff_side){SIDE_SANDBOX, request->sandbox.text}
                                : (struct diff_side){SIDE_SNAPSHOT, request->object.text};
    auto_arena struct arena arena = {0};
    struct file_notice damage = {0};
    struct opaque reply = {0};
    struct rpc as_text = rpc;

    as_text.reply = opaque_target(&reply);
    as_text.arena = &arena;

    auto_fd int fd = control_disk_stream(request->control, &request->caller, side, as_text, err);
    if (fd < 0 || file_notice_decode(bytes_of_text(reply.json), &arena, &damage, err) < 0 ||
        channel_decode_message(bytes_of_text(reply.json), rpc.arena, rpc.reply, err) < 0)
        return error_pass(err);
    if (damage.notice && *damage.notice)
        http_add_field(request->http, "X-Berth-Notice", damage.notice);
    return take_fd(&fd);
}

int file_call_open(struct api_request *request, struct rpc rpc, struct error *err)
{
    if (!*request->sandbox.text)
        return file_call_open_on_disk(request, rpc, err);
    return control_stream(request->control, &request->caller, request->sandbox.text, rpc, err);
}

int file_call(struct api_request *request, struct rpc rpc, struct error *err)
{
    auto_fd int fd = file_call_open(request, rpc, err);

    return fd < 0 ? fd : 0;
}

int file_end_batch(struct api_request *request, int result, struct error *err)
{
    struct error failure;

    /* A keeper of an earlier release has no such call, and syncs no other write either. */
    if (control_call(request->control, &request->caller, request->sandbox.text,
                     rpc_file_sync(NULL, NULL, NULL), &failure) >= 0 ||
        failure.code == ENOSYS || result < 0)
        return result;
    *err = failure;
    return error_pass(err);
}

int file_download(struct api_request *request, struct rpc rpc, const char *media_type,
                  struct error *err)
{
    auto_fd int fd = file_call_open(request, rpc, err);

    return fd < 0 ? fd : file_relay(request, fd, media_type, err);
}

int file_relay(struct api_request *request, int fd, const char *media_type, struct error *err)
{
    auto_buffer struct buffer piece = {0};
    int more = channel_download(fd, &piece, GUEST_TIMEOUT_MS, err);

    if (more < 0)
        return error_pass(err);
    /* A browser must not run a guest's file as a page of this origin. The length is left open,
     * since a file in /proc or a growing log does not have the size that it reports. */
    http_add_field(request->http, "X-Content-Type-Options", "nosniff");
    http_stream_begin(request->http, 200, media_type, HTTP_UNKNOWN_LENGTH);
    while (more) {
        if (http_stream_flush(request->http, buffer_bytes(&piece), err) < 0 ||
            (more = channel_download(fd, &piece, GUEST_TIMEOUT_MS, err)) < 0)
            return error_pass(err);
    }
    return http_stream_end(request->http, err);
}

int file_send_data(int fd, struct bytes data, struct error *err)
{
    struct bytes piece;

    while (data.len && bytes_take(&data, min_size(data.len, PIECE_LIMIT), &piece))
        if (channel_upload(fd, FRAME_DATA, piece, GUEST_TIMEOUT_MS, err) < 0)
            return error_pass(err);
    return 0;
}

int file_finish_upload(int fd, struct file_totals *ret, struct error *err)
{
    if (channel_upload(fd, FRAME_END, (struct bytes){0}, GUEST_TIMEOUT_MS, err) < 0)
        return error_pass(err);
    return channel_await_reply(fd, NULL, file_totals_target(ret), GUEST_TIMEOUT_MS, err);
}

static int send_body(struct api_request *request, int fd, struct error *err)
{
    struct bytes piece = {0};

    do {
        if (request_read_piece(request, &piece, err) < 0 || file_send_data(fd, piece, err) < 0)
            return error_pass(err);
    } while (piece.len);
    return 0;
}

int file_upload(struct api_request *request, struct rpc rpc, struct file_totals *ret,
                struct error *err)
{
    auto_fd int fd = file_call_open(request, rpc, err);

    if (fd < 0 || send_body(request, fd, err) < 0)
        return error_pass(err);
    return file_finish_upload(fd, ret, err);
}

int file_exchange(struct api_request *request, int fd, const char *media_type, struct error *err)
{
    if (send_body(request, fd, err) < 0 ||
        channel_upload(fd, FRAME_END, (struct bytes){0}, GUEST_TIMEOUT_MS, err) < 0)
        return error_pass(err);
    return file_relay(request, fd, media_type, err);
}

int file_upload_bytes(struct api_request *request, const struct file_arguments *arguments,
                      struct bytes content, struct file_totals *ret, struct error *err)
{
    auto_fd int fd = file_call_open(request, rpc_file_write(arguments, NULL, NULL), err);

    if (fd < 0 || file_send_data(fd, content, err) < 0)
        return error_pass(err);
    return file_finish_upload(fd, ret, err);
}
