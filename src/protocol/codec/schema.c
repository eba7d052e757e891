/* The schemas of the plain types. */
#include "protocol/codec/schema.h"

#define PLAIN(name, kind, type)                                                                    \
    const struct schema *name##_schema(void)                                                       \
    {                                                                                              \
        static const struct schema schema = {kind, sizeof(type)};                                  \
        return &schema;                                                                            \
    }                                                                                              \
    struct schema

PLAIN(text, KIND_TEXT, const char *);
PLAIN(chars, KIND_CHARS, char);
PLAIN(integer, KIND_INTEGER, int64_t);
PLAIN(int, KIND_INT, int);
PLAIN(enum, KIND_ENUM, int);
PLAIN(flag, KIND_FLAG, bool);
PLAIN(real, KIND_REAL, double);
PLAIN(optional_integer, KIND_OPTIONAL_INTEGER, struct optional_integer);
PLAIN(optional_flag, KIND_OPTIONAL_FLAG, struct optional_flag);
PLAIN(uuid, KIND_UUID, struct uuid);
PLAIN(digest, KIND_DIGEST, struct digest);
PLAIN(opaque, KIND_OPAQUE, struct opaque);
PLAIN(empty, KIND_OBJECT, struct empty);

MESSAGE(text_pair);
SCHEMA(text_pair, FIELDS(FIELD(key), FIELD(value, REQUIRED)));

#define PLAIN_LIST(name, shape, item)                                                              \
    SCHEMA_OF_KIND(name, KIND_WRAPPER, FIELDS(FIELD_OF(items, shape, item##_schema, NULL, 0)), )

PLAIN_LIST(text_list, SHAPE_LIST, text);
PLAIN_LIST(text_map, SHAPE_MAP, text_pair);
PLAIN_LIST(uuid_list, SHAPE_LIST, uuid);
PLAIN_LIST(digest_list, SHAPE_LIST, digest);
PLAIN_LIST(integer_list, SHAPE_LIST, integer);

const struct field *schema_find_field(const struct schema *schema, const char *key)
{
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i], *found = NULL;

        if (field->shape == SHAPE_EMBEDDED)
            found = schema_find_field(field->schema(), key);
        else if (field->shape != SHAPE_WHOLE && text_equal(field_key(field), key))
            found = field;
        if (found)
            return found;
    }
    return NULL;
}
