#include "server/api/e2b/build_run.h"

#include "lib/base/log.h"
#include "lib/base/thread.h"
#include "lib/registry/reference.h"
#include "protocol/codec/untyped_call.h"
#include "server/api/e2b/shared.h"
#include "server/api/jobs.h"
#include "server/api/native/views.h"
#include "server/builder/build.h"
#include "server/control/resources/builds.h"

#define LOG_LIMIT 20000
#define LOG_BYTE_LIMIT (4 * MIB)
#define LINE_LIMIT 4096
#define BATCH_MS 500
/* A record that stands still for an hour is forgotten. */
#define SIGN_OF_LIFE_MS 60000
#define RETRY_MS 1000
#define FRAME_TIMEOUT_MS 60000

struct run {
    const struct api_options *options;
    struct caller caller;
    struct job job;
    json_t *build;
    json_t *recipe; /* never stored, as it may hold a registry's password */
    json_t *unwritten;
    int64_t line_count, byte_count;
    int64_t written_at;
    struct buffer line;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t one_ended = PTHREAD_COND_INITIALIZER;
static int run_count;
static _Atomic bool closing;

void e2b_end_builds(void)
{
    scoped_lock(&lock);
    closing = true;
    while (run_count)
        pthread_cond_wait(&one_ended, &lock);
}

static void count_runs(int more)
{
    scoped_lock(&lock);
    run_count += more;
    pthread_cond_broadcast(&one_ended);
}

static int write_down(struct run *run, struct error *err)
{
    run->written_at = clock_steady_ms();
    if (control_report_build(run->job.control, run->build, run->line_count, run->unwritten, err) <
        0)
        return error_pass(err);
    return json_array_clear(run->unwritten);
}

static void add_line(struct run *run, struct bytes text)
{
    if (run->line_count == LOG_LIMIT || run->byte_count > LOG_BYTE_LIMIT)
        return;
    run->line_count++;
    run->byte_count += (int64_t)text.len;
    json_array_append_new(run->unwritten,
                          json_pack("{so ss so}", "timestamp", view_time(clock_wall_ms()), "level",
                                    "info", "message", json_from_bytes(text)));
}

static int report(void *context, enum job_news news, struct bytes text, struct error *err)
{
    struct run *run = context;
    struct error ignored; /* the lines wait for the next try */

    if (closing)
        return error_refuse(err, ESHUTDOWN, REASON_SHUTTING_DOWN, "the server is shutting down");
    if (!control_runs_build(run->job.control, run->build))
        return error_say(err, ESTALE, "the server that ran it was given up; build again");
    if (news == NEWS_PROGRESS)
        add_line(run, text);
    for (size_t i = 0; news == NEWS_OUTPUT && i < text.len; i++) {
        if (text.ptr[i] != '\n')
            buffer_append(&run->line, bytes_of(text.ptr + i, 1));
        if (text.ptr[i] == '\n' || run->line.len == LINE_LIMIT) {
            add_line(run, bytes_of(buffer_text(&run->line), run->line.len));
            run->line.len = 0;
        }
    }
    if (clock_steady_ms() - run->written_at >=
        (json_array_size(run->unwritten) ? BATCH_MS : SIGN_OF_LIFE_MS))
        (void)write_down(run, &ignored);
    return 0;
}

static json_t *credentials_of(const json_t *recipe)
{
    json_t *registry = json_object_get(recipe, "fromImageRegistry");
    struct reference reference;
    struct error ignored;

    return registry && reference_parse(json_get_text(recipe, "fromImage", ""), &reference,
                                       &ignored) == 0
               ? json_pack("{sO}", reference.host, registry)
               : NULL;
}

static bool forces(const json_t *recipe)
{
    const json_t *steps = json_object_get(recipe, "steps");
    bool forced = json_get_flag(recipe, "force", false);

    for (size_t i = 0; i < json_array_size(steps); i++)
        forced |= json_get_flag(json_array_get(steps, i), "force", false);
    return forced;
}

static int append_upload(const struct run *run, const char *hash, const json_t *upload, int files,
                         struct error *err)
{
    auto_fd int copy = make_scratch_file(run->options, err);
    auto_fd int node =
        copy < 0
            ? copy
            : job_stream(&run->job, "cache.get",
                         json_pack("{sO}", "layer", json_object_get(upload, "layer")), NULL, err);
    auto_context struct context context = {0};
    auto_buffer struct buffer piece = {0};
    int more = node;

    while (more >= 0 && (more = channel_download(node, &piece, FRAME_TIMEOUT_MS, err)) > 0) {
        int result = io_write_all(copy, buffer_bytes(&piece), FOREVER);

        if (result < 0)
            return error_set(err, result, "store the build's files");
    }
    if (more < 0 || context_open(copy, &context, err) < 0)
        return error_pass(err);
    return context_append_to(&context, hash, files, err);
}

/* Returns an archive with a folder for each upload. */
static int gather_files(const struct run *run, json_t *uploads, struct error *err)
{
    auto_fd int files = make_scratch_file(run->options, err);
    auto_buffer struct buffer end = {0};
    const char *hash;
    json_t *upload;

    if (files < 0)
        return error_pass(err);
    json_object_foreach (uploads, hash, upload) {
        if (append_upload(run, hash, upload, files, err) < 0)
            return error_pass(err);
    }
    tar_append_end(&end);

    int result = io_write_all(files, buffer_bytes(&end), FOREVER);
    return result < 0 ? error_set(err, result, "store the build's files") : take_fd(&files);
}

static int carry_out(struct run *run, struct error *err)
{
    json_t *plan = json_object_get(run->build, "plan");
    auto_json json_t *tags = json_copy(json_object_get(plan, "tags"));
    auto_free char *tagged = text_format("%s:%s", json_get_text(run->build, "name", ""),
                                         json_string_value(json_array_get(tags, 0)));
    auto_free char *name = e2b_template_reference(tagged);
    auto_json json_t *open = json_pack("[{ss ss}]", "action", "allow", "to", "*");
    auto_json json_t *credentials = credentials_of(run->recipe), *template = NULL;
    auto_buffer struct buffer dockerfile = {0};
    auto_context struct context context = {0};
    struct job job = run->job;

    job.name = name;
    job.credentials = credentials;
    job.pulls = json_get_flag(run->recipe, "force", false);

    auto_fd int hold = job_begin(&job, err);
    auto_fd int files = hold < 0 ? hold : gather_files(run, json_object_get(plan, "uploads"), err);
    if (files < 0 || context_open(files, &context, err) < 0 ||
        e2b_write_dockerfile(run->recipe, &dockerfile, err) < 0 ||
        build_template(&job,
                       &(struct build_request){&context, buffer_bytes(&dockerfile), .rules = open,
                                               .skips_cache = forces(run->recipe)},
                       &template, err) < 0)
        return error_pass(err);
    json_array_remove(tags, 0);
    return e2b_tag(job, template, tags, err);
}

/* failure may be NULL. Frees the run. */
static void finish(struct run *run, const struct error *failure)
{
    struct error err;

    json_object_update_new(
        run->build, json_pack("{ss so*}", "status", failure ? "error" : "ready", "failure",
                              failure ? json_from_bytes(bytes_of_text(failure->text)) : NULL));
    for (int tries = 0; write_down(run, &err) < 0 && !closing; tries++) {
        if (!tries)
            log_warning("record the end of a build: %s", err.text);
        clock_sleep_ms(RETRY_MS);
    }
    json_t *owned[] = {run->build, run->recipe, run->unwritten, run->job.wishes};
    for (size_t i = 0; i < COUNT_OF(owned); i++)
        json_decref(owned[i]);
    buffer_free(&run->line);
    free(run);
    count_runs(-1);
}

static void *run_to_end(void *run)
{
    struct error failure;

    finish(run, carry_out(run, &failure) < 0 ? &failure : NULL);
    return NULL;
}

int build_run_start(struct api_request *request, json_t *build, json_t *start, json_t *ready,
                    struct error *err)
{
    struct run *run = alloc_zeroed(sizeof(*run));
    const json_t *plan = json_object_get(build, "plan");

    *run = (struct run){
        request->server->options,      request->caller, job_for(request), json_deep_copy(build),
        json_deep_copy(request->body), json_array()};
    run->job.caller = &run->caller;
    run->job.report = report;
    run->job.context = run;
    run->job.wishes =
        json_pack("{so* so*}", "start", json_deep_copy(start), "ready", json_deep_copy(ready));
    json_object_update_new(run->job.wishes, json_deep_copy(json_object_get(plan, "size")));
    count_runs(1);

    int result = thread_start(run_to_end, run, NULL);
    if (result < 0) {
        (void)error_set(err, result, "start the build");
        finish(run, err);
    }
    return result;
}
