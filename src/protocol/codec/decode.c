/* From JSON to structs, with every type and limit checked. */
#include "protocol/codec/schema.h"

#include <limits.h>
#include <stdio.h>

#define LIST_BYTES_LIMIT (256 * MIB)

/* The way from the root to the value being decoded, for an error. */
struct place {
    const struct place *parent;
    const char *key; /* NULL for an item of a list */
    size_t index;
};

struct decoder {
    struct arena *arena;
    struct error *err;
};

static int decode_field(struct decoder *decoder, const struct field *field,
                        const struct place *place, const json_t *in, void *member);

static void append_path(struct buffer *path, const struct place *place)
{
    if (!place)
        return;
    append_path(path, place->parent);
    if (place->key)
        buffer_printf(path, "%s%.64s", path->len ? "." : "", place->key);
    else
        buffer_printf(path, "[%zu]", place->index);
}

static int refuse(struct decoder *decoder, const struct place *place, const char *problem)
{
    auto_buffer struct buffer path = {0};

    append_path(&path, place);
    return error_refuse(decoder->err, EINVAL, REASON_BAD_VALUE, "%s %s",
                        path.len ? buffer_text(&path) : "the value", problem);
}

static int check_range(struct decoder *decoder, const struct place *place, int64_t measure,
                       int64_t least, int64_t most)
{
    char problem[80];

    if (measure >= least && measure <= most)
        return 0;
    (void)snprintf(problem, sizeof(problem), "must measure from %lld to %lld", (long long)least,
                   (long long)most);
    return refuse(decoder, place, problem);
}

static int check_limits(struct decoder *decoder, const struct field *field,
                        const struct place *place, const json_t *in)
{
    size_t size = json_string_length(in) + json_array_size(in) + json_object_size(in);

    if (!field->least && !field->most)
        return 0;
    return check_range(decoder, place, json_is_integer(in) ? json_integer_value(in) : (int64_t)size,
                       field->least, field->most ? field->most : INT64_MAX);
}

static bool has_type(enum schema_kind kind, const json_t *in)
{
    switch (kind) {
    case KIND_OBJECT:
        return json_is_object(in);
    case KIND_WRAPPER:
    case KIND_CUSTOM:
    case KIND_OPAQUE:
        return true;
    case KIND_INTEGER:
    case KIND_INT:
    case KIND_OPTIONAL_INTEGER:
        return json_is_integer(in);
    case KIND_FLAG:
    case KIND_OPTIONAL_FLAG:
        return json_is_boolean(in);
    case KIND_REAL:
        return json_is_number(in);
    default:
        return json_is_string(in);
    }
}

static void fill_missing(const struct field *field, void *member)
{
    const struct schema *schema = field->schema();
    bool may_be_unset = field->flags & (OPTIONAL | OMIT_EMPTY | NULLABLE);

    if (field->shape != SHAPE_VALUE && field->shape != SHAPE_EMBEDDED)
        return;
    if (schema->kind == KIND_TEXT)
        *(const char **)member = field->fallback_text || may_be_unset ? field->fallback_text : "";
    else if (schema->kind == KIND_CHARS && field->fallback_text)
        text_set(member, field->size, field->fallback_text);
    else if (schema->kind == KIND_INTEGER)
        *(int64_t *)member = field->fallback;
    else if (schema->kind == KIND_INT || schema->kind == KIND_ENUM)
        *(int *)member = (int)field->fallback;
    else if (schema->kind == KIND_FLAG)
        *(bool *)member = field->fallback;
    else if (!may_be_unset) {
        for (size_t i = 0; i < schema->field_count; i++)
            fill_missing(&schema->fields[i], (char *)member + schema->fields[i].offset);
    }
}

/* in may be NULL. */
static int decode_member(struct decoder *decoder, const struct field *field,
                         const struct place *place, const json_t *in, void *member)
{
    if (in && !json_is_null(in)) {
        struct error ignored;
        struct decoder quiet = {decoder->arena, &ignored};

        if (!(field->flags & LENIENT))
            return decode_field(decoder, field, place, in, member);
        if (decode_field(&quiet, field, place, in, member) >= 0)
            return 0;
        memset(member, 0, field->size);
    }
    if (field->flags & REQUIRED)
        return refuse(decoder, place, "is missing");
    fill_missing(field, member);
    return 0;
}

static int decode_object(struct decoder *decoder, const struct schema *schema,
                         const struct place *place, const json_t *in, char *ret)
{
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];
        struct place inner = {place, field_key(field)};
        int result = field->shape == SHAPE_EMBEDDED || field->shape == SHAPE_WHOLE
                         ? decode_field(decoder, field, place, in, ret + field->offset)
                         : decode_member(decoder, field, &inner, json_object_get(in, inner.key),
                                         ret + field->offset);
        if (result < 0)
            return result;
    }
    if (!schema->is_closed)
        return 0;

    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)in, key, value) {
        if (!schema_find_field(schema, key) && !(schema->format && text_equal(key, "format")))
            return refuse(decoder, &(struct place){place, key}, "is not a known field");
    }
    return 0;
}

static int decode_text(struct decoder *decoder, enum schema_kind kind, const struct field *field,
                       const struct place *place, const char *text, void *ret)
{
    /* An unset id or digest is written as "". */
    bool is_unset = !*text && field->shape == SHAPE_VALUE && !(field->flags & REQUIRED);

    switch (kind) {
    case KIND_CHARS:
        (void)text_set(ret, field->size, text);
        return check_range(decoder, place, (int64_t)strlen(text), 0, (int64_t)field->size - 1);
    case KIND_UUID:
        return is_unset || uuid_parse(text, ret) ? 0 : refuse(decoder, place, "is not a UUID");
    case KIND_DIGEST:
        return is_unset || digest_parse(text, ret) ? 0 : refuse(decoder, place, "is not a SHA-256");
    case KIND_ENUM:
        for (int i = 0; field->names && field->names[i]; i++) {
            if (text_equal(field->names[i], text) && (*text || is_unset)) {
                *(int *)ret = i;
                return 0;
            }
        }
        return refuse(decoder, place, "is none of the known values");
    default:
        *(const char **)ret = arena_text(decoder->arena, text);
        return 0;
    }
}

static int decode_kind(struct decoder *decoder, const struct schema *schema,
                       const struct field *field, const struct place *place, const json_t *in,
                       void *ret)
{
    auto_buffer struct buffer text = {0};

    switch (schema->kind) {
    case KIND_OBJECT:
        return decode_object(decoder, schema, place, in, ret);
    case KIND_WRAPPER:
        return decode_field(decoder, schema->fields, place, in,
                            (char *)ret + schema->fields->offset);
    case KIND_CUSTOM:
        return schema->decode ? schema->decode(in, decoder->arena, ret, decoder->err)
                              : refuse(decoder, place, "can only be written");
    case KIND_INTEGER:
        *(int64_t *)ret = json_integer_value(in);
        return 0;
    case KIND_INT:
        *(int *)ret = (int)json_integer_value(in);
        return check_range(decoder, place, json_integer_value(in), INT_MIN, INT_MAX);
    case KIND_FLAG:
        *(bool *)ret = json_is_true(in);
        return 0;
    case KIND_REAL:
        *(double *)ret = json_number_value(in);
        return 0;
    case KIND_OPTIONAL_INTEGER:
        *(struct optional_integer *)ret = some_integer(json_integer_value(in));
        return 0;
    case KIND_OPTIONAL_FLAG:
        *(struct optional_flag *)ret = some_flag(json_is_true(in));
        return 0;
    case KIND_OPAQUE:
        json_append_to(&text, in);
        ((struct opaque *)ret)->json = arena_text_of_bytes(decoder->arena, buffer_bytes(&text));
        return 0;
    default:
        return decode_text(decoder, schema->kind, field, place, json_string_value(in), ret);
    }
}

static int decode_value(struct decoder *decoder, const struct schema *schema,
                        const struct field *field, const struct place *place, const json_t *in,
                        void *ret)
{
    if (!has_type(schema->kind, in))
        return refuse(decoder, place, "has the wrong type");
    if (decode_kind(decoder, schema, field, place, in, ret) < 0)
        return error_pass(decoder->err);
    return schema->check ? schema->check(ret, decoder->arena, decoder->err) : 0;
}

static int decode_map(struct decoder *decoder, const struct schema *schema,
                      const struct place *place, const json_t *in, struct any_list *list)
{
    const struct field *key = &schema->fields[0], *value = &schema->fields[1];
    const char *name;
    json_t *member;

    json_object_foreach ((json_t *)in, name, member) {
        char *item = list->items + list->count++ * schema->size;
        auto_json json_t *name_value = json_string(name);
        struct place inner = {place, name};

        if (decode_field(decoder, key, &inner, name_value, item + key->offset) < 0 ||
            decode_member(decoder, value, &inner, member, item + value->offset) < 0 ||
            (schema->check && schema->check(item, decoder->arena, decoder->err) < 0))
            return error_pass(decoder->err);
    }
    return 0;
}

static int decode_list(struct decoder *decoder, const struct field *field,
                       const struct place *place, const json_t *in, struct any_list *list)
{
    const struct schema *schema = field->schema();
    size_t count = json_array_size(in) + json_object_size(in);

    if (field->shape == SHAPE_LIST ? !json_is_array(in) : !json_is_object(in))
        return refuse(decoder, place, "has the wrong type");
    /* A frame of a few MiB can name millions of large structs. */
    if (check_range(decoder, place, (int64_t)count, 0, LIST_BYTES_LIMIT / (int64_t)schema->size) <
        0)
        return error_pass(decoder->err);
    *list = (struct any_list){arena_alloc(decoder->arena, count * schema->size)};
    if (field->shape == SHAPE_MAP)
        return decode_map(decoder, schema, place, in, list);
    for (; list->count < count; list->count++) {
        struct place inner = {place, NULL, list->count};

        if (decode_value(decoder, schema, field, &inner, json_array_get(in, list->count),
                         list->items + list->count * schema->size) < 0)
            return error_pass(decoder->err);
    }
    return 0;
}

static int decode_field(struct decoder *decoder, const struct field *field,
                        const struct place *place, const json_t *in, void *member)
{
    const struct schema *schema = field->schema();

    if (check_limits(decoder, field, place, in) < 0)
        return error_pass(decoder->err);
    if (field->shape == SHAPE_LIST || field->shape == SHAPE_MAP)
        return decode_list(decoder, field, place, in, member);
    if (field->shape == SHAPE_POINTER)
        member = *(void **)member = arena_alloc(decoder->arena, schema->size);
    return decode_value(decoder, schema, field, place, in, member);
}

int message_from_json(const json_t *in, struct arena *arena, struct message ret, struct error *err)
{
    static const struct field root = {0};

    if (!ret.value)
        return 0;

    auto_arena struct arena decoded = {0};
    struct decoder decoder = {&decoded, err};
    auto_free void *value = alloc_zeroed(ret.schema->size);
    if (!in)
        return refuse(&decoder, NULL, "is missing");
    if (decode_value(&decoder, ret.schema, &root, NULL, in, value) < 0)
        return error_pass(err);
    memcpy(ret.value, value, ret.schema->size);
    if (decoded.blocks)
        arena_take(arena, &decoded);
    return 0;
}

int message_decode(struct bytes text, struct arena *arena, struct message ret, struct error *err)
{
    auto_json json_t *tree = NULL;

    if (json_parse_any(text, &tree, err) < 0)
        return error_pass(err);
    return message_from_json(tree, arena, ret, err);
}
