/* The family tree, and differences. */
#include "server/control/resources/diff.h"

#include "protocol/api/input_json.h"
#include "protocol/codec/untyped_call.h"
#include "server/api/file_transfer.h"
#include "server/api/native/handlers.h"
#include "server/api/native/ids.h"
#include "server/api/native/views.h"
#include "server/api/query.h"

/* Large files that turn out to be equal give no frame for a long time. */
#define FRAME_TIMEOUT_MS (30 * 60 * 1000)

struct side {
    struct diff_side side;
    struct uuid id;
};

/* A missing one is the origin. */
static int read_side(const struct http_target *target, const char *name, struct side *ret,
                     struct error *err)
{
    const char *text;

    *ret = (struct side){{SIDE_ORIGIN, ret->id.text}};
    if (query_text(target, name, &text, err) < 0)
        return error_pass(err);
    if (!text)
        return 0;
    if (native_parse_id(bytes_of_text(text), SANDBOX_PREFIX, &ret->id))
        ret->side.type = SIDE_SANDBOX;
    else if (native_parse_id(bytes_of_text(text), SNAPSHOT_PREFIX, &ret->id))
        ret->side.type = SIDE_SNAPSHOT;
    else if (text_equal(text, "template") && text_equal(name, "from"))
        ret->side.type = SIDE_TEMPLATE;
    else
        return bad_value(err, name, "must be the id of a sandbox or a snapshot");
    return 0;
}

static json_t *view_relative(const json_t *relative)
{
    const char *type = json_get_text(relative, "type", "");
    const char *parent = json_get_text(relative, "parent", NULL);
    bool is_sandbox = text_equal(type, "sandbox");

    return json_pack(
        "{s:o, s:s, s:O?, s:O?, s:s, s:o?, s:o}", "id",
        native_id(is_sandbox ? SANDBOX_PREFIX : SNAPSHOT_PREFIX, json_get_text(relative, "id", "")),
        "type", type, "name", json_object_get(relative, "name"), "retention_tier",
        json_object_get(relative, "kind"), "state",
        json_get_flag(relative, "deleted", false) ? "deleted"
                                                  : json_get_text(relative, "state", ""),
        "parent_id",
        parent ? native_id(is_sandbox ? SNAPSHOT_PREFIX : SANDBOX_PREFIX, parent) : NULL,
        "created_at", view_time(json_get_integer(relative, "created_at_ms", 0)));
}

int native_tree(struct api_request *request, struct error *err)
{
    auto_json json_t *family = NULL;
    struct side of;

    if (read_side(&request->http->target, "of", &of, err) < 0 ||
        control_tree(request->control, &request->caller, *of.id.text ? of.id.text : NULL, &family,
                     err) < 0)
        return error_pass(err);

    json_t *nodes = json_array();
    for (size_t i = 0; i < json_array_size(family); i++)
        json_array_append_new(nodes, view_relative(json_array_get(family, i)));
    return reply_json(request, 200, json_pack("{s:o}", "nodes", nodes));
}

/* 1 with the next batch, or 0 at the end. */
static int receive_changes(int fd, json_t **ret, struct error *err)
{
    auto_buffer struct buffer frame = {0};
    auto_json json_t *message = NULL;
    int type = channel_receive(fd, &frame, FRAME_TIMEOUT_MS, err);

    if (type < 0 || type == FRAME_END)
        return type < 0 ? type : 0;
    if (json_parse(buffer_bytes(&frame), &message, err) < 0 ||
        (json_object_get(message, "error") && channel_unwrap(message, NULL, err) < 0))
        return error_pass(err);
    *ret = json_incref(json_object_get(message, "changes"));
    return 1;
}

/* One JSON document, sent as it is found, so that its size needs no limit. */
static int relay_changes(struct api_request *request, int fd, struct error *err)
{
    struct buffer *out = &request->http->output;
    const char *separator = "";

    for (bool begun = false;; begun = true) {
        auto_json json_t *changes = NULL;
        int more = receive_changes(fd, &changes, err);

        if (more < 0)
            return more;
        if (!begun) {
            http_stream_begin(request->http, 200, "application/json", HTTP_UNKNOWN_LENGTH);
            buffer_printf(out, "{\"changes\":[");
        }
        for (size_t i = 0; i < json_array_size(changes); i++, separator = ",") {
            const json_t *change = json_array_get(changes, i);
            auto_json json_t *view =
                json_pack("{s:O, s:O, s:O, s:O, s:O}", "path", json_object_get(change, "path"),
                          "change", json_object_get(change, "change"), "file_type",
                          json_object_get(change, "type"), "size_bytes",
                          json_object_get(change, "size"), "mode", json_object_get(change, "mode"));
            buffer_printf(out, "%s\n", separator);
            json_append_to(out, view);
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

    auto_json json_t *utf8 = json_string(*ret);
    auto_free char *closed = text_format("%s/", *ret);
    if (!utf8 || **ret != '/' || strlen(*ret) >= PATH_LIMIT || strstr(closed, "/../"))
        return bad_value(err, name, "must be absolute, UTF-8 and under %d bytes, with no ..",
                         PATH_LIMIT);
    return 0;
}

int native_diff(struct api_request *request, struct error *err)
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
