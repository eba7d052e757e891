#include "node/request_check.h"

#include "lib/image/catalog.h"
#include "node/state.h"
#include "protocol/link/guest_machine.h"
#include "protocol/reasons.h"

#define LONGEST_HOSTNAME 253
#define LONGEST_START_MS (30 * 60 * 1000)

/* What a field must be, in any call that has it. A null counts as missing. */
struct rule {
    const char *field;
    json_type type;
    int64_t least, most; /* a number's value, a text's length or a list's size, if most is not 0 */
    const struct rule *inner;
};

static const struct rule size_rules[] = {
    {"vcpus", JSON_INTEGER, 1, MACHINE_MOST_VCPUS},
    {"memory_mib", JSON_INTEGER, MACHINE_LEAST_MEMORY_MIB, MACHINE_MOST_MEMORY_MIB},
    {"disk_mib", JSON_INTEGER, 1, DISK_MAX_MIB},
    {NULL},
};

static const struct rule start_rules[] = {
    {"argv", JSON_ARRAY},
    {"ready", JSON_ARRAY},
    {"timeout_ms", JSON_INTEGER, 0, LONGEST_START_MS},
    {NULL},
};

static const struct rule template_rules[] = {
    {"env", JSON_OBJECT},
    {"user", JSON_STRING},
    {"workdir", JSON_STRING},
    {"aliases", JSON_ARRAY},
    {"layers", JSON_ARRAY},
    {"start", JSON_OBJECT, .inner = start_rules},
    {"resources", JSON_OBJECT, .inner = size_rules},
    {NULL},
};

static const struct rule call_rules[] = {
    {"project", JSON_STRING},
    {"hostname", JSON_STRING, 1, LONGEST_HOSTNAME},
    {"env", JSON_OBJECT},
    {"rules", JSON_ARRAY},
    {"secrets", JSON_ARRAY},
    {"layers", JSON_ARRAY},
    {"volumes", JSON_ARRAY, 0, GUEST_VOLUME_SLOTS},
    {"resources", JSON_OBJECT, .inner = size_rules},
    {"images", JSON_OBJECT, .inner = template_rules},
    {NULL},
};

static bool is_in_range(const struct rule *rule, const json_t *value)
{
    int64_t measure = json_is_integer(value)
                          ? json_integer_value(value)
                          : (int64_t)(json_string_length(value) + json_array_size(value));

    return !rule->most || (measure >= rule->least && measure <= rule->most);
}

static int check_fields(const json_t *object, const struct rule *rule, struct error *err)
{
    for (; rule->field; rule++) {
        const json_t *value = json_object_get(object, rule->field);

        if (!value || json_is_null(value))
            continue;
        if (json_typeof(value) != rule->type)
            return error_refuse(err, EINVAL, REASON_BAD_VALUE, "%s has the wrong type",
                                rule->field);
        if (!is_in_range(rule, value))
            return error_refuse(err, EINVAL, REASON_BAD_VALUE, "%s must measure from %lld to %lld",
                                rule->field, (long long)rule->least, (long long)rule->most);
        if (rule->inner && check_fields(value, rule->inner, err) < 0)
            return error_pass(err);
    }
    return 0;
}

int request_check(const json_t *request, struct error *err)
{
    const json_t *template = json_object_get(request, "template");
    const json_t *images = json_object_get(request, "images");

    if (check_fields(request, call_rules, err) < 0 || check_fields(request, size_rules, err) < 0 ||
        catalog_check_name("project", json_get_text(request, "project", DEFAULT_PROJECT), err) <
            0 ||
        (images && catalog_check_images(images, err) < 0))
        return error_pass(err);
    /* In a create it is a reference, which the catalog checks. */
    if (!json_is_object(template))
        return 0;
    return check_fields(template, template_rules, err) < 0 ? error_pass(err)
                                                           : catalog_check_images(template, err);
}
