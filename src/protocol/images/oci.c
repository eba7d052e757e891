#include "protocol/images/oci.h"

#include "protocol/codec/schema.h"

static const char *copy_text(const json_t *object, const char *key, struct arena *arena)
{
    return arena_text(arena, json_get_text(object, key, NULL));
}

static struct oci_platform read_platform(const json_t *in, struct arena *arena)
{
    return (struct oci_platform){copy_text(in, "os", arena), copy_text(in, "architecture", arena),
                                 copy_text(in, "variant", arena)};
}

static struct oci_descriptor read_descriptor(const json_t *in, struct arena *arena)
{
    const json_t *annotations = json_object_get(in, "annotations");

    return (struct oci_descriptor){
        copy_text(in, "digest", arena), json_get_integer(in, "size", -1),
        read_platform(json_object_get(in, "platform"), arena),
        copy_text(annotations, "org.opencontainers.image.ref.name", arena),
        copy_text(annotations, "io.containerd.image.name", arena)};
}

static struct oci_descriptor_list read_descriptors(const json_t *in, struct arena *arena)
{
    size_t count = json_array_size(in);
    struct oci_descriptor *items = arena_alloc(arena, count * sizeof(*items));

    for (size_t i = 0; i < count; i++)
        items[i] = read_descriptor(json_array_get(in, i), arena);
    return (struct oci_descriptor_list){items, count};
}

static int decode_manifest(const json_t *in, struct arena *arena, void *ret, struct error *err)
{
    const json_t *manifests = json_object_get(in, "manifests");

    *(struct oci_manifest *)ret =
        (struct oci_manifest){manifests != NULL, read_descriptors(manifests, arena),
                              read_descriptor(json_object_get(in, "config"), arena),
                              read_descriptors(json_object_get(in, "layers"), arena)};
    return 0;
}

CUSTOM_SCHEMA(oci_manifest, .decode = decode_manifest);

static struct text_list read_texts(const json_t *in, struct arena *arena)
{
    struct text_list texts = {0};

    for (size_t i = 0; i < json_array_size(in); i++) {
        const char *text = json_string_value(json_array_get(in, i));

        LIST_ADD(arena, &texts, text ? arena_text(arena, text) : "");
    }
    return texts;
}

static int decode_config(const json_t *in, struct arena *arena, void *ret, struct error *err)
{
    struct oci_config *config = ret;
    const json_t *settings = json_object_get(in, "config"), *value;
    const char *name;

    config->platform = read_platform(in, arena);
    config->diff_ids =
        read_texts(json_object_get(json_object_get(in, "rootfs"), "diff_ids"), arena);
    config->env = read_texts(json_object_get(settings, "Env"), arena);
    config->user = copy_text(settings, "User", arena);
    config->workdir = copy_text(settings, "WorkingDir", arena);
    json_object_foreach (json_object_get(settings, "Labels"), name, value) {
        if (json_is_string(value))
            LIST_ADD(arena, &config->labels,
                     {arena_text(arena, name), arena_text(arena, json_string_value(value))});
    }
    return message_from_json(in, arena, opaque_target(&config->whole), err);
}

static json_t *encode_config(const void *value)
{
    const struct oci_config *config = value;

    return config->whole.json ? message_to_json(opaque_message(&config->whole)) : NULL;
}

CUSTOM_SCHEMA(oci_config, .encode = encode_config, .decode = decode_config);

SCHEMA(registry_token,
       FIELDS(FIELD(token, OPTIONAL | LENIENT), FIELD(access_token, OPTIONAL | LENIENT)));

int image_document_decode(struct bytes text, const char *digest, struct arena *arena,
                          struct message ret, struct error *err)
{
    auto_json json_t *tree = NULL;
    char found[DIGEST_SIZE];
    struct error fault;

    digest_of(text, found);
    if (*digest && !text_equal(digest, found))
        return error_refuse(
            err, EINVAL, REASON_BAD_IMAGE,
            "the document sha256:%s has the digest sha256:%s; it is damaged at its source", digest,
            found);
    if (json_parse(text, &tree, &fault) < 0 || message_from_json(tree, arena, ret, &fault) < 0)
        return error_refuse(err, EINVAL, REASON_BAD_IMAGE,
                            "a document of the image is malformed: %.200s", fault.text);
    return 0;
}

const char *digest_digits(const char *text)
{
    const char *digits =
        text && text_starts_with(text, DIGEST_SCHEME) ? text + strlen(DIGEST_SCHEME) : NULL;

    return digest_is_valid(digits) ? digits : NULL;
}
