/* E2B's builds: asked for, given their files, started, and then polled. Their files wait in the
 * build cache. */
#include "server/control/resources/builds.h"
#include "protocol/reasons.h"
#include "server/api/e2b/build_run.h"
#include "server/api/e2b/shared.h"
#include "server/api/jobs.h"
#include "server/builder/context.h"

#define LOG_PAGE 1000
#define PIECE_SIZE (256 * KIB)

static int request_build(void *context, json_t **ret, struct error *err)
{
    struct api_request *request = context;
    struct input input = input_of(request->body, err);
    const char *given = input_text(&input, input_has(&input, "name") ? "name" : "alias", 1, KIB);
    auto_free char *name = e2b_template_reference(given ? given : "");
    json_t *listed = e2b_read_tags(&input);
    auto_json json_t *tags = listed ? json_copy(listed) : json_array();
    auto_json json_t *size =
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

    auto_json json_t *build = json_pack("{ss ss s{sO sO}}", "project", request->caller.project,
                                        "name", name, "plan", "tags", tags, "size", size);
    if (control_add_build(request->control, build, err) < 0)
        return error_pass(err);
    *ret = json_pack("{ss sO sb s[s] sO s[s]}", "templateID", name, "buildID",
                     json_object_get(build, "id"), "public", false, "names", name, "tags", tags,
                     "aliases", name);
    return 0;
}

int e2b_request_build(struct api_request *request, struct error *err)
{
    return e2b_reply_once(request, 202, request_build, err);
}

static int check_hash(const char *hash, struct error *err)
{
    return strlen(hash) > 128 || hash[strspn(hash, LETTERS_AND_DIGITS)]
               ? bad_value(err, "hash", "must be letters and digits")
               : 0;
}

int e2b_offer_upload(struct api_request *request, struct error *err)
{
    auto_free char *name = e2b_parameter(request, 0), *hash = e2b_parameter(request, 1);
    const char *host = http_field(request->http->head, "Host");
    char signature[DERIVED_TOKEN_SIZE];
    auto_json json_t *build = NULL;

    /* The URL gives the right to write. */
    if (request->caller.is_read_only)
        return error_refuse(err, EACCES, REASON_FORBIDDEN, "the token is read-only");
    if (check_hash(hash, err) < 0 || job_check_name(name, err) < 0 ||
        control_find_build(request->control, request->caller.project, NULL, name, &build, err) < 0)
        return error_pass(err);

    const char *id = json_get_text(build, "id", "");
    const json_t *uploads = json_object_get(json_object_get(build, "plan"), "uploads");
    control_derive_token(request->control, &request->caller.credential, "upload", id, signature);
    return reply_json(
        request, 201,
        json_pack("{sb so?}", "present", json_object_get(uploads, hash) != NULL, "url",
                  json_sprintf("%s://%s/template-files/%s/%s?signature=%s", request_scheme(request),
                               host ? host : "", id, hash, signature)));
}

/* Gives {layer, bytes}. */
static int put_in_cache(const struct job *job, int file, json_t **ret, struct error *err)
{
    auto_fd int node = job_stream(job, "cache.put", json_object(), NULL, err);
    auto_free uint8_t *piece = alloc_zeroed(PIECE_SIZE);
    off_t sent = 0;

    for (ssize_t got = 1; got; sent += got) {
        if ((got = pread(file, piece, PIECE_SIZE, sent)) < 0)
            return error_set(err, errno, "read the files");
        if (node < 0 || job_send(job, node, bytes_of(piece, got), err) < 0)
            return error_pass(err);
    }
    if (job_finish(job, node, ret, err) < 0)
        return error_pass(err);
    return json_object_set_new(*ret, "bytes", json_integer(sent));
}

int e2b_upload(struct api_request *request, struct error *err)
{
    auto_free char *id = e2b_parameter(request, 0), *hash = e2b_parameter(request, 1);
    auto_json json_t *build = NULL, *upload = NULL;
    auto_context struct context context = {0};
    struct job job = job_for(request);

    if (check_hash(hash, err) < 0 ||
        control_find_build(request->control, NULL, id, NULL, &build, err) < 0)
        return error_pass(err);
    if (!text_equal(json_get_text(build, "status", NULL), BUILD_WAITING))
        return error_refuse(err, EBUSY, REASON_WRONG_STATE, "the build has started");

    auto_fd int file = request_spool_body(request, true, err);
    if (file < 0 || context_open(file, &context, err) < 0 ||
        put_in_cache(&job, file, &upload, err) < 0 ||
        control_add_upload(request->control, id, hash, upload, job.config->max_image_mib * MIB,
                           err) < 0)
        return error_pass(err);
    return reply_json(request, 200, json_object());
}

static json_t *in_bash(const char *command)
{
    return command && *command ? json_pack("[sss]", "/bin/bash", "-c", command) : NULL;
}

static int start_build(void *context, json_t **ret, struct error *err)
{
    struct api_request *request = context;
    struct input input = input_of(request->body, err);
    const json_t *registry = input_object(&input, "fromImageRegistry");
    auto_json json_t *ready = in_bash(input_text(&input, "readyCmd", 0, 64 * KIB));
    auto_json json_t *start = in_bash(input_text(&input, "startCmd", 0, 64 * KIB));
    auto_free char *id = e2b_parameter(request, 1);
    auto_buffer struct buffer trial = {0};
    auto_json json_t *build = NULL;

    if (registry && !text_equal(json_get_text(registry, "type", NULL), "registry"))
        input_reject(&input, "fromImageRegistry", "supports only a user name and a password");
    if (input_result(&input) < 0 || e2b_write_dockerfile(request->body, &trial, err) < 0)
        return error_pass(err);
    start = start || !ready ? start : in_bash("true");
    if (control_start_build(request->control, request->caller.project, id, &build, err) < 0 ||
        build_run_start(request, build, start, ready, err) < 0)
        return error_pass(err);
    *ret = json_object();
    return 0;
}

int e2b_start_build(struct api_request *request, struct error *err)
{
    return e2b_reply_once(request, 202, start_build, err);
}

int e2b_build_status(struct api_request *request, struct error *err)
{
    const char *offset = http_query(&request->http->target, "logsOffset");
    const char *limit = http_query(&request->http->target, "limit");
    auto_free char *id = e2b_parameter(request, 1);
    auto_json json_t *build = NULL, *lines = NULL;
    int64_t skipped = 0, most = LOG_PAGE;

    if (offset && !text_to_integer(offset, 0, INT32_MAX, &skipped))
        return bad_value(err, "logsOffset", "must be a count of lines");
    if (limit && !text_to_integer(limit, 0, INT32_MAX, &most))
        return bad_value(err, "limit", "must be a count of lines");
    /* In this order, a build that has ended has all its lines. */
    if (control_find_build(request->control, request->caller.project, id, NULL, &build, err) < 0 ||
        control_list_build_lines(request->control, id, skipped, min_size(most, LOG_PAGE), &lines,
                                 err) < 0)
        return error_pass(err);

    json_t *failure = json_object_get(build, "failure");
    return reply_json(request, 200,
                      json_pack("{sO ss sO s[] sO so*}", "templateID",
                                json_object_get(build, "name"), "buildID", id, "status",
                                json_object_get(build, "status"), "logs", "logEntries", lines,
                                "reason", failure ? json_pack("{sO}", "message", failure) : NULL));
}
