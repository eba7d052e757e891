#include "server/control/resources/builds.h"

#include "protocol/reasons.h"
#include "server/control/internal.h"
#include "server/control/nodes/node_links.h"

#define BUILD_LIMIT 256
#define UPLOAD_LIMIT 1000
/* When there is no room for another. */
#define SHORTEST_KEPT_MS 60000

static int write_new(struct store *store, void *build, struct error *err)
{
    const char *project = json_get_text(build, "project", "");
    int count = store_count_builds(store, project, err);

    if (count >= BUILD_LIMIT)
        count = store_forget_builds(store, project, clock_wall_ms() - SHORTEST_KEPT_MS, err);
    if (count >= BUILD_LIMIT)
        return error_refuse(err, EAGAIN, REASON_TOO_MANY,
                            "the project has %d recent builds; try again in a minute", BUILD_LIMIT);
    return count < 0 ? count : store_put_build(store, build, err);
}

int control_add_build(struct control *control, json_t *build, struct error *err)
{
    json_object_update_new(build,
                           json_pack("{ss ss}", "id", uuid_new().text, "status", BUILD_WAITING));
    json_object_set_new(json_object_get(build, "plan"), "uploads", json_object());
    return store_transact(control->store, 0, write_new, build, err);
}

static int find_build(struct store *store, const char *project, const char *id, const char *name,
                      json_t **ret, struct error *err)
{
    struct uuid parsed;
    int found =
        id && !uuid_parse(id, &parsed) ? 0 : store_find_build(store, project, id, name, ret, err);

    return found ? found
                 : error_refuse(err, ENOENT, REASON_TEMPLATE_NOT_FOUND,
                                "there is no such build; each is forgotten after an hour");
}

static bool has_status(const json_t *build, const char *status)
{
    return text_equal(json_get_text(build, "status", NULL), status);
}

static struct uuid worker_of(struct control *control)
{
    return control->node_connector ? liveness_self(control, NULL) : control->run;
}

bool control_runs_build(struct control *control, const json_t *build)
{
    return text_equal(json_get_text(build, "worker", NULL), worker_of(control).text);
}

int control_find_build(struct control *control, const char *project, const char *id,
                       const char *name, json_t **ret, struct error *err)
{
    auto_json json_t *build = NULL;

    if (find_build(control->store, project, id, name, &build, err) < 0)
        return error_pass(err);

    int is_tended =
        !has_status(build, BUILD_RUNNING) || control_runs_build(control, build)
            ? 1
            : store_has_replica(control->store, json_get_text(build, "worker", ""), err);
    if (is_tended < 0)
        return is_tended;
    if (!is_tended)
        json_object_update_new(build, json_pack("{ss ss}", "status", "error", "failure",
                                                "the server that ran it has ended; build again"));
    *ret = take_pointer(build);
    return 0;
}

struct change {
    const char *project, *id;
    json_t *build; /* as it is afterwards */

    const char *hash;
    json_t *upload;
    int64_t byte_limit;
    struct uuid worker;
};

static int find_waiting(struct store *store, struct change *change, struct error *err)
{
    json_decref(take_pointer(change->build));
    if (find_build(store, change->project, change->id, NULL, &change->build, err) < 0)
        return error_pass(err);
    return has_status(change->build, BUILD_WAITING)
               ? 0
               : error_refuse(err, EBUSY, REASON_WRONG_STATE, "the build has started");
}

static int write_upload(struct store *store, void *context, struct error *err)
{
    struct change *change = context;
    int64_t bytes = 0;
    const char *hash;
    json_t *upload;

    if (find_waiting(store, change, err) < 0)
        return error_pass(err);

    json_t *uploads = json_object_get(json_object_get(change->build, "plan"), "uploads");
    json_object_set(uploads, change->hash, change->upload);
    json_object_foreach (uploads, hash, upload)
        bytes += json_get_integer(upload, "bytes", 0);
    if (bytes > change->byte_limit || json_object_size(uploads) > UPLOAD_LIMIT)
        return error_refuse(err, EFBIG, REASON_BODY_TOO_LARGE,
                            "the files are over this server's max-image, or in over %d uploads",
                            UPLOAD_LIMIT);
    return store_put_build(store, change->build, err);
}

int control_add_upload(struct control *control, const char *id, const char *hash, json_t *upload,
                       int64_t byte_limit, struct error *err)
{
    struct change change = {.id = id, .hash = hash, upload, byte_limit};
    int result = store_transact(control->store, 0, write_upload, &change, err);

    json_decref(change.build);
    return result;
}

static int write_start(struct store *store, void *context, struct error *err)
{
    struct change *change = context;

    if (find_waiting(store, change, err) < 0)
        return error_pass(err);
    json_object_update_new(change->build, json_pack("{ss ss}", "status", BUILD_RUNNING, "worker",
                                                    change->worker.text));
    return store_put_build(store, change->build, err);
}

int control_start_build(struct control *control, const char *project, const char *id, json_t **ret,
                        struct error *err)
{
    struct change change = {project, id, .worker = worker_of(control)};
    int result = store_transact(control->store, 0, write_start, &change, err);

    if (result < 0)
        json_decref(change.build);
    else
        *ret = change.build;
    return result;
}

struct build_news {
    const json_t *build;
    int64_t last_line;
    const json_t *lines;
};

static int write_news(struct store *store, void *context, struct error *err)
{
    const struct build_news *news = context;

    if (store_put_build(store, news->build, err) < 0)
        return error_pass(err);
    return json_array_size(news->lines)
               ? store_add_build_lines(store, json_get_text(news->build, "id", ""), news->last_line,
                                       news->lines, err)
               : 0;
}

int control_report_build(struct control *control, const json_t *build, int64_t last_line,
                         const json_t *lines, struct error *err)
{
    return store_transact(control->store,
                          has_status(build, BUILD_RUNNING) ? 0 : TRANSACTION_ESSENTIAL, write_news,
                          &(struct build_news){build, last_line, lines}, err);
}

int control_list_build_lines(struct control *control, const char *id, int64_t skipped, size_t limit,
                             json_t **ret, struct error *err)
{
    return store_list_build_lines(control->store, id, skipped, limit, ret, err);
}
