#include "lib/dockerfile/ignore.h"
#include "protocol/codec/schema.h"

json_t *ignore_parse(struct bytes text)
{
    auto_arena struct arena arena = {0};
    struct text_list patterns = ignore_parse_typed(text, &arena);

    return message_to_json(text_list_message(&patterns));
}

bool ignore_excludes(const json_t *patterns, const char *path)
{
    for (size_t i = json_array_size(patterns); i--;) {
        const char *pattern = json_string_value(json_array_get(patterns, i));

        if (ignore_matches(pattern + (*pattern == '!'), path))
            return *pattern != '!';
    }
    return false;
}

bool ignore_has_exceptions(const json_t *patterns)
{
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        if (*json_string_value(json_array_get(patterns, i)) == '!')
            return true;
    }
    return false;
}
