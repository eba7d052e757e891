/* Control on a real database and a scripted node. */
#include <signal.h>
#include <sys/syscall.h>

#include "protocol/guest_calls/file.h"
#include "scratch_folder.h"
#include "scripted_node.h"
#include "server/control/cluster/lost_nodes.h"
#include "server/control/control.h"
#include "server/control/core/receipts.h"
#include "server/control/core/state.h"
#include "server/control/resources/access.h"
#include "server/control/resources/commands.h"
#include "server/control/resources/sandboxes.h"
#include "server/store/sql.h"

#define PATIENCE_MS 30000
#define RACERS 8

static const struct caller me = {"default"};
static const struct sandbox_request plain = {"base"};
static struct scratch scratch;
static struct control *control;
static struct error err;
static _Thread_local int flushes;

#define assert_ok(call) assert_string_equal((call) < 0 ? err.text : "", "")
#define assert_refused(call, why) assert_string_equal((call) < 0 ? err.reason : "accepted", why)

/* These two take the place of libc's, for SQLite as well. */
int fdatasync(int fildes)
{
    flushes++;
    return (int)syscall(SYS_fdatasync, fildes);
}

int fsync(int fd)
{
    flushes++;
    return (int)syscall(SYS_fsync, fd);
}

static void reopen(void)
{
    struct config config = {
        .cpus = 1, .memory_mib = 512, .disk_mib = 1024, .max_sandboxes = 3, .max_memory_mib = 4096};

    control_close(take_pointer(control));
    assert_ok(control_open(scratch.dir, scratch.dir, "operator", &config, NULL, &control, &err));
    /* A lookup waits for the node. */
    assert_refused(control_get(control, &me, "", &(struct sandbox_record){0}, &err),
                   "sandbox_not_found");
    assert_ok(control_ready(control, &err));
}

static int set_up(void **state)
{
    scratch_make(&scratch);
    if (*state)
        scratch_shrink(&scratch);
    node_reset();
    assert_true(node_start(scratch.dir));
    reopen();
    return 0;
}

static int tear_down(void **state)
{
    control_close(take_pointer(control));
    node_stop();
    scratch_remove(&scratch);
    return 0;
}

static struct idempotency keyed(const char *key, const char *request)
{
    return (struct idempotency){"POST /test", key, bytes_of_text(request)};
}

static struct operation_record create(int wait_ms)
{
    struct idempotency key = keyed(NULL, "");
    struct operation_record operation;
    struct uuid unique = uuid_new();

    key.key = unique.text;
    assert_ok(control_create(control, &me, &plain, &key, wait_ms, &operation, &err));
    return operation;
}

static struct operation_record act(struct uuid sandbox, enum operation_kind kind, int wait_ms)
{
    struct operation_record operation;

    assert_ok(control_act(control, &me, &(struct action_request){sandbox.text, kind}, NULL, wait_ms,
                          &operation, &err));
    return operation;
}

static enum operation_state end_of(struct operation_record operation)
{
    assert_ok(
        control_get_operation(control, &me, operation.id.text, PATIENCE_MS, &operation, &err));
    return operation.state;
}

static void expect_state(struct uuid id, enum sandbox_state state, const char *reason)
{
    for (int64_t deadline = deadline_after(PATIENCE_MS);; clock_sleep_ms(2)) {
        auto_sandbox_record struct sandbox_record sandbox = {0};

        assert_ok(control_get(control, &me, id.text, &sandbox, &err));
        if (sandbox.state == state && text_equal(sandbox.reason, reason))
            return;
        if (!deadline_left(deadline))
            fail_msg("it is %s (%s)", sandbox_state_name(sandbox.state), sandbox.reason);
    }
}

static void expect_events(struct operation_record operation, const char *types)
{
    auto_arena struct arena arena = {0};
    struct operation_event_list events = {0};
    auto_buffer struct buffer seen = {0};

    assert_ok(
        control_operation_events(control, &me, operation.id.text, 0, 0, &arena, &events, &err));
    for (size_t i = 0; i < events.count; i++)
        buffer_printf(&seen, i ? " %s" : "%s", events.items[i].type);
    assert_string_equal(buffer_text(&seen), types);
}

static size_t count_matching(const char *ref)
{
    auto_sandbox_page struct sandbox_page page = {0};

    assert_ok(control_list(control, &me, &(struct list_query){NULL, ref, 100}, &page, &err));
    return page.count;
}

static int command(struct uuid sandbox, const char *key, bool detach, struct session_record *ret,
                   struct attach_token *ret_token)
{
    struct process_spec start = {TEXT_LIST("true")};
    struct idempotency idempotency = keyed(key, "");

    session_record_free(ret);
    return control_create_command(control, &me,
                                  &(struct command_request){sandbox.text, start, detach},
                                  key ? &idempotency : NULL, ret, ret_token, &err);
}

static int attach(const char *id, const char *token)
{
    auto_session_record struct session_record session = {0};
    struct caller caller;

    if (control_open_session(control, id, token, &session, &caller, &err) < 0)
        return error_pass(&err);
    auto_fd int fd = control_attach(control, &caller, &session, -1, NULL, NULL, &err);
    return fd;
}

static void a_lifecycle_call_flushes_once_and_a_command_never(void **state)
{
    auto_session_record struct session_record session = {0};
    struct attach_token token;

    reopen();
    flushes = 0;
    struct operation_record created = create(PATIENCE_MS);
    assert_int_equal(created.state, OPERATION_SUCCEEDED);
    assert_int_equal(flushes, 1);
    assert_ok(command(created.sandbox, "key", false, &session, &token));
    assert_ok(attach(session.id.text, token.text));
    assert_int_equal(flushes, 1);
    assert_int_equal(act(created.sandbox, OPERATION_PAUSE, PATIENCE_MS).result, SANDBOX_PAUSED);
    assert_int_equal(flushes, 2);
    expect_events(created, "created claimed completed");
}

static void a_caller_sees_its_own_project_only(void **state)
{
    const struct caller other = {"other"};
    struct operation_record operation = create(PATIENCE_MS);
    struct action_request removal = {operation.sandbox.text, OPERATION_DELETE};
    struct caller caller;

    assert_ok(control_authenticate(control, "operator", &caller, &err));
    assert_refused(control_authenticate(control, "operator ", &caller, &err), "unauthorized");
    assert_refused(control_get_operation(control, &other, operation.id.text, 0, &operation, &err),
                   "operation_not_found");
    assert_refused(control_act(control, &other, &removal, NULL, 0, &operation, &err),
                   "sandbox_not_found");
    assert_refused(
        control_call(control, &other, removal.sandbox, rpc_file_stat(NULL, NULL, NULL), &err),
        "sandbox_not_found");

    auto_free char *prefix = text_format("%.4s", uuid_short(removal.sandbox));
    assert_int_equal(count_matching(prefix) + count_matching(removal.sandbox), 2);
    prefix[3] = '\0';
    assert_int_equal(count_matching(prefix), 0);
}

static void refused_creates_leave_nothing(void **state)
{
    struct idempotency key = keyed("reused", "");
    struct operation_record operation;

#define try_create(...)                                                                            \
    control_create(control, &me, &(struct sandbox_request){__VA_ARGS__}, &key, PATIENCE_MS,        \
                   &operation, &err)
    assert_refused(try_create("nothing"), "template_not_found");
    assert_refused(try_create("base", .size.vcpus = 33), "bad_size");
    assert_refused(try_create("base", .size.memory_mib = 4097), "no_capacity");
    assert_ok(try_create("base:nothing"));
    assert_string_equal(operation.failure.reason, "template_release_not_found");
    assert_int_equal(node_count("sandbox.create", NULL), 0);

    node_script("sandbox.create", "no_capacity");
    assert_int_equal(create(PATIENCE_MS).state, OPERATION_FAILED);
    assert_int_equal(count_matching(NULL), 0);
}

static void a_failed_create_is_cleaned_up_and_explained(void **state)
{
    node_script("sandbox.create", "guest_fault");
    struct operation_record operation = create(PATIENCE_MS);

    expect_events(operation, "created claimed failed");
    assert_int_equal(node_count("sandbox.delete", NULL), 1);
    reopen();
    expect_state(operation.sandbox, SANDBOX_FAILED, "create_failed");
    assert_string_equal(act(operation.sandbox, OPERATION_START, PATIENCE_MS).failure.reason,
                        "wrong_state");
    assert_int_equal(act(operation.sandbox, OPERATION_DELETE, PATIENCE_MS).result, SANDBOX_DELETED);
}

/* Its result says how often it has run. */
static int count_once(void *result, struct error *failure)
{
    static _Atomic int count;

    clock_sleep_ms(20); /* so that the others arrive meanwhile */
    ((struct snapshot_size *)result)->size_bytes = ++count;
    return 0;
}

static void *repeat_requests(void *ret)
{
    struct idempotency create_key = keyed("create", "body");
    struct idempotency write_key = keyed("write", "body");
    struct snapshot_size result = {0};
    struct error failure;

    if (control_once(control, &me, &write_key, count_once, &result, NULL,
                     snapshot_size_target(&result), &failure) == 0 &&
        result.size_bytes == 1)
        (void)control_create(control, &me, &plain, &create_key, PATIENCE_MS, ret, &failure);
    return NULL;
}

/* A request that a released version answered must still be recognised when it is repeated. */
static void a_receipt_has_the_hashes_that_it_always_had(void **state)
{
    struct idempotency key = keyed("key", "body");
    struct receipt receipt = receipt_for(&me, &key);

    assert_string_equal(receipt.key,
                        "03a5340ee5430379c41972cca651254a28d6ffd97921b1a27fcc81043d032f2e");
    assert_string_equal(receipt.request,
                        "230d8358dc8e8890b4c58deeb62912ee2f20357ae92a5cc861b98e68fe31acb5");
}

static void concurrent_repeats_take_effect_once(void **state)
{
    struct operation_record operations[RACERS] = {0};
    struct idempotency changed = keyed("create", "another body");
    pthread_t threads[RACERS];

    for (int i = 0; i < RACERS; i++)
        assert_int_equal(thread_start(repeat_requests, &operations[i], &threads[i]), 0);
    for (int i = 0; i < RACERS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < RACERS; i++) {
        assert_int_equal(operations[i].state, OPERATION_SUCCEEDED);
        assert_string_equal(operations[i].id.text, operations[0].id.text);
    }
    assert_int_equal(node_count("sandbox.create", NULL), 1);
    assert_refused(control_create(control, &me, &plain, &changed, 0, operations, &err),
                   "idempotency_conflict");
}

static void a_stuck_operation_stalls_no_other_sandbox_and_yields_to_a_delete(void **state)
{
    struct uuid stuck = create(PATIENCE_MS).sandbox;

    node_script("sandbox.suspend", "stalled");
    struct operation_record suspend = act(stuck, OPERATION_SUSPEND, 10);
    struct operation_record wake = act(stuck, OPERATION_WAKE, 0);
    expect_state(stuck, SANDBOX_SUSPENDING, "");
    assert_int_equal(create(PATIENCE_MS).state, OPERATION_SUCCEEDED);

    struct operation_record removal = act(stuck, OPERATION_DELETE, 0);
    expect_state(stuck, SANDBOX_DELETING, "");
    assert_int_equal(end_of(removal), OPERATION_SUCCEEDED);
    assert_int_equal(end_of(suspend), OPERATION_CANCELED);
    assert_int_equal(end_of(wake), OPERATION_CANCELED);
    assert_int_equal(node_count("sandbox.wake", NULL), 0);
}

static void unfinished_operations_are_repeated_in_order(void **state)
{
    node_script("sandbox.create", "stalled");
    struct operation_record created = create(0);
    struct operation_record suspend = act(created.sandbox, OPERATION_SUSPEND, 0);
    struct operation_record pause = act(created.sandbox, OPERATION_PAUSE, 0);

    assert_true(node_await("sandbox.create", 1));
    node_script("sandbox.suspend", "disconnected");
    reopen();
    assert_int_equal(end_of(pause), OPERATION_FAILED);
    expect_events(created, "created claimed requeued claimed completed");
    expect_events(suspend, "created claimed requeued claimed completed");
    expect_state(created.sandbox, SANDBOX_SUSPENDED, "");
}

static void an_unreadable_operation_holds_up_no_other_sandbox(void **state)
{
    struct uuid damaged = create(PATIENCE_MS).sandbox;
    struct uuid sound = create(PATIENCE_MS).sandbox;

    node_script("sandbox.pause", "stalled");
    act(damaged, OPERATION_PAUSE, 0);
    assert_true(node_await("sandbox.pause", 1));
    assert_int_equal(sql_change(control->store,
                                "UPDATE operations SET arguments = '{\"cold\":1}'"
                                " WHERE completed_at IS NULL",
                                NO_VALUES, &err),
                     1);
    control_close(take_pointer(control));
    node_set_status(damaged.text, "paused", "");
    node_set_status(sound.text, "suspended", "");
    reopen();
    expect_state(damaged, SANDBOX_PAUSED, "");
    expect_state(sound, SANDBOX_SUSPENDED, "");
}

static void unreadable_settings_do_not_keep_a_node_from_being_given_up(void **state)
{
    struct uuid ids[] = {create(PATIENCE_MS).sandbox, create(PATIENCE_MS).sandbox};
    struct uuid lost = uuid_new();
    struct bucket_copy copy = {"sandboxes/a/b"};

    assert_ok(store_assign_all(control->store, lost.text, &err));
    assert_ok(sql_change(control->store, "UPDATE sandboxes SET idle = '[]' WHERE id = $1",
                         VALUES(TEXT(ids[0].text)), &err));
    assert_ok(lost_node_fail_sandboxes(control->store, lost.text, &err));
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        assert_int_equal(control_state_of(control, &me, ids[i].text), SANDBOX_FAILED);

    /* A sandbox with volumes cannot go on without its node, whatever the bucket has. */
    assert_ok(store_put_copy(control->store, ids[0].text, &copy, &err));
    assert_int_equal(lost_node_find_fallback(control->store, ids[0].text, "", &copy, &err), 1);
    assert_ok(sql_change(control->store, "UPDATE sandboxes SET volumes = '[{}]'", NO_VALUES, &err));
    assert_int_equal(lost_node_find_fallback(control->store, ids[0].text, "", &copy, &err), 0);
}

static void a_lost_vm_is_started_again_once(void **state)
{
    struct uuid id = create(PATIENCE_MS).sandbox;

    node_set_status(id.text, "stopped", "vm_lost");
    expect_state(id, SANDBOX_RUNNING, "vm_lost");

    node_script("sandbox.start", "no_capacity");
    node_set_status(id.text, "stopped", "vm_lost");
    assert_true(node_await("sandbox.start", 2));
    expect_state(id, SANDBOX_STOPPED, "vm_lost");
    reopen();
    expect_state(id, SANDBOX_STOPPED, "vm_lost");
    assert_int_equal(node_count("sandbox.start", NULL), 2);
}

static void a_node_that_comes_back_is_reconciled(void **state)
{
    struct uuid lost = create(PATIENCE_MS).sandbox;
    struct uuid exited = create(PATIENCE_MS).sandbox;
    struct uuid deleted = create(PATIENCE_MS).sandbox;

    act(deleted, OPERATION_DELETE, PATIENCE_MS);
    node_stop();
    json_object_del(node.sandboxes, lost.text);
    node.revision = 0;
    node_set_status(exited.text, "stopped", "vm_exited");
    node_set_status(deleted.text, "running", "");
    int deletes = node_count("sandbox.delete", NULL);
    assert_true(node_start(scratch.dir));

    expect_state(lost, SANDBOX_FAILED, "sandbox_lost");
    expect_state(exited, SANDBOX_STOPPED, "vm_exited");
    assert_true(node_await("sandbox.delete", deletes + 1));
}

static void a_lost_database_deletes_nothing(void **state)
{
    create(PATIENCE_MS);
    control_close(take_pointer(control));
    assert_int_equal(unlinkat(scratch.dir, "berth.db", 0), 0);
    reopen();
    reopen();
    assert_ok(control_shutdown(control, false, &err));
    assert_int_equal(node_count("sandbox.delete", NULL), 0);
    assert_int_equal(node_count("sandbox.suspend", NULL), 1);
}

static void a_command_starts_at_its_first_attach_also_after_a_restart(void **state)
{
    auto_session_record struct session_record session = {0};
    auto_session_record struct session_record other = {0};
    struct attach_token token;
    struct attach_token second;

    node_script("sandbox.create", "stalled");
    struct uuid id = create(0).sandbox;
    assert_ok(command(id, "key", false, &session, &token));
    assert_ok(command(id, "key", false, &other, &second));
    assert_string_equal(other.id.text, session.id.text);
    assert_string_not_equal(second.text, token.text);
    assert_false(file_holds(scratch.dir, "berth.db-wal", token.text));
    assert_true(node_await("sandbox.create", 1));

    node_script("sandbox.create", "disconnected");
    reopen();
    assert_int_equal(node_count("process.read", NULL), 0);
    assert_ok(attach(session.id.text, token.text));
    assert_int_equal(control_state_of(control, &me, id.text), SANDBOX_RUNNING);
    assert_ok(attach(session.id.text, second.text));
    assert_int_equal(node_count("process.read", "start"), 1);

    assert_ok(command(id, NULL, false, &other, &second));
    assert_refused(attach(other.id.text, token.text), "unauthorized");
    act(id, OPERATION_SUSPEND, PATIENCE_MS);
    assert_ok(attach(session.id.text, token.text));
    assert_refused(attach(other.id.text, second.text), "sandbox_not_running");
    assert_refused(command(id, NULL, false, &other, &second), "sandbox_not_running");
    act(id, OPERATION_DELETE, PATIENCE_MS);
    assert_refused(command(id, "key", false, &other, &second), "session_ended");
}

static void a_detached_command_starts_once(void **state)
{
    auto_session_record struct session_record session = {0};
    struct uuid id = create(PATIENCE_MS).sandbox;
    struct attach_token token;

    node_script("process.start", "command_not_found");
    assert_refused(command(id, "key", true, &session, &token), "command_not_found");
    assert_ok(command(id, "key", true, &session, &token));
    assert_ok(command(id, "key", true, &session, &token));
    assert_int_equal(node_count("process.start", NULL), 2);
}

static void shutdown_suspends_all_or_says_which_it_could_not(void **state)
{
    struct operation_record operation = create(PATIENCE_MS);

    node_script("sandbox.suspend", "host_fault");
    assert_true(control_shutdown(control, false, &err) < 0);
    assert_non_null(strstr(err.text, operation.sandbox.text));

    struct uuid late = create(0).sandbox;
    assert_ok(control_shutdown(control, false, &err));
    expect_state(operation.sandbox, SANDBOX_SUSPENDED, "shutdown");
    expect_state(late, SANDBOX_SUSPENDED, "shutdown");
    assert_refused(control_create(control, &me, &plain, NULL, 0, &operation, &err),
                   "shutting_down");
}

static void a_full_disk_loses_nothing_and_still_deletes(void **state)
{
    struct operation_record operation;

    if (!scratch.mounted) {
        print_message("mounting a small filesystem needs root\n");
        skip();
    }
    struct uuid kept = create(PATIENCE_MS).sandbox;
    struct uuid doomed = create(PATIENCE_MS).sandbox;

    scratch_fill(&scratch);
    assert_refused(control_create(control, &me, &plain, NULL, 0, &operation, &err),
                   "host_disk_full");
    assert_int_equal(act(doomed, OPERATION_DELETE, PATIENCE_MS).state, OPERATION_SUCCEEDED);

    control_close(take_pointer(control));
    scratch_fill(&scratch);
    reopen();
    assert_int_equal(count_matching(NULL), 1);
    scratch_fill(&scratch);
    assert_int_equal(act(kept, OPERATION_DELETE, PATIENCE_MS).state, OPERATION_SUCCEEDED);
}

#define control_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        control_test(a_lifecycle_call_flushes_once_and_a_command_never),
        control_test(a_caller_sees_its_own_project_only),
        control_test(refused_creates_leave_nothing),
        control_test(a_failed_create_is_cleaned_up_and_explained),
        cmocka_unit_test(a_receipt_has_the_hashes_that_it_always_had),
        control_test(concurrent_repeats_take_effect_once),
        control_test(a_stuck_operation_stalls_no_other_sandbox_and_yields_to_a_delete),
        control_test(unfinished_operations_are_repeated_in_order),
        control_test(an_unreadable_operation_holds_up_no_other_sandbox),
        control_test(unreadable_settings_do_not_keep_a_node_from_being_given_up),
        control_test(a_lost_vm_is_started_again_once),
        control_test(a_node_that_comes_back_is_reconciled),
        control_test(a_lost_database_deletes_nothing),
        control_test(a_command_starts_at_its_first_attach_also_after_a_restart),
        control_test(a_detached_command_starts_once),
        control_test(shutdown_suspends_all_or_says_which_it_could_not),
        cmocka_unit_test_prestate_setup_teardown(a_full_disk_loses_nothing_and_still_deletes,
                                                 set_up, tear_down, "on a small disk"),
    };

    (void)signal(SIGPIPE, SIG_IGN);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
