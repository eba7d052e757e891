/* Replicas on one PostgreSQL. tests/e2e/test_cluster_store.py runs this, and does to the server
 * what it asks. */
#include <stdio.h>

#include "server/store/projects.h"
#include "store_fixture.h"

#define THREADS 6
#define ROUNDS 100

static void ask_for(const char *action)
{
    char answer[16];

    printf("please %s\n", action);
    (void)fflush(stdout);
    assert_non_null(fgets(answer, sizeof(answer), stdin));
}

static void assert_unavailable(int result)
{
    assert_int_equal(result, -EAGAIN);
    assert_string_equal(err.reason, "store_unavailable");
}

static bool read_number(struct row *row, void *number)
{
    *(int64_t *)number = row_integer(row);
    return false;
}

static int read_and_add(struct store *in, void *context, struct error *failure)
{
    int64_t number = 0;

    if (sql_query(in, "SELECT number FROM counter", NO_VALUES, read_number, &number, failure) < 0)
        return error_pass(failure);
    return sql_change(in, "UPDATE counter SET number = $1", VALUES(INTEGER(number + 1)), failure);
}

static void *open_and_count(void *failure)
{
    struct store *own = NULL;
    int result = store_open_postgres(database_url(), &own, failure);

    if (result >= 0)
        result = sql_script(
            own, "CREATE TABLE IF NOT EXISTS counter AS SELECT CAST(0 AS BIGINT) number", failure);
    for (int i = 0; result >= 0 && i < ROUNDS; i++) {
        result =
            i % 2 ? store_transact(own, 0, read_and_add, NULL, failure)
                  : sql_change(own, "UPDATE counter SET number = number + 1", NO_VALUES, failure);
    }
    store_close(own);
    return NULL;
}

static void replicas_migrate_at_once_and_lose_no_update(void **state)
{
    struct error failures[THREADS] = {0};
    pthread_t threads[THREADS];
    int64_t number = 0;

    empty_database();
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(thread_start(open_and_count, &failures[i], &threads[i]), 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < THREADS; i++)
        assert_string_equal(failures[i].text, "");
    assert_ok(
        sql_query(store, "SELECT number FROM counter", NO_VALUES, read_number, &number, &err));
    assert_int_equal(number, THREADS * ROUNDS);
}

static void *read_slowly(void *failure)
{
    (void)sql_query(store, "SELECT pg_sleep(0.1)", NO_VALUES, NULL, NULL, failure);
    return NULL;
}

static void readers_share_a_bounded_pool(void **state)
{
    struct error failure = {0};
    pthread_t threads[4 * READER_LIMIT];

    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(thread_start(read_slowly, &failure, &threads[i]), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    assert_string_equal(failure.text, "");
    assert_in_range(count_rows("pg_stat_activity WHERE application_name = 'berth'"), 4,
                    READER_LIMIT + 2);
}

static void a_newer_database_is_refused_untouched(void **state)
{
    struct store *other = NULL;

    run_aside("DELETE FROM migrations; INSERT INTO migrations VALUES (999, 0)");
    assert_int_equal(open_store(&other), -EPROTONOSUPPORT);
    assert_int_equal(count_rows("migrations"), 1);
}

static void no_error_holds_the_password(void **state)
{
    static const char *const urls[] = {
        "postgresql://u:hunter2%zz@127.0.0.1/d", "postgresql://u:hunter2/x@127.0.0.1/d",
        "postgresql://u:x@hunter2@127.0.0.1/d", "postgres:/u:hunter2@127.0.0.1/d"};
    auto_free char *wrong =
        text_format("postgresql://berth:hunter2%s", strchr(database_url(), '@'));
    struct store *other = NULL;

    for (size_t i = 0; i < COUNT_OF(urls); i++) {
        assert_int_equal(store_open_postgres(urls[i], &other, &err), -EINVAL);
        assert_null(strstr(err.text, "hunter2"));
    }
    assert_unavailable(store_open_postgres(wrong, &other, &err));
    assert_true(strstr(err.text, "authentication failed") && !strstr(err.text, "hunter2"));
}

static int ignore_a_failure(struct store *in, void *context, struct error *failure)
{
    add_sandbox("p", NULL, NULL);
    (void)count_rows("later");
    return 0;
}

static void a_failed_statement_fails_its_transaction_and_no_other(void **state)
{
    assert_int_equal(store_transact(store, 0, ignore_a_failure, NULL, &err), -EIO);
    assert_int_equal(count_rows("sandboxes"), 0);
    run_aside("CREATE TABLE later ()");
    assert_ok(store_transact(store, 0, ignore_a_failure, NULL, &err));
    assert_int_equal(count_rows("sandboxes"), 1);
}

static void hear(void *pipe_ends, const char *message)
{
    assert_int_equal(write(((int *)pipe_ends)[1], message ? message : "?", 1), 1);
}

static char next_heard(const int pipe_ends[2])
{
    char letter = 0;

    assert_int_equal(io_read_exactly(pipe_ends[0], &letter, 1, 20000), 0);
    return letter;
}

static void replicas_hear_each_other_and_of_what_they_missed(void **state)
{
    auto_free char *too_long = memset(alloc_zeroed(KIB + 1), 'x', KIB);
    struct store *other = NULL;
    int here[2], there[2];

    assert_true(pipe2(here, O_NONBLOCK) == 0 && pipe2(there, O_NONBLOCK) == 0);
    assert_ok(open_store(&other));
    assert_ok(store_listen(store, hear, here, &err));
    assert_ok(store_listen(other, hear, there, &err));
    store_announce(store, "a");
    assert_int_equal(next_heard(there), 'a');
    store_announce(other, "b");
    assert_int_equal(next_heard(here), 'b');
    store_announce(other, too_long);
    assert_int_equal(next_heard(here), '?');

    ask_for("stop");
    ask_for("start");
    assert_int_equal(next_heard(here), '?');
    assert_int_equal(next_heard(there), '?');
    store_announce(other, "c");
    assert_int_equal(next_heard(here), 'c');
    store_close(other);
    store_close(take_pointer(store));
}

static int add_one(struct store *in, void *action, struct error *failure)
{
    add_sandbox("p", NULL, NULL);
    if (action)
        ask_for(action);
    return 0;
}

static void what_is_durable_or_synced_outlives_a_crash(void **state)
{
    struct store *other = NULL;

    assert_ok(store_transact(store, TRANSACTION_DURABLE, add_one, NULL, &err));
    ask_for("crash");
    assert_unavailable(count_rows("sandboxes"));
    assert_unavailable(store_transact(store, 0, add_one, NULL, &err));
    ask_for("start");
    assert_int_equal(count_rows("sandboxes"), 1);

    assert_ok(open_store(&other));
    assert_ok(store_transact(store, 0, add_one, NULL, &err));
    store_sync(other);
    ask_for("crash");
    ask_for("start");
    assert_int_equal(count_rows("sandboxes"), 2);
    store_close(other);
}

static void a_commit_with_no_answer_fails_and_is_not_repeated(void **state)
{
    assert_unavailable(store_transact(store, TRANSACTION_DURABLE, add_one, "freeze", &err));
    assert_non_null(strstr(err.text, "may or may not"));
    ask_for("thaw");
    assert_ok(store_transact(store, 0, add_one, NULL, &err));
    assert_in_range(count_rows("sandboxes"), 1, 2);
}

static int stall(struct store *in, void *other, struct error *failure)
{
    add_sandbox("p", NULL, NULL);
    assert_ok(store_put_project(other, "p", &(struct quotas){0}, &err));
    return 0;
}

static void a_stalled_replica_loses_its_turn(void **state)
{
    struct store *other = NULL;

    assert_ok(open_store(&other));
    assert_unavailable(store_transact(store, 0, stall, other, &err));
    assert_int_equal(count_rows("sandboxes"), 0);
    assert_int_equal(count_rows("projects"), 1);
    store_close(other);
}

static void a_home_is_copied_whole_or_not_at_all(void **state)
{
    static const char later[] = "CREATE TABLE later (a BIGINT, b TEXT)";
    auto_free char *value = memset(alloc_zeroed(MIB + 1), '"', MIB);
    const char *metadata = message_text(
        text_map_message(&(struct text_map){&(struct text_pair){"\xe2\x82\xac", value}, 1}),
        &arena);
    auto_sandbox_record struct sandbox_record read = {0};
    struct operation_record operation = {uuid_new()};
    struct store *shared = store;

    assert_ok(store_open(scratch.dir, &store, &err));
    struct uuid id = add_sandbox("p", NULL, metadata);
    add_sandbox("p", "second", metadata);
    assert_ok(store_add_operation(store, &operation, NULL, &err));
    assert_ok(sql_script(store, later, &err));
    assert_ok(sql_script(store, "INSERT INTO later VALUES (9223372036854775807, '')", &err));
    struct store *home = store;
    store = shared;

    assert_int_equal(store_copy(home, store, uuid_new().text, &err), -EIO);
    assert_int_equal(count_rows("sandboxes"), 0);
    run_aside(later);
    assert_ok(store_copy(home, store, uuid_new().text, &err));
    assert_int_equal(store_copy(home, store, uuid_new().text, &err), -ENOTEMPTY);
    store_close(home);

    assert_int_equal(count_rows("sandboxes"), 2);
    assert_int_equal(count_rows("operation_events"), 1);
    assert_int_equal(count_rows("later WHERE a = 9223372036854775807 AND b = ''"), 1);
    assert_int_equal(store_get_sandbox(store, "p", id.text, &read, &err), 1);
    assert_true(!read.name && text_equal(read.settings.metadata.json, metadata));
}

static void check_finds_faults_and_backup_names_pg_dump(void **state)
{
    struct text_list faults = {0};

    run_aside("ALTER TABLE ports ADD CONSTRAINT doubtful CHECK (port > 0) NOT VALID");
    assert_ok(store_verify(store, &arena, &faults, &err));
    assert_true(faults.count);
    assert_string_equal(faults.items[0], "the constraint doubtful is not validated");
    assert_int_equal(store_stage(store, "copy", &err), -EOPNOTSUPP);
    assert_true(error_is(&err, REASON_SHARED_DATABASE));
    assert_non_null(strstr(err.text, "pg_dump"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        store_test(replicas_migrate_at_once_and_lose_no_update),
        store_test(readers_share_a_bounded_pool),
        store_test(a_newer_database_is_refused_untouched),
        store_test(no_error_holds_the_password),
        store_test(a_failed_statement_fails_its_transaction_and_no_other),
        store_test(replicas_hear_each_other_and_of_what_they_missed),
        store_test(what_is_durable_or_synced_outlives_a_crash),
        store_test(a_commit_with_no_answer_fails_and_is_not_repeated),
        store_test(a_stalled_replica_loses_its_turn),
        store_test(a_home_is_copied_whole_or_not_at_all),
        store_test(check_finds_faults_and_backup_names_pg_dump),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
