#include "protocol/codec/json.h"

#include "lib/base/log.h"
#include "lib/base/utf8.h"

const char *json_get_text(const json_t *object, const char *key, const char *fallback)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : fallback;
}

int64_t json_get_integer(const json_t *object, const char *key, int64_t fallback)
{
    const json_t *value = json_object_get(object, key);

    return json_is_integer(value) ? json_integer_value(value) : fallback;
}

bool json_get_flag(const json_t *object, const char *key, bool fallback)
{
    const json_t *value = json_object_get(object, key);

    return json_is_boolean(value) ? json_is_true(value) : fallback;
}

json_t *json_from_bytes(struct bytes bytes)
{
    auto_buffer struct buffer text = {0};

    utf8_append_repaired(&text, bytes);
    return json_stringn(buffer_text(&text), text.len);
}

static int parse(struct bytes text, size_t flags, json_t **ret, struct error *err)
{
    json_error_t fault;
    json_t *value = json_loadb(text.len ? (const char *)text.ptr : "", text.len,
                               JSON_REJECT_DUPLICATES | flags, &fault);

    if (!value) {
        /* Jansson quotes the input after "near", and the input may hold a secret. */
        char *quote = strstr(fault.text, " near ");
        if (quote)
            *quote = '\0';
        return error_say(err, EBADMSG, "not valid JSON at line %d, column %d: %s", fault.line,
                         fault.column, fault.text);
    }
    *ret = value;
    return 0;
}

int json_parse(struct bytes text, json_t **ret, struct error *err)
{
    return parse(text, 0, ret, err);
}

int json_parse_any(struct bytes text, json_t **ret, struct error *err)
{
    return parse(text, JSON_DECODE_ANY, ret, err);
}

static int append_piece(const char *piece, size_t length, void *buffer)
{
    buffer_append(buffer, bytes_of(piece, length));
    return 0;
}

void json_append_with(struct buffer *buffer, const json_t *value, size_t flags)
{
    (void)json_dump_callback(value, append_piece, buffer, flags | JSON_ENCODE_ANY);
}

void json_append_to(struct buffer *buffer, const json_t *value)
{
    json_append_with(buffer, value, JSON_COMPACT);
}

char *log_as_json(const struct log_message *entry)
{
    auto_json json_t *object =
        json_pack("{ss ss ss ss* so}", "time", entry->time, "program", entry->program, "level",
                  entry->level, "request_id", *entry->request ? entry->request : NULL, "message",
                  json_from_bytes(bytes_of_text(entry->message)));
    auto_buffer struct buffer text = {0};

    json_append_to(&text, object);
    return text_copy(buffer_text(&text));
}
