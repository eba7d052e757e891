/* Reads a client's object by the table of a schema. */
#include "protocol/api/fields_json.h"

static size_t most_of(const struct field *field)
{
    return field->most ? (size_t)field->most : SIZE_MAX;
}

static int64_t read_integer(struct input *input, const struct field *field)
{
    bool is_int = field->schema()->kind == KIND_INT;
    int64_t least = field->least || field->most ? field->least : is_int ? INT32_MIN : INT64_MIN;
    int64_t most = field->most ? field->most : is_int ? INT32_MAX : INT64_MAX;

    return input_integer(input, field_key(field), least, most, field->fallback);
}

static const char *read_text(struct input *input, const struct field *field)
{
    const char *text = field->flags & LENIENT ? json_get_text(input->object, field_key(field), NULL)
                                              : input_text(input, field_key(field),
                                                           (size_t)field->least, most_of(field));

    if (!text || (!*text && field->flags & OMIT_EMPTY))
        return field->fallback_text;
    return arena_text(input->arena, text);
}

/* A missing member is a fault too, unless the field is OPTIONAL. */
static int read_enum(struct input *input, const struct field *field)
{
    const char *word = input_text(input, field_key(field), 0, SIZE_MAX);
    auto_buffer struct buffer choices = {0};

    if (!word && field->flags & OPTIONAL)
        return (int)field->fallback;
    for (const char *const *name = field->names; *name; name++) {
        if (!**name)
            continue;
        if (text_equal(word, *name))
            return (int)(name - field->names);
        buffer_printf(&choices, "%s%s", !choices.len ? "" : name[1] ? ", " : " or ", *name);
    }
    input_reject_shape(input, field_key(field), buffer_text(&choices));
    return (int)field->fallback;
}

static void read_object(struct input *outer, const struct field *field, const json_t *object,
                        void *ret)
{
    struct input input = input_within(outer, field_key(field), object);

    input_read_fields(&input, (struct message){field->schema(), ret});
}

static void read_value(struct input *input, const struct field *field, void *member)
{
    const char *key = field_key(field);

    switch (field->schema()->kind) {
    case KIND_TEXT:
        *(const char **)member = read_text(input, field);
        break;
    case KIND_INTEGER:
        *(int64_t *)member = read_integer(input, field);
        break;
    case KIND_INT:
        *(int *)member = (int)read_integer(input, field);
        break;
    case KIND_OPTIONAL_INTEGER:
        *(struct optional_integer *)member =
            (struct optional_integer){input_has(input, key), read_integer(input, field)};
        break;
    case KIND_FLAG:
        *(bool *)member = input_flag(input, key, field->fallback);
        break;
    case KIND_OPTIONAL_FLAG:
        *(struct optional_flag *)member =
            (struct optional_flag){input_has(input, key), input_flag(input, key, false)};
        break;
    case KIND_ENUM:
        *(int *)member = read_enum(input, field);
        break;
    case KIND_OPAQUE:
        *(struct opaque *)member = input_keep_opaque(input, input_object(input, key));
        break;
    case KIND_OBJECT:
        read_object(input, field, input_object(input, key), member);
        break;
    default:
        if (field->schema != api_base64_schema)
            abort(); /* the field needs a .read */
        *(struct bytes *)member = input_bytes(input, key, CONTENT_LIMIT);
    }
}

static void read_list(struct input *input, const struct field *field, struct any_list *list)
{
    const json_t *array =
        input_array(input, field_key(field), (size_t)field->least, most_of(field));
    size_t size = field->schema()->size;

    if (array)
        *list = (struct any_list){arena_alloc(input->arena, json_array_size(array) * size)};
    for (; list->count < json_array_size(array); list->count++)
        read_object(input, field, json_array_get(array, list->count),
                    list->items + list->count * size);
}

static void read_pointer(struct input *input, const struct field *field, void **pointer)
{
    const json_t *object = input_object(input, field_key(field));

    if (!object)
        return;
    *pointer = arena_alloc(input->arena, field->schema()->size);
    read_object(input, field, object, *pointer);
}

void input_read_plain(struct input *input, const struct field *field, void *member)
{
    switch (field->shape) {
    case SHAPE_VALUE:
        read_value(input, field, member);
        break;
    case SHAPE_POINTER:
        read_pointer(input, field, member);
        break;
    case SHAPE_LIST:
        read_list(input, field, member);
        break;
    case SHAPE_EMBEDDED:
        input_read_fields(input, (struct message){field->schema(), member});
        break;
    case SHAPE_WHOLE:
        *(struct opaque *)member = input_keep_opaque(input, input->object);
        break;
    case SHAPE_MAP:
        abort(); /* the field needs a .read */
    }
}

void input_read_fields(struct input *input, struct message ret)
{
    const struct schema *schema = ret.schema;

    if (schema->kind == KIND_CUSTOM && !input->err->code)
        (void)schema->decode(input->object, input->arena, ret.value, input->err);
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];

        if (field->flags & REQUIRED)
            input_require(input, field_key(field));
        (field->read ? field->read : input_read_plain)(input, field,
                                                       (char *)ret.value + field->offset);
    }
    if (schema->check && !input->err->code)
        (void)schema->check(ret.value, input->arena, input->err);
}
