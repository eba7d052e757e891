#include "unit.h"

#include "protocol/keeper/children.h"

static int parse(struct keeper_request request, enum child_role sender)
{
    struct error err;

    return keeper_request_parse(bytes_of(&request, sizeof(request)), sender, &request, &err);
}

static void each_child_has_its_own_requests(void **state)
{
    for (int64_t kind = -1; kind <= REQUEST_KIND_END; kind++) {
        bool is_workers = kind >= REQUEST_NOTE_LINK_TROUBLE && kind <= REQUEST_TURN_CONSOLE_LOG;

        assert_int_equal(parse((struct keeper_request){kind}, CHILD_WORKER),
                         is_workers ? 0 : -EPERM);
        assert_int_equal(parse((struct keeper_request){kind}, CHILD_DIALLER),
                         kind == REQUEST_ROOTS ? 0 : -EPERM);
    }
    assert_int_equal(parse((struct keeper_request){REQUEST_SIGN, .host = "a.test"}, CHILD_WORKER),
                     -EPERM);
}

static void only_a_signing_takes_text_and_only_a_host(void **state)
{
    struct keeper_request endless = {REQUEST_SIGN};

    memset(endless.host, 'a', sizeof(endless.host));
    assert_int_equal(parse((struct keeper_request){REQUEST_SIGN, .host = "a.test"}, CHILD_DIALLER),
                     0);
    assert_int_equal(
        parse((struct keeper_request){REQUEST_SIGN, .host = "2001:db8::1"}, CHILD_DIALLER), 0);
    assert_int_equal(parse((struct keeper_request){REQUEST_SIGN, .host = "../key"}, CHILD_DIALLER),
                     -EPERM);
    assert_int_equal(
        parse((struct keeper_request){REQUEST_SIGN, .host = "a.test\0more"}, CHILD_DIALLER),
        -EPERM);
    assert_int_equal(parse(endless, CHILD_DIALLER), -EPERM);
    assert_int_equal(parse((struct keeper_request){REQUEST_ROOTS, .host = "a.test"}, CHILD_DIALLER),
                     -EPERM);
    assert_int_equal(parse((struct keeper_request){REQUEST_NOTE_HALT, 1}, CHILD_WORKER), -EPERM);
    assert_int_equal(parse((struct keeper_request){REQUEST_NOTE_STALL, 1}, CHILD_WORKER), 0);
}

static void a_reply_is_bounded_and_cleaned(void **state)
{
    struct keeper_reply sent = {EIO, {.open_calls = -5, .tasks = 7}, "a\033[2J\nb"}, taken;
    struct error err;

    assert_true(keeper_reply_parse(bytes_of(&sent, sizeof(sent)), &taken));
    assert_int_equal(keeper_reply_error(&taken, &err), -EIO);
    assert_string_equal(err.text, "a?[2J?b");
    assert_true(taken.result.open_calls == 0 && taken.result.tasks == 7);

    assert_false(keeper_reply_parse(bytes_of(&sent, sizeof(sent) - 1), &taken));
    sent.code = -1;
    assert_false(keeper_reply_parse(bytes_of(&sent, sizeof(sent)), &taken));
    sent.code = 0;
    memset(sent.text, 'a', sizeof(sent.text));
    assert_false(keeper_reply_parse(bytes_of(&sent, sizeof(sent)), &taken));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_child_has_its_own_requests),
        cmocka_unit_test(only_a_signing_takes_text_and_only_a_host),
        cmocka_unit_test(a_reply_is_bounded_and_cleaned),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
