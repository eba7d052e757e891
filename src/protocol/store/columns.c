#include "protocol/store/columns.h"

#include "protocol/codec/schema.h"

enum column_form {
    FORM_INTEGER,
    FORM_FLAG,
    FORM_TEXT,
    FORM_JSON,
};

static enum column_form form_of(const struct field *field)
{
    if (field->shape != SHAPE_VALUE)
        return FORM_JSON;
    switch (field->schema()->kind) {
    case KIND_INTEGER:
    case KIND_INT:
    case KIND_OPTIONAL_INTEGER:
        return FORM_INTEGER;
    case KIND_FLAG:
    case KIND_OPTIONAL_FLAG:
        return FORM_FLAG;
    case KIND_TEXT:
    case KIND_CHARS:
    case KIND_ENUM:
    case KIND_UUID:
    case KIND_DIGEST:
        return FORM_TEXT;
    default:
        return FORM_JSON;
    }
}

size_t columns_of_schema(const struct schema *schema, struct column ret[COLUMN_LIMIT])
{
    if (schema->field_count > COLUMN_LIMIT)
        abort();
    for (size_t i = 0; i < schema->field_count; i++) {
        enum column_form form = form_of(&schema->fields[i]);

        ret[i] = (struct column){field_key(&schema->fields[i]),
                                 form == FORM_INTEGER || form == FORM_FLAG};
    }
    return schema->field_count;
}

static const char *encode_column(const struct field *field, const json_t *value,
                                 struct arena *arena)
{
    auto_buffer struct buffer text = {0};

    if (!value || json_is_null(value))
        return NULL;
    if (form_of(field) == FORM_FLAG)
        return json_is_true(value) ? "1" : "0";
    if (form_of(field) == FORM_TEXT)
        return arena_text(arena, json_string_value(value));
    json_append_to(&text, value);
    return arena_text_of_bytes(arena, buffer_bytes(&text));
}

void columns_encode(struct message message, struct arena *arena, const char *ret[COLUMN_LIMIT])
{
    auto_json json_t *object = message_to_json(message);

    for (size_t i = 0; i < message.schema->field_count; i++) {
        const struct field *field = &message.schema->fields[i];

        ret[i] = encode_column(field, json_object_get(object, field_key(field)), arena);
    }
}

static int decode_column(const struct field *field, const char *text, json_t **ret,
                         struct error *err)
{
    if (form_of(field) == FORM_FLAG)
        *ret = json_boolean(!text_equal(text, "0"));
    else if (form_of(field) == FORM_TEXT)
        *ret = json_from_bytes(bytes_of_text(text));
    else
        return json_parse_any(bytes_of_text(text), ret, err);
    return 0;
}

int columns_decode(const char *const values[COLUMN_LIMIT], struct arena *arena, struct message ret,
                   struct error *err)
{
    auto_json json_t *object = json_object();

    for (size_t i = 0; i < ret.schema->field_count; i++) {
        const struct field *field = &ret.schema->fields[i];
        json_t *value = NULL;

        if (!values[i])
            continue;
        if (decode_column(field, values[i], &value, err) < 0)
            return error_wrap(err, "%s", field_key(field));
        json_object_set_new(object, field_key(field), value);
    }
    return message_from_json(object, arena, ret, err);
}
