#include "lib/base/unix_socket.h"
#include "protocol/call.h"
#include "protocol/codec/schema.h"
#include "unit.h"

#define ID "0198c0de-0000-7000-8000-000000000001"

enum colour {
    COLOUR_NONE,
    COLOUR_RED
};

static const char *const colour_names[] = {"", "red", NULL};

struct part {
    const char *name;
    int size;
};

struct whole {
    struct uuid id;
    struct digest digest;
    char tag[4];
    enum colour colour;
    bool run;
    struct optional_integer limit;
    struct text_map env;
    struct opaque metadata;
    const struct part *spare;
    struct {
        LIST_MEMBERS(struct part);
    } parts;
};

MESSAGE(part);
MESSAGE(whole);
CALL_TYPES(NODE_INFO, sample, part, whole);

SCHEMA(part, FIELDS(FIELD(name, REQUIRED), FIELD(size, OPTIONAL, .least = 1, .most = 9)),
       .is_closed = true);
SCHEMA(whole,
       FIELDS(FIELD(id, REQUIRED, .key = "uuid"), FIELD(digest, OPTIONAL), FIELD(tag, OPTIONAL),
              ENUM(colour, colour_names, OPTIONAL), FIELD(run, .fallback = true),
              FIELD(limit, NULLABLE), FIELD(env, OPTIONAL), FIELD(metadata, OPTIONAL),
              POINTER(spare, part, OPTIONAL | LENIENT), LIST(parts, part, OMIT_EMPTY, .most = 2)),
       .format = 2);

static struct error err;

static void expect_written(const char *members, const char *wanted)
{
    auto_arena struct arena arena = {0};
    const char *text = arena_format(&arena, "{\"uuid\":\"" ID "\"%s}", members);
    struct whole whole = {0};

    assert_int_equal(whole_decode(bytes_of_text(text), &arena, &whole, &err), 0);
    assert_string_equal(message_text(whole_message(&whole), &arena),
                        arena_format(&arena, "{\"format\":2,\"uuid\":\"" ID "\"%s}", wanted));
}

static void expect_refused(const char *members, const char *wanted)
{
    auto_arena struct arena arena = {0};
    auto_free char *text = text_format("{\"uuid\":\"" ID "\",%s}", members);
    struct whole whole = {.tag = "old"};

    assert_int_equal(whole_decode(bytes_of_text(text), &arena, &whole, &err), -EINVAL);
    assert_string_equal(err.text, wanted);
    assert_true(error_is(&err, REASON_BAD_VALUE));
    assert_string_equal(whole.tag, "old");
    assert_null(arena.blocks);
}

static void missing_empty_and_zero_stay_apart(void **state)
{
    const char *full = ",\"tag\":\"abc\",\"colour\":\"red\",\"run\":false,\"limit\":0,"
                       "\"env\":{\"B\":\"\",\"A\":\"1\"},\"metadata\":[1.5,{\"x\":null}],"
                       "\"spare\":{\"name\":\"s\"},\"parts\":[{\"name\":\"p\",\"size\":9}]";

    expect_written(full, full);
    expect_written(",\"newer\":1,\"tag\":null", ",\"run\":true,\"limit\":null");
    expect_written(",\"env\":{},\"parts\":[],\"spare\":3",
                   ",\"run\":true,\"limit\":null,\"env\":{}");
}

static void a_wrong_value_is_refused_by_its_path(void **state)
{
    expect_refused("\"run\":1", "run has the wrong type");
    expect_refused("\"tag\":\"four\"", "tag must measure from 0 to 3");
    expect_refused("\"digest\":\"../secret.key\"", "digest is not a SHA-256");
    expect_refused("\"colour\":\"blue\"", "colour is none of the known values");
    expect_refused("\"env\":{\"A\":1}", "env.A has the wrong type");
    expect_refused("\"parts\":[1,2,3]", "parts must measure from 0 to 2");
    expect_refused("\"parts\":[{\"name\":\"\"},{}]", "parts[1].name is missing");
    expect_refused("\"parts\":[{\"name\":\"\",\"size\":0}]",
                   "parts[0].size must measure from 1 to 9");
    expect_refused("\"parts\":[{\"name\":\"\",\"sise\":1}]", "parts[0].sise is not a known field");
}

static void a_document_of_a_newer_or_no_format_is_refused(void **state)
{
    struct whole whole = {0};
    struct message target = whole_target(&whole);

    assert_int_equal(document_decode(bytes_of_text("{\"format\":3}"), "a", NULL, target, &err),
                     -EPROTONOSUPPORT);
    assert_int_equal(document_decode(bytes_of_text("{}"), "a", NULL, target, &err), -EBADMSG);
    assert_int_equal(document_decode(bytes_of_text("{\"format\":1}"), "a", NULL, target, &err),
                     -EBADMSG);
    assert_string_equal(err.text, "a is damaged: uuid is missing");
}

static void text_that_is_not_utf_8_is_still_written(void **state)
{
    auto_arena struct arena arena = {0};

    assert_string_equal(message_text(part_message(&(struct part){"a\xff"}), &arena),
                        "{\"name\":\"a\xef\xbf\xbd\"}");
}

static void a_malformed_reply_is_not_the_callers_bad_value(void **state)
{
    auto_call struct call call = {0};
    struct whole reply;
    struct rpc rpc = rpc_sample(NULL, NULL, &reply);
    int ends[2];

    assert_int_equal(unix_pair(ends, &err), 0);
    auto_fd int caller = ends[0], callee = ends[1];
    assert_int_equal(rpc_send(caller, rpc, &err), 0);
    assert_int_equal(call_take(callee, &call, &err), 0);
    assert_int_equal(call.id, CALL_NODE_INFO);
    assert_int_equal(call_reply(&call, &err), 0);
    assert_int_equal(rpc_await(caller, rpc, 0, &err), -EPROTO);
    assert_string_equal(err.reason, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(missing_empty_and_zero_stay_apart),
        cmocka_unit_test(a_wrong_value_is_refused_by_its_path),
        cmocka_unit_test(a_document_of_a_newer_or_no_format_is_refused),
        cmocka_unit_test(text_that_is_not_utf_8_is_still_written),
        cmocka_unit_test(a_malformed_reply_is_not_the_callers_bad_value),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
