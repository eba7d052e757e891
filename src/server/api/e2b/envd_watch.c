/* Changes in a folder: as a stream, or held by the node for a client that polls. */
#include "protocol/codec/untyped_call.h"
#include "server/api/e2b/envd.h"
#include "server/api/file_transfer.h"

#define FRAME_TIMEOUT_MS 5000

static int open_watch(struct api_request *request, const char *call, json_t **ret,
                      struct error *err)
{
    auto_json json_t *arguments =
        envd_file_arguments(request, json_get_text(request->body, "path", NULL));

    json_object_update_new(arguments,
                           json_pack("{sb sb}", "recursive",
                                     json_get_flag(request->body, "recursive", false), "detailed",
                                     json_get_flag(request->body, "includeEntry", false)));
    return file_call_open(request, call, arguments, ret, err);
}

/* 0 at the end of a poll. */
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
    if (!json_object_size(change))
        return 0;
    while (index + 1 < COUNT_OF(types) &&
           !text_equal(json_get_text(change, "kind", NULL), types[index][0]))
        index++;

    const json_t *entry = json_object_get(change, "entry");
    *ret =
        json_pack("{ss ss+ so*}", "name", json_get_text(change, "path", ""), "type", "EVENT_TYPE_",
                  types[index][1], "entry", entry ? envd_view_entry(entry) : NULL);
    return 1;
}

int envd_watch(struct api_request *request, struct error *err)
{
    auto_json json_t *keepalive = json_pack("{s{}}", "keepalive");
    auto_fd int fd = open_watch(request, "file.watch", NULL, err);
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

int envd_create_watcher(struct api_request *request, struct error *err)
{
    auto_json json_t *result = NULL;
    auto_fd int fd = open_watch(request, "watcher.open", &result, err);

    if (fd < 0)
        return error_pass(err);
    return reply_json(request, 200,
                      json_pack("{ss}", "watcherId", json_get_text(result, "watcher", "")));
}

int envd_poll_watcher(struct api_request *request, struct error *err)
{
    auto_json json_t *arguments =
        json_pack("{ss}", "watcher", json_get_text(request->body, "watcherId", ""));
    auto_json json_t *events = json_array();
    bool removes = request->route->variant;
    auto_fd int fd =
        file_call_open(request, removes ? "watcher.close" : "watcher.poll", arguments, NULL, err);
    int more = fd < 0 ? fd : !removes;

    for (json_t *event; more > 0 && (more = receive_event(fd, &event, err)) > 0;)
        json_array_append_new(events, event);
    if (more < 0 && !json_array_size(events))
        return error_pass(err);
    return reply_json(request, 200, json_pack("{sO*}", "events", removes ? NULL : events));
}
