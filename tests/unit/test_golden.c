#include <ftw.h>

#include "../golden/golden.h"
#include "protocol/codec/schema.h"
#include "unit.h"

#define FILE_LIMIT MIB

static int failures;

static bool says_nothing(const json_t *value)
{
    return json_is_null(value) || json_is_false(value) ||
           (json_is_integer(value) && !json_integer_value(value)) ||
           (!json_is_number(value) && !json_is_true(value) &&
            json_string_length(value) + json_array_size(value) + json_object_size(value) == 0);
}

static void drop_what_says_nothing(json_t *tree)
{
    const char *key;
    json_t *value;
    size_t index;
    void *rest;

    json_array_foreach (tree, index, value)
        drop_what_says_nothing(value);
    json_object_foreach_safe (tree, rest, key, value) {
        drop_what_says_nothing(value);
        if (says_nothing(value))
            json_object_del(tree, key);
    }
}

static bool matches(enum golden_check check, const char *line, const char *written)
{
    auto_json json_t *before = json_loads(line, JSON_DECODE_ANY, NULL);
    auto_json json_t *after = json_loads(written, JSON_DECODE_ANY, NULL);

    if (check == SAME_MEANING) {
        drop_what_says_nothing(before);
        drop_what_says_nothing(after);
    }
    return check == SAME_BYTES ? text_equal(line, written) : json_equal(before, after);
}

static void check_line(const struct golden *golden, const char *line)
{
    auto_arena struct arena arena = {0};
    auto_arena struct arena own = {0};
    struct message message = {golden->schema(), arena_alloc(&own, golden->schema()->size)};
    struct error err;

    if (message_decode(bytes_of_text(line), &arena, message, &err) < 0) {
        print_error("%s: %s\n  %s\n", golden->path, err.text, line);
        failures++;
        return;
    }
    if (golden->check == DECODES)
        return;

    /* Under ASan, this shows that a copy borrows nothing. */
    message_detach(message, &own);
    arena_free(&arena);
    const char *written = message_text(message, &own);
    if (!matches(golden->check, line, written)) {
        print_error("%s\n  was %s\n  is  %s\n", golden->path, line, written);
        failures++;
    }
}

static void every_copy_is_read_and_written_as_it_was(void **state)
{
    struct error err;

    failures = 0;
    for (size_t i = 0; i < COUNT_OF(golden_tables); i++) {
        for (const struct golden *golden = golden_tables[i]; golden->path; golden++) {
            auto_free char *path = text_format("%s.jsonl", golden->path);
            auto_buffer struct buffer text = {0};
            char *rest = NULL;

            if (file_read(AT_FDCWD, path, FILE_LIMIT, &text, &err) < 0 || text.len < 2)
                fail_msg("%s is missing or empty", path);
            for (char *line = strtok_r((char *)text.ptr, "\n", &rest); line;
                 line = strtok_r(NULL, "\n", &rest))
                check_line(golden, line);
        }
    }
    assert_int_equal(failures, 0);
}

static int check_is_listed(const char *path, const struct stat *status, int type)
{
    if (!strstr(path, ".jsonl"))
        return 0;
    for (size_t i = 0; i < COUNT_OF(golden_tables); i++) {
        for (const struct golden *golden = golden_tables[i]; golden->path; golden++) {
            auto_free char *listed = text_format("./%s.jsonl", golden->path);
            if (text_equal(listed, path))
                return 0;
        }
    }
    print_error("%s is in no table\n", path);
    failures++;
    return 0;
}

static void no_copy_is_left_unchecked(void **state)
{
    failures = 0;
    assert_int_equal(ftw(".", check_is_listed, 4), 0);
    assert_int_equal(failures, 0);
}

/* It runs in tests/golden. */
int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_copy_is_read_and_written_as_it_was),
        cmocka_unit_test(no_copy_is_left_unchecked),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
