/* Imports and builds. Their replies are streams of events, and one ends with its connection. */
#include "lib/base/base64.h"
#include "lib/dockerfile/dockerfile.h"
#include "lib/http/sse.h"
#include "lib/registry/manifest.h"
#include "protocol/api/input_json.h"
#include "protocol/packer.h"
#include "server/api/jobs.h"
#include "server/api/native/bodies.h"
#include "server/api/native/errors.h"
#include "server/api/native/handlers.h"
#include "server/api/native/views.h"
#include "server/builder/import.h"
#include "server/control/resources/storage.h"

#define HEARTBEAT_MS 15000
#define OPTIONS_FIELD "X-Berth-Options"

struct newsfeed {
    struct api_request *request;
    struct job silent; /* whose report watches the client */
    int64_t next_heartbeat;
};

/* Takes the event. */
static int send_event(struct http_exchange *http, json_t *event, struct error *err)
{
    sse_open_record(http, json_get_text(event, "type", ""), SSE_NO_ID);
    json_append_to(&http->output, event);
    sse_close_record(http);
    json_decref(event);
    return http_stream_flush(http, bytes_of(NULL, 0), err);
}

static int report(void *context, enum job_news news, struct bytes text, struct error *err)
{
    struct newsfeed *feed = context;
    struct http_exchange *http = feed->request->http;
    auto_buffer struct buffer encoded = {0};

    if (news == NEWS_PROGRESS)
        return send_event(
            http, json_pack("{ss so}", "type", "progress", "message", json_from_bytes(text)), err);
    if (news == NEWS_OUTPUT) {
        base64_encode(text, &encoded);
        return send_event(
            http, json_pack("{ss ss}", "type", "output", "data_base64", buffer_text(&encoded)),
            err);
    }
    if (deadline_left(feed->next_heartbeat))
        return feed->silent.report(feed->silent.context, news, text, err);
    feed->next_heartbeat = deadline_after(HEARTBEAT_MS);
    sse_add_heartbeat(http);
    return http_stream_flush(http, bytes_of(NULL, 0), err);
}

static void begin_feed(struct api_request *request, struct job *job, struct newsfeed *feed)
{
    *feed = (struct newsfeed){request, *job, deadline_after(HEARTBEAT_MS)};
    job->report = report;
    job->context = feed;
    sse_begin(request->http, 200);
}

/* template is NULL after a failure, which err then holds. */
static int end_feed(struct api_request *request, const json_t *template, struct error *err)
{
    json_t *event =
        template ? json_pack("{ss so}", "type", "done", "template", view_variant(template))
                 : json_pack("{ss ss so sb so}", "type", "error", "code", native_classify(err).code,
                             "message", json_from_bytes(bytes_of_text(err->text)), "retryable",
                             false, "details", native_error_details(request, err));

    return send_event(request->http, event, err) < 0 ? error_pass(err)
                                                     : http_stream_end(request->http, err);
}

static json_t *read_layers(struct input *input)
{
    json_t *given = input_array(input, "layers", 0, LAYER_LIMIT), *digests = json_array();

    for (size_t i = 0; i < json_array_size(given); i++) {
        const char *digits = digest_digits(json_string_value(json_array_get(given, i)));

        if (json_array_append_new(digests, json_string(digits)) < 0)
            input_reject_shape(input, "layers", "an array of sha256:HEX");
    }
    return digests;
}

int native_import(struct api_request *request, struct error *err)
{
    auto_json json_t *made = json_array();
    auto_json json_t *template = NULL;
    struct job job = job_for(request);
    struct newsfeed feed;

    if (native_parse_job(request->body, made, &job, err) < 0)
        return error_pass(err);

    struct input input = input_of(request->body, err);
    const char *image = input_text(&input, "image", 1, KIB);
    const json_t *config = input_object(&input, "config");
    auto_json json_t *digests = read_layers(&input);
    if (!image == !input_has(&input, "layers"))
        input_reject(&input, "image", "or layers must be given, and not both");
    if (!image || json_object_size(job.wishes))
        input_require(&input, "name");

    auto_fd int hold = input_result(&input) < 0 ? -1 : job_begin(&job, err);
    if (hold < 0)
        return error_pass(err);
    begin_feed(request, &job, &feed);
    (void)(image ? import_image(&job, image, &template, err)
                 : import_layers(&job, digests, config, &template, err));
    return end_feed(request, template, err);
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

int native_build(struct api_request *request, struct error *err)
{
    const char *options = http_field(request->http->head, OPTIONS_FIELD);
    auto_json json_t *made = json_array();
    auto_json json_t *template = NULL;
    auto_context struct context context = {0};
    auto_buffer struct buffer dockerfile = {0};
    struct build_request wanted = {&context};
    struct job job = job_for(request);
    struct newsfeed feed;

    if (!options)
        return bad_value(err, OPTIONS_FIELD, "is a header that this call needs: JSON with a name");
    if (input_parse(bytes_of_text(options), &request->body, err) < 0 ||
        native_parse_job(request->body, made, &job, err) < 0 ||
        native_parse_build(request->body, made, &wanted, err) < 0)
        return error_pass(err);

    auto_fd int hold = job_begin(&job, err);
    auto_fd int files = hold < 0 ? hold : request_spool_body(request, true, err);
    if (files < 0 || context_open(files, &context, err) < 0 ||
        read_dockerfile(&context, json_get_text(request->body, "dockerfile", "Dockerfile"),
                        &dockerfile, err) < 0)
        return error_pass(err);
    wanted.dockerfile = buffer_bytes(&dockerfile);
    begin_feed(request, &job, &feed);
    (void)build_template(&job, &wanted, &template, err);
    return end_feed(request, template, err);
}

int native_tag(struct api_request *request, struct error *err)
{
    auto_json json_t *made = json_array();
    auto_json json_t *source = NULL;
    auto_json json_t *template = NULL;
    struct job job = job_for(request);

    if (native_parse_job(request->body, made, &job, err) < 0)
        return error_pass(err);

    struct input input = input_of(request->body, err);
    const char *reference = input_text(&input, "source", 1, KIB);
    input_require(&input, "source");
    input_require(&input, "name");

    auto_fd int hold = input_result(&input) < 0 ? -1 : job_begin(&job, err);
    if (hold < 0 ||
        control_find_template(request->control, &request->caller, reference, &source, err) < 0 ||
        job_publish(&job, source, NULL, &template, err) < 0)
        return error_pass(err);
    return reply_json(request, 200, view_variant(template));
}

int native_prune(struct api_request *request, struct error *err)
{
    json_t *result = NULL;

    if (control_clear_cache(request->control, &result, err) < 0)
        return error_pass(err);
    return reply_json(request, 200, result);
}

int native_find_layer(struct api_request *request, struct error *err)
{
    struct job job = job_for(request);
    json_t *result = NULL;

    if (job_call(&job, "cache.find",
                 json_pack("{so}", "layer", json_from_bytes(request->parameters[0])), &result,
                 err) < 0)
        return error_pass(err);
    return reply_json(request, 200, result);
}

int native_put_layer(struct api_request *request, struct error *err)
{
    const char *claimed = http_query(&request->http->target, "digest");
    auto_json json_t *result = NULL;
    struct job job = job_for(request);

    if (claimed && !digest_digits(claimed))
        return bad_value(err, "digest", "must be sha256:HEX");

    auto_fd int node = job_stream(&job, "cache.put",
                                  json_pack("{ss*}", "layer", digest_digits(claimed)), NULL, err);
    for (struct bytes piece = {.len = 1}; piece.len;) {
        if (node < 0 || request_read_piece(request, &piece, err) < 0 ||
            job_send(&job, node, piece, err) < 0)
            return error_pass(err);
    }
    if (job_finish(&job, node, &result, err) < 0)
        return error_pass(err);
    return reply_json(request, 201,
                      json_pack("{ss+}", "digest", "sha256:", json_get_text(result, "layer", "")));
}
