#include "server/api/e2b/builds.h"

#include "protocol/images/cache_calls.h"
#include "server/api/e2b/build_run.h"
#include "server/api/e2b/recipe.h"
#include "server/api/e2b/templates.h"
#include "server/api/jobs.h"
#include "server/builder/context.h"
#include "server/control/resources/builds.h"

#define UPLOAD_PURPOSE "upload"
#define DEFAULT_MEMORY_MIB 1024
#define LOG_PAGE 1000
#define PIECE_SIZE (256 * KIB)

static int request_build(struct api_request *request, void *result, struct error *err)
{
    struct arena *arena = &request->arena;
    struct e2b_build_body body = {0};
    struct build_record build = {0};

    if (request_decode(request, e2b_build_body_target(&body), err) < 0)
        return error_pass(err);

    const char *given = body.name ? body.name : "";
    char *name = e2b_template_reference(given, arena), *colon = strchr(name, ':');
    if (job_check_name(name, err) < 0)
        return error_pass(err);
    /* The tags keep E2B's spelling, and one that is part of the name comes first. */
    if (colon || !body.tags.count)
        text_list_add(arena, &build.plan.tags, colon ? strrchr(given, ':') + 1 : E2B_DEFAULT_TAG);
    FOR_EACH (tag, body.tags)
        text_list_add(arena, &build.plan.tags, *tag);
    name[strcspn(name, ":")] = '\0';

    text_set(build.project, sizeof(build.project), request->caller.project);
    build.name = name;
    build.plan.size.vcpus = body.vcpus ? body.vcpus : request->server->options->config->cpus;
    build.plan.size.memory_mib = body.memory_mib ? body.memory_mib : DEFAULT_MEMORY_MIB;
    if (control_add_build(request->control, &build, err) < 0)
        return error_pass(err);

    struct text_list names = {0};
    text_list_add(arena, &names, name);
    *(struct e2b_build_requested *)result = (struct e2b_build_requested){
        name, build.id, .names = names, .tags = build.plan.tags, .aliases = names};
    return 0;
}

int e2b_request_build(struct api_request *request, struct error *err)
{
    struct e2b_build_requested requested = {0};

    return e2b_reply_once(request, 202, request_build, e2b_build_requested_target(&requested), err);
}

static int check_hash(const char *hash, struct error *err)
{
    return strlen(hash) > 128 || hash[strspn(hash, LETTERS_AND_DIGITS)]
               ? bad_value(err, "hash", "must be letters and digits")
               : 0;
}

int e2b_offer_upload(struct api_request *request, struct error *err)
{
    const char *name = e2b_parameter(request, 0), *hash = e2b_parameter(request, 1);
    const char *host = http_field(request->http->head, "Host");
    char signature[DERIVED_TOKEN_SIZE];
    struct build_record build = {0};

    /* This is a GET, but the URL that it gives carries the right to write. */
    if (request->caller.is_read_only)
        return error_refuse(err, EACCES, REASON_FORBIDDEN, "the token is read-only");
    if (check_hash(hash, err) < 0 || job_check_name(name, err) < 0 ||
        control_find_build(request->control, request->caller.project, NULL, name, &request->arena,
                           &build, err) < 0)
        return error_pass(err);
    control_derive_token(request->control, &request->caller.credential, UPLOAD_PURPOSE,
                         build.id.text, signature);

    struct e2b_upload_offer offer = {
        build_plan_find_upload(&build.plan, hash) != NULL,
        arena_format(&request->arena, "%s://%s/template-files/%s/%s?signature=%s",
                     request_scheme(request), host ? host : "", build.id.text, hash, signature)};
    return reply_message(request, 201, e2b_upload_offer_message(&offer));
}

/* The SDKs send none of their header fields with an upload. */
int e2b_check_upload_token(struct api_request *request, struct error *err)
{
    const char *id = e2b_parameter(request, 0);
    struct caller *caller = &request->caller;
    struct build_record build = {0};

    if (control_open_derived_token(request->control, UPLOAD_PURPOSE, id,
                                   http_query(&request->http->target, "signature"),
                                   &caller->credential, err) < 0 ||
        control_find_build(request->control, NULL, id, NULL, &request->arena, &build, err) < 0)
        return error_pass(err);
    text_set(caller->project, sizeof(caller->project), build.project);
    return 0;
}

static int put_in_cache(const struct job *job, int file, struct build_files *ret, struct error *err)
{
    struct cache_request put = {job->caller->project};
    auto_fd int node = job_stream(job, rpc_cache_put(&put, NULL, NULL), err);
    auto_free uint8_t *piece = alloc_zeroed(PIECE_SIZE);
    struct stored_layer stored = {0};
    off_t sent = 0;

    for (ssize_t got = 1; got; sent += got) {
        if ((got = pread(file, piece, PIECE_SIZE, sent)) < 0)
            return error_set(err, errno, "read the files");
        if (node < 0 || job_send(job, node, bytes_of(piece, got), err) < 0)
            return error_pass(err);
    }
    if (job_finish(job, node, stored_layer_target(&stored), err) < 0)
        return error_pass(err);
    *ret = (struct build_files){stored.layer, sent};
    return 0;
}

int e2b_upload(struct api_request *request, struct error *err)
{
    const char *id = e2b_parameter(request, 0);
    struct build_upload upload = {e2b_parameter(request, 1)};
    struct build_record build = {0};
    auto_context struct context context = {0};
    struct job job = job_for(request);

    if (check_hash(upload.hash, err) < 0 ||
        control_find_build(request->control, NULL, id, NULL, &request->arena, &build, err) < 0)
        return error_pass(err);
    if (!text_equal(build.status, BUILD_WAITING))
        return error_refuse(err, EBUSY, REASON_WRONG_STATE, "the build has started");

    auto_fd int file = request_spool_body(request, true, err);
    if (file < 0 || context_open(file, &context, err) < 0 ||
        put_in_cache(&job, file, &upload.files, err) < 0 ||
        control_add_upload(request->control, id, &upload, job.config->max_image_mib * MIB, err) < 0)
        return error_pass(err);
    return reply_message(request, 200, empty_message(&(struct empty){0}));
}

static int start_build(struct api_request *request, void *nothing, struct error *err)
{
    /* The build takes this arena, since it outlasts the request. */
    auto_arena struct arena arena = {0};
    auto_buffer struct buffer trial = {0};
    struct e2b_recipe recipe = {0};
    struct build_record build = {0};

    if (client_body_read(request->body, &arena, e2b_recipe_target(&recipe), err) < 0 ||
        e2b_write_dockerfile(&recipe, &trial, err) < 0 ||
        control_start_build(request->control, request->caller.project, e2b_parameter(request, 1),
                            &arena, &build, err) < 0)
        return error_pass(err);
    return build_run_start(request, &build, &recipe, &arena, err);
}

int e2b_start_build(struct api_request *request, struct error *err)
{
    return e2b_reply_once(request, 202, start_build, empty_target(&(struct empty){0}), err);
}

int e2b_build_status(struct api_request *request, struct error *err)
{
    const char *offset = http_query(&request->http->target, "logsOffset");
    const char *limit = http_query(&request->http->target, "limit");
    const char *id = e2b_parameter(request, 1);
    struct build_record build = {0};
    struct build_line_list lines = {0};
    int64_t skipped = 0, most = LOG_PAGE;

    if (offset && !text_to_integer(offset, 0, INT32_MAX, &skipped))
        return bad_value(err, "logsOffset", "must be a count of lines");
    if (limit && !text_to_integer(limit, 0, INT32_MAX, &most))
        return bad_value(err, "limit", "must be a count of lines");
    /* The status is read before the lines, so that a build which has ended shows all of them. */
    if (control_find_build(request->control, request->caller.project, id, NULL, &request->arena,
                           &build, err) < 0 ||
        control_list_build_lines(request->control, id, skipped, min_size(most, LOG_PAGE),
                                 &request->arena, &lines, err) < 0)
        return error_pass(err);

    struct e2b_build_failure failure = {build.failure};
    struct e2b_build_progress view = {build.name, id, build.status, .entries = lines,
                                      .reason = build.failure ? &failure : NULL};
    return reply_message(request, 200, e2b_build_progress_message(&view));
}
