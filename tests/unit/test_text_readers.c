/* The readers of KEY=VALUE lines and of an HTTP reply's head. */
#include <errno.h>

#include "lib/base/key_values.h"
#include "lib/http/reply_head.h"
#include "unit.h"

static void each_form_of_a_line_gives_its_pair(void **state)
{
    static const struct {
        const char *text;
        struct key_value pair;
    } cases[] = {
        {"a=b", {1, "a", "b"}},
        {"\xef\xbb\xbf a \t= b c \r\n", {1, "a", "b c"}},
        {"\r\n\r # x=y\na=b=c", {4, "a", "b=c"}},
        {"a=b#c # d", {1, "a", "b#c"}},
        {"a=#b", {1, "a", "#b"}},
        {"a= #b", {1, "a", ""}},
        {"a = ' b # \"c' # it's", {1, "a", " b # \"c"}},
        {"a=\"\"", {1, "a", ""}},
        {"a=it's # b", {1, "a", "it's"}},
        {"a=\"b # c", {1, "a", "\"b # c", QUOTE_IS_NOT_CLOSED}},
        {"a=\"", {1, "a", "\"", QUOTE_IS_NOT_CLOSED}},
        {"a='b'c", {1, "a", "'b'c", TEXT_FOLLOWS_QUOTE}},
        {"a='b'c'", {1, "a", "'b'c'", TEXT_FOLLOWS_QUOTE}},
        {"a=b 'c # d'", {1, "a", "b 'c"}},
        {"[a]", {1, "[a]"}},
        {"a # b=c", {1, "a"}},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        auto_key_value_reader struct key_value_reader reader =
            key_value_reader_new(bytes_of_text(cases[i].text), SYNTAX_OF_VARIABLES);
        struct key_value pair;

        assert_true(key_value_next(&reader, &pair));
        assert_int_equal(pair.line, cases[i].pair.line);
        assert_string_equal(pair.key, cases[i].pair.key);
        if (cases[i].pair.value)
            assert_string_equal(pair.value, cases[i].pair.value);
        else
            assert_null(pair.value);
        assert_int_equal(pair.fault, cases[i].pair.fault);
        assert_false(key_value_next(&reader, &pair));
    }
}

static void a_head_is_taken_only_when_it_is_whole(void **state)
{
    const char *reply = "HTTP/1.0 404 No\r\nX-Content-Length: 7\r\ncontent-length:\t2 \r\n\r\nab";
    struct bytes in, value;
    struct reply_head head;

    for (size_t length = 0; length < strlen(reply) - 2; length++) {
        in = bytes_of(reply, length);
        assert_int_equal(reply_head_take(&in, &head), 0);
        assert_int_equal(in.len, length);
    }
    in = bytes_of_text(reply);
    assert_int_equal(reply_head_take(&in, &head), 1);
    assert_int_equal(head.status, 404);
    assert_int_equal(head.content_length, 2);
    assert_int_equal(in.len, 2);
    assert_true(reply_head_field(&head, "x-content-length", &value));
    assert_memory_equal(value.ptr, "7", value.len);
    assert_false(reply_head_field(&head, "Content", &value));

    in = bytes_of_text("HTTP/1.1 204\r\n\r\n");
    assert_int_equal(reply_head_take(&in, &head), 1);
    assert_int_equal(head.content_length, 0);
}

static void a_malformed_head_is_refused(void **state)
{
    static const char *const heads[] = {
        "\r\n\r\n",
        "SSH-2.0 200\r\n\r\n",
        "HTTP/1.1 20\r\n\r\n",
        "HTTP/1.1 2000\r\n\r\n",
        "HTTP/1.1 200\r\nContent-Length: -1\r\n\r\n",
        "HTTP/1.1 200\r\nContent-Length:\r\n\r\n",
        "HTTP/1.1 200\r\nContent-Length: 99999999999999999999\r\n\r\n",
    };
    struct reply_head head;

    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        struct bytes in = bytes_of_text(heads[i]);

        assert_int_equal(reply_head_take(&in, &head), -EPROTO);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_form_of_a_line_gives_its_pair),
        cmocka_unit_test(a_head_is_taken_only_when_it_is_whole),
        cmocka_unit_test(a_malformed_head_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
