#include "unit.h"

#include <signal.h>

#include "cli/attach/input.h"
#include "cli/client/replies.h"
#include "cli/mcp/server.h"
#include "cli/sandbox/text_files.h"
#include "cli/terminal/arguments.h"
#include "cli/terminal/detach_keys.h"
#include "cli/terminal/option_values.h"
#include "cli/terminal/print.h"
#include "cli/terminal/signals.h"

#define WORDS(...) ((const char *[]){__VA_ARGS__, NULL})

static const struct option_rule rules[] = {
    {"tty", 't'}, {"interactive", 'i'}, {"user", 'u', "USER"}, {0}};
static const struct command exec = {
    .options = {rules}, .min_operands = 1, .max_operands = ANY_NUMBER, .program_operand = 2};

static void options_end_where_the_program_begins(void **state)
{
    auto_arguments struct arguments parsed = {0};
    struct error err;

    assert_int_equal(
        arguments_parse(&exec, WORDS("-ituroot", "box", "--user=me", "ls", "-t", "--", "--help"),
                        &parsed, &err),
        0);
    assert_true(option_given(&parsed, "tty") && option_given(&parsed, "interactive"));
    assert_string_equal(option_value(&parsed, "user"), "me");
    assert_int_equal(parsed.operand_count, 5);
    assert_string_equal(parsed.operands[3], "--");
    assert_false(parsed.wants_help);
}

static void bad_options_are_named(void **state)
{
    static const char *const cases[][2] = {{"--nope", "unknown option --nope"},
                                           {"-tx", "unknown option -x"},
                                           {"--user", "--user needs a value: USER"},
                                           {"--tty=1", "--tty takes no value"},
                                           {"-t", "too few arguments"}};
    struct error err;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        auto_arguments struct arguments parsed = {0};
        assert_int_equal(arguments_parse(&exec, WORDS(cases[i][0]), &parsed, &err), -EINVAL);
        assert_string_equal(err.text, cases[i][1]);
    }
}

static void sanitized_text_cannot_drive_a_terminal(void **state)
{
    auto_free char *text =
        text_sanitized("a\033[2J\n\xc2\x9b\xe2\x80\xae\x9b \xc3\xa9\xe2\x80\xac");

    assert_string_equal(text, "a?[2J???\xef\xbf\xbd \xc3\xa9?");
}

static void detach_keys_hold_back_only_their_own_prefix(void **state)
{
    auto_buffer struct buffer out = {0};
    struct detach_keys keys;
    struct error err;

    assert_int_equal(detach_keys_parse("CTRL-P,ctrl-q", &keys, &err), 0);
    assert_false(detach_keys_filter(&keys, bytes_of_text("a\020b\021\020\020"), &out));
    assert_true(detach_keys_filter(&keys, bytes_of_text("\021"), &out));
    assert_string_equal(buffer_text(&out), "a\020b\021\020");
    assert_int_equal(detach_keys_parse("ctrl-", &keys, &err), -EINVAL);
    assert_int_equal(detach_keys_parse("a,b,c,d,e,f,g,h,i", &keys, &err), -EINVAL);
}

static void input_resumes_at_the_servers_offset(void **state)
{
    struct input input = {0};

    input_resume(&input, 100);
    buffer_append(&input.unconfirmed, bytes_of_text("abcdef"));
    input.sent = 6;
    input_confirm(&input, 102);
    input_resume(&input, 104);
    assert_string_equal(buffer_text(&input.unconfirmed), "ef");
    assert_int_equal(input.offset, 104);
    assert_int_equal(input.sent, 0);
    buffer_free(&input.unconfirmed);
}

static void events_parse_however_they_are_cut(void **state)
{
    static const char stream[] = ": ping\n\nid: 7\r\nevent: stdout\r\ndata: {\"seq\":1}\r\n\r\n";
    struct error err;

    for (size_t cut = 0; cut <= strlen(stream); cut++) {
        struct bytes in = bytes_of(stream, cut);
        auto_arena struct arena arena = {0};
        struct server_event event = {0};
        struct stream_frame frame = {0};
        bool is_whole = cut == strlen(stream);

        assert_int_equal(event_take(&in, &event, &err), is_whole);
        if (is_whole)
            assert_int_equal(event_to_frame(event, &arena, &frame, &err), 0);
        assert_int_equal(integer_or(frame.id, 0), is_whole ? 7 : 0);
        assert_int_equal(integer_or(frame.seq, 0), is_whole);
    }
}

static void a_refused_handshake_gives_the_servers_reason(void **state)
{
    const char *body = "{\"error\":{\"code\":\"not_found\",\"message\":\"no such program\","
                       "\"details\":[{\"key\":\"reason\",\"value\":\"command_not_found\"}]}}";
    auto_free char *answer =
        text_format("HTTP/1.1 404 Not Found\r\ncontent-length: %zu\r\n\r\n%s", strlen(body), body);
    struct error err;

    for (size_t cut = 0; cut < strlen(answer); cut++)
        assert_int_equal(handshake_parse(bytes_of(answer, cut), "key", &err), 0);
    assert_int_equal(handshake_parse(bytes_of_text(answer), "key", &err), -ENOENT);
    assert_string_equal(err.reason, "command_not_found");
    assert_string_equal(err.text, "no such program");
}

static void signals_go_by_name_or_number(void **state)
{
    int number = 0;

    assert_true(signal_parse("sigTerm", &number) && number == SIGTERM);
    assert_true(signal_parse("64", &number) && number == 64);
    assert_false(signal_parse("0", &number) || signal_parse("SIG", &number));
}

static void test_frames_that_come_with_a_handshake_are_not_part_of_it(void **state)
{
    static const char head[] = "HTTP/1.1 101 OK\r\nSec-WebSocket-Accept: key\r\n\r\n";
    auto_free char *answer = text_format("%s%200000s", head, "");
    struct error failure;

    assert_int_equal(handshake_parse(bytes_of_text(answer), "key", &failure), strlen(head));
    assert_int_equal(handshake_parse(bytes_of_text(answer + strlen(head)), "key", &failure),
                     -EPROTO);
}

static void durations_become_milliseconds(void **state)
{
    static const struct {
        const char *text;
        int64_t milliseconds;
    } cases[] = {
        {"30", 30000}, {"0.0001s", 1}, {"1.1m", 66000}, {"0.5h", 1800000}, {"2d", 172800000}};
    int64_t found = 0;
    struct error err;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(parse_duration("it", cases[i].text, &found, &err), 0);
        assert_int_equal(found, cases[i].milliseconds);
    }
    assert_int_equal(parse_duration("it", "99999999999999999999d", &found, &err), -EINVAL);
    assert_int_equal(parse_duration("it", "0", &found, &err), -EINVAL);
    assert_int_equal(parse_duration("it", "5ms", &found, &err), -EINVAL);
}

static void a_variable_that_a_file_repeats_is_set_once(void **state)
{
    auto_arena struct arena arena = {0};
    struct text_map env = {0};
    struct error err;

    assert_int_equal(env_file_parse(bytes_of_text("A=1\nB=2\nexport  A='3'\n"), &arena, &env, &err),
                     0);
    assert_string_equal(message_text(text_map_message(&env), &arena), "{\"A\":\"3\",\"B\":\"2\"}");
    assert_int_equal(env.count, 2);
}

static void a_tool_names_its_first_wrong_argument(void **state)
{
    static const char *const cases[][2] = {
        {"{}", "`sandbox` is missing"},
        {"{\"sandbox\":\"other\",\"command\":1}", "`sandbox` is nothing that these tools made"},
        {"{\"sandbox\":\"own\",\"command\":1}", "`command` must be a string"},
        {"{\"sandbox\":\"own\",\"command\":\"\",\"wait\":-1}", "`wait` must be a whole number"},
        {"{\"sandbox\":\"own\",\"command\":\"\",\"path\":\"\"}", "`run` takes no `path`"}};
    struct mcp_session session = {.mutex = PTHREAD_MUTEX_INITIALIZER};
    auto_arena struct arena arena = {0};

    mcp_own(&session, "own");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *request =
            arena_format(&arena,
                         "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\","
                         "\"params\":{\"name\":\"run\",\"arguments\":%s}}",
                         cases[i][0]);
        const struct mcp_result *result =
            mcp_answer(&session, bytes_of_text(request), &arena)->result;

        assert_true(flag_or(result->is_error, false));
        assert_true(text_starts_with(result->content.items[0].text, cases[i][1]));
    }
    hash_map_free(&session.owned);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_frames_that_come_with_a_handshake_are_not_part_of_it),
        cmocka_unit_test(options_end_where_the_program_begins),
        cmocka_unit_test(bad_options_are_named),
        cmocka_unit_test(sanitized_text_cannot_drive_a_terminal),
        cmocka_unit_test(detach_keys_hold_back_only_their_own_prefix),
        cmocka_unit_test(input_resumes_at_the_servers_offset),
        cmocka_unit_test(events_parse_however_they_are_cut),
        cmocka_unit_test(a_refused_handshake_gives_the_servers_reason),
        cmocka_unit_test(signals_go_by_name_or_number),
        cmocka_unit_test(durations_become_milliseconds),
        cmocka_unit_test(a_variable_that_a_file_repeats_is_set_once),
        cmocka_unit_test(a_tool_names_its_first_wrong_argument),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
