#include <stdio.h>
#include <sys/wait.h>

#include "server/store/sqlite.h"
#include "store_fixture.h"

#define DAY_MS ((int64_t)24 * 3600 * 1000)
#define NOBODY 65534

static void put_state(const struct uuid *id, enum sandbox_state state)
{
    struct sandbox_status status = {*id, .state = state, .desired = state, .observed = state};

    assert_ok(store_put_sandbox_status(store, &status, &err));
}

static size_t count_listed(struct list_filter filter)
{
    auto_sandbox_page struct sandbox_page page = {0};

    filter.limit = 100;
    assert_ok(store_list_sandboxes(store, &filter, &page, &err));
    return page.count;
}

static void text_stays_text(void **state)
{
    const char *name = "'); DROP TABLE sandboxes; -- %_ $1 \xe2\x82\xac";
    const char *metadata =
        arena_format(&arena, "{\"%s\":\"%s\",\"n\":9223372036854775807}", name, name);
    struct uuid id = add_sandbox("p", name, metadata);
    auto_sandbox_record struct sandbox_record sandbox = {0};

    assert_int_equal(store_get_sandbox(store, "other", id.text, &sandbox, &err), 0);
    assert_int_equal(store_get_sandbox(store, "p", id.text, &sandbox, &err), 1);
    assert_string_equal(sandbox.name, name);
    assert_string_equal(sandbox.settings.metadata.json, metadata);
    assert_int_equal(count_listed((struct list_filter){"p", .name = name}), 1);
    assert_int_equal(count_listed((struct list_filter){"p", .name = "%"}), 0);
}

static void pages_go_newest_first_and_skip_the_deleted(void **state)
{
    auto_sandbox_page struct sandbox_page first = {0};
    auto_sandbox_page struct sandbox_page second = {0};
    struct list_filter filter = {"p", .limit = 2};
    struct uuid ids[5];

    for (size_t i = 0; i < COUNT_OF(ids); i++)
        ids[i] = add_sandbox("p", NULL, NULL);
    add_sandbox("other", NULL, NULL);
    put_state(&ids[3], SANDBOX_DELETED);

    assert_ok(store_list_sandboxes(store, &filter, &first, &err));
    assert_true(first.count == 2 && first.more);
    assert_string_equal(first.items[0].id.text, ids[4].text);
    assert_string_equal(first.items[1].id.text, ids[2].text);
    filter.before = ids[2].text;
    assert_ok(store_list_sandboxes(store, &filter, &second, &err));
    assert_true(second.count == 2 && !second.more);
    assert_string_equal(second.items[1].id.text, ids[0].text);
}

static void a_page_of_large_sandboxes_ends_early(void **state)
{
    auto_free char *value = memset(alloc_zeroed(MIB + 1), 'x', MIB);
    const char *metadata = arena_format(&arena, "{\"key\":\"%s\"}", value);

    for (int i = 0; i < 10; i++)
        add_sandbox("p", NULL, metadata);
    assert_int_equal(count_listed((struct list_filter){"p"}), 8);
}

static int add_then_fail(struct store *in, void *context, struct error *failure)
{
    add_sandbox("p", NULL, NULL);
    return error_say(failure, EPERM, "refused");
}

static void a_failed_transaction_leaves_nothing(void **state)
{
    assert_int_equal(store_transact(store, 0, add_then_fail, NULL, &err), -EPERM);
    assert_int_equal(count_listed((struct list_filter){"p"}), 0);
}

static void a_newer_database_is_refused_untouched(void **state)
{
    auto_buffer struct buffer before = {0};
    auto_buffer struct buffer after = {0};

    assert_ok(sql_script(store, "INSERT INTO migrations VALUES (999, 0)", &err));
    store_close(take_pointer(store));
    assert_ok(file_read(scratch.dir, DATABASE_NAME, GIB, &before, &err));

    assert_int_equal(store_open(scratch.dir, &store, &err), -EPROTONOSUPPORT);
    assert_non_null(strstr(err.text, "version 999"));
    assert_ok(file_read(scratch.dir, DATABASE_NAME, GIB, &after, &err));
    assert_int_equal(before.len, after.len);
    assert_memory_equal(before.ptr, after.ptr, before.len);
    assert_false(file_exists(scratch.dir, LOG_NAME));
}

static void a_file_that_is_no_database_is_named(void **state)
{
    store_close(take_pointer(store));
    assert_ok(file_replace(scratch.dir, DATABASE_NAME, bytes_of_text("these are no tables at all"),
                           0600, SURVIVES_CRASH, &err));
    assert_int_equal(store_open(scratch.dir, &store, &err), -EBADMSG);
    assert_non_null(strstr(err.text, "berth.db: the database is damaged"));
}

static ssize_t fail_to_read(void)
{
    errno = EIO;
    return -1;
}

static void a_failing_disk_is_not_called_damage(void **state)
{
    static const char *const reads[] = {"read", "pread", "pread64"};
    sqlite3_vfs *vfs = sqlite3_vfs_find("unix");
    struct uuid id = add_sandbox("p", NULL, NULL);
    struct sandbox_status status;

    assert_ok(sql_script(store, "PRAGMA shrink_memory", &err));
    for (size_t i = 0; i < COUNT_OF(reads); i++)
        (void)vfs->xSetSystemCall(vfs, reads[i], (sqlite3_syscall_ptr)fail_to_read);
    int result = store_get_sandbox_status(store, id.text, &status, &err);
    (void)vfs->xSetSystemCall(vfs, NULL, NULL);

    assert_string_equal(err.text, "database: disk I/O error: Input/output error");
    assert_int_equal(result, -EIO);
    assert_int_equal(store_get_sandbox_status(store, id.text, &status, &err), 1);
}

/* The child ends without closing, so the parent also has to recover its log. */
static void it_opens_under_a_long_path_that_is_closed_to_it(void **state)
{
    auto_fd int dir = dup(scratch.dir);
    char name[201] = {0};
    int status;

    store_close(take_pointer(store));
    memset(name, 'd', sizeof(name) - 1);
    for (int depth = 0; depth < 25; depth++) {
        auto_fd int parent = take_fd(&dir);
        assert_ok(dir = folder_make(parent, name, 0700, &err));
    }
    bool is_root = geteuid() == 0 && fchown(dir, NOBODY, NOBODY) == 0;

    pid_t child = fork();
    if (child == 0) {
        if ((is_root && setuid(NOBODY) < 0) || store_open(dir, &store, &err) < 0)
            _exit(1);
        add_sandbox("p", NULL, NULL);
        _exit(0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_ok(store_open(dir, &store, &err));
    assert_int_equal(count_listed((struct list_filter){"p"}), 1);
}

static struct uuid add_session(const struct uuid *sandbox, int64_t token_lifetime_ms)
{
    struct process_spec start = {TEXT_LIST("true"),
                                 {&(struct text_pair){"KEY", "a-secret-value"}, 1}};
    struct session_record session = {.id = uuid_new(),
                                     .sandbox = *sandbox,
                                     .start = &start,
                                     .expires_at_ms = clock_wall_ms() + DAY_MS};

    session.process = session.id;
    assert_ok(store_add_session(store, &session, &err));
    assert_ok(store_add_token(
        store, session.project, session.id.text,
        &(struct attach_record){session.id, .expires_at_ms = clock_wall_ms() + token_lifetime_ms},
        &err));
    return session.id;
}

static struct uuid add_operation(const struct uuid *sandbox, bool ended)
{
    struct operation_record operation = {.id = uuid_new(), .sandbox = *sandbox};

    assert_ok(store_add_operation(store, &operation, NULL, &err));
    operation.state = ended ? OPERATION_SUCCEEDED : OPERATION_RUNNING;
    operation.completed_at_ms = ended ? clock_wall_ms() : 0;
    assert_ok(store_put_operation(store, &operation, "claimed", &err));
    return operation.id;
}

static void what_has_expired_is_collected(void **state)
{
    struct uuid kept = add_sandbox("p", NULL, NULL);
    struct uuid gone = add_sandbox("p", NULL, NULL);
    struct uuid started = add_session(&kept, -1);
    struct message result = empty_message(&(struct empty){0});

    assert_ok(store_mark_started(store, started.text, &err));
    add_session(&kept, -1);
    add_session(&kept, DAY_MS);
    add_session(&gone, DAY_MS);
    put_state(&gone, SANDBOX_DELETED);
    add_operation(&kept, false);
    add_operation(&gone, true);
    for (int i = 0; i < 450; i++) {
        struct receipt receipt = {"p"};
        (void)snprintf(receipt.key, sizeof(receipt.key), "%d", i);
        assert_ok(store_put_receipt(store, &receipt, result, clock_wall_ms() + DAY_MS, &err));
    }
    assert_int_equal(store_find_token(store, started.text, &(struct attach_record){0}, &err), 0);

    assert_ok(store_collect(store, clock_wall_ms(), &err));
    assert_int_equal(count_rows("sessions"), 2);
    assert_int_equal(count_rows("receipts"), 450);
    assert_int_equal(count_rows("operations"), 2);
    assert_int_equal(count_rows("sandboxes"), 2);

    assert_ok(store_collect(store, clock_wall_ms() + 8 * DAY_MS, &err));
    assert_int_equal(count_rows("sessions") + count_rows("attach_tokens"), 0);
    assert_int_equal(count_rows("receipts"), 0);
    assert_int_equal(count_rows("operations"), 1);
    assert_int_equal(count_rows("operation_events"), 2);
    assert_int_equal(count_rows("sandboxes"), 1);
}

static void a_started_command_leaves_no_environment_in_the_file(void **state)
{
    struct uuid sandbox = add_sandbox("p", NULL, NULL);
    struct uuid session = add_session(&sandbox, DAY_MS);

    store_close(take_pointer(store));
    assert_true(file_holds(scratch.dir, DATABASE_NAME, "a-secret-value"));
    assert_ok(store_open(scratch.dir, &store, &err));
    assert_ok(store_mark_started(store, session.text, &err));
    store_close(take_pointer(store));
    assert_false(file_holds(scratch.dir, DATABASE_NAME, "a-secret-value"));
}

static int add_thousand(struct store *in, void *context, struct error *failure)
{
    for (int i = 0; i < 1000; i++) {
        struct uuid id = add_sandbox("p", "one of many", NULL);
        struct uuid session = add_session(&id, DAY_MS);

        put_state(&id, SANDBOX_SUSPENDED);
        add_operation(&id, true);
        assert_ok(store_mark_started(store, session.text, &err));
    }
    return 0;
}

static bool read_steps(struct row *row, void *steps)
{
    *(int *)steps = (int)row_integer(row);
    return false;
}

/* Rows that PostgreSQL has visited, or instructions of SQLite's virtual machine. Unlike time, they
 * do not vary. */
static int steps_so_far(void)
{
    int steps = 0;

    if (database_url()) {
        assert_ok(sql_query(store,
                            "SELECT SUM(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class"
                            " WHERE relnamespace = CAST('public' AS regnamespace)",
                            NO_VALUES, read_steps, &steps, &err));
        return steps;
    }
    for (size_t i = 0; i < sqlite_of(store)->prepared_count; i++)
        steps += sqlite3_stmt_status(sqlite_of(store)->prepared[i].statement,
                                     SQLITE_STMTSTATUS_VM_STEP, false);
    return steps;
}

static int do_everyday_work(struct store *in, void *context, struct error *failure)
{
    struct backlog backlog;
    struct usage usage;

    int before = steps_so_far();
    struct uuid id = add_sandbox("p", "mine", NULL);
    add_operation(&id, true);
    add_session(&id, DAY_MS);
    assert_ok(store_get_backlog(store, id.text, &backlog, &err));
    assert_ok(store_get_usage(store, &usage, &err));
    assert_int_equal(usage.sandboxes, 1);
    assert_int_equal(count_listed((struct list_filter){"p"}), 100);
    assert_int_equal(
        count_listed((struct list_filter){"p", NULL, "mine", id.text, uuid_short(id.text)}), 1);
    put_state(&id, SANDBOX_DELETED);
    assert_ok(store_collect(store, clock_wall_ms(), &err));
    return steps_so_far() - before;
}

static int cost_of_everyday_work(void)
{
    /* Autovacuum would, within a minute. */
    if (database_url())
        run_aside("VACUUM ANALYZE");
    return store_transact(store, 0, do_everyday_work, NULL, &err);
}

static void ten_thousand_sandboxes_cost_what_one_thousand_do(void **state)
{
    assert_ok(store_transact(store, 0, add_thousand, NULL, &err));
    int small = cost_of_everyday_work();

    for (int i = 0; i < 9; i++)
        assert_ok(store_transact(store, 0, add_thousand, NULL, &err));
    assert_in_range(cost_of_everyday_work(), 1, small + small / 20);
}

static void a_long_log_starts_over(void **state)
{
    auto_free char *value = memset(alloc_zeroed(10 * MIB + 1), 'x', 10 * MIB);
    const char *metadata = arena_format(&arena, "{\"key\":\"%s\"}", value);
    int64_t deadline = deadline_after(30000);

    add_sandbox("p", NULL, metadata);
    while (sqlite_of(store)->log_pages > 1 && deadline_left(deadline))
        clock_sleep_ms(2);
    assert_int_equal(sqlite_of(store)->log_pages, 1);
    assert_true(file_holds(scratch.dir, DATABASE_NAME, "xxxxxxxx"));
}

int main(void)
{
    const struct CMUnitTest on_both[] = {
        store_test(text_stays_text),
        store_test(pages_go_newest_first_and_skip_the_deleted),
        store_test(a_page_of_large_sandboxes_ends_early),
        store_test(a_failed_transaction_leaves_nothing),
        store_test(what_has_expired_is_collected),
        store_test(ten_thousand_sandboxes_cost_what_one_thousand_do),
    };
    const struct CMUnitTest on_sqlite[] = {
        store_test(a_newer_database_is_refused_untouched),
        store_test(a_file_that_is_no_database_is_named),
        store_test(a_failing_disk_is_not_called_damage),
        store_test(it_opens_under_a_long_path_that_is_closed_to_it),
        store_test(a_started_command_leaves_no_environment_in_the_file),
        store_test(a_long_log_starts_over),
    };

    return cmocka_run_group_tests(on_both, NULL, NULL) ||
           (!database_url() && cmocka_run_group_tests(on_sqlite, NULL, NULL));
}
