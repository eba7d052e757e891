#include "api/jobs.h"

#include <poll.h>

static int check_client(void *context, enum job_news news, struct bytes text, struct error *err)
{
    const struct api_request *request = context;

    if (io_wait(http_client_fd(request->http), POLLRDHUP, 0) > 0)
        return error_refuse(err, ECONNRESET, "bad_request", "the client has left");
    return 0;
}

struct job job_for(struct api_request *request)
{
    const struct api_options *options = request->server->options;

    return (struct job){request->control,     &request->caller, options->config,
                        options->upstream_ca, check_client,     request};
}

int request_spool_body(struct api_request *request, struct error *err)
{
    const struct api_options *options = request->server->options;
    auto_fd int fd = openat(options->control_dir, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    int64_t limit = options->config->max_image_mib * MIB, size = 0;
    int result = fd < 0 ? -errno : 0;

    for (struct bytes piece = {.len = 1}; result == 0 && piece.len;) {
        if (request->http->head->body_length > limit || size > limit)
            return error_refuse(err, EFBIG, "body_too_large",
                                "the files are over this server's max-image of %lld MiB",
                                (long long)options->config->max_image_mib);
        if (request_read_piece(request, &piece, err) < 0)
            return error_pass(err);
        size += (int64_t)piece.len;
        result = io_write_all(fd, piece, FOREVER);
    }
    return result < 0 ? error_set(err, result, "store the files") : take_fd(&fd);
}
