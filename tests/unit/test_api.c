#include "unit.h"

#include "lib/base/base64.h"
#include "protocol/api/files.h"
#include "protocol/api/frames.h"
#include "protocol/api/input_json.h"
#include "protocol/api/ports.h"
#include "protocol/api/sandboxes.h"
#include "protocol/api/snapshots.h"
#include "protocol/api/templates.h"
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
        struct input input = input_open(object, NULL, &err);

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

static void test_the_first_fault_of_a_body_is_reported(void **state)
{
    static const struct {
        const struct schema *(*schema)(void);
        const char *body, *reason, *text;
    } cases[] = {
        {create_body_schema, "{\"name\":1,\"resources\":{\"vcpu\":0}}", REASON_WRONG_SHAPE,
         "template must be given"},
        {create_body_schema,
         "{\"max_lifetime\":\"4000d\",\"template\":\"a\",\"resources\":{\"vcpu\":0}}",
         REASON_BAD_VALUE, "resources.vcpu must be between 1 and 32"},
        {create_body_schema, "{\"template\":\"a\",\"max_lifetime\":\"4000d\"}", REASON_BAD_VALUE,
         "max_lifetime must be at most 3650d"},
        {create_body_schema, "{\"template\":\"a\",\"volume_mounts\":[null]}", REASON_WRONG_SHAPE,
         "volume_mounts must be made of objects"},
        {update_body_schema, "{\"auto_lifecycle\":{\"mode\":\"set\",\"policy\":{\"stages\":[{}]}}}",
         REASON_WRONG_SHAPE, "auto_lifecycle.stages.at must be given"},
        {rollback_body_schema, "{\"auto_restart\":1}", REASON_WRONG_SHAPE,
         "auto_restart must be true or false"},
        {port_session_body_schema, "{\"protocol\":\"tcp\"}", REASON_WRONG_SHAPE,
         "port must be given"},
        {write_batch_body_schema, "{\"entries\":[{}],\"user\":1}", REASON_WRONG_SHAPE,
         "user must be a string"},
        {import_body_schema, "{\"image\":\"a\",\"start\":\"b\"}", REASON_WRONG_SHAPE,
         "name must be given"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        auto_arena struct arena arena = {0};
        struct message body = {cases[i].schema(), arena_alloc(&arena, cases[i].schema()->size)};

        assert_true(client_text_read(bytes_of_text(cases[i].body), &arena, body, &err) < 0);
        assert_string_equal(err.text, cases[i].text);
        assert_string_equal(err.reason, cases[i].reason);
    }
}

static void test_the_server_reads_each_duration_that_a_client_encodes(void **state)
{
    static const int64_t durations[] = {1, 1500, 90000, 3650 * DAY_MS, 999999999 * DAY_MS};

    for (size_t i = 0; i < COUNT_OF(durations); i++) {
        auto_buffer struct buffer text = {0};
        struct timeout_body body = {durations[i]};

        timeout_body_encode(&body, &text);
        assert_int_equal(
            client_text_read(buffer_bytes(&text), NULL, timeout_body_target(&body), &err), 0);
        assert_int_equal(body.timeout_ms, durations[i]);
    }
}

/* Receipts that the released version stored hold a hash of this text. */
static void test_a_request_has_the_fingerprint_that_it_had(void **state)
{
    static const char body[] = "{ \"z\": [1.5, null], \"a\": {\"y\": \"\\u00e9\", \"b\": true} }";
    static const char expected[] = "01a2ce5c-e35a-7ade-81e0-7a0cdf64bd16  "
                                   "{\"a\":{\"b\":true,\"y\":\"\xc3\xa9\"},\"z\":[1.5,null]}";
    struct api_request request = {.route = &(struct route){"PATCH", "/v1/sandboxes/{sandbox_id}"},
                                  .sandbox = {"01a2ce5c-e35a-7ade-81e0-7a0cdf64bd16"}};

    assert_int_equal(client_body_parse(bytes_of_text(body), &request.body, &err), 0);
    assert_int_equal(request_take_key(&request, "key", &err), 0);
    assert_string_equal(request.idempotency.scope, "PATCH /v1/sandboxes/{sandbox_id}");
    assert_int_equal(request.idempotency.request.len, strlen(expected));
    assert_memory_equal(request.idempotency.request.ptr, expected, strlen(expected));
    request_end(&request);
}

static void test_output_is_encoded_like_any_other_frame(void **state)
{
    struct stream_frame frame = {STREAM_STDERR, .id = some_integer(7), .seq = some_integer(2),
                                 .data = bytes_of("\xff\0a", 3)};
    auto_buffer struct buffer by_schema = {0}, by_hand = {0};

    stream_frame_encode(&frame, &by_schema);
    stream_frame_encode_output(STREAM_STDERR, 7, 2, frame.data, &by_hand);
    assert_string_equal(buffer_text(&by_hand), buffer_text(&by_schema));
}

static void test_views_from_a_newer_server_are_read(void **state)
{
    static const char text[] = "{\"id\":\"sbx_1\",\"state\":\"migrating\",\"gpus\":[2]}";
    auto_arena struct arena arena = {0};
    struct sandbox_view sandbox = {0};
    struct stream_frame frame = {0};

    assert_int_equal(sandbox_view_decode(bytes_of_text(text), &arena, &sandbox, &err), 0);
    assert_string_equal(sandbox.state, "migrating");
    assert_string_equal(sandbox.whole.json, text);
    assert_int_equal(
        stream_frame_decode(bytes_of_text("{\"type\":\"news\"}"), &arena, &frame, &err), 0);
    assert_int_equal(frame.type, STREAM_UNKNOWN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_base64_round_trips_at_every_length),
        cmocka_unit_test(test_base64_is_strict),
        cmocka_unit_test(test_durations),
        cmocka_unit_test(test_a_parameter_is_one_segment_up_to_its_action),
        cmocka_unit_test(test_a_bad_frame_names_its_field),
        cmocka_unit_test(test_the_first_fault_of_a_body_is_reported),
        cmocka_unit_test(test_the_server_reads_each_duration_that_a_client_encodes),
        cmocka_unit_test(test_a_request_has_the_fingerprint_that_it_had),
        cmocka_unit_test(test_output_is_encoded_like_any_other_frame),
        cmocka_unit_test(test_views_from_a_newer_server_are_read),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
