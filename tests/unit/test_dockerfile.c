/* Dockerfiles, their words, and .dockerignore. */
#include "lib/dockerfile/dockerfile.h"
#include "lib/dockerfile/ignore.h"
#include "unit.h"

static void test_words_expand_as_in_docker(void **state)
{
    static const char *const cases[][2] = {
        {"$A/${A}x", "a b/a bx"},      {"'$A'\"$A\"", "$Aa b"},        {"\\$A", "$A"},
        {"${NONE:-$A}", "a b"},        {"${EMPTY:-d}${EMPTY-d}", "d"}, {"${A:+y}${NONE:+n}", "y"},
        {"${V%.*} ${V%%.*}", "1.2 1"}, {"${V#*.} ${V##*.}", "2.3 3"},  {"\"a\\nb\\\"\"", "a\\nb\""},
        {"5$ $NONE.", "5$ ."},
    };
    static const char *const faulty[] = {"\"open", "${A", "${A/b/c}", "${NONE:?needed}"};
    auto_json json_t *variables = json_pack("{ss ss ss}", "A", "a b", "EMPTY", "", "V", "1.2.3");
    struct expansion how = {variables, '\\'};
    struct error err;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        auto_free char *word = NULL;
        assert_int_equal(word_expand(cases[i][0], &how, &word, &err), 0);
        assert_string_equal(word, cases[i][1]);
    }
    for (size_t i = 0; i < COUNT_OF(faulty); i++)
        assert_int_equal(word_expand(faulty[i], &how, &(char *){NULL}, &err), -EINVAL);
}

static void test_line_ends_and_a_mark_change_nothing(void **state)
{
    static const char text[] = "# escape=`\nfrom base\n\nRUN --mount=type=cache,target=/c a `\n"
                               "# between\n\n  b <<-'E'\n\t$x\n\tE\nCOPY [\"a b\", \"c\"]\n";
    auto_buffer struct buffer saved = {0};
    auto_json json_t *plain = NULL, *windows = NULL, *old_mac = NULL;
    struct error err;

    buffer_printf(&saved, BYTE_ORDER_MARK);
    for (const char *at = text; *at; at++)
        buffer_printf(&saved, "%s%c", *at == '\n' ? "\r" : "", *at);
    assert_int_equal(dockerfile_parse(bytes_of_text(text), &plain, &err), 0);
    assert_int_equal(dockerfile_parse(buffer_bytes(&saved), &windows, &err), 0);
    assert_true(json_equal(plain, windows));

    saved.len = 0;
    for (const char *at = text; *at; at++)
        buffer_printf(&saved, "%c", *at == '\n' ? '\r' : *at);
    assert_int_equal(dockerfile_parse(buffer_bytes(&saved), &old_mac, &err), 0);
    assert_true(json_equal(plain, old_mac));

    const json_t *run = json_array_get(json_object_get(plain, "instructions"), 1);
    const json_t *heredoc = json_array_get(json_object_get(run, "heredocs"), 0);
    assert_int_equal(json_get_integer(run, "line", 0), 4);
    assert_string_equal(json_get_text(run, "text", ""), "a   b <<-'E'");
    assert_string_equal(json_get_text(heredoc, "content", ""), "$x\n");
    assert_false(json_get_flag(heredoc, "expands", true));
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
    struct error err;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(dockerfile_parse(bytes_of_text(cases[i][0]), &(json_t *){NULL}, &err),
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
    auto_json json_t *patterns = ignore_parse(bytes_of_text(
        BYTE_ORDER_MARK ".git\r\n#comment\r\n*.log "
                        "\r\n\r\n**/node_modules\r./docs/\n!docs/keep.md\n**.pyc\n/build/**"));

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
