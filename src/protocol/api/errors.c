#include "protocol/api/errors.h"

#include "protocol/api/fields_json.h"

SCHEMA(error_details,
       FIELDS(FIELD(field, OPTIONAL), FIELD(resource, OPTIONAL), FIELD(reason, OPTIONAL),
              FIELD(state, OPTIONAL), FIELD(wake, OPTIONAL)));

static json_t *encode_pairs(const void *details)
{
    auto_json json_t *object = message_to_json(error_details_message(details));
    json_t *pairs = json_array(), *value;
    const char *key;

    json_object_foreach (object, key, value)
        json_array_append_new(pairs, json_pack("{ss sO}", "key", key, "value", value));
    return pairs;
}

static int decode_pairs(const json_t *pairs, struct arena *arena, void *ret, struct error *err)
{
    auto_json json_t *object = json_object();
    json_t *pair;
    size_t index;

    json_array_foreach (pairs, index, pair)
        json_object_set(object, json_get_text(pair, "key", ""), json_object_get(pair, "value"));
    return message_from_json(object, arena, error_details_target(ret), err);
}

static const struct schema *detail_pairs_schema(void)
{
    static const struct schema schema = {KIND_CUSTOM, sizeof(struct error_details),
                                         .encode = encode_pairs, .decode = decode_pairs};

    return &schema;
}

SCHEMA(error_view,
       FIELDS(FIELD(code), FIELD(message, REQUIRED), FIELD(request_id), FIELD(retryable),
              FIELD_OF(details, SHAPE_VALUE, detail_pairs_schema, NULL, LENIENT)));

SCHEMA(session_error, FIELDS(FIELD(code), FIELD(message, REQUIRED), FIELD(retryable),
                             OBJECT(details, error_details, OPTIONAL | LENIENT)));
SCHEMA(nested_error_view, FIELDS(OBJECT(error, session_error, REQUIRED)));

SCHEMA(port_error_view, FIELDS(FIELD(code), FIELD(sandbox_id, .key = "sandboxId"), FIELD(message)));
