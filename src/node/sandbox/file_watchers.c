/* A file watcher is a file.watch that the node holds open for a client that polls. So any replica
 * can serve the next poll. */
#include <poll.h>

#include "lib/base/share.h"
#include "lib/base/unix_socket.h"
#include "node/handlers.h"
#include "node/sandbox/forward.h"
#include "node/sandbox/sandbox.h"
#include "protocol/guest_calls/file.h"

#define WATCHER_LIMIT 1024
#define PROJECT_NAME_SIZE 64
#define ABANDONED_MS (3600 * 1000)
#define CHANGES_IN_REPLY 10000
#define OPEN_TIMEOUT_MS (10 * 60 * 1000)
#define FRAME_TIMEOUT_MS 5000
/* How long a poll waits for changes that a call has just made, which may still be on their way. */
#define SETTLE_MS 50

/* Between polls its changes wait in the connection, and once that is full in the guest. */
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

/* Puts a watcher in the table. Only a new one is checked against its project's share. */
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
    struct call_target target = {0};
    struct file_arguments arguments = {0};
    int ends[2];

    if (call_decode(call, call_target_target(&target), err) < 0 ||
        call_decode(call, file_arguments_target(&arguments), err) < 0 ||
        require_id(&target.sandbox, "sandbox", err) < 0 || unix_pair(ends, err) < 0)
        return error_pass(err);

    auto_fd int fd = ends[0];
    struct rpc rpc = rpc_with(rpc_file_watch(&arguments, NULL, NULL), call_target_message(&target));
    auto_call struct call watch = call_of_rpc(ends[1], rpc);
    int result = forward_call(node, &watch, err);
    close_fd(&ends[1]);
    if (result < 0 || rpc_await(fd, rpc, OPEN_TIMEOUT_MS, err) < 0)
        return error_pass(err);

    struct file_watcher watcher = {uuid_new(), target.sandbox, .fd = fd,
                                   .used_at_ms = clock_wall_ms()};
    text_set(watcher.project, sizeof(watcher.project), target.project ? target.project : "");
    if (!keep(watcher, true))
        return error_refuse(err, EAGAIN, REASON_TOO_MANY,
                            "the project has its share of the host's %d watchers; stop some",
                            WATCHER_LIMIT);
    (void)take_fd(&fd);
    call_set_result(call, watcher_ref_message(&(struct watcher_ref){watcher.id.text}));
    return 0;
}

/* Takes it out of the table, so that nobody else reads it meanwhile. */
static int take_watcher(struct call *call, struct file_watcher *ret, struct error *err)
{
    struct call_target target = {0};
    struct watcher_ref request = {0};

    if (call_decode(call, call_target_target(&target), err) < 0 ||
        call_decode(call, watcher_ref_target(&request), err) < 0)
        return error_pass(err);

    scoped_lock(&lock);
    for (struct file_watcher *place = watchers; place < watchers + WATCHER_LIMIT; place++) {
        if (*place->id.text && text_equal(place->sandbox.text, target.sandbox.text) &&
            text_equal(place->id.text, request.watcher)) {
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
    struct file_watcher watcher;

    if (take_watcher(call, &watcher, err) < 0)
        return error_pass(err);

    bool failed = call_reply(call, err) < 0 || pass_changes(watcher.fd, call->fd, err) < 0;
    watcher.used_at_ms = clock_wall_ms();
    if (failed || !keep(watcher, false))
        close_fd(&watcher.fd);
    return failed ? error_pass(err)
                  : channel_send_message(call->fd, NO_MESSAGE, FRAME_TIMEOUT_MS, err);
}

static int close_watcher(void *node, struct call *call, struct error *err)
{
    struct file_watcher watcher;

    if (take_watcher(call, &watcher, err) < 0)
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
