/* Holds a file.watch for a client that polls, so that any server can take the next poll. */
#include <poll.h>

#include "lib/base/share.h"
#include "lib/base/thread.h"
#include "lib/base/unix_socket.h"
#include "node/calls.h"
#include "protocol/reasons.h"

#define WATCHER_LIMIT 1024
#define PROJECT_NAME_SIZE 64
#define ABANDONED_MS (3600 * 1000)
#define CHANGES_IN_REPLY 10000
#define OPEN_TIMEOUT_MS (10 * 60 * 1000)
#define FRAME_TIMEOUT_MS 5000
/* For changes that a call has just made, which may still be on their way. */
#define SETTLE_MS 50

/* Its changes wait in the connection, and beyond that in the guest. */
struct file_watcher {
    struct uuid id; /* empty for a free place */
    struct uuid sandbox;
    char project[PROJECT_NAME_SIZE];
    int fd;
    int64_t used_at_ms;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct file_watcher watchers[WATCHER_LIMIT];

static void end_watcher(struct file_watcher *watcher)
{
    if (*watcher->id.text)
        close_fd(&watcher->fd);
    *watcher = (struct file_watcher){0};
}

/* One that was only out for a poll needs no share. */
static bool keep(struct file_watcher watcher, bool is_new)
{
    struct file_watcher *vacant = NULL;
    int own = 0, total = 0;

    scoped_lock(&lock);
    for (struct file_watcher *place = watchers; place < watchers + WATCHER_LIMIT; place++) {
        if (is_new && *place->id.text &&
            (place->used_at_ms < clock_wall_ms() - ABANDONED_MS || io_wait(place->fd, 0, 0) > 0))
            end_watcher(place);
        vacant = *place->id.text ? vacant : place;
        total += *place->id.text != '\0';
        own += *place->id.text && text_equal(place->project, watcher.project);
    }
    if (!vacant || (is_new && !share_admits(own, total, WATCHER_LIMIT)))
        return false;
    *vacant = watcher;
    return true;
}

static int open_watcher(void *node, struct call *call, struct error *err)
{
    auto_json json_t *request = json_copy(call->request);
    struct file_watcher watcher = {uuid_new()};
    int ends[2];

    if (request_id(request, "sandbox", &watcher.sandbox, err) < 0 || unix_pair(ends, err) < 0)
        return error_pass(err);
    auto_fd int fd = watcher.fd = ends[0];

    json_object_set_new(request, "call", json_string("file.watch"));
    int result = forward_call(node, &(struct call){.fd = ends[1], .request = request}, err);
    close_fd(&ends[1]);
    if (result < 0 || channel_await(fd, NULL, OPEN_TIMEOUT_MS, err) < 0)
        return error_pass(err);
    watcher.used_at_ms = clock_wall_ms();
    text_set(watcher.project, sizeof(watcher.project), json_get_text(request, "project", ""));
    if (!keep(watcher, true))
        return error_refuse(err, EAGAIN, REASON_TOO_MANY,
                            "the project has its share of the host's %d watchers; stop some",
                            WATCHER_LIMIT);
    (void)take_fd(&fd);
    call->result = json_pack("{ss}", "watcher", watcher.id.text);
    return 0;
}

/* Takes it out of the table, so that nobody else reads it meanwhile. */
static int take_watcher(const json_t *request, struct file_watcher *ret, struct error *err)
{
    scoped_lock(&lock);

    for (struct file_watcher *place = watchers; place < watchers + WATCHER_LIMIT; place++) {
        if (*place->id.text &&
            text_equal(place->sandbox.text, json_get_text(request, "sandbox", NULL)) &&
            text_equal(place->id.text, json_get_text(request, "watcher", NULL))) {
            *ret = *place;
            *place = (struct file_watcher){0};
            return 0;
        }
    }
    return error_refuse(err, ENOENT, REASON_SESSION_NOT_FOUND,
                        "there is no such watcher; a pause or a restart ends them");
}

static int pass_changes(int from, int to, struct error *err)
{
    auto_buffer struct buffer frame = {0};
    int64_t settled = deadline_after(SETTLE_MS);

    for (int count = 0; count < CHANGES_IN_REPLY && io_wait(from, POLLIN, settled) > 0; count++) {
        if (channel_receive(from, &frame, FRAME_TIMEOUT_MS, err) < 0 ||
            channel_send(to, FRAME_JSON, buffer_bytes(&frame), FRAME_TIMEOUT_MS, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int poll_watcher(void *node, struct call *call, struct error *err)
{
    auto_json json_t *end = json_object();
    struct file_watcher watcher;

    if (take_watcher(call->request, &watcher, err) < 0)
        return error_pass(err);

    bool failed = call_reply(call, err) < 0 || pass_changes(watcher.fd, call->fd, err) < 0;
    watcher.used_at_ms = clock_wall_ms();
    if (failed || !keep(watcher, false))
        close_fd(&watcher.fd);
    return failed ? error_pass(err) : channel_send_json(call->fd, end, FRAME_TIMEOUT_MS, err);
}

static int close_watcher(void *node, struct call *call, struct error *err)
{
    struct file_watcher watcher;

    if (take_watcher(call->request, &watcher, err) < 0)
        return error_pass(err);
    end_watcher(&watcher);
    return 0;
}

const struct call_handler file_watcher_calls[] = {
    {CALL_WATCHER_OPEN, open_watcher},
    {CALL_WATCHER_POLL, poll_watcher},
    {CALL_WATCHER_CLOSE, close_watcher},
    {0},
};
