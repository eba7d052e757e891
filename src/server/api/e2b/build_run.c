#include "server/api/e2b/build_run.h"

#include "lib/base/log.h"
#include "lib/base/thread.h"
#include "lib/base/utf8.h"
#include "lib/registry/reference.h"
#include "protocol/images/cache_calls.h"
#include "server/api/e2b/recipe.h"
#include "server/api/e2b/templates.h"
#include "server/api/jobs.h"
#include "server/builder/build.h"
#include "server/control/resources/builds.h"

#define LOG_LIMIT 20000
#define LOG_BYTE_LIMIT (4 * MIB)
#define LINE_LIMIT 4096
#define BATCH_MS 500
/* Control forgets a build whose record has not changed for an hour, so a silent one is written
 * this often. */
#define SIGN_OF_LIFE_MS 60000
#define RETRY_MS 1000
#define FRAME_TIMEOUT_MS 60000

struct run {
    const struct api_options *options;
    struct caller caller;
    struct job job;
    struct arena arena; /* has the build and the recipe */
    struct build_record build;
    struct e2b_recipe recipe;
    struct build_line_list unwritten;
    struct arena unwritten_arena;
    int64_t line_count, byte_count;
    int64_t written_at;
    struct buffer line; /* output that has no line break yet */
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
    if (control_report_build(run->job.control, &run->build, run->line_count, run->unwritten, err) <
        0)
        return error_pass(err);
    run->unwritten = (struct build_line_list){0};
    arena_free(&run->unwritten_arena);
    return 0;
}

static void add_line(struct run *run, struct bytes text)
{
    struct arena *arena = &run->unwritten_arena;
    auto_buffer struct buffer message = {0};
    char timestamp[TIMESTAMP_SIZE];

    if (run->line_count == LOG_LIMIT || run->byte_count > LOG_BYTE_LIMIT)
        return;
    run->line_count++;
    run->byte_count += (int64_t)text.len;
    clock_format(clock_wall_ms(), timestamp);
    utf8_append_repaired(&message, text);
    LIST_ADD(arena, &run->unwritten,
             {arena_text(arena, timestamp), "info", arena_text(arena, buffer_text(&message))});
}

static int report(void *context, enum job_news news, struct bytes text, struct error *err)
{
    struct run *run = context;
    struct error ignored; /* the lines wait for the next try */

    if (closing)
        return error_refuse(err, ESHUTDOWN, REASON_SHUTTING_DOWN, "the server is shutting down");
    if (!control_runs_build(run->job.control, &run->build))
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
    if (clock_steady_ms() - run->written_at >= (run->unwritten.count ? BATCH_MS : SIGN_OF_LIFE_MS))
        (void)write_down(run, &ignored);
    return 0;
}

static struct registry_logins logins_of(const struct e2b_recipe *recipe, struct arena *arena)
{
    struct registry_logins logins = {0};
    struct reference reference;
    struct error ignored;

    if (recipe->credential && recipe->from_image &&
        reference_parse(recipe->from_image, &reference, &ignored) == 0)
        LIST_ADD(arena, &logins, {arena_text(arena, reference.host), *recipe->credential});
    return logins;
}

/* Unset if there is no command. */
static struct text_list in_bash(const char *command, struct arena *arena)
{
    if (!command || !*command)
        return (struct text_list){0};
    return text_list_clone(&TEXT_LIST("/bin/bash", "-c", command), arena);
}

static struct template_wishes wishes_of(struct run *run)
{
    struct template_wishes wishes = {
        in_bash(run->recipe.start_command, &run->arena),
        in_bash(run->recipe.ready_command, &run->arena),
        .size = {run->build.plan.size.vcpus, run->build.plan.size.memory_mib}};

    /* E2B allows a ready command alone, and berth does not. */
    if (wishes.ready.count && !wishes.start.count)
        wishes.start = in_bash("true", &run->arena);
    return wishes;
}

static bool skips_cache(const struct e2b_recipe *recipe)
{
    bool forced = recipe->force;

    FOR_EACH (step, recipe->steps)
        forced |= step->force;
    return forced;
}

static int append_upload(const struct run *run, const struct build_upload *upload, int files,
                         struct error *err)
{
    struct cache_request get = {run->caller.project, upload->files.layer.hex};
    auto_fd int copy = make_scratch_file(run->options, err);
    auto_fd int node =
        copy < 0 ? copy : job_stream(&run->job, rpc_cache_get(&get, NULL, NULL), err);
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
    return context_append_to(&context, upload->hash, files, err);
}

/* Returns an archive with a folder for each upload. */
static int gather_files(const struct run *run, struct error *err)
{
    auto_fd int files = make_scratch_file(run->options, err);
    auto_buffer struct buffer end = {0};

    if (files < 0)
        return error_pass(err);
    FOR_EACH (upload, run->build.plan.uploads) {
        if (append_upload(run, upload, files, err) < 0)
            return error_pass(err);
    }
    tar_append_end(&end);

    int result = io_write_all(files, buffer_bytes(&end), FOREVER);
    return result < 0 ? error_set(err, result, "store the build's files") : take_fd(&files);
}

static int carry_out(struct run *run, struct error *err)
{
    struct arena *arena = &run->arena;
    struct text_list tags = run->build.plan.tags;
    auto_buffer struct buffer dockerfile = {0};
    auto_context struct context context = {0};
    struct template template = {0};
    struct job job = run->job;

    if (!tags.count)
        return error_say(err, EBADMSG, "the build's record has no tag");
    job.name =
        e2b_template_reference(arena_format(arena, "%s:%s", run->build.name, tags.items[0]), arena);
    job.wishes = wishes_of(run);
    job.credentials = logins_of(&run->recipe, arena);
    job.pulls = run->recipe.force;

    auto_fd int hold = job_begin(&job, err);
    auto_fd int files = hold < 0 ? hold : gather_files(run, err);
    if (files < 0 || context_open(files, &context, err) < 0 ||
        e2b_write_dockerfile(&run->recipe, &dockerfile, err) < 0)
        return error_pass(err);

    struct stored_rule allow_all = {RULE_ALLOW, "*"};
    struct build_request request = {&context, buffer_bytes(&dockerfile), .rules = {&allow_all, 1},
                                    .skips_cache = skips_cache(&run->recipe)};
    if (build_template(&job, &request, arena, &template, err) < 0)
        return error_pass(err);
    return e2b_tag(job, &template, (struct text_list){tags.items + 1, tags.count - 1}, err);
}

/* Records the build's end and frees the run. failure is NULL after a success. */
static void finish(struct run *run, const struct error *failure)
{
    auto_buffer struct buffer cause = {0};
    struct error err;

    run->build.status = failure ? BUILD_ERROR : BUILD_READY;
    if (failure) {
        utf8_append_repaired(&cause, bytes_of_text(failure->text));
        run->build.failure = buffer_text(&cause);
    }
    for (int tries = 0; write_down(run, &err) < 0 && !closing; tries++) {
        if (!tries)
            log_warning("record the end of a build: %s", err.text);
        clock_sleep_ms(RETRY_MS);
    }
    arena_free(&run->arena);
    arena_free(&run->unwritten_arena);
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

int build_run_start(struct api_request *request, const struct build_record *build,
                    const struct e2b_recipe *recipe, struct arena *arena, struct error *err)
{
    struct run *run = alloc_zeroed(sizeof(*run));

    *run = (struct run){request->server->options, request->caller, job_for(request),
                        .build = *build, .recipe = *recipe};
    arena_take(&run->arena, arena);
    run->job.caller = &run->caller;
    run->job.report = report;
    run->job.context = run;
    count_runs(1);

    int result = thread_start(run_to_end, run, NULL);
    if (result < 0) {
        (void)error_set(err, result, "start the build");
        finish(run, err);
    }
    return result;
}
