#include "server/builder/import.h"

#include "lib/registry/client.h"
#include "lib/registry/manifest.h"
#include "protocol/images/cache_calls.h"
#include "server/builder/publish.h"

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

static int fetch_layer(const struct job *job, struct registry *registry,
                       struct image_layer_list layers, size_t index, struct error *err)
{
    const struct image_layer *layer = &layers.items[index];
    struct cache_request request = {job->caller->project, layer->digest.hex};
    struct cache_presence cached = {0};

    if (layer->size > job->config->max_image_mib * MIB)
        return error_refuse(err, EFBIG, REASON_BAD_IMAGE,
                            "layer %zu is over this server's max-image", index + 1);
    if (job_call(job, rpc_cache_find(&request, NULL, &cached), err) < 0)
        return error_pass(err);

    int said = job_say(job, err, "Layer %zu of %zu, %.1f MiB: %s", index + 1, layers.count,
                       (double)layer->size / MIB, cached.found ? "here already" : "fetching");
    if (cached.found)
        return 0;

    auto_fd int node = said < 0 ? said : job_stream(job, rpc_cache_put(&request, NULL, NULL), err);
    struct layer_download download = {job, node, index + 1, layer->size,
                                      .next_report = deadline_after(PROGRESS_INTERVAL_MS)};
    if (node < 0 || registry_read_blob(registry, layer->digest.hex, layer->size, pass_to_node,
                                       &download, err) < 0)
        return error_pass(err);
    return job_finish(job, node, NO_MESSAGE, err);
}

/* source is the image's reference, or NULL. */
static int pack_and_publish(const struct job *job, const struct oci_image *image,
                            const char *source, struct arena *arena, struct template *ret,
                            struct error *err)
{
    auto_arena struct arena scratch = {0};
    struct template_pack_request request = {job->caller->project, image->layers};
    struct template draft = {0};

    if (job_say(job, err, "Packing the image") < 0 ||
        job_call(job, rpc_template_pack(&request, &scratch, &draft), err) < 0)
        return error_pass(err);
    config_apply_settings(&image->config, &scratch, &draft);
    draft.source = source;
    return job_publish(job, &draft, image->config.labels, arena, ret, err);
}

int import_image(const struct job *job, const char *image, struct arena *arena,
                 struct template *ret, struct error *err)
{
    auto_arena struct arena scratch = {0};
    const struct operator_settings *network = &job->config->network;
    struct registry_route route = {network->resolve, network->open_ranges, network->proxy,
                                   job->authorities, !job->caller->is_operator};
    auto_registry struct registry registry = {
        .route = &route, .allows_http = job->allows_http, .pulse = pulse, .context = (void *)job};
    auto_buffer struct buffer text = {0};
    struct oci_manifest top = {0};
    struct oci_image found = {0};

    if (reference_parse(image, &registry.reference, err) < 0)
        return error_pass(err);
    registry.credential = registry_logins_find(job->credentials, registry.reference.host);

    auto_free char *own_name = reference_template(&registry.reference);
    auto_free char *source = reference_format(&registry.reference);
    struct job named = *job;
    named.name = job->name ? job->name : own_name;
    if (!job->name && !job->pulls &&
        control_find_template(job->control, job->caller, own_name, arena, ret, err) >= 0)
        return 0;

    if (job_say(job, err, "Importing %s", source) < 0 ||
        registry_read_document(&registry, registry.reference.digest, true, &text, err) < 0 ||
        image_document_decode(buffer_bytes(&text), registry.reference.digest, &scratch,
                              oci_manifest_target(&top), err) < 0 ||
        manifest_resolve(&top, registry_read_document, &registry, &scratch, &found, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < found.layers.count; i++) {
        if (fetch_layer(job, &registry, found.layers, i, err) < 0)
            return error_pass(err);
    }
    return pack_and_publish(&named, &found, source, arena, ret, err);
}

int import_layers(const struct job *job, struct digest_list digests,
                  const struct oci_config *config, struct arena *arena, struct template *ret,
                  struct error *err)
{
    auto_arena struct arena scratch = {0};
    struct oci_image image = {0};

    if (config)
        image.config = *config;
    FOR_EACH (digest, digests)
        LIST_ADD(&scratch, &image.layers, {.digest = *digest});
    if (config && config_match_layers(config, &image.layers, err) < 0)
        return error_pass(err);
    return pack_and_publish(job, &image, NULL, arena, ret, err);
}
