#include "protocol/api/templates.h"

#include "protocol/api/fields_json.h"
#include "protocol/packer.h"

static void check_ready_timeout(struct input *input, const struct field *field, void *options)
{
    if (((const struct job_options *)options)->ready_timeout_ms > READY_TIMEOUT_LIMIT_MS)
        input_reject(input, "ready_timeout", "must be at most %d s", READY_TIMEOUT_LIMIT_MS / 1000);
}

static void read_logins(struct input *input, const struct field *field, void *member)
{
    const json_t *logins = input_object(input, field_key(field));

    if (logins && !input->err->code)
        (void)message_from_json(logins, input->arena, registry_logins_target(member), input->err);
}

static void read_command(struct input *input, const struct field *field, void *member)
{
    const char *key = field_key(field);

    if (json_is_string(json_object_get(input->object, key))) {
        input_read_plain(input, field, member);
        return;
    }

    const json_t *words = input_array(input, key, 0, ARGUMENT_COUNT_LIMIT);
    for (size_t i = 0; i < json_array_size(words); i++) {
        if (!json_is_string(json_array_get(words, i)))
            input_reject_shape(input, key, "a string or an array of strings");
    }
    *(const char **)member = input_keep_opaque(input, words).json;
}

/* clang-format off */
SCHEMA(job_options, FIELDS(
    OBJECT(resources, resources_body, OPTIONAL),
    DURATION(ready_timeout_ms, "ready_timeout", OPTIONAL),
    RULE(check_ready_timeout),
    FIELD(name, OPTIONAL, .least = 1),
    OBJECT(registry_credentials, registry_logins, OPTIONAL, .read = read_logins),
    FIELD(insecure, OPTIONAL),
    FIELD(pull, OPTIONAL),
    FIELD(ready, OPTIONAL, .read = read_command),
    FIELD(start, OPTIONAL, .read = read_command)));
/* clang-format on */

static void read_layers(struct input *input, const struct field *field, void *member)
{
    const json_t *layers = input_array(input, "layers", 0, LAYER_LIMIT);

    for (size_t i = 0; i < json_array_size(layers); i++) {
        if (!digest_digits(json_string_value(json_array_get(layers, i))))
            input_reject_shape(input, "layers", "an array of sha256:HEX");
    }
    *(struct text_list *)member = input_keep_list(input, layers);
}

/* Only an image that is imported as it is can go under its own name. */
static void check_import(struct input *input, const struct field *field, void *value)
{
    const struct import_body *body = value;
    const struct job_options *job = &body->job;
    const struct sandbox_size *size = &job->resources.size;

    if (!body->image == !input_has(input, "layers"))
        input_reject(input, "image", "or layers must be given, and not both");
    if (!body->image || job->start || job->ready || job->ready_timeout_ms || size->vcpus ||
        size->memory_mib || size->disk_mib)
        input_require(input, "name");
}

SCHEMA(import_body, FIELDS(EMBED(job, job_options), FIELD(image, OPTIONAL, .least = 1, .most = KIB),
                           POINTER(config, oci_config, OPTIONAL),
                           FIELD(layers, OPTIONAL, .read = read_layers), RULE(check_import)));

static void read_build_arguments(struct input *input, const struct field *field, void *member)
{
    json_t *arguments =
        input_map(input, "build_args", (struct map_limits){256, 32 * KIB, 64 * KIB});
    const char *key;
    json_t *value;

    json_object_foreach (arguments, key, value) {
        if (!json_is_string(value))
            input_reject_shape(input, "build_args", "an object of strings");
    }
    *(struct text_map *)member = input_keep_map(input, arguments);
}

/* clang-format off */
SCHEMA(build_options, FIELDS(
    EMBED(job, job_options),
    FIELD(build_args, OPTIONAL, .read = read_build_arguments),
    REQUIRE("name"),
    FIELD(target, OPTIONAL, .least = 1, .most = PLAIN_NAME_LIMIT),
    FIELD(secrets, OPTIONAL, .read = read_secret_names),
    FIELD(no_cache, OPTIONAL),
    FIELD(network_policy, OPTIONAL),
    FIELD(dockerfile, OPTIONAL | LENIENT)));
/* clang-format on */

SCHEMA(tag_body, FIELDS(EMBED(job, job_options), FIELD(source, REQUIRED, .least = 1, .most = KIB),
                        REQUIRE("name")));

SCHEMA(variant_view, FIELDS(FIELD(reference), FIELD(content_hash), FIELD(runtime, NULLABLE),
                            FIELD(arch), TIME(built_at), FIELD(artifact_size_bytes),
                            FIELD(source, NULLABLE), OBJECT(resources, resources_view),
                            FIELD(start, NULLABLE), FIELD(ready, NULLABLE), WHOLE(whole)));

SCHEMA(template_view,
       FIELDS(FIELD(name), FIELD(aliases), FIELD(description, NULLABLE), TIME(created_at),
              TIME(updated_at), LIST(variants, variant_view), WHOLE(whole)));
PAGE_SCHEMA(template_view);

static const char *const event_types[] = {"", "progress", "output", "done", "error", NULL};

SCHEMA(job_event,
       FIELDS(ENUM(type, event_types, LENIENT), FIELD(code, OPTIONAL), FIELD(message, OPTIONAL),
              FIELD(retryable, OPTIONAL), POINTER(details, error_details, OPTIONAL),
              BASE64(data, OPTIONAL), POINTER(template, variant_view, OPTIONAL)));

const char *job_event_type_name(enum job_event_type type)
{
    return event_types[type];
}

SCHEMA(layer_found_view, FIELDS(FIELD(found)));
SCHEMA(layer_view, FIELDS(FIELD(digest)));
