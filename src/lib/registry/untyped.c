#include "lib/registry/manifest.h"

#include "protocol/packer.h"
#include "protocol/reasons.h"

#define NESTING_LIMIT 4

#define bad_image(err, ...) error_refuse(err, EINVAL, REASON_BAD_IMAGE, __VA_ARGS__)

int document_parse(struct bytes text, const char *digest, json_t **ret, struct error *err)
{
    char found[DIGEST_SIZE];
    struct error fault;

    digest_of(text, found);
    if (*digest && !text_equal(digest, found))
        return bad_image(
            err, "the document sha256:%s has the digest sha256:%s; it is damaged at its source",
            digest, found);
    if (json_parse(text, ret, &fault) < 0)
        return bad_image(err, "a document of the image is malformed: %.200s", fault.text);
    return 0;
}

static int read_described(const json_t *descriptor, bool is_manifest, document_reader read,
                          void *context, json_t **ret, struct error *err)
{
    const char *digest = digest_digits(json_get_text(descriptor, "digest", NULL));
    auto_buffer struct buffer text = {0};

    if (!digest)
        return bad_image(err, "the image names a part by no SHA-256; it may be in Docker's schema "
                              "1, which a newer Docker converts when it pushes");
    if (read(context, digest, is_manifest, &text, err) < 0)
        return error_pass(err);
    return document_parse(buffer_bytes(&text), digest, ret, err);
}

static bool runs_here(const json_t *platform)
{
    return text_equal(json_get_text(platform, "os", "linux"), "linux") &&
           text_equal(json_get_text(platform, "architecture", "amd64"), "amd64");
}

static int choose_manifest(const json_t *manifests, const json_t **ret, struct error *err)
{
    auto_buffer struct buffer others = {0};

    *ret = NULL;
    for (size_t i = json_array_size(manifests); i--;) {
        const json_t *platform = json_object_get(json_array_get(manifests, i), "platform");

        /* A later variant needs more of the CPU. */
        if (runs_here(platform) &&
            (!*ret || text_equal(json_get_text(platform, "variant", "v1"), "v1")))
            *ret = json_array_get(manifests, i);
        if (others.len < 200)
            buffer_printf(&others, " %.16s/%.16s", json_get_text(platform, "os", "?"),
                          json_get_text(platform, "architecture", "?"));
    }
    return *ret ? 0
                : bad_image(err, "the image has nothing for linux/amd64, only for:%s",
                            buffer_text(&others));
}

int manifest_resolve(json_t *top, document_reader read, void *context, json_t **ret,
                     struct error *err)
{
    auto_json json_t *manifest = json_incref(top);
    auto_json json_t *layers = json_array();
    auto_json json_t *config = NULL;

    for (int depth = 0; json_object_get(manifest, "manifests") && depth < NESTING_LIMIT; depth++) {
        auto_json json_t *index = take_pointer(manifest);
        const json_t *chosen;

        if (choose_manifest(json_object_get(index, "manifests"), &chosen, err) < 0 ||
            read_described(chosen, true, read, context, &manifest, err) < 0)
            return error_pass(err);
    }
    if (read_described(json_object_get(manifest, "config"), false, read, context, &config, err) < 0)
        return error_pass(err);

    const json_t *described = json_object_get(manifest, "layers");
    for (size_t i = 0; i < json_array_size(described); i++) {
        const json_t *layer = json_array_get(described, i);
        const char *digest = digest_digits(json_get_text(layer, "digest", NULL));
        json_int_t size = json_get_integer(layer, "size", -1);

        if (!digest || size < 0)
            return bad_image(err, "layer %zu has no SHA-256 or no size", i + 1);
        json_array_append_new(layers, json_pack("{ss sI}", "digest", digest, "size", size));
    }
    if (config_match_layers(config, layers, err) < 0)
        return error_pass(err);
    *ret = json_pack("{sO sO}", "config", config, "layers", layers);
    return 0;
}

int config_match_layers(const json_t *config, json_t *layers, struct error *err)
{
    const json_t *ids = json_object_get(json_object_get(config, "rootfs"), "diff_ids");

    if (!runs_here(config))
        return bad_image(err, "the image is for %.16s/%.16s, and berth runs linux/amd64",
                         json_get_text(config, "os", "linux"),
                         json_get_text(config, "architecture", "amd64"));
    if (json_array_size(layers) > LAYER_LIMIT)
        return bad_image(err, "an image has at most %d layers", LAYER_LIMIT);
    if (json_array_size(ids) != json_array_size(layers))
        return bad_image(err,
                         "the image has %zu layers, and its config lists %zu; it may be no "
                         "container image",
                         json_array_size(layers), json_array_size(ids));
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = digest_digits(json_string_value(json_array_get(ids, i)));

        if (!id)
            return bad_image(err, "the config has no SHA-256 for layer %zu", i + 1);
        json_object_set_new(json_array_get(layers, i), "diff_id", json_string(id));
    }
    return 0;
}

json_t *config_settings(const json_t *config)
{
    const json_t *inner = json_object_get(config, "config"), *list = json_object_get(inner, "Env");
    const char *user = json_get_text(inner, "User", ""),
               *workdir = json_get_text(inner, "WorkingDir", "");
    json_t *env = json_object();

    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *pair = json_string_value(json_array_get(list, i));
        const char *equals = pair ? strchr(pair, '=') : NULL;

        if (equals && equals > pair)
            json_object_setn_new(env, pair, equals - pair, json_string(equals + 1));
    }
    return json_pack("{so ss* so*}", "env", env, "user", *user ? user : NULL, "workdir",
                     *workdir ? json_sprintf("%s%s", *workdir == '/' ? "" : "/", workdir) : NULL);
}
