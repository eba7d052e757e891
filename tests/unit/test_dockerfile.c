/* Dockerfiles, their words, and .dockerignore. */
#include "lib/dockerfile/dockerfile.h"
#include "lib/dockerfile/ignore.h"
#include "protocol/codec/codec.h"
#include "unit.h"

#define UTF8_MARK "\xef\xbb\xbf"

static void test_words_expand_as_in_docker(void **state)
{
    static const char *const cases[][2] = {
        {"$A/${A}x", "a b/a bx"},      {"'$A'\"$A\"", "$Aa b"},        {"\\$A", "$A"},
        {"${NONE:-$A}", "a b"},        {"${EMPTY:-d}${EMPTY-d}", "d"}, {"${A:+y}${NONE:+n}", "y"},
        {"${V%.*} ${V%%.*}", "1.2 1"}, {"${V#*.} ${V##*.}", "2.3 3"},  {"\"a\\nb\\\"\"", "a\\nb\""},
        {"5$ $NONE.", "5$ ."},
    };
    static const char *const faulty[] = {"\"open", "${A", "${A/b/c}", "${NONE:?needed}"};
    auto_variables struct variables variables = {0}, defaults = {0};
    struct expansion how = {&variables, &defaults, '\\'};
    struct error err;

    variables_set(&variables, "A", "replaced");
    variables_set(&variables, "A", "a b");
    variables_set(&variables, "EMPTY", "");
    variables_set(&defaults, "A", "outranked");
    variables_set(&defaults, "V", "1.2.3");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        auto_free char *word = NULL;
        assert_int_equal(word_expand(cases[i][0], &how, &word, &err), 0);
        assert_string_equal(word, cases[i][1]);
    }
    for (size_t i = 0; i < COUNT_OF(faulty); i++)
        assert_int_equal(word_expand(faulty[i], &how, &(char *){NULL}, &err), -EINVAL);
}

static void assert_same(const struct dockerfile *one, const struct dockerfile *other)
{
    assert_int_equal(one->escape, other->escape);
    assert_int_equal(one->instructions.count, other->instructions.count);
    for (size_t i = 0; i < one->instructions.count; i++) {
        const struct instruction *a = &one->instructions.items[i],
                                 *b = &other->instructions.items[i];

        assert_int_equal(a->line, b->line);
        assert_string_equal(a->keyword, b->keyword);
        assert_string_equal(a->text, b->text);
        assert_true(message_equal(text_map_message(&a->flags), text_map_message(&b->flags)));
        assert_true(message_equal(text_list_message(&a->list), text_list_message(&b->list)));
        assert_int_equal(a->heredocs.count, b->heredocs.count);
        for (size_t j = 0; j < a->heredocs.count; j++) {
            assert_string_equal(a->heredocs.items[j].name, b->heredocs.items[j].name);
            assert_string_equal(a->heredocs.items[j].content, b->heredocs.items[j].content);
            assert_int_equal(a->heredocs.items[j].expands, b->heredocs.items[j].expands);
        }
    }
}

static void test_line_ends_and_a_mark_change_nothing(void **state)
{
    static const char text[] = "# escape=`\nfrom base\n\nRUN --mount=type=cache,target=/c a `\n"
                               "# between\n\n  b <<-'E'\n\t$x\n\tE\nCOPY [\"a b\", \"c\"]\n";
    auto_buffer struct buffer saved = {0};
    auto_arena struct arena arena = {0};
    struct dockerfile plain = {0}, windows = {0}, old_mac = {0};
    struct error err;

    buffer_printf(&saved, UTF8_MARK);
    for (const char *at = text; *at; at++)
        buffer_printf(&saved, "%s%c", *at == '\n' ? "\r" : "", *at);
    assert_int_equal(dockerfile_parse(bytes_of_text(text), &arena, &plain, &err), 0);
    assert_int_equal(dockerfile_parse(buffer_bytes(&saved), &arena, &windows, &err), 0);
    assert_same(&plain, &windows);

    saved.len = 0;
    for (const char *at = text; *at; at++)
        buffer_printf(&saved, "%c", *at == '\n' ? '\r' : *at);
    assert_int_equal(dockerfile_parse(buffer_bytes(&saved), &arena, &old_mac, &err), 0);
    assert_same(&plain, &old_mac);

    const struct instruction *run = &plain.instructions.items[1];
    assert_int_equal(run->line, 4);
    assert_string_equal(run->text, "a   b <<-'E'");
    assert_string_equal(run->heredocs.items[0].content, "$x\n");
    assert_false(run->heredocs.items[0].expands);
}

static void test_a_refusal_names_its_line(void **state)
{
    static const char *const cases[][2] = {
        {"FROM a\n\nONBUILD RUN x", "line 3: ONBUILD is not"},
        {"FROM a\nRUN a \\\n b\nRUN --security=insecure x", "line 4: RUN --security is not"},
        {"RUN x\nFROM a", "line 1: only ARG"},
        {"FROM a\nRUN <<E\nx", "line 2: no line E"},
        {"FROM a\nCOPY", "line 2: COPY needs"},
        {"# nothing", "no FROM"},
    };
    auto_arena struct arena arena = {0};
    struct error err;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(
            dockerfile_parse(bytes_of_text(cases[i][0]), &arena, &(struct dockerfile){0}, &err),
            -EINVAL);
        assert_non_null(strstr(err.text, cases[i][1]));
    }
}

static void test_ignored_paths(void **state)
{
    static const char *const excluded[] = {".git/config",  "a.log",     "src/x/node_modules/y",
                                           "node_modules", "docs/b.md", "x/y/z.pyc",
                                           "build/out"};
    static const char *const kept[] = {"src/a.log", "docs/keep.md", ".github", "src/build",
                                       "#comment"};
    auto_arena struct arena arena = {0};
    struct text_list patterns = ignore_parse(
        bytes_of_text(UTF8_MARK
                      ".git\r\n#comment\r\n*.log "
                      "\r\n\r\n**/node_modules\r./docs/\n!docs/keep.md\n**.pyc\n/build/**"),
        &arena);

    for (size_t i = 0; i < COUNT_OF(excluded); i++)
        assert_true(ignore_excludes(patterns, excluded[i]));
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        assert_false(ignore_excludes(patterns, kept[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_words_expand_as_in_docker),
        cmocka_unit_test(test_line_ends_and_a_mark_change_nothing),
        cmocka_unit_test(test_a_refusal_names_its_line),
        cmocka_unit_test(test_ignored_paths),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
