/* Messages that are stored as files. */
#include "protocol/codec/schema.h"

#define DOCUMENT_LIMIT (16 * MIB)

int document_decode(struct bytes text, const char *name, struct arena *arena, struct message ret,
                    struct error *err)
{
    auto_json json_t *tree = NULL;
    struct error cause;

    if (json_parse(text, &tree, err) < 0)
        return error_wrap(err, "%s is damaged", name);

    int64_t format = json_get_integer(tree, "format", 0);
    if (format < 1)
        return error_say(err, EBADMSG, "%s is damaged: it names no format", name);
    if (format > ret.schema->format)
        return error_say(err, EPROTONOSUPPORT,
                         "%s has format %lld, and this berth reads up to %d; upgrade berth", name,
                         (long long)format, ret.schema->format);
    if (message_from_json(tree, arena, ret, &cause) < 0)
        return error_say(err, EBADMSG, "%s is damaged: %s", name, cause.text);
    return 0;
}

int document_read(int dir, const char *path, struct arena *arena, struct message ret,
                  struct error *err)
{
    auto_buffer struct buffer text = {0};

    if (file_read(dir, path, DOCUMENT_LIMIT, &text, err) < 0)
        return error_pass(err);
    return document_decode(buffer_bytes(&text), path, arena, ret, err);
}

int document_write(int dir, const char *path, struct message message, enum durability durability,
                   struct error *err)
{
    auto_buffer struct buffer text = {0};

    message_encode(message, ENCODE_COMPACT, &text);
    buffer_append(&text, bytes_of_text("\n"));
    return file_replace(dir, path, buffer_bytes(&text), 0600, durability, err);
}
