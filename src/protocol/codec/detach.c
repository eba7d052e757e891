/* Deep copies of messages. */
#include "protocol/codec/schema.h"

static void *copy_of(struct arena *arena, const void *original, size_t size)
{
    return memcpy(arena_alloc(arena, size), original, size);
}

static void detach_field(const struct field *field, void *member, struct arena *arena)
{
    const struct schema *schema = field->schema();
    struct any_list *list = member;
    void **pointer = member;

    if (field->shape == SHAPE_LIST || field->shape == SHAPE_MAP) {
        if (!list->items)
            return;
        list->items = copy_of(arena, list->items, list->count * schema->size);
        list->capacity = 0;
        for (size_t i = 0; i < list->count; i++)
            message_detach((struct message){schema, list->items + i * schema->size}, arena);
    } else if (field->shape != SHAPE_POINTER) {
        message_detach((struct message){schema, member}, arena);
    } else if (*pointer) {
        *pointer = copy_of(arena, *pointer, schema->size);
        message_detach((struct message){schema, *pointer}, arena);
    }
}

/* Only its own decoder knows what a custom struct points to. */
static void detach_custom(struct message message, struct arena *arena)
{
    auto_json json_t *tree = message.schema->encode(message.value);
    struct error err;

    if (tree && message_from_json(tree, arena, message, &err) < 0)
        abort();
}

void message_detach(struct message message, struct arena *arena)
{
    const struct schema *schema = message.schema;

    if (schema->kind == KIND_TEXT || schema->kind == KIND_OPAQUE)
        *(const char **)message.value = arena_text(arena, *(const char **)message.value);
    else if (schema->kind == KIND_CUSTOM)
        detach_custom(message, arena);
    for (size_t i = 0; i < schema->field_count; i++)
        detach_field(&schema->fields[i], (char *)message.value + schema->fields[i].offset, arena);
}
