#include "server/api/jobs.h"

#include <poll.h>

#include "protocol/reasons.h"
#include "server/api/gunzip.h"

#define GZIP_FIRST_BYTE 0x1f

static int check_client(void *context, enum job_news news, struct bytes text, struct error *err)
{
    const struct api_request *request = context;

    if (io_wait(http_client_fd(request->http), POLLRDHUP, 0) > 0)
        return error_refuse(err, ECONNRESET, REASON_BAD_REQUEST, "the client has left");
    return 0;
}

struct job job_for(struct api_request *request)
{
    const struct api_options *options = request->server->options;

    return (struct job){request->control,     &request->caller, options->config,
                        options->upstream_ca, check_client,     request};
}

struct spool {
    int fd;
    int64_t room;
};

static int store_piece(void *context, struct bytes piece, struct error *err)
{
    struct spool *spool = context;

    if ((spool->room -= (int64_t)piece.len) < 0)
        return error_refuse(err, EFBIG, REASON_BODY_TOO_LARGE,
                            "the files are over this server's max-image");

    int result = io_write_all(spool->fd, piece, FOREVER);
    return result < 0 ? error_set(err, result, "store the files") : 0;
}

int make_scratch_file(const struct api_options *options, struct error *err)
{
    int fd = openat(options->control_dir, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

    return fd < 0 ? error_set(err, errno, "store the files") : fd;
}

int request_spool_body(struct api_request *request, bool may_be_gzip, struct error *err)
{
    const struct api_options *options = request->server->options;
    auto_fd int fd = make_scratch_file(options, err);
    struct spool spool = {fd, options->config->max_image_mib * MIB};
    auto_gunzip struct gunzip gunzip = {0};

    for (struct bytes piece = {.len = 1}; piece.len; may_be_gzip = false) {
        if (fd < 0 || request_read_piece(request, &piece, err) < 0)
            return error_pass(err);
        if ((gunzip.has_begun || (may_be_gzip && piece.len && piece.ptr[0] == GZIP_FIRST_BYTE)
                 ? gunzip_feed(&gunzip, piece, store_piece, &spool, err)
                 : store_piece(&spool, piece, err)) < 0)
            return error_pass(err);
    }
    return take_fd(&fd);
}
