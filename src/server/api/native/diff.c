/* The family tree of sandboxes and snapshots, and the differences between two of them. */
#include "protocol/guest_calls/diff.h"
#include "lib/base/utf8.h"
#include "protocol/api/ids.h"
#include "protocol/api/snapshots.h"
#include "server/api/file_transfer.h"
#include "server/api/native/routes.h"
#include "server/api/query.h"
#include "server/control/resources/diff.h"

/* Large files that turn out to be equal give no frame for a long time. */
#define FRAME_TIMEOUT_MS (30 * 60 * 1000)

struct side {
    struct diff_side side;
    struct uuid id;
};

/* A side that the query does not name is the origin. */
static int read_side(const struct http_target *target, const char *name, struct side *ret,
                     struct error *err)
{
    const char *text;

    *ret = (struct side){{SIDE_ORIGIN, ret->id.text}};
    if (query_text(target, name, &text, err) < 0)
        return error_pass(err);
    if (!text)
        return 0;
    if (prefixed_id_parse(bytes_of_text(text), SANDBOX_PREFIX, &ret->id))
        ret->side.type = SIDE_SANDBOX;
    else if (prefixed_id_parse(bytes_of_text(text), SNAPSHOT_PREFIX, &ret->id))
        ret->side.type = SIDE_SNAPSHOT;
    else if (text_equal(text, "template") && text_equal(name, "from"))
        ret->side.type = SIDE_TEMPLATE;
    else
        return bad_value(err, name, "must be the id of a sandbox or a snapshot");
    return 0;
}

static struct relative_view view_relative(const struct relative *relative, struct arena *arena)
{
    bool is_snapshot = relative->is_snapshot;

    return (struct relative_view){
        .id = prefixed_id(arena, is_snapshot ? SNAPSHOT_PREFIX : SANDBOX_PREFIX, relative->id.text),
        .type = is_snapshot ? "snapshot" : "sandbox",
        .name = relative->name,
        .retention_tier = relative->kind,
        .state = relative->deleted ? "deleted" : relative->state,
        .parent_id = prefixed_id(arena, is_snapshot ? SANDBOX_PREFIX : SNAPSHOT_PREFIX,
                                 relative->parent.text),
        .created_at_ms = relative->created_at_ms,
    };
}

static int get_tree(struct api_request *request, struct error *err)
{
    struct relative_list family = {0};
    struct tree_view view = {0};
    struct side of;

    if (read_side(&request->http->target, "of", &of, err) < 0 ||
        control_tree(request->control, &request->caller, *of.id.text ? of.id.text : NULL,
                     &request->arena, &family, err) < 0)
        return error_pass(err);
    FOR_EACH (relative, family)
        LIST_ADD(&request->arena, &view.nodes, view_relative(relative, &request->arena));
    return reply_message(request, 200, tree_view_message(&view));
}

/* 1 with the next batch, or 0 at the end. */
static int receive_changes(int fd, struct arena *arena, struct diff_batch *ret, struct error *err)
{
    auto_buffer struct buffer frame = {0};
    int type = channel_receive(fd, &frame, FRAME_TIMEOUT_MS, err);

    if (type < 0 || type == FRAME_END)
        return type < 0 ? type : 0;
    if (channel_decode_message(buffer_bytes(&frame), arena, diff_batch_target(ret), err) < 0)
        return error_pass(err);
    return 1;
}

/* Sends a struct diff_view as its changes are found, so that its size needs no limit. */
static int relay_changes(struct api_request *request, int fd, struct error *err)
{
    struct buffer *out = &request->http->output;
    const char *separator = "";

    for (bool begun = false;; begun = true) {
        auto_arena struct arena arena = {0};
        struct diff_batch batch = {0};
        int more = receive_changes(fd, &arena, &batch, err);

        if (more < 0)
            return more;
        if (!begun) {
            http_stream_begin(request->http, 200, "application/json", HTTP_UNKNOWN_LENGTH);
            buffer_printf(out, "{\"changes\":[");
        }
        FOR_EACH (change, batch.changes) {
            struct change_view view = {change->path, diff_change_names[change->change],
                                       file_type_names[change->type], change->size, change->mode};

            buffer_printf(out, "%s\n", separator);
            change_view_encode(&view, out);
            separator = ",";
        }
        if (!more) {
            buffer_printf(out, "]}\n");
            return http_stream_end(request->http, err);
        }
        if (http_stream_flush(request->http, (struct bytes){0}, err) < 0)
            return error_pass(err);
    }
}

static int read_path(const struct http_target *target, const char *name, const char **ret,
                     struct error *err)
{
    if (query_text(target, name, ret, err) < 0)
        return error_pass(err);
    if (!*ret)
        return 0;

    auto_free char *closed = text_format("%s/", *ret);
    if (!text_is_utf8(*ret) || **ret != '/' || strlen(*ret) >= PATH_LIMIT || strstr(closed, "/../"))
        return bad_value(err, name, "must be absolute, UTF-8 and under %d bytes, with no ..",
                         PATH_LIMIT);
    return 0;
}

static int get_diff(struct api_request *request, struct error *err)
{
    const struct http_target *target = &request->http->target;
    struct diff_request diff = {0};
    struct side from, to;

    if (read_side(target, "from", &from, err) < 0 || read_side(target, "to", &to, err) < 0 ||
        read_path(target, "path", &diff.path, err) < 0 ||
        read_path(target, "exclude", &diff.exclude, err) < 0 ||
        query_flag(target, "patch", &diff.patch, err) < 0)
        return error_pass(err);
    if (!*to.id.text)
        return bad_value(err, "to", "must be given in the URL's query");
    diff.from = from.side;
    diff.to = to.side;

    auto_fd int fd = control_diff(request->control, &request->caller, &diff, err);
    if (fd < 0)
        return fd;
    return diff.patch ? file_relay(request, fd, "application/octet-stream", err)
                      : relay_changes(request, fd, err);
}

const struct route native_diff_routes[] = {
    {"GET", "/v1/tree", get_tree},
    {"GET", "/v1/diff", get_diff},
    {NULL},
};
