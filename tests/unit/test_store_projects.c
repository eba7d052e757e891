/* The queries on what else a project has, and migrations. Each gives the same on both drivers, and
 * tests/e2e/test_cluster_store.py fails if PostgreSQL has not seen one of them. */
#include "protocol/store/columns.h"
#include "server/store/builds.h"
#include "server/store/cluster.h"
#include "server/store/ports.h"
#include "server/store/projects.h"
#include "server/store/revocations.h"
#include "server/store/secrets.h"
#include "store_fixture.h"

static void sessions_ports_and_receipts_come_and_go(void **state)
{
    struct session_record session = {uuid_new(), uuid_new(), uuid_new(), .port = 80,
                                     .expires_at_ms = INT64_MAX};
    const char *sandbox = session.sandbox.text;
    auto_session_record struct session_record read = {0};
    struct opaque result = {"[1]"}, kept = {0};
    struct port_record port;
    struct receipt receipt = {"p", "key", "request"};

    assert_ok(store_add_session(store, &session, &err));
    assert_int_equal(store_get_session(store, session.id.text, &read, &err), 1);
    assert_int_equal(read.expires_at_ms, INT64_MAX);
    assert_lists_id(store_list_sessions(store, sandbox, NULL, true, 5, &arena, &got, &err),
                    session.id);
    assert_int_equal(store_remove_session(store, session.id.text, &err), 1);

    assert_ok(store_put_port(store, "p", sandbox, &(struct port_setting){80, "closed"}, &err));
    assert_ok(store_put_port(store, "p", sandbox, &(struct port_setting){80, "public"}, &err));
    assert_string_equal(
        listed(port_list, 1, store_list_ports(store, sandbox, &arena, &got, &err))->setting.access,
        "public");
    assert_int_equal(store_find_port(store, sandbox, 81, &arena, &port, &err), 0);
    assert_ok(
        store_put_port(store, "p", sandbox, &(struct port_setting){ANY_PORT, "closed"}, &err));
    for (int number = 80; number <= 81; number++) {
        assert_int_equal(store_find_port(store, sandbox, number, &arena, &port, &err), 1);
        assert_string_equal(port.setting.access, number == 80 ? "public" : "closed");
    }

    assert_ok(store_put_receipt(store, &receipt, opaque_message(&result), INT64_MAX, &err));
    assert_int_equal(store_get_receipt(store, &receipt, &arena, &kept, &err), 1);
    assert_string_equal(kept.json, result.json);
    assert_int_equal(store_remove_receipt(store, &receipt, &err), 1);
}

static void a_project_goes_with_its_secrets_and_tokens(void **state)
{
    struct api_token token = {{"t"}, "p"}, found = {0};
    struct secret_key key = {"p", "", "KEY"};
    struct project_record project = {0};
    struct stored_secret secret = {0};
    struct credential_reference reference = {0};

    assert_ok(store_put_project(store, "p", &(struct quotas){.snapshots = some_integer(0)}, &err));
    assert_int_equal(store_get_project(store, "p", &project, &err), 1);
    assert_string_equal(message_text(quotas_message(&project.quotas), &arena), "{\"snapshots\":0}");
    assert_ok(store_add_api_token(store, "hash", &token, &err));
    assert_int_equal(store_find_api_token(store, "hash", &arena, &found, &err), 1);
    assert_true(text_equal(found.id.text, "t") && text_equal(found.project, "p"));
    assert_ok(store_put_secret(store, &key, "sealed", &(struct secret_description){"KEY"}, &err));
    assert_int_equal(store_get_secret(store, &key, &arena, &secret, &err), 1);
    assert_ok(store_add_reference(store, "p", "id", "request", "KEY", &err));
    assert_ok(store_find_reference(store, "p", NULL, "request", &arena, &reference, &err));
    assert_string_equal(reference.id.text, "id");

    assert_int_equal(store_remove_project(store, "p", &err), 1);
    assert_lists_none(api_token_list, store_list_api_tokens(store, &arena, &got, &err));
    assert_lists_none(stored_secret_list, store_list_secrets(store, "p", "", &arena, &got, &err));
    assert_int_equal(store_remove_api_token(store, "t", &err), 0);
    assert_int_equal(store_remove_secret(store, &key, &err), 0);
    assert_int_equal(store_remove_reference(store, "p", "id", &err), 0);
}

static void text_sorts_by_bytes(void **state)
{
    static const char *const names[] = {"a_b", "a", "B", "a-c"};
    static const char *const sorted[] = {"B", "a", "a-c", "a_b"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_ok(store_put_project(store, names[i], &(struct quotas){0}, &err));

    struct project_record *projects =
        listed(project_list, 4, store_list_projects(store, &arena, &got, &err));
    for (size_t i = 0; i < COUNT_OF(sorted); i++)
        assert_string_equal(projects[i].name, sorted[i]);
}

static void a_sound_store_has_no_faults_and_tells_the_time(void **state)
{
    int64_t before = clock_wall_ms();
    int64_t now;

    assert_ok(store_clock(store, &now, &err));
    assert_in_range(now, before, clock_wall_ms() + 1);
    assert_lists_none(text_list, store_verify(store, &arena, &got, &err));
    assert_int_equal(store_is_shared(store), database_url() != NULL);
}

/* Each line's message is its number. */
static void add_lines(const char *build, int first, int last)
{
    struct build_line_list lines = {0};

    for (int number = first; number <= last; number++)
        LIST_ADD(&arena, &lines, {"", "", arena_format(&arena, "%d", number)});
    assert_ok(store_add_build_lines(store, build, last, lines, &err));
}

static void a_build_is_found_and_its_log_is_read_in_pages(void **state)
{
    struct uuid id = uuid_new();
    struct build_record build = {id, "p", "mine", BUILD_WAITING}, found = {0};

    assert_ok(store_put_build(store, &build, &err));
    assert_int_equal(store_find_build(store, "p", NULL, "mine", &arena, &found, &err), 1);
    assert_string_equal(found.id.text, id.text);
    assert_int_equal(store_find_build(store, "other", id.text, NULL, &arena, &found, &err), 0);
    build.status = BUILD_RUNNING;
    assert_ok(store_put_build(store, &build, &err));
    assert_int_equal(store_find_build(store, "p", NULL, "mine", &arena, &found, &err), 0);
    assert_int_equal(store_find_build(store, NULL, id.text, NULL, &arena, &found, &err), 1);
    assert_string_equal(found.name, "mine");

    /* A write whose outcome was not heard is repeated, with more lines. */
    add_lines(id.text, 1, 3);
    add_lines(id.text, 1, 4);
    add_lines(id.text, 5, 6);
    struct build_line *page = listed(
        build_line_list, 4, store_list_build_lines(store, id.text, 1, 4, &arena, &got, &err));
    for (int i = 0; i < 4; i++)
        assert_string_equal(page[i].message, arena_format(&arena, "%d", i + 2));
    assert_lists_none(build_line_list,
                      store_list_build_lines(store, id.text, 6, 4, &arena, &got, &err));

    assert_int_equal(store_forget_builds(store, "p", INT64_MAX, &err), 1);
    assert_ok(store_collect(store, clock_wall_ms() + 3500 * 1000, &err));
    assert_int_equal(store_count_builds(store, "p", &err), 1);
    assert_ok(store_collect(store, clock_wall_ms() + 3700 * 1000, &err));
    assert_int_equal(store_count_builds(store, "p", &err), 0);
    assert_lists_none(build_line_list,
                      store_list_build_lines(store, id.text, 0, 4, &arena, &got, &err));
}

#define SETTINGS_OF_VERSION_8 6

/* Later migrations add a column for each new field of struct sandbox_settings. */
static void drop_later_settings(void)
{
    struct column columns[COLUMN_LIMIT];
    size_t count = columns_of_schema(sandbox_settings_schema(), columns);

    for (size_t i = SETTINGS_OF_VERSION_8; i < count; i++)
        assert_ok(sql_script(
            store, arena_format(&arena, "ALTER TABLE sandboxes DROP COLUMN %s", columns[i].name),
            &err));
}

#define UNDO_VERSION_8                                                                             \
    "DROP TABLE revocations; DROP INDEX sessions_by_token;"                                        \
    "ALTER TABLE sessions DROP COLUMN token; ALTER TABLE attach_tokens DROP COLUMN token;"         \
    "ALTER TABLE projects DROP COLUMN template_mib; DROP TABLE replaced_copies;"                   \
    "DROP TABLE heartbeat; ALTER TABLE sandboxes DROP COLUMN first_copy_key;"

static void revocations_are_read_once_and_a_gap_is_told(void **state)
{
    auto_hash_map struct hash_map subjects = {0};
    int64_t position = 0, behind;

    assert_int_equal(store_read_revocations(store, &position, &subjects, &err), 0);
    assert_ok(store_note_revocation(store, "first", &err));
    assert_int_equal(store_read_revocations(store, &position, &subjects, &err), 0);
    assert_true(hash_map_has(&subjects, "first"));
    (void)hash_map_remove(&subjects, "first");
    assert_ok(store_note_revocation(store, "second", &err));
    behind = position;
    assert_int_equal(store_read_revocations(store, &position, &subjects, &err), 0);
    assert_true(subjects.count == 1 && hash_map_has(&subjects, "second"));

    assert_ok(sql_script(store, "INSERT INTO revocations VALUES (1001, 'later')", &err));
    assert_ok(store_note_revocation(store, "last", &err));
    assert_int_equal(store_read_revocations(store, &behind, &subjects, &err), 1);
    assert_int_equal(store_read_revocations(store, &behind, &subjects, &err), 0);
    /* As after the restore of an older database. */
    behind += 5;
    assert_int_equal(store_read_revocations(store, &behind, &subjects, &err), 1);
}

static void a_session_of_version_7_opens_and_ends_with_any_token(void **state)
{
    struct api_token token = {{"t"}, "p"}, found = {0};
    struct session_record session = {uuid_new(), uuid_new(), uuid_new(),
                                     "p",        80,         .expires_at_ms = INT64_MAX};
    auto_session_record struct session_record read = {0};

    assert_ok(store_add_session(store, &session, &err));
    assert_ok(store_add_api_token(store, "hash", &token, &err));
    drop_later_settings();
    assert_ok(sql_script(store, UNDO_VERSION_8 "DELETE FROM migrations WHERE version > 7", &err));
    store_close(take_pointer(store));

    assert_ok(open_store(&store));
    assert_int_equal(store_get_session(store, session.id.text, &read, &err), 1);
    assert_true(read.port == 80 && !*read.token.text);
    assert_int_equal(store_get_api_token(store, "t", &arena, &found, &err), 1);
    assert_string_equal(found.id.text, "t");
    assert_int_equal(store_remove_api_token(store, "t", &err), 1);
    assert_int_equal(store_get_session(store, session.id.text, &read, &err), 0);
}

static void the_disk_of_a_project_counts_its_templates(void **state)
{
    struct project_usage usage = {0};

    assert_ok(store_put_project(store, "p", &(struct quotas){0}, &err));
    assert_ok(store_put_template_usage(store, "p", 7, &err));
    assert_ok(store_measure_project(store, "p", &usage, &err));
    assert_int_equal(usage.disk_mib, 7);
}

static void rows_of_version_5_open_whole(void **state)
{
    struct uuid id = add_sandbox("p", "old", NULL), node = uuid_new();
    auto_sandbox_record struct sandbox_record sandbox = {0};

    assert_ok(store_add_node(store, node.text, "first", 9, &err));
    assert_ok(store_put_copy(store, id.text, &(struct bucket_copy){"sandboxes/b"}, &err));
    drop_later_settings();
    assert_ok(sql_script(store,
                         "DROP TABLE build_logs; DROP TABLE builds; DROP INDEX sandboxes_unfetched;"
                         "ALTER TABLE nodes DROP COLUMN old_lease;" UNDO_VERSION_8
                         "DELETE FROM migrations WHERE version > 5",
                         &err));
    store_close(take_pointer(store));

    assert_ok(open_store(&store));
    assert_int_equal(store_get_sandbox(store, "p", id.text, &sandbox, &err), 1);
    assert_string_equal(sandbox.name, "old");
    struct node_row *row = listed(node_row_list, 1, store_list_nodes(store, &arena, &got, &err));
    assert_true(text_equal(row->name, "first") && row->old_lease_ms == 0);
    assert_int_equal(store_is_copy_obsolete(store, id.text, "sandboxes/a", &err), 1);
    assert_int_equal(store_is_copy_obsolete(store, id.text, "sandboxes/c", &err), 0);
    assert_int_equal(store_count_builds(store, "p", &err), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        store_test(sessions_ports_and_receipts_come_and_go),
        store_test(a_project_goes_with_its_secrets_and_tokens),
        store_test(text_sorts_by_bytes),
        store_test(a_sound_store_has_no_faults_and_tells_the_time),
        store_test(a_build_is_found_and_its_log_is_read_in_pages),
        store_test(revocations_are_read_once_and_a_gap_is_told),
        store_test(a_session_of_version_7_opens_and_ends_with_any_token),
        store_test(the_disk_of_a_project_counts_its_templates),
        store_test(rows_of_version_5_open_whole),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
