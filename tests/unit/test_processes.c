/* How a keeper takes over a guest's commands, against a guest that follows a script.
 * tests/e2e/test_commands.py has the real one. */

#include <signal.h>

#include "keeper/worker/process_table.h"
#include "lib/base/unix_socket.h"
#include "lib/output/offline.h"
#include "protocol/guest_calls/output_event.h"
#include "protocol/link/fields.h"
#include "protocol/link/process_ops.h"
#include "unit.h"

#define PATIENCE_MS 30000
#define ID "00000000-0000-7000-8000-000000000001"

/* A guest with one command, or none. */
struct script {
    const char *output; /* all that it has written, or NULL */
    int64_t kept_from;
    bool exits;
    int64_t code;
};

static struct script script;
static char path[64];
static int dir;
static struct error err;
static _Atomic int releases;

static int send_number(struct stream *stream, uint16_t tag, int64_t number, struct error *failure)
{
    auto_buffer struct buffer fields = {0};

    fields_add_text(&fields, PROCESS_ID, ID);
    fields_add_text(&fields, PROCESS_ARGUMENT, "program");
    fields_add_integer(&fields, tag, number);
    return stream_send(stream, MESSAGE_FIELDS, buffer_bytes(&fields), FOREVER, failure);
}

static int list(struct stream *stream, struct bytes request, struct error *failure)
{
    if (script.output && send_number(stream, PROCESS_ENDED, script.exits, failure) < 0)
        return error_pass(failure);
    return stream_send(stream, MESSAGE_END, bytes_of("", 0), FOREVER, failure);
}

static int follow(struct stream *stream, struct bytes request, struct error *failure)
{
    auto_buffer struct buffer message = {0};
    int64_t offset = fields_integer(request, PROCESS_OUTPUT_OFFSET, 0);

    offset = offset < script.kept_from ? script.kept_from : offset;
    offset = (int64_t)min_size(offset, strlen(script.output));
    buffer_printf(&message, "%c%s", 0, script.output + offset);
    if (send_number(stream, PROCESS_OUTPUT_OFFSET, offset, failure) < 0 ||
        (message.len > 1 &&
         stream_send(stream, MESSAGE_DATA, buffer_bytes(&message), FOREVER, failure) < 0) ||
        (script.exits && send_number(stream, PROCESS_EXIT_CODE, script.code, failure) < 0))
        return error_pass(failure);
    return error_refuse(failure, EBUSY, "sandbox_not_running", "the script has ended");
}

static int release(struct stream *stream, struct bytes request, struct error *failure)
{
    releases++;
    return stream_reply(stream, bytes_of("", 0), failure);
}

static void *serve(void *guest)
{
    (void)link_serve(guest, -1);
    return NULL;
}

/* One keeper's life, in which the guest plays the script to its end. */
static void keep(enum guest_history history, struct script played)
{
    static const struct link_handler handlers[] = {{LINK_PROCESS_LIST, list},
                                                   {LINK_PROCESS_FOLLOW, follow},
                                                   {LINK_PROCESS_RELEASE, release},
                                                   {0}};
    static const struct link_handler *const tables[] = {handlers, NULL};
    struct link *host = link_new_host(), *guest = link_new_guest(tables);
    struct processes *processes;
    pthread_t thread;
    int ends[2];

    script = played;
    assert_int_equal(unix_pair(ends, &err), 0);
    link_attach(guest, ends[1]);
    assert_int_equal(thread_start(serve, guest, &thread), 0);
    assert_int_equal(link_connect(host, ends[0], PATIENCE_MS, &err), 0);
    assert_int_equal(
        processes_start(dir, host, history, (struct output_limits){MIB, MIB}, &processes, &err), 0);
    processes_finish(processes);
    record_ids_free(&processes->unsynced);
    free(processes);
    link_free(host);
    pthread_join(thread, NULL);
    link_free(guest);
}

static uint64_t retell(int type, struct bytes frame, struct buffer *story)
{
    auto_arena struct arena arena = {0};
    struct process_event message = {0};
    struct output_event event = {0};

    if (type == FRAME_DATA) {
        assert_true(output_event_decode(frame, &event));
        buffer_append(story, event.data);
        return event.id;
    }
    assert_int_equal(process_event_decode(frame, &arena, &message, &err), 0);
    buffer_printf(story, "[%s]",
                  message.exit ? exit_kind_name(message.exit->status) : message.reason);
    return message.exit ? INT64_MAX : message.id;
}

static void expect(const char *wanted)
{
    struct process_read_request request = {ID};
    auto_buffer struct buffer frame = {0};
    auto_buffer struct buffer story = {0};
    uint64_t last_id = 0;
    int ends[2], type;

    assert_int_equal(unix_pair(ends, &err), 0);
    auto_fd int caller = ends[0], callee = ends[1];
    auto_call struct call call = call_of_rpc(callee, rpc_process_read(&request, NULL, NULL));
    assert_int_equal(call_serve(call_find(offline_process_calls, &call), &dir, &call), 0);
    assert_int_equal(channel_await_reply(caller, NULL, NO_MESSAGE, 0, &err), 0);
    while ((type = channel_receive(caller, &frame, 0, &err)) > 0 && type != FRAME_END) {
        uint64_t id = retell(type, buffer_bytes(&frame), &story);
        assert_true(id > last_id);
        last_id = id;
    }
    assert_int_equal(type, FRAME_END);
    assert_string_equal(buffer_text(&story), wanted);
}

static void a_wake_goes_on_from_the_end_of_the_log(void **state)
{
    keep(HISTORY_CONTINUED, (struct script){"abc"});
    keep(HISTORY_CONTINUED, (struct script){"abcdef", 1, true});
    expect("abcdef[exited]");
}

static void a_fork_adopts_what_runs(void **state)
{
    keep(HISTORY_BRANCHED, (struct script){"abcdef", 4});
    expect("[process_stream_reconnected]ef");
}

static void a_rollback_revives_what_had_ended(void **state)
{
    keep(HISTORY_CONTINUED, (struct script){"abcdef", 0, true});
    keep(HISTORY_BRANCHED, (struct script){"ab"});
    expect("abcdef[process_stream_reconnected]");
    keep(HISTORY_CONTINUED, (struct script){"abXY", 0, true});
    expect("abcdef[process_stream_reconnected]XY[exited]");
}

static void a_rollback_ends_what_had_not_begun(void **state)
{
    keep(HISTORY_CONTINUED, (struct script){"abc"});
    keep(HISTORY_BRANCHED, (struct script){NULL});
    expect("abc[unknown]");
}

static void an_exit_that_is_logged_is_only_released(void **state)
{
    keep(HISTORY_CONTINUED, (struct script){"abc", 0, true});
    keep(HISTORY_BRANCHED, (struct script){"abc", 0, true});
    expect("abc[exited]");
    assert_int_equal(releases, 1);
}

static void an_absurd_exit_is_not_believed(void **state)
{
    keep(HISTORY_CONTINUED, (struct script){"abc", 0, true, 4096});
    expect("abc[unknown]");
}

static int make_folder(void **state)
{
    text_set(path, sizeof(path), "/tmp/berth-processes-XXXXXX");
    dir = mkdtemp(path) ? folder_open(AT_FDCWD, path, &err) : -1;
    return dir < 0;
}

static int remove_folder(void **state)
{
    close_fd(&dir);
    return tree_remove(AT_FDCWD, path, &err);
}

#define in_a_folder(test) cmocka_unit_test_setup_teardown(test, make_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        in_a_folder(a_wake_goes_on_from_the_end_of_the_log),
        in_a_folder(a_fork_adopts_what_runs),
        in_a_folder(a_rollback_revives_what_had_ended),
        in_a_folder(a_rollback_ends_what_had_not_begun),
        in_a_folder(an_exit_that_is_logged_is_only_released),
        in_a_folder(an_absurd_exit_is_not_believed),
    };

    (void)signal(SIGPIPE, SIG_IGN);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
