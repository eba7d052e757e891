#include "server/builder/import.h"

#include "lib/registry/client.h"
#include "lib/registry/manifest.h"
#include "protocol/reasons.h"

#define PROGRESS_INTERVAL_MS 3000

struct layer_download {
    const struct job *job;
    int node;
    size_t number;
    int64_t size, received;
    int64_t next_report;
};

static int pulse(void *context, struct error *err)
{
    const struct job *job = context;

    return job->report(job->context, NEWS_PULSE, bytes_of(NULL, 0), err);
}

static int pass_to_node(void *context, struct bytes piece, struct error *err)
{
    struct layer_download *download = context;

    download->received += (int64_t)piece.len;
    if (!deadline_left(download->next_report)) {
        download->next_report = deadline_after(PROGRESS_INTERVAL_MS);
        if (job_say(download->job, err, "Layer %zu: %.0f%%", download->number,
                    100.0 * (double)download->received / (double)download->size) < 0)
            return error_pass(err);
    }
    return job_send(download->job, download->node, piece, err);
}

static int fetch_layer(const struct job *job, struct registry *registry, const json_t *layers,
                       size_t index, struct error *err)
{
    const char *digest = json_get_text(json_array_get(layers, index), "digest", "");
    int64_t size = json_get_integer(json_array_get(layers, index), "size", 0);
    auto_json json_t *answer = NULL;

    if (size > job->config->max_image_mib * MIB)
        return error_refuse(err, EFBIG, REASON_BAD_IMAGE,
                            "layer %zu is over this server's max-image", index + 1);
    if (job_call(job, "cache.find", json_pack("{ss}", "layer", digest), &answer, err) < 0)
        return error_pass(err);

    bool is_here = json_get_flag(answer, "found", false);
    if (job_say(job, err, "Layer %zu of %zu, %.1f MiB: %s", index + 1, json_array_size(layers),
                (double)size / MIB, is_here ? "here already" : "fetching") < 0 ||
        is_here)
        return is_here ? 0 : error_pass(err);

    auto_fd int node = job_stream(job, "cache.put", json_pack("{ss}", "layer", digest), NULL, err);
    struct layer_download download = {job, node, index + 1, size,
                                      .next_report = deadline_after(PROGRESS_INTERVAL_MS)};
    if (node < 0 || registry_read_blob(registry, digest, size, pass_to_node, &download, err) < 0)
        return error_pass(err);
    return job_finish(job, node, NULL, err);
}

static int pack_and_publish(const struct job *job, json_t *layers, const json_t *config,
                            const char *source, json_t **ret, struct error *err)
{
    auto_json json_t *template = NULL;

    if (job_say(job, err, "Packing the image") < 0 ||
        job_call(job, "template.pack", json_pack("{sO}", "layers", layers), &template, err) < 0)
        return error_pass(err);
    json_object_update_new(template, config_settings(config));
    json_object_update_new(template, json_pack("{ss*}", "source", source));
    return job_publish(job, template, json_object_get(json_object_get(config, "config"), "Labels"),
                       ret, err);
}

int import_image(const struct job *job, const char *image, json_t **ret, struct error *err)
{
    const struct config *config = job->config;
    struct registry_route route = {config->resolve, config->open_ranges, config->upstream_proxy,
                                   job->authorities, !job->caller->is_operator};
    auto_registry struct registry registry = {
        .route = &route, .allows_http = job->allows_http, .pulse = pulse, .context = (void *)job};
    auto_buffer struct buffer text = {0};
    auto_json json_t *top = NULL;
    auto_json json_t *found = NULL;

    if (reference_parse(image, &registry.reference, err) < 0)
        return error_pass(err);
    registry.credential = json_object_get(job->credentials, registry.reference.host);

    auto_free char *own_name = reference_template(&registry.reference);
    auto_free char *source = reference_format(&registry.reference);
    struct job named = *job;
    named.name = job->name ? job->name : own_name;
    if (!job->name && !job->pulls &&
        control_find_template(job->control, job->caller, own_name, ret, err) >= 0)
        return 0;

    if (job_say(job, err, "Importing %s", source) < 0 ||
        registry_read_document(&registry, registry.reference.digest, true, &text, err) < 0 ||
        document_parse(buffer_bytes(&text), registry.reference.digest, &top, err) < 0 ||
        manifest_resolve(top, registry_read_document, &registry, &found, err) < 0)
        return error_pass(err);

    json_t *layers = json_object_get(found, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        if (fetch_layer(job, &registry, layers, i, err) < 0)
            return error_pass(err);
    }
    return pack_and_publish(&named, layers, json_object_get(found, "config"), source, ret, err);
}

int import_layers(const struct job *job, const json_t *digests, const json_t *config, json_t **ret,
                  struct error *err)
{
    auto_json json_t *layers = json_array();

    for (size_t i = 0; i < json_array_size(digests); i++)
        json_array_append_new(layers, json_pack("{sO}", "digest", json_array_get(digests, i)));
    if (config && config_match_layers(config, layers, err) < 0)
        return error_pass(err);
    return pack_and_publish(job, layers, config, NULL, ret, err);
}
