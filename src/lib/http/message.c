#include "lib/http/message.h"

#include <ctype.h>
#include <strings.h>

void http_message_free(struct http_message *message)
{
    for (size_t i = 0; i < message->count; i++) {
        free(message->fields[i].name);
        free(message->fields[i].value);
    }
    free(message->fields);
    free(message->method);
    free(message->target);
    free(message->authority);
    free(message->reason);
    *message = (struct http_message){0};
}

void http_message_add(struct http_message *message, struct bytes name, struct bytes value)
{
    message->fields = alloc_resize(message->fields, message->count + 1, sizeof(*message->fields));
    message->fields[message->count++] =
        (struct http_message_field){bytes_to_text(name), bytes_to_text(value)};
}

const char *http_message_get(const struct http_message *message, const char *name)
{
    for (size_t i = 0; i < message->count; i++) {
        if (strcasecmp(message->fields[i].name, name) == 0)
            return message->fields[i].value;
    }
    return NULL;
}

size_t http_message_count(const struct http_message *message, const char *name)
{
    size_t count = 0;

    for (size_t i = 0; i < message->count; i++)
        count += strcasecmp(message->fields[i].name, name) == 0;
    return count;
}

void http_message_remove(struct http_message *message, const char *name)
{
    size_t kept = 0;

    for (size_t i = 0; i < message->count; i++) {
        struct http_message_field field = message->fields[i];
        if (strcasecmp(field.name, name) != 0) {
            message->fields[kept++] = field;
            continue;
        }
        free(field.name);
        free(field.value);
    }
    message->count = kept;
}

void http_message_set(struct http_message *message, const char *name, const char *value)
{
    http_message_remove(message, name);
    http_message_add(message, bytes_of_text(name), bytes_of_text(value));
}

void percent_encode(struct bytes text, const char *keep, struct buffer *into)
{
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = text.ptr[i];
        bool is_plain = isalnum(byte) || (byte && (strchr("-._~", byte) || strchr(keep, byte)));
        buffer_printf(into, is_plain ? "%c" : "%%%02X", byte);
    }
}
