#include "api/audit.h"

#include <stdio.h>

#include "api/router.h"
#include "base/io.h"
#include "base/log.h"
#include "base/thread.h"

#define FILE_LIMIT (32 * MIB)
#define PATH_LIMIT 256

/* Strangers have a file of their own, so that they cannot push out what members did. */
struct ledger {
    const char *name, *older;
    int fd;
    bool has_complained;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ledger members = {"audit.log", "audit.log.1", -1},
                     strangers = {"refused.log", "refused.log.1", -1};

static void append(struct ledger *ledger, int dir, struct bytes line)
{
    scoped_lock(&lock);
    if (ledger->fd >= 0 && lseek(ledger->fd, 0, SEEK_END) > FILE_LIMIT &&
        renameat(dir, ledger->name, dir, ledger->older) == 0)
        close_fd(&ledger->fd);
    if (ledger->fd < 0)
        ledger->fd = openat(dir, ledger->name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

    bool failed = io_write_all(ledger->fd, line, 0) < 0;
    if (failed && !ledger->has_complained)
        log_error("%s cannot be written, so requests go unrecorded", ledger->name);
    ledger->has_complained = failed;
}

void audit_record(const struct api_request *request)
{
    const struct route *route = request->route;
    const struct caller *caller = &request->caller;
    int status = request->http->status;
    auto_buffer struct buffer line = {0};
    char now[TIMESTAMP_SIZE];

    /* A "*" route's path is the guest's, and may hold anything. */
    if (!route || text_equal(route->method, "*") ||
        (status != 401 && status != 403 &&
         ((text_equal(route->method, "GET") && status != 101) || route->rights & ONLY_READS)))
        return;
    clock_format(clock_wall_ms(), now);

    auto_json json_t *entry = json_pack(
        "{si ss ss ss* ss* ss so ss* si}", "format", 1, "time", now, "request_id", request->id,
        "project", *caller->project ? caller->project : NULL, "token",
        caller->is_operator   ? "operator"
        : *caller->token.text ? caller->token.text
                              : NULL,
        "method", route->method, "path",
        json_from_bytes(bytes_of(request->path, strnlen(request->path, PATH_LIMIT))), "sandbox",
        *request->sandbox.text ? request->sandbox.text : NULL, "status", status);
    json_append_to(&line, entry);
    buffer_append(&line, bytes_of_text("\n"));
    append(status == 401 ? &strangers : &members, request->server->options->control_dir,
           buffer_bytes(&line));
}
