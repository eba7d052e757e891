#include "lib/registry/manifest.h"

#include "lib/base/hash_map.h"
#include "protocol/packer.h"

#define NESTING_LIMIT 4

#define bad_image(err, ...) error_refuse(err, EINVAL, REASON_BAD_IMAGE, __VA_ARGS__)

static const char *given_or(const char *text, const char *fallback)
{
    return text ? text : fallback;
}

static int read_described(const struct oci_descriptor *descriptor, bool is_manifest,
                          document_reader read, void *context, struct arena *arena,
                          struct message ret, struct error *err)
{
    const char *digest = digest_digits(descriptor->digest);
    auto_buffer struct buffer text = {0};

    if (!digest)
        return bad_image(err, "the image names a part by no SHA-256; it may be in Docker's schema "
                              "1, which a newer Docker converts when it pushes");
    if (read(context, digest, is_manifest, &text, err) < 0)
        return error_pass(err);
    return image_document_decode(buffer_bytes(&text), digest, arena, ret, err);
}

static bool runs_here(const struct oci_platform *platform)
{
    return text_equal(given_or(platform->os, "linux"), "linux") &&
           text_equal(given_or(platform->architecture, "amd64"), "amd64");
}

/* NULL after a failure. */
static const struct oci_descriptor *choose_manifest(struct oci_descriptor_list manifests,
                                                    struct error *err)
{
    auto_buffer struct buffer others = {0};
    const struct oci_descriptor *chosen = NULL;

    for (size_t i = manifests.count; i--;) {
        const struct oci_platform *platform = &manifests.items[i].platform;

        /* Variant v1 is preferred, because a later one needs more of the CPU. */
        if (runs_here(platform) && (!chosen || text_equal(given_or(platform->variant, "v1"), "v1")))
            chosen = &manifests.items[i];
        if (others.len < 200)
            buffer_printf(&others, " %.16s/%.16s", given_or(platform->os, "?"),
                          given_or(platform->architecture, "?"));
    }
    if (!chosen)
        (void)bad_image(err, "the image has nothing for linux/amd64, only for:%s",
                        buffer_text(&others));
    return chosen;
}

int manifest_resolve(const struct oci_manifest *top, document_reader read, void *context,
                     struct arena *arena, struct oci_image *ret, struct error *err)
{
    auto_arena struct arena manifests = {0};
    struct oci_manifest manifest = *top;
    struct oci_image image = {0};

    for (int depth = 0; manifest.is_index && depth < NESTING_LIMIT; depth++) {
        const struct oci_descriptor *chosen = choose_manifest(manifest.manifests, err);

        if (!chosen || read_described(chosen, true, read, context, &manifests,
                                      oci_manifest_target(&manifest), err) < 0)
            return error_pass(err);
    }
    if (read_described(&manifest.config, false, read, context, arena,
                       oci_config_target(&image.config), err) < 0)
        return error_pass(err);
    FOR_EACH (described, manifest.layers) {
        struct image_layer layer = {.size = described->size};

        if (!digest_parse(digest_digits(described->digest), &layer.digest) || layer.size < 0)
            return bad_image(err, "layer %zu has no SHA-256 or no size", image.layers.count + 1);
        LIST_ADD(arena, &image.layers, layer);
    }
    if (config_match_layers(&image.config, &image.layers, err) < 0)
        return error_pass(err);
    *ret = image;
    return 0;
}

int config_match_layers(const struct oci_config *config, struct image_layer_list *layers,
                        struct error *err)
{
    if (!runs_here(&config->platform))
        return bad_image(err, "the image is for %.16s/%.16s, and berth runs linux/amd64",
                         given_or(config->platform.os, "linux"),
                         given_or(config->platform.architecture, "amd64"));
    if (layers->count > LAYER_LIMIT)
        return bad_image(err, "an image has at most %d layers", LAYER_LIMIT);
    if (config->diff_ids.count != layers->count)
        return bad_image(err,
                         "the image has %zu layers, and its config lists %zu; it may be no "
                         "container image",
                         layers->count, config->diff_ids.count);
    for (size_t i = 0; i < layers->count; i++) {
        if (!digest_parse(digest_digits(config->diff_ids.items[i]), &layers->items[i].diff_id))
            return bad_image(err, "the config has no SHA-256 for layer %zu", i + 1);
    }
    return 0;
}

void config_apply_settings(const struct oci_config *config, struct arena *arena,
                           struct template *template)
{
    const char *user = given_or(config->user, ""), *workdir = given_or(config->workdir, "");
    auto_hash_map struct hash_map places = {0};
    /* It never grows, so a place in it stays where it is. */
    struct text_map env = {arena_alloc(arena, config->env.count * sizeof(struct text_pair)), 0,
                           config->env.count};

    FOR_EACH (pair, config->env) {
        const char *equals = strchr(*pair, '=');

        if (!equals || equals == *pair)
            continue;

        const char *name = arena_text_of_bytes(arena, bytes_of(*pair, equals - *pair));
        struct text_pair *place = hash_map_get(&places, name);
        if (!place)
            hash_map_set(&places, name, place = LIST_ADD(arena, &env, {name}));
        place->value = equals + 1;
    }
    template->env = env;
    template->user = *user ? user : NULL;
    template->workdir =
        *workdir ? arena_format(arena, "%s%s", *workdir == '/' ? "" : "/", workdir) : NULL;
}
