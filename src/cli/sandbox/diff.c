#include "cli/sandbox/diff.h"

#include "cli/workspace/work.h"
#include "lib/dockerfile/ignore.h"
#include "protocol/reasons.h"

struct sink {
    json_t *changes; /* or NULL for a patch */
    patch_writer *write;
    void *context;
};

static int ask_server(struct client *client, struct diff_query query, const char *excluded,
                      struct sink sink, struct error *err)
{
    auto_free char *within = url_escaped(query.within);
    auto_free char *path =
        text_format("/v1/diff?to=%s%s%s&path=%s%s%s&patch=%s", query.to, query.from ? "&from=" : "",
                    query.from ? query.from : "", within, excluded ? "&exclude=" : "",
                    excluded ? excluded : "", sink.changes ? "false" : "true");
    struct request request = {"GET",
                              path,
                              .single_try = true,
                              .time_limit_s = FOREVER,
                              .write_reply = sink.write,
                              .context = sink.context};
    auto_json json_t *diff = NULL;

    if (client_call(client, &request, sink.changes ? &diff : NULL, err) < 0)
        return err->code == EFBIG ? error_wrap(err, "narrow the diff to a path") : error_pass(err);
    if (sink.changes)
        json_array_extend(sink.changes, json_object_get(diff, "changes"));
    return 0;
}

/* A fork is compared with its origin, which has the folder. Only git's own files are left out. */
static int compare(struct client *client, struct diff_query query, struct sink sink,
                   struct error *err)
{
    auto_workspace struct workspace workspace = WORKSPACE_CLOSED;
    auto_free char *simple = path_simplified(query.within);
    bool is_inside = path_is_within(simple, &WORKSPACE_PATH[1]);

    if (query.from || !text_starts_with(query.to, "sbx_") || *query.within != '/' ||
        (*simple && !is_inside) || path_is_reserved(simple))
        return ask_server(client, query, NULL, sink, err);

    int opened = workspace_open(&workspace, client, query.to, err);
    if (opened < 0 && !error_is(err, REASON_NO_WORKSPACE) && !error_is(err, REASON_NO_RECORD))
        return opened;
    if (opened < 0 || json_get_text(workspace.sandbox, "origin_snapshot_id", NULL) ||
        workspace_has_volume(&workspace))
        return ask_server(client, query,
                          workspace_of(workspace.sandbox) ? WORKSPACE_PATH "/.git" : NULL, sink,
                          err);
    if (!is_inside && ask_server(client, query, WORKSPACE_PATH, sink, err) < 0)
        return error_pass(err);
    return workspace_diff(&workspace, query.within, sink.changes, sink.write, sink.context, err);
}

int diff_list(struct client *client, struct diff_query query, json_t **ret, struct error *err)
{
    auto_json json_t *changes = json_array();

    if (compare(client, query, (struct sink){changes}, err) < 0)
        return error_pass(err);
    *ret = take_pointer(changes);
    return 0;
}

int diff_write_patch(struct client *client, struct diff_query query, patch_writer *write,
                     void *context, struct error *err)
{
    return compare(client, query, (struct sink){NULL, write, context}, err);
}
