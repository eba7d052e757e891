#include "server/api/e2b/envd_watch.h"

#include "protocol/e2b/loose_body.h"
#include "server/api/e2b/connect.h"
#include "server/api/e2b/envd_guest.h"
#include "server/api/file_transfer.h"

#define FRAME_TIMEOUT_MS 5000

static struct file_arguments watch_arguments(struct api_request *request)
{
    struct envd_path_body body = {0};

    loose_body_read(request->body, &request->arena, envd_path_body_target(&body));

    struct file_arguments arguments = envd_file_arguments(request, body.path);
    arguments.recursive = body.recursive;
    arguments.detailed = body.include_entry;
    return arguments;
}

/* Returns 1 with an event, or 0 at the end of a poll. */
static int receive_event(int fd, struct arena *arena, struct envd_file_event *ret,
                         struct error *err)
{
    static const char *const types[] = {[FILE_EVENT_CREATED] = "EVENT_TYPE_CREATE",
                                        [FILE_EVENT_MODIFIED] = "EVENT_TYPE_WRITE",
                                        [FILE_EVENT_REMOVED] = "EVENT_TYPE_REMOVE",
                                        [FILE_EVENT_RENAMED] = "EVENT_TYPE_RENAME",
                                        [FILE_EVENT_CHMOD] = "EVENT_TYPE_CHMOD"};
    struct file_event change = {0};
    struct envd_entry *entry = NULL;

    if (channel_receive_message(fd, arena, file_event_target(&change), FRAME_TIMEOUT_MS, err) < 0)
        return error_pass(err);
    if (change.kind == FILE_EVENT_NONE)
        return 0;
    if (change.entry) {
        entry = ARENA_NEW(arena, struct envd_entry);
        *entry = envd_view_entry(change.entry, arena);
    }
    *ret = (struct envd_file_event){change.path, types[change.kind], entry};
    return 1;
}

int envd_watch(struct api_request *request, struct error *err)
{
    const struct empty nothing = {0};
    const struct envd_watch_frame start = {.start = &nothing}, keepalive = {.keepalive = &nothing};
    struct file_arguments arguments = watch_arguments(request);
    auto_fd int fd = file_call_open(request, rpc_file_watch(&arguments, NULL, NULL), err);
    struct error failure;

    if (fd < 0 || connect_send(request, envd_watch_frame_message(&start), err) < 0)
        return error_pass(err);
    while (connect_await(request, fd, envd_watch_frame_message(&keepalive), err)) {
        auto_arena struct arena arena = {0};
        struct envd_file_event event = {0};
        struct envd_watch_frame frame = {.filesystem = &event};
        int count = receive_event(fd, &arena, &event, &failure);

        if (count < 0)
            return connect_end(request, &failure, err);
        if (count && connect_send(request, envd_watch_frame_message(&frame), err) < 0)
            break;
    }
    return 0;
}

int envd_create_watcher(struct api_request *request, struct error *err)
{
    struct file_arguments arguments = watch_arguments(request);
    struct watcher_ref opened = {0};

    if (file_call(request, rpc_watcher_open(&arguments, &request->arena, &opened), err) < 0)
        return error_pass(err);
    return reply_message(request, 200,
                         envd_watcher_message(&(struct envd_watcher){opened.watcher}));
}

int envd_poll_watcher(struct api_request *request, struct error *err)
{
    struct arena *arena = &request->arena;
    struct envd_watcher body = {0};
    struct envd_watcher_events reply = {0};

    loose_body_read(request->body, arena, envd_watcher_target(&body));

    struct watcher_ref watcher = {body.watcher_id};
    if (request->route->variant)
        return file_call(request, rpc_watcher_close(&watcher, NULL, NULL), err) < 0
                   ? error_pass(err)
                   : reply_message(request, 200, empty_message(&(struct empty){0}));

    auto_fd int fd = file_call_open(request, rpc_watcher_poll(&watcher, NULL, NULL), err);
    int more = fd < 0 ? fd : 1;
    for (struct envd_file_event event = {0};
         more > 0 && (more = receive_event(fd, arena, &event, err)) > 0;)
        LIST_ADD(arena, &reply.events, event);
    /* The events that came before a failure are given, since the node has let go of them. */
    if (more < 0 && !reply.events.count)
        return error_pass(err);
    return reply_message(request, 200, envd_watcher_events_message(&reply));
}
