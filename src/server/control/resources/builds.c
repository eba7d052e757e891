#include "server/control/resources/builds.h"

#include "server/control/cluster/liveness.h"

#define BUILD_LIMIT 256
#define UPLOAD_LIMIT 1000
/* To make room for a new build, those that have not changed for this long are forgotten. */
#define SHORTEST_KEPT_MS 60000

static int write_new(struct store *store, void *context, struct error *err)
{
    const struct build_record *build = context;
    const char *project = build->project;
    int count = store_count_builds(store, project, err);

    if (count >= BUILD_LIMIT)
        count = store_forget_builds(store, project, clock_wall_ms() - SHORTEST_KEPT_MS, err);
    if (count >= BUILD_LIMIT)
        return error_refuse(err, EAGAIN, REASON_TOO_MANY,
                            "the project has %d recent builds; try again in a minute", BUILD_LIMIT);
    return count < 0 ? count : store_put_build(store, build, err);
}

int control_add_build(struct control *control, struct build_record *build, struct error *err)
{
    build->id = uuid_new();
    build->status = BUILD_WAITING;
    return store_transact(control->store, 0, write_new, build, err);
}

static int find_build(struct store *store, const char *project, const char *id, const char *name,
                      struct arena *arena, struct build_record *ret, struct error *err)
{
    struct uuid parsed;
    int found = id && !uuid_parse(id, &parsed)
                    ? 0
                    : store_find_build(store, project, id, name, arena, ret, err);

    return found ? found
                 : error_refuse(err, ENOENT, REASON_TEMPLATE_NOT_FOUND,
                                "there is no such build; each is forgotten after an hour");
}

static struct uuid worker_of(struct control *control)
{
    return control->cluster ? liveness_self(control->cluster, NULL) : control->run;
}

bool control_runs_build(struct control *control, const struct build_record *build)
{
    return text_equal(build->worker.text, worker_of(control).text);
}

int control_find_build(struct control *control, const char *project, const char *id,
                       const char *name, struct arena *arena, struct build_record *ret,
                       struct error *err)
{
    if (find_build(control->store, project, id, name, arena, ret, err) < 0)
        return error_pass(err);
    if (!text_equal(ret->status, BUILD_RUNNING) || control_runs_build(control, ret))
        return 0;

    int is_alive = store_has_replica(control->store, ret->worker.text, err);
    if (is_alive == 0) {
        ret->status = BUILD_ERROR;
        ret->failure = "the server that ran it has ended; build again";
    }
    return is_alive < 0 ? is_alive : 0;
}

/* A change to a build that has not started. */
struct change {
    const char *project, *id;
    struct arena *arena;
    struct build_record *build; /* as it is afterwards */

    const struct build_upload *upload;
    int64_t byte_limit;
    struct uuid worker;
};

static int find_waiting(struct store *store, const struct change *change, struct error *err)
{
    if (find_build(store, change->project, change->id, NULL, change->arena, change->build, err) < 0)
        return error_pass(err);
    return text_equal(change->build->status, BUILD_WAITING)
               ? 0
               : error_refuse(err, EBUSY, REASON_WRONG_STATE, "the build has started");
}

static int write_upload(struct store *store, void *context, struct error *err)
{
    const struct change *change = context;
    struct build_plan *plan = &change->build->plan;
    int64_t bytes = 0;

    if (find_waiting(store, change, err) < 0)
        return error_pass(err);

    struct build_upload *earlier = build_plan_find_upload(plan, change->upload->hash);
    if (earlier)
        *earlier = *change->upload;
    else
        LIST_ADD(change->arena, &plan->uploads, *change->upload);
    FOR_EACH (upload, plan->uploads)
        bytes += upload->files.bytes;
    if (bytes > change->byte_limit || plan->uploads.count > UPLOAD_LIMIT)
        return error_refuse(err, EFBIG, REASON_BODY_TOO_LARGE,
                            "the files are over this server's max-image, or in over %d uploads",
                            UPLOAD_LIMIT);
    return store_put_build(store, change->build, err);
}

int control_add_upload(struct control *control, const char *id, const struct build_upload *upload,
                       int64_t byte_limit, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct build_record build = {0};

    return store_transact(control->store, 0, write_upload,
                          &(struct change){NULL, id, &arena, &build, upload, byte_limit}, err);
}

static int write_start(struct store *store, void *context, struct error *err)
{
    const struct change *change = context;

    if (find_waiting(store, change, err) < 0)
        return error_pass(err);
    change->build->status = BUILD_RUNNING;
    change->build->worker = change->worker;
    return store_put_build(store, change->build, err);
}

int control_start_build(struct control *control, const char *project, const char *id,
                        struct arena *arena, struct build_record *ret, struct error *err)
{
    struct change change = {project, id, arena, ret, .worker = worker_of(control)};

    return store_transact(control->store, 0, write_start, &change, err);
}

struct build_progress {
    const struct build_record *build;
    int64_t last_line;
    struct build_line_list lines;
};

static int write_progress(struct store *store, void *context, struct error *err)
{
    const struct build_progress *progress = context;

    if (store_put_build(store, progress->build, err) < 0)
        return error_pass(err);
    if (!progress->lines.count)
        return 0;
    return store_add_build_lines(store, progress->build->id.text, progress->last_line,
                                 progress->lines, err);
}

int control_report_build(struct control *control, const struct build_record *build,
                         int64_t last_line, struct build_line_list lines, struct error *err)
{
    return store_transact(control->store,
                          text_equal(build->status, BUILD_RUNNING) ? 0 : TRANSACTION_ESSENTIAL,
                          write_progress, &(struct build_progress){build, last_line, lines}, err);
}

int control_list_build_lines(struct control *control, const char *id, int64_t skipped, size_t limit,
                             struct arena *arena, struct build_line_list *ret, struct error *err)
{
    return store_list_build_lines(control->store, id, skipped, limit, arena, ret, err);
}
