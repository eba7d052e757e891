/* How a message's fields are listed. Only protocol/ includes this.
 *
 *   SCHEMA(volume_mount, FIELDS(
 *       FIELD(volume, REQUIRED),
 *       FIELD(path, .key = "mount", .most = PATH_MAX),
 *       LIST(options, mount_option, OPTIONAL)));
 *
 * Fields are written in the order of the list, and digests of stored documents depend on what is
 * written. On reading, a null counts as missing. */
#pragma once

#include "protocol/codec/codec.h"
#include "protocol/codec/json.h"
#include "protocol/reasons.h"

/* A member is unset if it is zero, false, NULL, an empty array of char, an optional without a value
 * or a list whose items are NULL. A decoded [] or {} is set, though empty. With no flag a field is
 * always written, and missing text is read as "". */
enum field_flag {
    REQUIRED = 1,   /* reading fails if it is missing */
    OPTIONAL = 2,   /* left out if unset */
    OMIT_EMPTY = 4, /* left out if unset, "", [] or {} */
    NULLABLE = 8,   /* null if unset */
    LENIENT = 16,   /* a value that does not decode counts as missing */
    READ_ONLY = 32, /* never written */
};

enum field_shape {
    SHAPE_VALUE,
    SHAPE_POINTER,
    SHAPE_LIST,
    SHAPE_MAP,
    SHAPE_EMBEDDED,
    SHAPE_WHOLE,
};

struct input;

struct field {
    const char *member;
    size_t offset, size;
    enum field_shape shape;
    const struct schema *(*schema)(void); /* of the value, or of each item */
    const char *const *names;             /* of an enum's values, in order and ending with NULL */
    unsigned flags;
    const char *key;     /* if it is not the member's name */
    int64_t least, most; /* of a number, a text's bytes or a list's items, unless both are 0 */
    int64_t fallback;    /* for a missing number, flag or enum */
    const char *fallback_text; /* for missing text */
    /* In a client's body, this reads the member in place of the plain reader of api/input_json.h.
     */
    void (*read)(struct input *input, const struct field *field, void *member);
};

enum schema_kind {
    KIND_OBJECT,
    KIND_WRAPPER, /* a struct whose JSON is that of its one field */
    KIND_CUSTOM,
    KIND_TEXT,
    KIND_CHARS,
    KIND_INTEGER,
    KIND_INT,
    KIND_ENUM,
    KIND_FLAG,
    KIND_REAL,
    KIND_OPTIONAL_INTEGER,
    KIND_OPTIONAL_FLAG,
    KIND_UUID,
    KIND_DIGEST,
    KIND_OPAQUE,
};

struct schema {
    enum schema_kind kind;
    size_t size;
    const struct field *fields;
    size_t field_count;
    /* A document's newest format. It is written first, unless a field is named "format". */
    int format;
    /* Unknown members are refused. */
    bool is_closed;
    /* Runs on the decoded struct, for rules between fields. It may put values in normal form. */
    int (*check)(void *value, struct arena *arena, struct error *err);
    /* Of KIND_CUSTOM. An encoder returns NULL for an unset value. A decoder starts from zeros. */
    json_t *(*encode)(const void *value);
    int (*decode)(const json_t *in, struct arena *arena, void *ret, struct error *err);
};

/* After FIELDS(...) may come more members of struct schema, such as .format = 1. */
#define SCHEMA(name, fields, ...) SCHEMA_OF_KIND(name, KIND_OBJECT, fields, __VA_ARGS__)
#define FIELDS(...) ({__VA_ARGS__})
/* A struct that is written as its one field: a bare list, for example. */
#define WRAPPER_SCHEMA(name, fields, ...) SCHEMA_OF_KIND(name, KIND_WRAPPER, fields, __VA_ARGS__)
/* For a shape that a list of fields cannot describe. */
#define CUSTOM_SCHEMA(name, ...)                                                                   \
    const struct schema *name##_schema(void)                                                       \
    {                                                                                              \
        static const struct schema schema = {KIND_CUSTOM, sizeof(struct name), __VA_ARGS__};       \
        return &schema;                                                                            \
    }                                                                                              \
    struct name

/* After the names come flags, and then more members of struct field. */

/* A member of one of the types that PLAIN_SCHEMA lists. */
#define FIELD(member, ...) FIELD_OF(member, SHAPE_VALUE, PLAIN_SCHEMA(member), NULL, __VA_ARGS__)
/* An enum, written as names[value]. The value whose name is "" is unset. */
#define ENUM(member, names, ...)                                                                   \
    FIELD_OF(member, SHAPE_VALUE, IF_(sizeof(MEMBER_(member)) == sizeof(int), enum_schema), names, \
             __VA_ARGS__)
/* A struct that has a schema. It is unset if all its fields are. */
#define OBJECT(member, type, ...) TYPED_(member, SHAPE_VALUE, &MEMBER_(member), type, __VA_ARGS__)
#define POINTER(member, type, ...) TYPED_(member, SHAPE_POINTER, MEMBER_(member), type, __VA_ARGS__)
/* A struct with LIST_MEMBERS(struct type). */
#define LIST(member, type, ...) TYPED_(member, SHAPE_LIST, MEMBER_(member).items, type, __VA_ARGS__)
/* The same, written as an object. The item's schema has two fields: the key and the value. */
#define MAP(member, type, ...) TYPED_(member, SHAPE_MAP, MEMBER_(member).items, type, __VA_ARGS__)
/* A struct whose fields are written among this one's. */
#define EMBED(member, type) TYPED_(member, SHAPE_EMBEDDED, &MEMBER_(member), type, )
/* A struct opaque that gets the whole object as it came, to be shown or passed on. */
#define WHOLE(member) TYPED_(member, SHAPE_WHOLE, &MEMBER_(member), opaque, READ_ONLY)

/* For a custom schema whose parts have schemas of their own. The tree is the caller's. */
json_t *message_to_json(struct message message);
int message_from_json(const json_t *in, struct arena *arena, struct message ret, struct error *err);

/* The rest of this file makes the macros above work, and has the compiler check members' types. */

#define UNWRAP_(...) __VA_ARGS__
#define SCHEMA_OF_KIND(name, kind, list, ...)                                                      \
    const struct schema *name##_schema(void)                                                       \
    {                                                                                              \
        typedef struct name self;                                                                  \
        static const struct field fields[] = UNWRAP_ list;                                         \
        static const struct schema schema = {kind, sizeof(self), fields, COUNT_OF(fields),         \
                                             __VA_ARGS__};                                         \
        return &schema;                                                                            \
    }                                                                                              \
    struct name
#define MEMBER_(member) (((self *)NULL)->member)
#define IF_(condition, function) __builtin_choose_expr(condition, function, (void)0)
#define FIELD_OF(member, shape, schema, names, ...)                                                \
    {                                                                                              \
        #member,                                                                                   \
        offsetof(self, member),                                                                    \
        sizeof(__typeof__(MEMBER_(member))),                                                       \
        shape,                                                                                     \
        schema,                                                                                    \
        names,                                                                                     \
        __VA_ARGS__}
#define TYPED_(member, shape, pointer, type, ...)                                                  \
    FIELD_OF(member, shape,                                                                        \
             _Generic(pointer, struct type *: type##_schema, const struct type *: type##_schema),  \
             NULL, __VA_ARGS__)
#define PLAIN_SCHEMA(member)                                                                       \
    _Generic(&MEMBER_(member),                                                                     \
        const char **: text_schema,                                                                \
        char(*)[]: chars_schema,                                                                   \
        int64_t *: integer_schema,                                                                 \
        int *: int_schema,                                                                         \
        bool *: flag_schema,                                                                       \
        double *: real_schema,                                                                     \
        struct optional_integer *: optional_integer_schema,                                        \
        struct optional_flag *: optional_flag_schema,                                              \
        struct uuid *: uuid_schema,                                                                \
        struct digest *: digest_schema,                                                            \
        struct opaque *: opaque_schema,                                                            \
        struct text_list *: text_list_schema,                                                      \
        struct text_map *: text_map_schema,                                                        \
        struct uuid_list *: uuid_list_schema,                                                      \
        struct digest_list *: digest_list_schema,                                                  \
        struct integer_list *: integer_list_schema)

const struct schema *text_schema(void), *chars_schema(void), *integer_schema(void),
    *int_schema(void), *enum_schema(void), *flag_schema(void), *real_schema(void),
    *optional_integer_schema(void), *optional_flag_schema(void), *uuid_schema(void),
    *digest_schema(void);

/* What every struct with LIST_MEMBERS looks like to the codec. */
struct __attribute__((may_alias)) any_list {
    LIST_MEMBERS(char);
};

static inline const char *field_key(const struct field *field)
{
    return field->key ? field->key : field->member;
}

/* The field of this name in an object's schema, embedded ones included, or NULL. */
const struct field *schema_find_field(const struct schema *schema, const char *key);
