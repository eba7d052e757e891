/* Changes in a folder: as a stream, or held here for a client that polls. */
#include <poll.h>

#include "api/e2b/envd.h"
#include "api/file_transfer.h"
#include "base/thread.h"
#include "wire/channel.h"

#define WATCHER_LIMIT 512
#define ABANDONED_MS (3600 * 1000)
#define EVENTS_IN_REPLY 10000
#define FRAME_TIMEOUT_MS 5000
/* For changes that a call has just made, which may still be on their way. */
#define SETTLE_MS 50

/* Its changes wait in the connection, and beyond that in the guest. */
struct watcher {
    struct uuid id; /* empty for a free place */
    struct uuid sandbox;
    int fd;
    int64_t used_at_ms;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct watcher watchers[WATCHER_LIMIT];

static int open_watch(struct api_request *request, struct error *err)
{
    auto_json json_t *arguments =
        envd_file_arguments(request, json_get_text(request->body, "path", NULL));

    json_object_update_new(arguments,
                           json_pack("{sb sb}", "recursive",
                                     json_get_flag(request->body, "recursive", false), "detailed",
                                     json_get_flag(request->body, "includeEntry", false)));
    return file_call_open(request, "file.watch", arguments, NULL, err);
}

static int receive_event(int fd, json_t **ret, struct error *err)
{
    static const char *const types[][2] = {{"created", "CREATE"},
                                           {"modified", "WRITE"},
                                           {"removed", "REMOVE"},
                                           {"renamed", "RENAME"},
                                           {"chmod", "CHMOD"}};
    auto_json json_t *change = NULL;
    size_t index = 0;

    if (channel_receive_json(fd, &change, FRAME_TIMEOUT_MS, err) < 0 ||
        (json_object_get(change, "error") && channel_unwrap(change, NULL, err) < 0))
        return error_pass(err);
    while (index + 1 < COUNT_OF(types) &&
           !text_equal(json_get_text(change, "kind", NULL), types[index][0]))
        index++;

    const json_t *entry = json_object_get(change, "entry");
    *ret =
        json_pack("{ss ss+ so*}", "name", json_get_text(change, "path", ""), "type", "EVENT_TYPE_",
                  types[index][1], "entry", entry ? envd_view_entry(entry) : NULL);
    return 0;
}

int envd_watch(struct api_request *request, struct error *err)
{
    auto_json json_t *keepalive = json_pack("{s{}}", "keepalive");
    auto_fd int fd = open_watch(request, err);
    struct error failure;

    if (fd < 0 || connect_send(request, json_pack("{s{}}", "start"), err) < 0)
        return error_pass(err);
    while (connect_await(request, fd, keepalive, err)) {
        json_t *event = NULL;

        if (receive_event(fd, &event, &failure) < 0)
            return connect_end(request, &failure, err);
        if (connect_send(request, json_pack("{so}", "filesystem", event), err) < 0)
            break;
    }
    return 0;
}

static void end_watcher(struct watcher *watcher)
{
    if (*watcher->id.text)
        close_fd(&watcher->fd);
    *watcher = (struct watcher){0};
}

void envd_end_watchers(void)
{
    scoped_lock(&lock);
    for (size_t i = 0; i < WATCHER_LIMIT; i++)
        end_watcher(&watchers[i]);
}

static bool keep(struct watcher watcher)
{
    scoped_lock(&lock);

    for (struct watcher *place = watchers; place < watchers + WATCHER_LIMIT; place++) {
        if (!*place->id.text || place->used_at_ms < clock_wall_ms() - ABANDONED_MS ||
            io_wait(place->fd, 0, 0) > 0) {
            end_watcher(place);
            *place = watcher;
            return true;
        }
    }
    return false;
}

int envd_create_watcher(struct api_request *request, struct error *err)
{
    auto_fd int fd = open_watch(request, err);
    struct uuid id = uuid_new();

    if (fd < 0)
        return error_pass(err);
    if (!keep((struct watcher){id, request->sandbox, fd, clock_wall_ms()}))
        return error_refuse(err, EAGAIN, "too_many", "the server has %d watchers; stop some",
                            WATCHER_LIMIT);
    (void)take_fd(&fd);
    return reply_json(request, 200, json_pack("{ss}", "watcherId", id.text));
}

/* Takes it out of the table, so that nobody else reads it meanwhile. */
static bool take_watcher(const struct api_request *request, struct watcher *ret)
{
    scoped_lock(&lock);

    for (struct watcher *place = watchers; place < watchers + WATCHER_LIMIT; place++) {
        if (text_equal(place->sandbox.text, request->sandbox.text) &&
            text_equal(place->id.text, json_get_text(request->body, "watcherId", NULL))) {
            *ret = *place;
            *place = (struct watcher){0};
            return true;
        }
    }
    return false;
}

int envd_poll_watcher(struct api_request *request, struct error *err)
{
    auto_json json_t *events = json_array();
    bool removes = request->route->variant;
    struct watcher watcher;
    int result = 0;

    if (!take_watcher(request, &watcher))
        return error_refuse(err, ENOENT, "session_not_found",
                            "there is no such watcher; a pause or a restart ends them");
    for (int64_t settled = deadline_after(SETTLE_MS); !removes && result >= 0 &&
                                                      json_array_size(events) < EVENTS_IN_REPLY &&
                                                      io_wait(watcher.fd, POLLIN, settled) > 0;) {
        json_t *event = NULL;

        result = receive_event(watcher.fd, &event, err);
        (void)json_array_append_new(events, event);
    }
    watcher.used_at_ms = clock_wall_ms();
    if (removes || result < 0 || !keep(watcher))
        close_fd(&watcher.fd);
    if (result < 0 && !json_array_size(events))
        return error_pass(err);
    return reply_json(request, 200, json_pack("{sO*}", "events", removes ? NULL : events));
}
