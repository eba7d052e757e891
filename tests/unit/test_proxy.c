/* Masking and signing, which need no connection. */
#include "unit.h"

#include "gateway/mask.h"
#include "gateway/sigv4.h"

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

/* The request and the signature are "get-vanilla", from AWS's published test suite. */
static void test_a_signature_matches_the_published_one(void **state)
{
    struct secret pair = {.aws_key_id = "AKIDEXAMPLE",
                          .value = "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY"};
    struct message request = {text_copy("GET"), text_copy("/")};
    struct error err;

    secret_placeholder("AWS", pair.placeholder);
    auto_free char *guests =
        text_format("AWS4-HMAC-SHA256 Credential=%s/20150830/us-east-1/service/aws4_request, "
                    "SignedHeaders=host;x-amz-date, Signature=0",
                    pair.placeholder);
    message_set(&request, "Host", "example.amazonaws.com");
    message_set(&request, "X-Amz-Date", "20150830T123600Z");
    message_set(&request, "Authorization", guests);
    assert_int_equal(sigv4_sign(&request, &pair, bytes_of_text(""), &err), 0);
    assert_non_null(strstr(message_get(&request, "Authorization"), "Credential=AKIDEXAMPLE/"));
    assert_non_null(
        strstr(message_get(&request, "Authorization"),
               "Signature=5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31"));
    message_free(&request);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_secret_is_masked_however_the_stream_is_cut),
        cmocka_unit_test(test_innocent_bytes_are_not_held_back),
        cmocka_unit_test(test_a_signature_matches_the_published_one),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
