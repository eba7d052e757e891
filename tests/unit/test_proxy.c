/* Masking and signing, which need no connection. */
#include "unit.h"

#include <zlib.h>

#include "gateway/body_filter.h"
#include "lib/sigv4/sigv4.h"

#define VALUE "k3y/with+signs"

static void expect_masked(const char *input, const char *expected)
{
    struct needles needles = {0};

    needles_add(&needles, VALUE);
    for (size_t step = 1; step <= strlen(input); step++) {
        auto_buffer struct buffer out = {0};
        struct masker masker = {&needles};
        struct bytes rest = bytes_of_text(input), piece;

        while (rest.len && bytes_take(&rest, min_size(step, rest.len), &piece))
            masker_feed(&masker, piece, !rest.len, &out);
        assert_string_equal(buffer_text(&out), expected);
        masker_free(&masker);
    }
    needles_free(&needles);
}

static void test_a_secret_is_masked_however_the_stream_is_cut(void **state)
{
    expect_masked("a " VALUE VALUE " k3y/ z", "a **************************** k3y/ z");
    expect_masked("k3y/with+sign", "k3y/with+sign");
    expect_masked("?k3y%2Fwith%2Bsigns&", "?******************&");
    expect_masked("\"k3y\\/with+signs\"", "\"***************\"");
}

static void test_innocent_bytes_are_not_held_back(void **state)
{
    auto_buffer struct buffer out = {0};
    struct needles needles = {0};
    struct masker masker = {&needles};

    needles_add(&needles, VALUE);
    masker_feed(&masker, bytes_of_text("data: 1\n\n"), false, &out);
    assert_string_equal(buffer_text(&out), "data: 1\n\n");
    masker_free(&masker);
    needles_free(&needles);
}

static void test_what_is_held_back_says_nothing_of_the_secret(void **state)
{
    static const char *const guesses[] = {"line\nk3y/w", "line\nk3y/x", "line\nzzzzz"};
    struct needles needles = {0};

    needles_add(&needles, VALUE);
    for (size_t i = 0; i < COUNT_OF(guesses); i++) {
        auto_buffer struct buffer out = {0};
        struct masker masker = {&needles};

        masker_feed(&masker, bytes_of_text(guesses[i]), false, &out);
        assert_string_equal(buffer_text(&out), "line\n");
        masker_free(&masker);
    }
    needles_free(&needles);
}

/* Gives the first failure. */
static int filter_body(int status, const char *name, const char *value, struct bytes body,
                       struct buffer *out)
{
    auto_free char *length = text_format("%zu", body.len);
    struct http_message head = {.status = status};
    struct body_filter filter = {0};
    struct needles needles = {0};
    struct bytes piece;
    struct error err;
    int result = 0;

    needles_add(&needles, VALUE);
    http_message_set(&head, name, value);
    http_message_set(&head, "Content-Length", length);
    body_filter_begin(&filter, &needles, &head, out);
    while (result >= 0 && body.len && bytes_take(&body, min_size(body.len, 1000), &piece))
        result = body_filter_feed(&filter, piece, &err);
    result = result < 0 ? result : body_filter_end(&filter, &err);
    body_filter_free(&filter);
    http_message_free(&head);
    needles_free(&needles);
    return result;
}

static void test_a_ping_between_fragments_hides_nothing(void **state)
{
    auto_buffer struct buffer out = {0};

    assert_int_equal(filter_body(101, "Upgrade", "websocket",
                                 bytes_of_text("\1\4k3y/"
                                               "\x89\16" VALUE "\x80\12with+signs"),
                                 &out),
                     0);
    assert_string_equal(buffer_text(&out), "\1\4****"
                                           "\x89\16**************"
                                           "\x80\12**********");
}

static void test_a_compressed_grpc_message_is_refused(void **state)
{
    auto_buffer struct buffer out = {0};

    assert_int_equal(
        filter_body(200, "Content-Type", "application/grpc", bytes_of("\1\0\0\0\1x", 6), &out),
        -EBADMSG);
}

static void test_a_large_compressed_body_passes_whole_unless_it_holds_a_secret(void **state)
{
    static uint8_t plain[2 * MIB], packed[sizeof(plain) + MIB];

    random_fill(plain, sizeof(plain));
    for (int has_secret = 0; has_secret < 2; has_secret++) {
        auto_buffer struct buffer out = {0};
        uLongf size = sizeof(packed);

        if (has_secret)
            memcpy(plain + sizeof(plain) - (sizeof(VALUE) - 1), VALUE, sizeof(VALUE) - 1);
        assert_int_equal(compress(packed, &size, plain, sizeof(plain)), Z_OK);
        assert_int_equal(
            filter_body(200, "Content-Encoding", "deflate", bytes_of(packed, size), &out),
            has_secret ? -EACCES : 0);
        assert_true(has_secret ? out.len < size - sizeof(VALUE) : out.len == size);
        assert_memory_equal(out.ptr, packed, out.len);
    }
}

/* The request and the signature are "get-vanilla", from AWS's published test suite. */
static void test_a_signature_matches_the_published_one(void **state)
{
    struct secret pair = {.aws_key_id = "AKIDEXAMPLE",
                          .value = "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY"};
    struct http_message request = {text_copy("GET"), text_copy("/")};
    struct error err;

    secret_placeholder("AWS", pair.placeholder);
    auto_free char *guests =
        text_format("AWS4-HMAC-SHA256 Credential=%s/20150830/us-east-1/service/aws4_request, "
                    "SignedHeaders=host;x-amz-date, Signature=0",
                    pair.placeholder);
    http_message_set(&request, "Host", "example.amazonaws.com");
    http_message_set(&request, "X-Amz-Date", "20150830T123600Z");
    http_message_set(&request, "Authorization", guests);
    assert_int_equal(sigv4_sign(&request, &pair, bytes_of_text(""), &err), 0);
    assert_non_null(strstr(http_message_get(&request, "Authorization"), "Credential=AKIDEXAMPLE/"));
    assert_non_null(
        strstr(http_message_get(&request, "Authorization"),
               "Signature=5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31"));
    http_message_free(&request);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_secret_is_masked_however_the_stream_is_cut),
        cmocka_unit_test(test_innocent_bytes_are_not_held_back),
        cmocka_unit_test(test_what_is_held_back_says_nothing_of_the_secret),
        cmocka_unit_test(test_a_ping_between_fragments_hides_nothing),
        cmocka_unit_test(test_a_compressed_grpc_message_is_refused),
        cmocka_unit_test(test_a_large_compressed_body_passes_whole_unless_it_holds_a_secret),
        cmocka_unit_test(test_a_signature_matches_the_published_one),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
