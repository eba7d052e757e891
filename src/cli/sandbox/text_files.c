#include "cli/sandbox/text_files.h"

#include "lib/base/file.h"
#include "lib/base/hash_map.h"
#include "lib/base/key_values.h"
#include "lib/base/utf8.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

int read_text_file(const char *path, struct buffer *into, struct error *err)
{
    if (file_read(AT_FDCWD, path, MIB, into, err) < 0)
        return error_pass(err);
    if (strlen(buffer_text(into)) < into->len)
        return error_say(err, EINVAL, "it is not UTF-8 text; save it as that");
    buffer_drop_front(into, into->len - bytes_skip_byte_order_mark(buffer_bytes(into)).len);
    return 0;
}

static const char *without_export(const char *key)
{
    if (!text_starts_with(key, "export "))
        return key;
    key += strlen("export ");
    return key + strspn(key, " \t");
}

static int check_pair(const char *name, const struct key_value *pair, struct error *err)
{
    if (!pair->value || !*name || name[strspn(name, NAME_CHARACTERS)])
        return error_say(err, EINVAL, "write KEY=VALUE, where KEY has letters, digits and _");
    if (pair->fault == QUOTE_IS_NOT_CLOSED)
        return error_say(err, EINVAL, "the value must end with its quote, on the same line");
    if (pair->fault == TEXT_FOLLOWS_QUOTE)
        return error_say(err, EINVAL,
                         "text follows the closing quote; use the other kind of quote");
    if (!text_is_utf8(pair->value))
        return error_say(err, EINVAL, "it is not UTF-8; save the file as that");
    return 0;
}

int env_file_parse(struct bytes text, struct arena *arena, struct text_map *into, struct error *err)
{
    auto_key_value_reader struct key_value_reader reader =
        key_value_reader_new(text, SYNTAX_OF_VARIABLES);
    auto_hash_map struct hash_map values = {0}; /* text_map_set is too slow for a large file */
    auto_arena struct arena scratch = {0};
    struct text_map found = {0};

    for (struct key_value pair; key_value_next(&reader, &pair);) {
        const char *name = without_export(pair.key);

        if (check_pair(name, &pair, err) < 0)
            return error_wrap(err, "line %d", pair.line);
        (void)hash_map_set(&values, name, (void *)pair.value);
    }
    HASH_MAP_FOR_EACH (entry, &values)
        LIST_ADD(&scratch, &found, {entry->key, entry->value});
    text_map_merge(arena, into, found);
    return 0;
}
