#include "unit.h"

#include "scripted_client.h"

#define LITERAL(text) bytes_of(text, sizeof(text) - 1)

/* The replies hold these texts in order, however the input is cut. */
static void expect(struct bytes input, size_t replies, const char *const texts[])
{
    static const size_t pieces[] = {1, 2, 7, SIZE_MAX};

    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        auto_buffer struct buffer output = {0};
        size_t count = 0;

        converse(input, pieces[i], &output);
        const char *at = buffer_text(&output);
        for (const char *const *text = texts; *text && at; text++)
            if (!(at = strstr(at, *text)))
                fail_msg("no \"%s\" in: %s", *text, buffer_text(&output));
        for (at = buffer_text(&output); (at = strstr(at, "\r\nDate: ")); at++)
            count++;
        assert_int_equal(count, replies);
    }
}

#define EXPECT(input, replies, ...) expect(input, replies, (const char *const[]){__VA_ARGS__, NULL})

static void test_requests_follow_each_other_on_one_connection(void **state)
{
    EXPECT(LITERAL("GET /a%20b%2Fc?x&q=1+%2B2 HTTP/1.1\r\nEmpty:\r\n\r\n"
                   "\r\nQUERY /sized HTTP/1.1\r\ncontent-length: 3\r\n\r\nabc"
                   "PUT http://host/chunked HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
                   "2\r\nde\r\n1;x=y\r\nf\r\n0\r\nTrailer: 1\r\n\r\n"
                   "GET /last HTTP/1.1\r\nConnection: close\r\n\r\n"
                   "GET /unseen HTTP/1.1\r\n\r\n"),
           4, "[/a b%2Fc|1 +2|]", "[/sized||abc]", "[/chunked||def]", "[/last||]");
}

static void test_a_doubtful_request_ends_the_connection(void **state)
{
    static const char *const heads[] = {
        "nonsense\r\n",
        "GET / HTTP/2.0\r\n",
        "GET /%zz HTTP/1.1\r\n",
        "GET /?q=%00 HTTP/1.1\r\n",
        "GET / HTTP/1.1\r\nNo colon\r\n",
        "POST / HTTP/1.1\r\nContent-Length: -1\r\n",
        "POST / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n",
        "POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n",
        "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nnot a size\r\n",
    };

    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        auto_free char *input = text_format("%s\r\nGET /unseen HTTP/1.1\r\n\r\n", heads[i]);
        EXPECT(bytes_of_text(input), 1, "HTTP/1.1 400 ", "Connection: close");
    }
}

static void test_heads_and_bodies_are_bounded(void **state)
{
    auto_free char *wide =
        text_format("GET / HTTP/1.1\r\nA: %0*d\r\n\r\n", (int)HTTP_HEAD_LIMIT, 0);
    auto_free char *chunked = text_format(
        "PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1000\r\n%04096d\r\n0\r\n\r\n", 0);
    auto_buffer struct buffer many = {0};

    buffer_printf(&many, "GET / HTTP/1.1\r\n");
    for (int i = 0; i <= HTTP_FIELD_LIMIT; i++)
        buffer_printf(&many, "A: %d\r\n", i);
    buffer_printf(&many, "\r\n");
    EXPECT(bytes_of_text(wide), 1, "HTTP/1.1 431 ");
    EXPECT(buffer_bytes(&many), 1, "HTTP/1.1 431 ");
    EXPECT(bytes_of_text(chunked), 1, "HTTP/1.1 413 ");
    EXPECT(LITERAL("PUT / HTTP/1.1\r\nContent-Length: 1001\r\n\r\n"), 1, "HTTP/1.1 413 ");
}

static void test_websocket_fragments_pings_and_limits(void **state)
{
    /* Masked with zeros. The key and its answer are RFC 6455's example. */
    EXPECT(LITERAL(HANDSHAKE "\x01\x82\0\0\0\0he"
                             "\x89\x81\0\0\0\0p"
                             "\x80\x83\0\0\0\0llo"),
           1, "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=", "\x8a\x01p", "\x81\x05hello");
    EXPECT(LITERAL(HANDSHAKE "\x81\xfe\x03\xe9\0\0\0\0x"), 1, "\x88\x02\x03\xf1");
    EXPECT(LITERAL(HANDSHAKE "\x81\x02no"), 1, "\x88\x02\x03\xea");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_requests_follow_each_other_on_one_connection),
        cmocka_unit_test(test_a_doubtful_request_ends_the_connection),
        cmocka_unit_test(test_heads_and_bodies_are_bounded),
        cmocka_unit_test(test_websocket_fragments_pings_and_limits),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
