/* Messages: the structs that cross a process boundary or are stored, and their JSON form.
 *
 * MESSAGE(name) in a header gives `struct name` the functions listed at the end of this file, and
 * SCHEMA(name, ...) in the source beside it lists its fields; see schema.h. Decoding checks every
 * type and limit, and puts text and lists in the caller's arena. Members that a schema does not
 * know are ignored unless it is closed, so that programs of two releases can talk. */
#pragma once

#include "lib/base/digest.h"
#include "lib/base/file.h"
#include "lib/base/text_list.h"
#include "lib/base/uuid.h"

/* For a number or a flag whose absence means something other than zero. */
struct optional_integer {
    bool is_set;
    int64_t value;
};

struct optional_flag {
    bool is_set, value;
};

static inline struct optional_integer some_integer(int64_t value)
{
    return (struct optional_integer){true, value};
}

static inline struct optional_flag some_flag(bool value)
{
    return (struct optional_flag){true, value};
}

static inline int64_t integer_or(struct optional_integer optional, int64_t fallback)
{
    return optional.is_set ? optional.value : fallback;
}

static inline bool flag_or(struct optional_flag optional, bool fallback)
{
    return optional.is_set ? optional.value : fallback;
}

/* Any JSON value as compact text, or NULL. It is for what berth keeps or shows and never reads,
 * such as users' metadata. */
struct opaque {
    const char *json;
};

struct uuid_list {
    LIST_MEMBERS(struct uuid);
};

struct digest_list {
    LIST_MEMBERS(struct digest);
};

struct integer_list {
    LIST_MEMBERS(int64_t);
};

/* A struct together with its schema, for code that handles any message. */
struct message {
    const struct schema *schema;
    void *value;
};

#define NO_MESSAGE ((struct message){0})

enum encoding {
    ENCODE_COMPACT,
    ENCODE_CANONICAL, /* with sorted keys, for a digest */
    ENCODE_INDENTED,  /* for people; only ASCII */
    ENCODE_ASCII,     /* compact, and safe in a header or on a terminal */
};

/* Appends the JSON. Text that is not UTF-8 gets U+FFFD. A NULL value is an empty object. */
void message_encode(struct message message, enum encoding encoding, struct buffer *into);
const char *message_text(struct message message, struct arena *arena);
size_t message_size(struct message message);

/* Malformed JSON is EBADMSG. A value of the wrong type or size is EINVAL with REASON_BAD_VALUE, in
 * a text that starts with the field's path and never quotes the value. The struct is written only
 * on success, and members that are not fields become zero. */
int message_decode(struct bytes text, struct arena *arena, struct message ret, struct error *err);

/* Copies what the struct points to into the arena, so that it borrows nothing any more. */
void message_detach(struct message message, struct arena *arena);
bool message_equal(struct message a, struct message b);

/* A stored document has a "format", which its schema gives. One from a newer berth is refused with
 * EPROTONOSUPPORT, and one that does not decode with EBADMSG. name is for the error. */
int document_decode(struct bytes text, const char *name, struct arena *arena, struct message ret,
                    struct error *err);
int document_read(int dir, const char *path, struct arena *arena, struct message ret,
                  struct error *err);
int document_write(int dir, const char *path, struct message message, enum durability durability,
                   struct error *err);

/* clang warns of an unused inline function when a source file declares a message of its own. */
#define GENERATED __attribute__((unused)) static inline

#define MESSAGE(name)                                                                              \
    const struct schema *name##_schema(void);                                                      \
    GENERATED struct message name##_message(const struct name *value)                              \
    {                                                                                              \
        return (struct message){name##_schema(), (void *)value};                                   \
    }                                                                                              \
    GENERATED void name##_encode(const struct name *value, struct buffer *into)                    \
    {                                                                                              \
        message_encode(name##_message(value), ENCODE_COMPACT, into);                               \
    }                                                                                              \
    GENERATED int name##_decode(struct bytes text, struct arena *arena, struct name *ret,          \
                                struct error *err)                                                 \
    {                                                                                              \
        return message_decode(text, arena, (struct message){name##_schema(), ret}, err);           \
    }                                                                                              \
    GENERATED struct name name##_clone(const struct name *value, struct arena *arena)              \
    {                                                                                              \
        struct name clone = *value;                                                                \
        message_detach((struct message){name##_schema(), &clone}, arena);                          \
        return clone;                                                                              \
    }                                                                                              \
    /* To decode into. Unlike name##_message, it tells the analyser that the struct changes. */    \
    GENERATED struct message name##_target(struct name *ret)                                       \
    {                                                                                              \
        return (struct message){name##_schema(), ret};                                             \
    }                                                                                              \
    struct name

/* The request or the reply of a call that has nothing to say. */
struct empty {
    char unused;
};

MESSAGE(empty);
MESSAGE(opaque);
MESSAGE(text_list);
MESSAGE(text_map);
MESSAGE(uuid_list);
MESSAGE(digest_list);
MESSAGE(integer_list);
