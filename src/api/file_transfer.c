#include "api/file_transfer.h"

#include <poll.h>

#include "control/review.h"
#include "wire/channel.h"

#define GUEST_TIMEOUT_MS (300 * 1000)
#define PIECE_LIMIT (256 * KIB)

int file_call_open(struct api_request *request, const char *call, json_t *arguments, json_t **ret,
                   struct error *err)
{
    if (*request->sandbox.text)
        return control_stream(request->control, &request->caller, request->sandbox.text, call,
                              arguments, ret, err);
    return control_snapshot_stream(request->control, &request->caller, request->object.text, call,
                                   arguments, ret, err);
}

/* The next piece, or false at the end. An error can take the place of any frame. */
static int receive_piece(int fd, struct buffer *piece, struct error *err)
{
    auto_json json_t *message = NULL;
    int type = channel_receive(fd, piece, GUEST_TIMEOUT_MS, err);

    if (type < 0)
        return error_pass(err);
    if (type != FRAME_JSON)
        return type == FRAME_DATA;
    if (json_parse(buffer_bytes(piece), &message, err) < 0 ||
        channel_unwrap(message, NULL, err) < 0)
        return error_pass(err);
    return error_say(err, EPROTO, "the keeper sent a reply in the middle of a file");
}

int file_download(struct api_request *request, const char *call, json_t *arguments,
                  const char *media_type, struct error *err)
{
    auto_fd int fd = file_call_open(request, call, arguments, NULL, err);

    return fd < 0 ? fd : file_relay(request, fd, media_type, err);
}

int file_relay(struct api_request *request, int fd, const char *media_type, struct error *err)
{
    auto_buffer struct buffer piece = {0};
    int more = receive_piece(fd, &piece, err);

    if (more < 0)
        return error_pass(err);
    /* A guest's file is never a page of this origin. Its size is no promise either: think of /proc,
     * or of a log that grows. */
    http_add_field(request->http, "X-Content-Type-Options", "nosniff");
    http_stream_begin(request->http, 200, media_type, HTTP_UNKNOWN_LENGTH);
    while (more) {
        if (http_stream_flush(request->http, buffer_bytes(&piece), err) < 0 ||
            (more = receive_piece(fd, &piece, err)) < 0)
            return error_pass(err);
    }
    return http_stream_end(request->http, err);
}

/* Once the keeper has refused, its reason is worth more than that of the failed send. */
static int send_frame(int fd, enum frame_type type, struct bytes payload, struct error *err)
{
    int sent = channel_send(fd, type, payload, GUEST_TIMEOUT_MS, err);

    if ((sent < 0 || type == FRAME_DATA) && io_wait(fd, POLLIN, 0) > 0)
        return channel_await(fd, NULL, GUEST_TIMEOUT_MS, err) < 0
                   ? error_pass(err)
                   : error_say(err, EPROTO, "the keeper replied before it had the whole file");
    return sent;
}

static int send_data(int fd, struct bytes data, struct error *err)
{
    struct bytes piece;

    while (data.len && bytes_take(&data, min_size(data.len, PIECE_LIMIT), &piece))
        if (send_frame(fd, FRAME_DATA, piece, err) < 0)
            return error_pass(err);
    return 0;
}

static int finish_upload(int fd, json_t **ret, struct error *err)
{
    if (send_frame(fd, FRAME_END, (struct bytes){0}, err) < 0)
        return error_pass(err);
    return channel_await(fd, ret, GUEST_TIMEOUT_MS, err);
}

int file_upload(struct api_request *request, const char *call, json_t *arguments, json_t **ret,
                struct error *err)
{
    auto_fd int fd = file_call_open(request, call, arguments, NULL, err);
    struct bytes piece = {0};

    if (fd < 0)
        return error_pass(err);
    do {
        if (request_read_piece(request, &piece, err) < 0 || send_data(fd, piece, err) < 0)
            return error_pass(err);
    } while (piece.len);
    return finish_upload(fd, ret, err);
}

int file_upload_bytes(struct api_request *request, json_t *arguments, struct bytes content,
                      json_t **ret, struct error *err)
{
    auto_fd int fd = file_call_open(request, "file.write", arguments, NULL, err);

    if (fd < 0 || send_data(fd, content, err) < 0)
        return error_pass(err);
    return finish_upload(fd, ret, err);
}
