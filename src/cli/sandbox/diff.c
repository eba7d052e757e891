#include "cli/sandbox/diff.h"

#include "cli/workspace/work.h"
#include "lib/dockerfile/ignore.h"
#include "protocol/api/ids.h"
#include "protocol/reasons.h"

static int ask_server(struct client *client, struct diff_query query, const char *excluded,
                      struct diff_sink sink, struct error *err)
{
    auto_free char *within = url_escaped(query.within);
    auto_free char *path =
        text_format("/v1/diff?to=%s%s%s&path=%s%s%s&patch=%s", query.to, query.from ? "&from=" : "",
                    query.from ? query.from : "", within, excluded ? "&exclude=" : "",
                    excluded ? excluded : "", sink.list ? "false" : "true");
    struct request request = {"GET",
                              path,
                              .single_try = true,
                              .time_limit_s = FOREVER,
                              .write_reply = sink.write,
                              .context = sink.context};
    struct diff_view diff = {0};

    if (client_call(client, &request, sink.arena, sink.list ? diff_view_target(&diff) : NO_MESSAGE,
                    err) < 0)
        return err->code == EFBIG ? error_wrap(err, "narrow the diff to a path") : error_pass(err);
    for (size_t i = 0; sink.list && i < diff.changes.count; i++)
        LIST_ADD(sink.arena, &sink.list->changes, diff.changes.items[i]);
    return 0;
}

/* The server compares everything but a working folder, which this host compares with what it sent.
 * A fork's origin has the folder already, so there the server does it all and leaves out only
 * .git. */
static int compare(struct client *client, struct diff_query query, struct diff_sink sink,
                   struct error *err)
{
    auto_workspace struct workspace workspace = WORKSPACE_CLOSED;
    auto_free char *simple = path_simplified(query.within);
    bool is_inside = path_is_within(simple, &WORKSPACE_PATH[1]);

    if (query.from || !text_starts_with(query.to, SANDBOX_PREFIX) || *query.within != '/' ||
        (*simple && !is_inside) || path_is_reserved(simple))
        return ask_server(client, query, NULL, sink, err);

    int opened = workspace_open(&workspace, client, query.to, err);
    if (opened < 0 && !error_is(err, REASON_NO_WORKSPACE) && !error_is(err, REASON_NO_RECORD))
        return opened;
    if (opened < 0 || workspace.sandbox.origin_snapshot_id || workspace_has_volume(&workspace))
        return ask_server(client, query,
                          workspace_of(&workspace.sandbox.settings, NULL) ? WORKSPACE_PATH "/.git"
                                                                          : NULL,
                          sink, err);
    if (!is_inside && ask_server(client, query, WORKSPACE_PATH, sink, err) < 0)
        return error_pass(err);
    return workspace_diff(&workspace, query.within, sink, err);
}

int diff_list(struct client *client, struct diff_query query, struct arena *arena,
              struct diff_view *into, struct error *err)
{
    return compare(client, query, (struct diff_sink){.list = into, .arena = arena}, err);
}

int diff_write_patch(struct client *client, struct diff_query query, patch_writer *write,
                     void *context, struct error *err)
{
    return compare(client, query, (struct diff_sink){.write = write, .context = context}, err);
}
