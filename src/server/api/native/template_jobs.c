/* Imports, builds and the cache of layers. An import or a build replies with a stream of events,
 * and ends if its connection does. */
#include "lib/base/utf8.h"
#include "lib/dockerfile/dockerfile.h"
#include "lib/http/sse.h"
#include "protocol/api/admin.h"
#include "protocol/images/cache_calls.h"
#include "server/api/jobs.h"
#include "server/api/native/errors.h"
#include "server/api/native/routes.h"
#include "server/api/native/rules.h"
#include "server/api/native/views.h"
#include "server/builder/build.h"
#include "server/builder/import.h"
#include "server/builder/publish.h"
#include "server/control/resources/storage.h"

#define HEARTBEAT_MS 15000
#define OPTIONS_FIELD "X-Berth-Options"

struct event_stream {
    struct api_request *request;
    struct job plain; /* the job as it was, whose report checks that the client is still there */
    int64_t next_heartbeat;
};

static int send_event(struct http_exchange *http, const struct job_event *event, struct error *err)
{
    sse_open_record(http, job_event_type_name(event->type), SSE_NO_ID);
    job_event_encode(event, &http->output);
    sse_close_record(http);
    return http_stream_flush(http, bytes_of(NULL, 0), err);
}

static int report(void *context, enum job_news news, struct bytes text, struct error *err)
{
    struct event_stream *stream = context;
    struct http_exchange *http = stream->request->http;

    if (news == NEWS_PROGRESS) {
        auto_buffer struct buffer message = {0};

        utf8_append_repaired(&message, text);
        return send_event(
            http, &(struct job_event){JOB_EVENT_PROGRESS, .message = buffer_text(&message)}, err);
    }
    if (news == NEWS_OUTPUT)
        return send_event(
            http,
            &(struct job_event){JOB_EVENT_OUTPUT, .data = text.len ? text : bytes_of_text("")},
            err);
    if (deadline_left(stream->next_heartbeat))
        return stream->plain.report(stream->plain.context, news, text, err);
    stream->next_heartbeat = deadline_after(HEARTBEAT_MS);
    sse_add_heartbeat(http);
    return http_stream_flush(http, bytes_of(NULL, 0), err);
}

static void begin_stream(struct api_request *request, struct job *job, struct event_stream *stream)
{
    *stream = (struct event_stream){request, *job, deadline_after(HEARTBEAT_MS)};
    job->report = report;
    job->context = stream;
    sse_begin(request->http, 200);
}

static int send_template(struct api_request *request, const struct template *template,
                         struct error *err)
{
    struct variant_view variant = view_variant(template, &request->arena);

    return send_event(request->http, &(struct job_event){JOB_EVENT_DONE, .template = &variant},
                      err);
}

static int send_failure(struct api_request *request, struct error *err)
{
    struct error_details details = native_error_details(request, err, &request->arena);
    struct job_event event = {JOB_EVENT_ERROR, native_classify(err).code, err->text,
                              .retryable = some_flag(false), .details = &details};

    return send_event(request->http, &event, err);
}

/* result is the job's. If that is a failure, err holds it. */
static int end_stream(struct api_request *request, int result, const struct template *template,
                      struct error *err)
{
    if ((result < 0 ? send_failure(request, err) : send_template(request, template, err)) < 0)
        return error_pass(err);
    return http_stream_end(request->http, err);
}

static struct job job_with(struct api_request *request, const struct job_options *options)
{
    struct job job = job_for(request);

    job.name = options->name;
    job.credentials = options->registry_credentials;
    job.allows_http = options->insecure;
    job.pulls = options->pull;
    job.wishes = (struct template_wishes){.timeout_ms = options->ready_timeout_ms,
                                          .size = options->resources.size};
    if (options->start)
        job.wishes.start = argv_of_text(options->start, &request->arena);
    if (options->ready)
        job.wishes.ready = argv_of_text(options->ready, &request->arena);
    return job;
}

static int import_template(struct api_request *request, struct error *err)
{
    struct digest_list layers = {0};
    struct template template = {0};
    struct import_body body = {0};
    struct event_stream stream;

    if (request_decode(request, import_body_target(&body), err) < 0)
        return error_pass(err);
    FOR_EACH (layer, body.layers)
        (void)digest_parse(digest_digits(*layer), LIST_ADD(&request->arena, &layers, {0}));

    struct job job = job_with(request, &body.job);
    auto_fd int hold = job_begin(&job, err);
    if (hold < 0)
        return error_pass(err);
    begin_stream(request, &job, &stream);

    int result = body.image
                     ? import_image(&job, body.image, &request->arena, &template, err)
                     : import_layers(&job, layers, body.config, &request->arena, &template, err);
    return end_stream(request, result, &template, err);
}

static int append_piece(void *buffer, struct bytes piece, struct error *err)
{
    buffer_append(buffer, piece);
    return 0;
}

static int read_dockerfile(const struct context *context, const char *path, struct buffer *into,
                           struct error *err)
{
    const struct context_file *file = context_find(context, path);

    if (!file || file->entry.type != TAR_FILE || file->entry.size > DOCKERFILE_LIMIT)
        return bad_value(err, "dockerfile", "must name a file in the archive, of up to %d bytes",
                         (int)DOCKERFILE_LIMIT);
    return context_read(context, file, append_piece, into, err);
}

static int build_from_dockerfile(struct api_request *request, struct error *err)
{
    const char *header = http_field(request->http->head, OPTIONS_FIELD);
    auto_context struct context context = {0};
    auto_buffer struct buffer dockerfile = {0};
    struct build_options options = {0};
    struct template template = {0};
    struct event_stream stream;

    if (!header)
        return bad_value(err, OPTIONS_FIELD, "is a header that this call needs: JSON with a name");
    if (client_text_read(bytes_of_text(header), &request->arena, build_options_target(&options),
                         err) < 0)
        return error_pass(err);

    struct build_request wanted = {.context = &context,
                                   .target = options.target,
                                   .arguments = options.build_args,
                                   .secrets = options.secrets,
                                   .skips_cache = options.no_cache};
    if (native_compile_policy(options.network_policy, &request->arena, &wanted.rules, err) < 0)
        return error_pass(err);

    struct job job = job_with(request, &options.job);
    auto_fd int hold = job_begin(&job, err);
    auto_fd int files = hold < 0 ? hold : request_spool_body(request, true, err);
    if (files < 0 || context_open(files, &context, err) < 0 ||
        read_dockerfile(&context, options.dockerfile ? options.dockerfile : "Dockerfile",
                        &dockerfile, err) < 0)
        return error_pass(err);
    wanted.dockerfile = buffer_bytes(&dockerfile);
    begin_stream(request, &job, &stream);

    int result = build_template(&job, &wanted, &request->arena, &template, err);
    return end_stream(request, result, &template, err);
}

static int tag_template(struct api_request *request, struct error *err)
{
    struct template source = {0}, template = {0};
    struct tag_body body = {0};

    if (request_decode(request, tag_body_target(&body), err) < 0)
        return error_pass(err);

    struct job job = job_with(request, &body.job);
    auto_fd int hold = job_begin(&job, err);
    if (hold < 0 ||
        control_find_template(request->control, &request->caller, body.source, &request->arena,
                              &source, err) < 0 ||
        job_publish(&job, &source, (struct text_map){0}, &request->arena, &template, err) < 0)
        return error_pass(err);

    struct variant_view view = view_variant(&template, &request->arena);
    return reply_message(request, 200, variant_view_message(&view));
}

static int prune_cache(struct api_request *request, struct error *err)
{
    struct freed_view view = {0};

    if (control_clear_cache(request->control, &view.freed_bytes, err) < 0)
        return error_pass(err);
    return reply_message(request, 200, freed_view_message(&view));
}

static int find_layer(struct api_request *request, struct error *err)
{
    struct cache_request wanted = {
        .layer = arena_text_of_bytes(&request->arena, request->parameters[0])};
    struct cache_presence presence = {0};
    struct job job = job_for(request);

    if (job_call(&job, rpc_cache_find(&wanted, NULL, &presence), err) < 0)
        return error_pass(err);
    return reply_message(request, 200,
                         layer_found_view_message(&(struct layer_found_view){presence.found}));
}

static int put_layer(struct api_request *request, struct error *err)
{
    const char *claimed = http_query(&request->http->target, "digest");
    struct cache_request wanted = {.layer = digest_digits(claimed)};
    struct job job = job_for(request);
    struct stored_layer stored = {0};

    if (claimed && !wanted.layer)
        return bad_value(err, "digest", "must be sha256:HEX");

    auto_fd int node = job_stream(&job, rpc_cache_put(&wanted, NULL, NULL), err);
    for (struct bytes piece = {.len = 1}; piece.len;) {
        if (node < 0 || request_read_piece(request, &piece, err) < 0 ||
            job_send(&job, node, piece, err) < 0)
            return error_pass(err);
    }
    if (job_finish(&job, node, stored_layer_target(&stored), err) < 0)
        return error_pass(err);

    struct layer_view view = {arena_format(&request->arena, DIGEST_SCHEME "%s", stored.layer.hex)};
    return reply_message(request, 201, layer_view_message(&view));
}

const struct route native_template_job_routes[] = {
    {"POST", "/v1/templates:import", import_template, BATCH_BODY},
    {"POST", "/v1/templates:build", build_from_dockerfile},
    {"POST", "/v1/templates:tag", tag_template, BODY},
    {"POST", "/v1/templates:prune", prune_cache, .rights = FOR_OPERATOR},
    {"GET", "/v1/layers/{digest}", find_layer},
    {"POST", "/v1/layers", put_layer},
    {NULL},
};
