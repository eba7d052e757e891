#include "server/api/audit.h"

#include <stdio.h>

#include "lib/base/io.h"
#include "lib/base/log.h"
#include "lib/base/thread.h"
#include "protocol/api/audit.h"
#include "server/api/router.h"

#define FILE_LIMIT (32 * MIB)
#define SHOWN_PATH_LIMIT 256

/* Requests without a valid token have a file of their own, so that a flood of them cannot push
 * the others out of the log. */
struct audit_file {
    const char *name, *older;
    int fd;
    bool has_complained;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct audit_file authorized_log = {"audit.log", "audit.log.1", -1},
                         refused_log = {"refused.log", "refused.log.1", -1};

static void append(struct audit_file *audit_file, int dir, struct bytes line)
{
    scoped_lock(&lock);
    if (audit_file->fd >= 0 && lseek(audit_file->fd, 0, SEEK_END) > FILE_LIMIT &&
        renameat(dir, audit_file->name, dir, audit_file->older) == 0)
        close_fd(&audit_file->fd);
    if (audit_file->fd < 0)
        audit_file->fd =
            openat(dir, audit_file->name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

    bool failed = io_write_all(audit_file->fd, line, 0) < 0;
    if (failed && !audit_file->has_complained)
        log_error("%s cannot be written, so requests go unrecorded", audit_file->name);
    audit_file->has_complained = failed;
}

static void write_line(const struct api_request *request, const char *cut_reason)
{
    const struct route *route = request->route;
    const struct caller *caller = &request->caller;
    const char *token = caller->credential.token.text;
    const char *sandbox =
        *request->sandbox.text ? request->sandbox.text : request->session.sandbox.text;
    /* The path to a port is the guest's, and may hold anything. */
    const char *path = !route                           ? ""
                       : text_equal(route->method, "*") ? route->pattern
                                                        : request->path;
    int port = request->session.port ? request->session.port : route ? 0 : request->port;
    auto_buffer struct buffer line = {0};
    auto_free char *shown_path = bytes_to_text(bytes_of(path, strnlen(path, SHOWN_PATH_LIMIT)));
    struct audit_line entry = {.time_ms = clock_wall_ms(),
                               .request_id = request->id,
                               .project = caller->project,
                               .token = token,
                               .method = route ? route->method : "*",
                               .path = shown_path,
                               .sandbox = sandbox,
                               .port = port,
                               .status = request->http->status,
                               .cut = cut_reason};

    audit_line_encode(&entry, &line);
    buffer_append(&line, bytes_of_text("\n"));
    bool is_authorized = request->http->status != 401 && (request->authorized || *token);
    append(is_authorized ? &authorized_log : &refused_log, request->server->options->control_dir,
           buffer_bytes(&line));
}

static bool is_due(const struct api_request *request)
{
    const struct route *route = request->route;
    const struct http_exchange *http = request->http;

    if (!route || route->access == ACCESS_PUBLIC || text_equal(route->method, "*"))
        return false;
    return http->status == 401 || http->status == 403 || http->status == 101 || http->chunked ||
           !(text_equal(route->method, "GET") || route->rights & ONLY_READS);
}

void audit_record(struct api_request *request)
{
    if (!request->is_audited && is_due(request))
        write_line(request, NULL);
    request->is_audited = true;
}

void audit_record_cut(const struct api_request *request, const char *reason)
{
    write_line(request, reason);
}
