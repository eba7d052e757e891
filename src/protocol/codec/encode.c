/* From structs to JSON. */
#include "protocol/codec/schema.h"

static json_t *encode_field(const struct field *field, const void *member);
static bool field_is_set(const struct field *field, const void *member);

static const void *member_of(const void *value, const struct field *field)
{
    return (const char *)value + field->offset;
}

static const char *text_of(const struct schema *schema, const void *value)
{
    if (schema->kind == KIND_TEXT || schema->kind == KIND_OPAQUE)
        return *(const char *const *)value;
    return *(const char *)value ? value : NULL;
}

static const char *enum_name(const struct field *field, const void *value)
{
    int index = 0;

    if (!field->names)
        abort();
    while (field->names[index] && index != *(const int *)value)
        index++;
    return field->names[index] ? field->names[index] : "";
}

static bool value_is_set(const struct schema *schema, const struct field *field, const void *value)
{
    switch (schema->kind) {
    case KIND_OBJECT:
    case KIND_WRAPPER:
        for (size_t i = 0; i < schema->field_count; i++) {
            if (field_is_set(&schema->fields[i], member_of(value, &schema->fields[i])))
                return true;
        }
        return false;
    case KIND_CUSTOM: {
        auto_json json_t *encoded = schema->encode ? schema->encode(value) : NULL;
        return encoded;
    }
    case KIND_INTEGER:
        return *(const int64_t *)value != 0;
    case KIND_INT:
        return *(const int *)value != 0;
    case KIND_ENUM:
        return *enum_name(field, value) != '\0';
    case KIND_REAL:
        return *(const double *)value != 0;
    case KIND_FLAG:
    case KIND_OPTIONAL_INTEGER: /* both optionals start with is_set */
    case KIND_OPTIONAL_FLAG:
        return *(const bool *)value;
    default:
        return text_of(schema, value);
    }
}

static bool field_is_set(const struct field *field, const void *member)
{
    switch (field->shape) {
    case SHAPE_POINTER:
        return *(const void *const *)member;
    case SHAPE_LIST:
    case SHAPE_MAP:
        return ((const struct any_list *)member)->items;
    default:
        return value_is_set(field->schema(), field, member);
    }
}

static bool is_empty(const json_t *value)
{
    if (json_is_string(value) || json_is_array(value) || json_is_object(value))
        return json_string_length(value) + json_array_size(value) + json_object_size(value) == 0;
    return false;
}

/* NULL if the field is left out. */
static json_t *encode_if_present(const struct field *field, const void *member)
{
    if (field->flags & READ_ONLY)
        return NULL;
    if ((field->flags & (OPTIONAL | OMIT_EMPTY | NULLABLE)) && !field_is_set(field, member))
        return field->flags & NULLABLE ? json_null() : NULL;

    auto_json json_t *encoded = encode_field(field, member);
    if ((field->flags & OMIT_EMPTY) && is_empty(encoded))
        return field->flags & NULLABLE ? json_null() : NULL;
    return take_pointer(encoded);
}

static json_t *encode_object(const struct schema *schema, const void *value)
{
    json_t *object = json_object();

    if (schema->format && !schema_find_field(schema, "format"))
        json_object_set_new(object, "format", json_integer(schema->format));
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];
        auto_json json_t *encoded = encode_if_present(field, member_of(value, field));

        if (encoded && field->shape == SHAPE_EMBEDDED)
            json_object_update(object, encoded);
        else if (encoded)
            json_object_set(object, field_key(field), encoded);
    }
    return object;
}

/* NULL for a value that JSON can only give as null. */
static json_t *encode_plain(const struct schema *schema, const struct field *field,
                            const void *value)
{
    const struct optional_integer *integer = value;
    const struct optional_flag *flag = value;

    switch (schema->kind) {
    case KIND_CUSTOM:
        return schema->encode ? schema->encode(value) : NULL;
    case KIND_INTEGER:
        return json_integer(*(const int64_t *)value);
    case KIND_INT:
        return json_integer(*(const int *)value);
    case KIND_ENUM:
        return json_string(enum_name(field, value));
    case KIND_FLAG:
        return json_boolean(*(const bool *)value);
    case KIND_REAL:
        return json_real(*(const double *)value);
    case KIND_OPTIONAL_INTEGER:
        return integer->is_set ? json_integer(integer->value) : NULL;
    case KIND_OPTIONAL_FLAG:
        return flag->is_set ? json_boolean(flag->value) : NULL;
    default:
        break;
    }

    const char *text = text_of(schema, value);
    if (schema->kind == KIND_OPAQUE)
        return text ? json_loads(text, JSON_DECODE_ANY, NULL) : NULL;
    json_t *valid = json_string(text ? text : "");
    return valid || !text ? valid : json_from_bytes(bytes_of_text(text));
}

static json_t *encode_value(const struct schema *schema, const struct field *field,
                            const void *value)
{
    if (schema->kind == KIND_OBJECT)
        return encode_object(schema, value);
    if (schema->kind == KIND_WRAPPER)
        return encode_field(schema->fields, member_of(value, schema->fields));

    json_t *encoded = encode_plain(schema, field, value);
    return encoded ? encoded : json_null();
}

static json_t *encode_map(const struct schema *schema, const struct any_list *list)
{
    const struct field *key = &schema->fields[0], *value = &schema->fields[1];
    json_t *object = json_object();

    for (size_t i = 0; i < list->count; i++) {
        const char *item = list->items + i * schema->size;
        auto_json json_t *name = encode_field(key, member_of(item, key));
        json_t *encoded = encode_if_present(value, member_of(item, value));

        if (encoded)
            json_object_set_new(object, json_string_value(name), encoded);
    }
    return object;
}

static json_t *encode_field(const struct field *field, const void *member)
{
    const struct schema *schema = field->schema();
    const struct any_list *list = member;

    if (field->shape == SHAPE_MAP)
        return encode_map(schema, list);
    if (field->shape == SHAPE_LIST) {
        json_t *array = json_array();

        for (size_t i = 0; i < list->count; i++)
            json_array_append_new(array,
                                  encode_value(schema, field, list->items + i * schema->size));
        return array;
    }
    if (field->shape == SHAPE_POINTER)
        member = *(const void *const *)member;
    return member ? encode_value(schema, field, member) : json_null();
}

json_t *message_to_json(struct message message)
{
    static const struct field root = {0};

    return message.value ? encode_value(message.schema, &root, message.value) : json_object();
}

void message_encode(struct message message, enum encoding encoding, struct buffer *into)
{
    static const size_t flags[] = {
        [ENCODE_COMPACT] = JSON_COMPACT,
        [ENCODE_CANONICAL] = JSON_COMPACT | JSON_SORT_KEYS,
        [ENCODE_INDENTED] = JSON_INDENT(2) | JSON_ENSURE_ASCII,
        [ENCODE_ASCII] = JSON_COMPACT | JSON_ENSURE_ASCII,
    };
    auto_json json_t *tree = message_to_json(message);

    json_append_with(into, tree, flags[encoding]);
}

const char *message_text(struct message message, struct arena *arena)
{
    auto_buffer struct buffer text = {0};

    message_encode(message, ENCODE_COMPACT, &text);
    return arena_text_of_bytes(arena, buffer_bytes(&text));
}

size_t message_size(struct message message)
{
    auto_json json_t *tree = message_to_json(message);

    return json_dumpb(tree, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY);
}

bool message_equal(struct message a, struct message b)
{
    auto_json json_t *first = message_to_json(a);
    auto_json json_t *second = message_to_json(b);

    return json_equal(first, second);
}
