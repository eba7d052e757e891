#include "unit.h"

#include "lib/base/base64.h"
#include "protocol/api/frames.h"
#include "protocol/api/input_json.h"
#include "server/api/router.h"

static struct error err;

static void test_base64_round_trips_at_every_length(void **state)
{
    uint8_t data[300];

    for (size_t length = 0; length < sizeof(data); length++) {
        auto_buffer struct buffer text = {0}, back = {0};

        data[length] = (uint8_t)(length * 167);
        base64_encode(bytes_of(data, length), &text);
        assert_true(base64_decode(buffer_bytes(&text), &back));
        assert_int_equal(back.len, length);
        assert_memory_equal(buffer_text(&back), data, length);
    }
}

static void test_base64_is_strict(void **state)
{
    static const char *const texts[] = {
        "A",    "QQ",       "QQ=",      "Q===", "====",         "Q=Q=",
        "QU-_", "QQ==QQ==", "    QUJD", "QU D", "QUJD\n\n\n\n", "QUJD----"};

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        auto_buffer struct buffer data = {0};

        if (base64_decode(bytes_of_text(texts[i]), &data) || data.len)
            fail_msg("\"%s\" was decoded", texts[i]);
    }
}

static void test_durations(void **state)
{
    static const struct {
        const char *text;
        int64_t milliseconds; /* 0 if it is refused */
    } cases[] = {
        {"30s", 30000},
        {"1.5m", 90000},
        {"1h", 3600000},
        {"2d", 172800000},
        {"250ms", 250},
        {"0.0001s", 1},
        {"999999999.999999999d", INT64_C(86400000000000000)},
        {"0s"},
        {"0.0m"},
        {"-1s"},
        {"30"},
        {"s"},
        {".5s"},
        {"1.s"},
        {"1e3s"},
        {"1 s"},
        {"1w"},
        {"1000000000s"},
        {""},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        auto_json json_t *object = json_pack("{s:s}", "timeout", cases[i].text);
        struct input input = input_of(object, &err);

        assert_int_equal(input_duration(&input, "timeout"), cases[i].milliseconds);
        assert_int_equal(input_result(&input) < 0, !cases[i].milliseconds);
    }
}

static void test_a_parameter_is_one_segment_up_to_its_action(void **state)
{
    struct bytes found[ROUTE_PARAMETER_LIMIT];

    assert_true(route_matches("/a/{x}/b/{y}:go", "/a/one/b/three:go", found));
    assert_int_equal(found[0].len, 3);
    assert_int_equal(found[1].len, 5);
    assert_memory_equal(found[1].ptr, "three", 5);
    assert_false(route_matches("/a/{x}", "/a/", found));
    assert_false(route_matches("/a/{x}", "/a/one/", found));
    assert_false(route_matches("/a/{x}", "/a/one:go", found));
    assert_false(route_matches("/a/{x}:go", "/a/one", found));
}

static void test_a_bad_frame_names_its_field(void **state)
{
    static const char *const cases[][2] = {
        {"{}", "type "},
        {"{\"type\":\"dance\"}", "type "},
        {"{\"type\":\"input\"}", "data_base64 "},
        {"{\"type\":\"input\",\"data_base64\":\"\",\"offset\":-1}", "offset "},
        {"{\"type\":\"resize\",\"cols\":80}", "rows "},
        {"{\"type\":\"resize\",\"cols\":65536,\"rows\":1}", "cols "},
        {"{\"type\":\"signal\",\"signal\":65}", "signal "},
        {"{\"type\":\"heartbeat\",\"seq\":\"1\"}", "seq "},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        auto_arena struct arena arena = {0};
        struct client_frame frame = {0};

        assert_true(client_text_read(bytes_of_text(cases[i][0]), &arena,
                                     client_frame_target(&frame), &err) < 0);
        assert_true(text_starts_with(err.text, cases[i][1]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_base64_round_trips_at_every_length),
        cmocka_unit_test(test_base64_is_strict),
        cmocka_unit_test(test_durations),
        cmocka_unit_test(test_a_parameter_is_one_segment_up_to_its_action),
        cmocka_unit_test(test_a_bad_frame_names_its_field),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
