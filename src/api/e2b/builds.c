/* E2B's builds: asked for, given their files, started, and then polled. They live in this process
 * alone, so a restart of the server ends them. */
#include <sys/queue.h>

#include "api/e2b/shared.h"
#include "api/jobs.h"
#include "api/space/views.h"
#include "base/thread.h"
#include "builder/build.h"
#include "registry/reference.h"

#define BUILD_LIMIT 256
#define KEPT_MS (3600 * 1000)
#define LOG_LIMIT 20000
#define LOG_PAGE 1000
#define LINE_LIMIT 4096

struct build_record {
    struct uuid id;
    struct caller caller;
    struct job job;
    char *name; /* without a tag */
    json_t *tags;
    int files;        /* an archive, with a folder for each upload */
    json_t *uploaded; /* {HASH: true} */
    json_t *recipe;   /* the request that started it */
    json_t *log;
    struct buffer line;
    const char *status;
    struct error failure;
    int64_t used_at_ms;
    TAILQ_ENTRY(build_record) link;
};

/* One lock for all: nothing under it waits for more than the disk. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t one_ended = PTHREAD_COND_INITIALIZER;
static TAILQ_HEAD(, build_record) builds = TAILQ_HEAD_INITIALIZER(builds);
static _Atomic bool closing;

static bool is_running(const struct build_record *build)
{
    return text_equal(build->status, "building");
}

/* Gives how many are left. */
static size_t forget_older_than(int64_t time_ms)
{
    size_t left = 0;

    for (struct build_record *build = TAILQ_FIRST(&builds), *next; build; build = next) {
        next = TAILQ_NEXT(build, link);
        if (is_running(build) || build->used_at_ms >= time_ms) {
            left++;
            continue;
        }
        TAILQ_REMOVE(&builds, build, link);
        close_fd(&build->files);
        buffer_free(&build->line);
        json_t *owned[] = {build->tags, build->uploaded, build->recipe, build->log,
                           build->job.wishes};
        for (size_t i = 0; i < COUNT_OF(owned); i++)
            json_decref(owned[i]);
        free(build->name);
        free(build);
    }
    return left;
}

void e2b_end_builds(void)
{
    scoped_lock(&lock);
    closing = true;
    while (forget_older_than(INT64_MAX))
        pthread_cond_wait(&one_ended, &lock);
}

/* By its id, or with none the newest that waits under this name. A NULL project is any. */
static int find_build(const char *project, const char *id, const char *name,
                      struct build_record **ret, struct error *err)
{
    struct build_record *build;

    TAILQ_FOREACH (build, &builds, link) {
        if ((!project || text_equal(build->caller.project, project)) &&
            (id ? text_equal(build->id.text, id)
                : text_equal(build->name, name) && build->files >= 0 && !build->recipe)) {
            build->used_at_ms = clock_wall_ms();
            *ret = build;
            return 0;
        }
    }
    return error_refuse(err, ENOENT, "template_not_found",
                        "there is no such build; a restart of the server ends them");
}

static void add_line(struct build_record *build, struct bytes text)
{
    if (json_array_size(build->log) < LOG_LIMIT)
        json_array_append_new(build->log,
                              json_pack("{so ss so}", "timestamp", view_time(clock_wall_ms()),
                                        "level", "info", "message", json_from_bytes(text)));
}

static int report(void *context, enum job_news news, struct bytes text, struct error *err)
{
    struct build_record *build = context;

    if (closing)
        return error_refuse(err, ESHUTDOWN, "shutting_down", "the server is shutting down");
    scoped_lock(&lock);
    if (news == NEWS_PROGRESS)
        add_line(build, text);
    for (size_t i = 0; news == NEWS_OUTPUT && i < text.len; i++) {
        if (text.ptr[i] != '\n')
            buffer_append(&build->line, bytes_of(text.ptr + i, 1));
        if (text.ptr[i] == '\n' || build->line.len == LINE_LIMIT) {
            add_line(build, bytes_of(buffer_text(&build->line), build->line.len));
            build->line.len = 0;
        }
    }
    return 0;
}

int e2b_request_build(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    const char *given = input_text(&input, input_has(&input, "name") ? "name" : "alias", 1, KIB);
    auto_free char *name = e2b_template_reference(given ? given : "");
    json_t *listed = e2b_read_tags(&input);
    auto_json json_t *tags = listed ? json_copy(listed) : json_array();
    auto_json json_t *wishes =
        json_pack("{sI sI}", "vcpus",
                  (json_int_t)input_integer(&input, "cpuCount", 1, SANDBOX_MAX_VCPUS,
                                            request->server->options->config->cpus),
                  "memory_mib",
                  (json_int_t)input_integer(&input, "memoryMB", SANDBOX_MIN_MEMORY_MIB,
                                            SANDBOX_MAX_MEMORY_MIB, KIB));
    char *colon = strchr(name, ':');

    if (input_result(&input) < 0 || job_check_name(name, err) < 0)
        return error_pass(err);
    if (colon || !json_array_size(tags))
        json_array_insert_new(tags, 0,
                              json_string(colon && given ? strrchr(given, ':') + 1 : "default"));
    name[strcspn(name, ":")] = '\0';

    auto_fd int files = make_scratch_file(request->server->options, err);
    struct uuid id = uuid_new();
    if (files < 0)
        return error_pass(err);
    {
        scoped_lock(&lock);
        if (forget_older_than(clock_wall_ms() - KEPT_MS) >= BUILD_LIMIT &&
            forget_older_than(clock_wall_ms() - KEPT_MS / 60) >= BUILD_LIMIT)
            return error_refuse(err, EAGAIN, "too_many",
                                "there are %d recent builds; try again in a minute", BUILD_LIMIT);

        struct build_record *build = alloc_zeroed(sizeof(*build));
        *build = (struct build_record){id,
                                       request->caller,
                                       job_for(request),
                                       text_copy(name),
                                       json_deep_copy(tags),
                                       take_fd(&files),
                                       json_object(),
                                       .log = json_array(),
                                       .status = "waiting",
                                       .used_at_ms = clock_wall_ms()};
        build->job.caller = &build->caller;
        build->job.report = report;
        build->job.context = build;
        build->job.wishes = take_pointer(wishes);
        TAILQ_INSERT_HEAD(&builds, build, link);
    }
    return reply_json(request, 202,
                      json_pack("{ss ss sb s[s] sO s[s]}", "templateID", name, "buildID", id.text,
                                "public", false, "names", name, "tags", tags, "aliases", name));
}

int e2b_offer_upload(struct api_request *request, struct error *err)
{
    auto_free char *name = e2b_parameter(request, 0), *hash = e2b_parameter(request, 1);
    const char *host = http_field(request->http->head, "Host");
    char signature[DERIVED_TOKEN_SIZE];
    struct build_record *build;
    json_t *offer;

    /* The URL gives the right to write. */
    if (request->caller.is_read_only)
        return error_refuse(err, EACCES, "forbidden", "the token is read-only");
    if (strlen(hash) > 128 || hash[strspn(hash, LETTERS_AND_DIGITS)])
        return bad_value(err, "hash", "must be letters and digits");
    {
        scoped_lock(&lock);
        if (find_build(request->caller.project, NULL, name, &build, err) < 0)
            return error_pass(err);
        control_derive_token(request->control, "upload", build->id.text, signature);
        offer = json_pack(
            "{sb so?}", "present", json_object_get(build->uploaded, hash) != NULL, "url",
            json_sprintf("%s://%s/template-files/%s/%s?signature=%s", request_scheme(request),
                         host ? host : "", build->id.text, hash, signature));
    }
    return reply_json(request, 201, offer);
}

int e2b_upload(struct api_request *request, struct error *err)
{
    auto_free char *id = e2b_parameter(request, 0), *hash = e2b_parameter(request, 1);
    auto_context struct context context = {0};
    struct build_record *build;
    {
        scoped_lock(&lock);
        if (find_build(NULL, id, NULL, &build, err) < 0)
            return error_pass(err);
    }
    auto_fd int upload = request_spool_body(request, true, err);
    if (upload < 0 || context_open(upload, &context, err) < 0)
        return error_pass(err);
    {
        scoped_lock(&lock);
        if (find_build(NULL, id, NULL, &build, err) < 0)
            return error_pass(err);
        if (build->recipe)
            return error_refuse(err, EBUSY, "wrong_state", "the build has started");
        if (lseek(build->files, 0, SEEK_CUR) > build->job.config->max_image_mib * MIB)
            return error_refuse(err, EFBIG, "body_too_large",
                                "the files are over this server's max-image");
        if (!json_object_get(build->uploaded, hash) &&
            context_append_to(&context, hash, build->files, err) < 0)
            return error_pass(err);
        json_object_set(build->uploaded, hash, json_true());
    }
    return reply_json(request, 200, json_object());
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

static int carry_out(struct build_record *build, struct error *err)
{
    auto_free char *tagged =
        text_format("%s:%s", build->name, json_string_value(json_array_get(build->tags, 0)));
    auto_free char *name = e2b_template_reference(tagged);
    auto_json json_t *open = json_pack("[{ss ss}]", "action", "allow", "to", "*");
    auto_json json_t *credentials = credentials_of(build->recipe), *template = NULL;
    auto_buffer struct buffer dockerfile = {0}, end = {0};
    auto_context struct context context = {0};
    struct job job = build->job;

    job.name = name;
    job.credentials = credentials;
    job.pulls = json_get_flag(build->recipe, "force", false);
    tar_append_end(&end);
    if (io_write_all(build->files, buffer_bytes(&end), FOREVER) < 0)
        return error_set(err, errno, "store the build's files");

    auto_fd int hold = job_begin(&job, err);
    if (hold < 0 || context_open(build->files, &context, err) < 0 ||
        e2b_write_dockerfile(build->recipe, &dockerfile, err) < 0 ||
        build_template(&job,
                       &(struct build_request){&context, buffer_bytes(&dockerfile), .rules = open,
                                               .skips_cache = forces(build->recipe)},
                       &template, err) < 0)
        return error_pass(err);
    json_array_remove(build->tags, 0);
    return e2b_tag(job, template, build->tags, err);
}

static void *run_build(void *argument)
{
    struct build_record *build = argument;
    bool failed = carry_out(build, &build->failure) < 0;

    scoped_lock(&lock);
    close_fd(&build->files);
    json_object_clear(build->recipe);
    build->status = failed ? "error" : "ready";
    build->used_at_ms = clock_wall_ms();
    pthread_cond_broadcast(&one_ended);
    return NULL;
}

static json_t *in_bash(const char *command)
{
    return command && *command ? json_pack("[sss]", "/bin/bash", "-c", command) : NULL;
}

int e2b_start_build(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    const json_t *registry = input_object(&input, "fromImageRegistry");
    auto_json json_t *ready = in_bash(input_text(&input, "readyCmd", 0, 64 * KIB));
    auto_json json_t *start = in_bash(input_text(&input, "startCmd", 0, 64 * KIB));
    auto_free char *id = e2b_parameter(request, 1);
    auto_buffer struct buffer trial = {0};
    struct build_record *build;

    if (registry && !text_equal(json_get_text(registry, "type", NULL), "registry"))
        input_reject(&input, "fromImageRegistry", "supports only a user name and a password");
    if (input_result(&input) < 0 || e2b_write_dockerfile(request->body, &trial, err) < 0)
        return error_pass(err);
    start = start || !ready ? start : in_bash("true");
    {
        scoped_lock(&lock);
        if (find_build(request->caller.project, id, NULL, &build, err) < 0)
            return error_pass(err);
        if (build->recipe || closing)
            return error_refuse(err, EBUSY, "wrong_state", "the build has started");
        json_object_update_new(
            build->job.wishes,
            json_pack("{so* so*}", "start", take_pointer(start), "ready", take_pointer(ready)));
        build->recipe = json_deep_copy(request->body);
        build->status = "building";
        if (thread_start(run_build, build, NULL) < 0) {
            build->status = "error";
            return error_set(err, EAGAIN, "start the build");
        }
    }
    return reply_json(request, 202, json_object());
}

int e2b_build_status(struct api_request *request, struct error *err)
{
    const char *offset = http_query(&request->http->target, "logsOffset");
    auto_free char *id = e2b_parameter(request, 1);
    auto_json json_t *entries = json_array();
    struct build_record *build;
    json_t *view;
    {
        scoped_lock(&lock);
        if (find_build(request->caller.project, id, NULL, &build, err) < 0)
            return error_pass(err);
        for (size_t i = offset ? strtoul(offset, NULL, 10) : 0;
             i < json_array_size(build->log) && json_array_size(entries) < LOG_PAGE; i++)
            json_array_append_new(entries, json_deep_copy(json_array_get(build->log, i)));
        view = json_pack("{ss ss ss s[] sO}", "templateID", build->name, "buildID", id, "status",
                         build->status, "logs", "logEntries", entries);
        if (text_equal(build->status, "error"))
            json_object_set_new(
                view, "reason",
                json_pack("{so}", "message", json_from_bytes(bytes_of_text(build->failure.text))));
    }
    return reply_json(request, 200, view);
}
