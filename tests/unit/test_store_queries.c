/* Each query gives the same on both engines. tests/e2e/test_cluster_store.py fails if PostgreSQL
 * has not seen one of them. */
#include "protocol/eviction.h"
#include "server/store/builds.h"
#include "server/store/cluster.h"
#include "server/store/ports.h"
#include "server/store/projects.h"
#include "server/store/revocations.h"
#include "server/store/secrets.h"
#include "server/store/state_changes.h"
#include "store_fixture.h"

/* The call fills `got`. */
#define assert_gives(call, ...)                                                                    \
    do {                                                                                           \
        auto_json json_t *got = NULL;                                                              \
        assert_ok(call);                                                                           \
        assert_holds(got, json_pack(__VA_ARGS__));                                                 \
    } while (0)

/* Objects may have more members than the wanted ones. */
static bool holds(const json_t *got, json_t *wanted)
{
    const char *key;
    json_t *member;
    size_t index;

    if (!got || json_typeof(got) != json_typeof(wanted) ||
        json_array_size(got) != json_array_size(wanted))
        return false;
    json_object_foreach (wanted, key, member) {
        if (!holds(json_object_get(got, key), member))
            return false;
    }
    json_array_foreach (wanted, index, member) {
        if (!holds(json_array_get(got, index), member))
            return false;
    }
    return json_is_array(wanted) || json_object_size(wanted) || json_equal(got, wanted);
}

static void assert_holds(const json_t *got, json_t *wanted)
{
    assert_non_null(wanted);
    if (!holds(got, wanted))
        fail_msg("%s lacks %s", json_dumps(got, 0), json_dumps(wanted, 0));
    json_decref(wanted);
}

static void settings_and_times_are_kept(void **state)
{
    struct uuid id = add_sandbox("p", NULL, NULL);
    auto_json json_t *changes = json_pack("{s:{s:s}, s:[i], s:[s], s:[i], s:n}", "metadata", "a",
                                          "b", "policy", 1, "rules", "KEY", "idle", 2, "schedule");
    auto_sandbox_record struct sandbox_record sandbox = {0};
    int64_t late = (int64_t)1 << 50;

    assert_ok(store_change_sandbox(store, id.text, changes, &err));
    json_object_del(changes, "schedule");
    assert_gives(store_get_inherited(store, id.text, &got, &err), "O", changes);
    assert_gives(store_list_mentioning(store, "p", "KEY", &got, &err), "[s]", id.text);
    assert_gives(store_list_mentioning(store, "p", "KE", &got, &err), "[]");

    assert_int_equal(store_note_access(store, "p", id.text, &err), 1);
    assert_ok(store_put_activity(store, id.text, (int64_t[]){1, late, 3}, 5, &err));
    assert_ok(store_put_snapshot_due(store, id.text, late, &err));
    assert_int_equal(store_get_sandbox(store, "p", id.text, &sandbox, &err), 1);
    assert_true(sandbox.active_at_ms[0] > 1 && sandbox.active_at_ms[1] == late);
    assert_gives(store_survey(store, SANDBOXES_IDLE_DUE, &got, &err), "{s:i}", id.text, 0);
    assert_gives(store_survey(store, SANDBOXES_SNAPSHOT_DUE, &got, &err), "{}");
    assert_gives(store_survey(store, SANDBOXES_HOLDING_VM, &got, &err), "{s:i}", id.text, 0);
    assert_gives(store_survey(store, SANDBOXES_CREATED, &got, &err), "{}");
    assert_gives(store_count_states(store, &got, &err), "{s:i}", "creating", 1);
}

static void states_leave_a_history(void **state)
{
    struct sandbox_record sandbox = {uuid_new(), "p", .template = "", .template_digest = "",
                                     .lifetime_ms = 1};
    const char *id = sandbox.id.text;
    struct sandbox_status status;

    assert_ok(store_add_sandbox(store, &sandbox, NULL, NULL, &err));
    assert_int_equal(store_get_sandbox_status(store, id, &status, &err), 1);
    status.state = SANDBOX_SUSPENDED;
    text_set(status.reason, sizeof(status.reason), EVICTED_BY_PRESSURE);
    assert_ok(store_put_sandbox_status(store, &status, &err));
    assert_ok(store_put_sandbox_status(store, &status, &err));
    store_close(take_pointer(store));
    assert_ok(open_store(&store));

    assert_gives(store_list_state_changes(store, "p", NULL, 0, 9, &got, &err), "[{s:s}, {s:s}]",
                 "state", "creating", "state", "suspended");
    assert_gives(store_survey(store, SANDBOXES_OUTLIVED, &got, &err), "{s:i}", id, 0);
    assert_gives(store_survey(store, SANDBOXES_EVICTED, &got, &err), "{s:i}", id, 0);
}

static void operations_keep_their_order_and_events(void **state)
{
    struct uuid id = add_sandbox("p", NULL, NULL);
    struct operation_record first = {uuid_new(), .sandbox = id, .snapshot = uuid_new()};
    struct operation_record second = {uuid_new(), .volume = uuid_new(),
                                      .kind = OPERATION_CREATE_VOLUME};
    struct operation_record read;

    assert_ok(store_add_operation(store, &first, NULL, &err));
    assert_ok(store_add_operation(store, &second, NULL, &err));
    assert_gives(store_survey(store, SANDBOXES_UNSETTLED, &got, &err), "{s:i}", id.text, 0);
    assert_gives(store_list_awaiting(store, first.snapshot.text, &got, &err), "[s]", id.text);
    assert_gives(store_list_volume_work(store, second.volume.text, &got, &err), "[s]",
                 second.id.text);
    assert_gives(store_list_volumes_with_work(store, &got, &err), "[s]", second.volume.text);
    assert_gives(store_list_owners(store, id.text, &got, &err), "{ss}", id.text, "p");
    assert_gives(store_list_owners(store, NULL, &got, &err), "{ss}", id.text, "p");

    assert_ok(store_put_waiting(store, first.id.text, true, &err));
    assert_int_equal(store_get_first_waiting(store, &read.id, &read.sandbox, &err), 1);
    assert_string_equal(read.sandbox.text, id.text);

    first.state = OPERATION_FAILED;
    first.completed_at_ms = first.updated_at_ms = clock_wall_ms();
    (void)error_say(&first.failure, EIO, "cut in a character: \xe2\x82");
    assert_ok(store_put_operation(store, &first, "failed", &err));
    assert_int_equal(store_get_operation(store, first.id.text, &read, NULL, &err), 1);
    assert_true(text_starts_with(read.failure.text, "cut in a character: "));
    assert_gives(store_list_events(store, first.id.text, 1, &got, &err), "[{s:i, s:s}]", "sequence",
                 2, "type", "failed");
    assert_gives(store_list_sandbox_events(store, id.text, 1, &got, &err), "[{s:I}]", "sequence",
                 (json_int_t)first.updated_at_ms);
}

static struct uuid add_snapshot(const struct uuid *sandbox, enum snapshot_kind kind)
{
    struct snapshot_record snapshot = {uuid_new(), *sandbox, .project = "p", "name", kind};

    assert_ok(store_add_snapshot(store, &snapshot, &err));
    assert_ok(store_finish_snapshot(store, snapshot.id.text, 5 * GIB, NULL, &err));
    return snapshot.id;
}

static size_t count_snapshots(struct list_filter filter)
{
    auto_snapshot_page struct snapshot_page page = {0};

    filter.limit = 10;
    assert_ok(store_list_snapshots(store, &filter, &page, &err));
    return page.count;
}

static void snapshots_retire_unless_they_are_an_origin(void **state)
{
    struct uuid id = add_sandbox("p", NULL, NULL);
    struct uuid origin = add_snapshot(&id, SNAPSHOT_PERIODIC);
    struct uuid old = add_snapshot(&id, SNAPSHOT_PERIODIC);
    struct uuid newest = add_snapshot(&id, SNAPSHOT_PERIODIC);
    struct sandbox_record child = {uuid_new(), "p", .template = "", .template_digest = "",
                                   .origin = origin};
    auto_json json_t *changes = json_pack("{s:{s:i}}", "schedule", "keep", 1);
    auto_snapshot_record struct snapshot_record read = {0};

    assert_ok(store_add_sandbox(store, &child, NULL, NULL, &err));
    assert_ok(store_change_sandbox(store, id.text, changes, &err));
    assert_gives(store_retire_snapshots(store, &got, &err), "[s]", old.text);
    assert_ok(store_note_files_gone(store, old.text, &err));
    assert_int_equal(store_are_files_gone(store, old.text, &err), 1);
    assert_int_equal(store_count_snapshots(store, id.text, SNAPSHOT_PERIODIC, &err), 2);
    assert_int_equal(store_get_snapshot(store, newest.text, &read, NULL, &err), 1);
    assert_int_equal(read.size_bytes, 5 * GIB);
    assert_int_equal(count_snapshots((struct list_filter){"p", .sandbox = id.text}), 2);
    assert_int_equal(count_snapshots((struct list_filter){"p", .name = "",
                                                          .short_prefix = uuid_short(origin.text)}),
                     1);
    assert_gives(store_list_family(store, "p", 2, &got, &err), "[{s:s}, {s:s}]", "id", id.text,
                 "parent", id.text);
}

static void the_newest_stored_snapshot_outlasts_its_turn(void **state)
{
    struct uuid id = add_sandbox("p", NULL, NULL), snapshots[4];
    auto_json json_t *changes = json_pack("{s:{s:i}}", "schedule", "keep", 1);

    assert_ok(store_change_sandbox(store, id.text, changes, &err));
    for (size_t i = 0; i < COUNT_OF(snapshots); i++)
        snapshots[i] = add_snapshot(&id, SNAPSHOT_PERIODIC);
    assert_ok(store_put_snapshot_copy(store, snapshots[0].text, "", &err));
    for (int newest = 1; newest <= 3; newest += 2) {
        auto_json json_t *retired = NULL;
        struct uuid found;

        assert_ok(store_put_snapshot_copy(store, snapshots[newest].text, "", &err));
        assert_ok(store_retire_snapshots(store, &retired, &err));
        assert_int_equal(json_array_size(retired), newest == 1 ? 2 : 3);
        assert_int_equal(store_find_copied_snapshot(store, id.text, &found, &err), 1);
        assert_string_equal(found.text, snapshots[newest].text);
    }
}

static void a_deleted_snapshot_stays_until_the_sandbox_that_went_back_to_it_is_fetched(void **state)
{
    struct uuid id = add_sandbox("p", NULL, NULL), snapshot = add_snapshot(&id, SNAPSHOT_PERIODIC);
    auto_free char *key = text_format(SNAPSHOT_KEY_PREFIX "%s", snapshot.text);
    struct bucket_copy copy = {0};
    struct sandbox_status status;

    text_set(copy.key, sizeof(copy.key), key);
    assert_ok(store_put_copy(store, id.text, &copy, &err));
    assert_ok(store_delete_snapshot(store, snapshot.text, &err));
    assert_int_equal(store_get_sandbox_status(store, id.text, &status, &err), 1);
    status.location = LOCATION_BUCKET;
    assert_ok(store_put_sandbox_status(store, &status, &err));
    assert_gives(store_retire_snapshots(store, &got, &err), "[]");

    status.location = LOCATION_NODE;
    assert_ok(store_put_sandbox_status(store, &status, &err));
    assert_gives(store_retire_snapshots(store, &got, &err), "[s]", snapshot.text);
}

static void only_a_replaced_copy_or_one_of_a_deleted_sandbox_is_obsolete(void **state)
{
    struct uuid id = add_sandbox("p", NULL, NULL);
    struct sandbox_status status;

    for (int repeat = 0; repeat < 2; repeat++)
        assert_ok(store_add_replaced_copy(store, id.text, "sandboxes/a", &err));
    assert_int_equal(store_is_copy_obsolete(store, id.text, "sandboxes/a", &err), 1);
    assert_int_equal(store_is_copy_obsolete(store, id.text, "sandboxes/b", &err), 0);
    assert_int_equal(store_is_copy_obsolete(store, uuid_new().text, "sandboxes/a", &err), 0);
    assert_int_equal(store_remove_replaced_copy(store, id.text, "sandboxes/a", &err), 1);

    assert_int_equal(store_get_sandbox_status(store, id.text, &status, &err), 1);
    status.state = SANDBOX_DELETED;
    assert_ok(store_put_sandbox_status(store, &status, &err));
    assert_int_equal(store_is_copy_obsolete(store, id.text, "sandboxes/b", &err), 1);
    assert_int_equal(store_has_volume(store, id.text, &err), 0);
}

static void an_older_database_can_be_told_and_kept_from_deleting(void **state)
{
    struct uuid id = add_sandbox("p", NULL, NULL);
    auto_json json_t *changes = json_pack("{s{s[{ss}{ss}] s{ss}}}", "idle", "stages", "action",
                                          "pause", "action", "delete", "lease", "action", "delete");
    int64_t beats = -1;

    for (int64_t next = 0; next < 3; next++) {
        assert_ok(store_get_heartbeat(store, &beats, &err));
        assert_int_equal(beats, next);
        assert_ok(store_put_heartbeat(store, next + 1, &err));
    }
    add_sandbox("p", NULL, NULL);
    assert_ok(store_change_sandbox(store, id.text, changes, &err));
    assert_int_equal(store_soften_idle_policies(store, &err), 1);
    assert_gives(store_get_inherited(store, id.text, &got, &err), "{s{s[{ss}{ss}] s{ss}}}", "idle",
                 "stages", "action", "pause", "action", "suspend", "lease", "action", "suspend");
}

static void volumes_know_their_holders(void **state)
{
    struct volume_record volume = {uuid_new(), "p", "data", .size_mib = 64};
    struct sandbox_record sandbox = {uuid_new(), "p"};
    auto_json json_t *mount = json_pack("{s:s, s:s}", "volume", volume.id.text, "mount", "/d");
    auto_free char *stored = text_format("volumes/%s", volume.id.text);
    auto_volume_record struct volume_record read = {0};
    auto_volume_page struct volume_page page = {0};

    assert_ok(store_add_volume(store, &volume, &err));
    assert_ok(store_put_volume_state(store, volume.id.text, VOLUME_AVAILABLE, &err));
    assert_ok(store_add_mount(store, &sandbox, mount, &err));
    assert_int_equal(store_get_volume(store, "p", volume.id.text, &read, &err), 1);
    assert_holds(read.holders, json_pack("[{s:s}]", "mount", "/d"));
    assert_ok(store_list_volumes(store, &(struct list_filter){"p", .limit = 5}, &page, &err));
    assert_int_equal(page.count, 1);
    assert_gives(store_measure_project(store, "p", &got, &err), "{s:i}", "volume_mib", 64);
    assert_gives(store_list_stored(store, &got, &err), "[s]", stored);
    assert_int_equal(store_remove_volume(store, volume.id.text, &err), 1);
}

static void sessions_ports_and_receipts_come_and_go(void **state)
{
    struct session_record session = {uuid_new(), uuid_new(), uuid_new(), .port = 80,
                                     .expires_at_ms = INT64_MAX};
    const char *sandbox = session.sandbox.text;
    auto_session_record struct session_record read = {0};
    auto_json json_t *result = json_pack("[i]", 1);
    struct receipt receipt = {"p", "key", "request"};

    assert_ok(store_add_session(store, &session, &err));
    assert_int_equal(store_get_session(store, session.id.text, &read, &err), 1);
    assert_int_equal(read.expires_at_ms, INT64_MAX);
    assert_gives(store_list_sessions(store, sandbox, NULL, true, 5, &got, &err), "[s]",
                 session.id.text);
    assert_int_equal(store_remove_session(store, session.id.text, &err), 1);

    assert_ok(store_put_port(store, "p", sandbox, &(struct port_setting){80, "closed"}, &err));
    assert_ok(store_put_port(store, "p", sandbox, &(struct port_setting){80, "public"}, &err));
    assert_gives(store_list_ports(store, sandbox, -1, &got, &err), "[{s:s}]", "access", "public");

    assert_ok(store_put_receipt(store, &receipt, result, INT64_MAX, &err));
    assert_gives(store_get_receipt(store, &receipt, &got, &err), "O", result);
    assert_int_equal(store_remove_receipt(store, &receipt, &err), 1);
}

static void a_project_goes_with_its_secrets_and_tokens(void **state)
{
    auto_json json_t *token = json_pack("{s:s, s:s}", "id", "t", "project", "p");
    auto_json json_t *secrets = json_object();
    struct secret_key key = {"p", "", "KEY"};

    assert_ok(store_put_project(store, "p", token, &err));
    assert_gives(store_list_projects(store, "p", &got, &err), "[{s:O}]", "quotas", token);
    assert_ok(store_add_api_token(store, "hash", token, &err));
    assert_gives(store_list_api_tokens(store, "hash", &got, &err), "[O]", token);
    assert_ok(store_put_secret(store, &key, "sealed", token, &err));
    assert_int_equal(store_read_secrets(store, &key, secrets, &err), 1);
    assert_ok(store_add_reference(store, "p", "id", "request", "KEY", &err));
    assert_gives(store_find_reference(store, "p", NULL, "request", &got, &err), "{s:s}", "id",
                 "id");

    assert_int_equal(store_remove_project(store, "p", &err), 1);
    assert_gives(store_list_api_tokens(store, NULL, &got, &err), "[]");
    assert_int_equal(store_read_secrets(store, &(struct secret_key){"p", ""}, secrets, &err), 0);
    assert_int_equal(store_remove_api_token(store, "t", &err), 0);
    assert_int_equal(store_remove_secret(store, &key, &err), 0);
    assert_int_equal(store_remove_reference(store, "p", "id", &err), 0);
}

static void text_sorts_by_bytes(void **state)
{
    static const char *const names[] = {"a_b", "a", "B", "a-c"};
    auto_json json_t *quotas = json_object();

    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_ok(store_put_project(store, names[i], quotas, &err));
    assert_gives(store_list_projects(store, NULL, &got, &err), "[{s:s}, {s:s}, {s:s}, {s:s}]",
                 "name", "B", "name", "a", "name", "a-c", "name", "a_b");
}

static void a_sound_store_has_no_faults_and_tells_the_time(void **state)
{
    int64_t before = clock_wall_ms();
    int64_t now;

    assert_ok(store_clock(store, &now, &err));
    assert_in_range(now, before, clock_wall_ms() + 1);
    assert_gives(store_verify(store, &got, &err), "[]");
    assert_int_equal(store_is_shared(store), database_url() != NULL);
}

static void a_node_or_a_replica_changes_only_from_where_it_was_seen(void **state)
{
    struct uuid id = uuid_new();
    auto_free struct node_row *seen = NULL, *all = NULL;

    assert_ok(store_add_node(store, id.text, "old", 50, &err));
    assert_int_equal(store_list_nodes(store, id.text, &seen, &err), 1);
    assert_int_equal(store_turn_node(store, seen, NODE_SILENT, &err), 1);
    assert_int_equal(store_turn_node(store, seen, NODE_READY, &err), 0);
    assert_ok(store_add_node(store, id.text, "new", 20, &err));
    assert_ok(store_put_draining(store, id.text, true, &err));
    assert_int_equal(store_list_nodes(store, NULL, &all, &err), 1);
    assert_true(all->status == NODE_SILENT && all->draining && text_equal(all->name, "new"));
    assert_int_equal(all->old_lease_ms, 20);

    assert_int_equal(store_beat(store, "r", &err), 0);
    assert_ok(store_add_replica(store, "r", 30, &err));
    assert_int_equal(store_beat(store, "r", &err), 1);
    assert_gives(store_list_replicas(store, &got, &err), "{s{si si}}", "r", "beat", 1, "lease_ms",
                 30);
    assert_int_equal(store_remove_replica(store, "r", 0, &err), 0);
    assert_int_equal(store_has_replica(store, "r", &err), 1);
    assert_int_equal(store_remove_replica(store, "r", 1, &err), 1);

    assert_ok(store_add_replica(store, "short", 10, &err));
    assert_int_equal(store_remove_replica(store, "short", 0, &err), 1);
    free(take_pointer(all));
    assert_int_equal(store_list_nodes(store, NULL, &all, &err), 1);
    assert_int_equal(all->old_lease_ms, 30);
    assert_int_equal(store_remove_node(store, id.text, &err), 1);
}

static void what_only_a_node_has_is_listed_until_it_is_copied(void **state)
{
    struct uuid node = uuid_new(), id = add_sandbox("p", NULL, NULL), found;
    struct snapshot_record snapshot = {uuid_new(), id, .project = "p", .created_at_ms = 1};
    struct bucket_copy copy = {"key", "class", 5}, read;
    auto_free struct node_row *row = NULL;
    struct sandbox_status status;

    assert_ok(store_assign_all(store, node.text, &err));
    assert_ok(store_get_sandbox_status(store, id.text, &status, &err));
    status.state = status.observed = SANDBOX_SUSPENDED;
    assert_ok(store_put_sandbox_status(store, &status, &err));
    assert_ok(store_add_snapshot(store, &snapshot, &err));
    assert_ok(store_finish_snapshot(store, snapshot.id.text, 1, NULL, &err));
    assert_ok(store_put_snapshot_node(store, snapshot.id.text, node.text, &err));
    assert_gives(store_list_uncopied(store, 9, &got, &err), "[]");
    assert_ok(store_add_node(store, node.text, "", 0, &err));
    assert_ok(store_list_nodes(store, node.text, &row, &err));
    assert_ok(store_turn_node(store, row, NODE_READY, &err));
    assert_gives(store_list_uncopied(store, 9, &got, &err), "[{ss}{ss}]", "id", snapshot.id.text,
                 "id", id.text);
    assert_gives(store_measure_node(store, node.text, &got, &err), "{si si}", "sandboxes", 1,
                 "unsafe", 2);
    assert_gives(store_survey_node(store, node.text, &got, &err), "{si}", id.text, 0);
    assert_int_equal(store_find_copied_snapshot(store, id.text, &found, &err), 0);

    status.location = LOCATION_BOTH;
    assert_ok(store_put_sandbox_status(store, &status, &err));
    assert_ok(store_put_copy(store, id.text, &copy, &err));
    assert_ok(store_put_snapshot_copy(store, snapshot.id.text, "class", &err));
    assert_gives(store_list_uncopied(store, 9, &got, &err), "[]");
    assert_gives(store_list_copies(store, &got, &err), "{s[s] s[s]}", "keys", "key", "snapshots",
                 snapshot.id.text);
    assert_int_equal(store_find_copied_snapshot(store, id.text, &found, &err), 1);
    assert_ok(store_get_copy(store, id.text, &read, &err));
    assert_true(text_equal(read.host_class, "class") && read.at_ms == 5);
    assert_int_equal(store_count_waiting(store, &err), 0);
    assert_gives(store_survey(store, SANDBOXES_WITH_WORK, &got, &err), "{}");
}

static void a_build_is_found_and_its_log_is_read_in_pages(void **state)
{
    struct uuid id = uuid_new();
    auto_json json_t *build = json_pack("{ss ss ss ss s{}}", "id", id.text, "project", "p", "name",
                                        "mine", "status", BUILD_WAITING, "plan");
    auto_json json_t *first = json_pack("[iii]", 1, 2, 3),
                     *longer = json_pack("[iiii]", 1, 2, 3, 4);
    auto_json json_t *last = json_pack("[ii]", 5, 6), *none = NULL;

    assert_ok(store_put_build(store, build, &err));
    assert_gives(store_find_build(store, "p", NULL, "mine", &got, &err), "{ss}", "id", id.text);
    assert_int_equal(store_find_build(store, "other", id.text, NULL, &none, &err), 0);
    json_object_set_new(build, "status", json_string(BUILD_RUNNING));
    assert_ok(store_put_build(store, build, &err));
    assert_int_equal(store_find_build(store, "p", NULL, "mine", &none, &err), 0);
    assert_gives(store_find_build(store, NULL, id.text, NULL, &got, &err), "{ss}", "name", "mine");

    /* A write whose outcome was not heard is repeated, with more lines. */
    assert_ok(store_add_build_lines(store, id.text, 3, first, &err));
    assert_ok(store_add_build_lines(store, id.text, 4, longer, &err));
    assert_ok(store_add_build_lines(store, id.text, 6, last, &err));
    assert_gives(store_list_build_lines(store, id.text, 1, 4, &got, &err), "[iiii]", 2, 3, 4, 5);
    assert_gives(store_list_build_lines(store, id.text, 6, 4, &got, &err), "[]");

    assert_int_equal(store_forget_builds(store, "p", INT64_MAX, &err), 1);
    assert_ok(store_collect(store, clock_wall_ms() + 3500 * 1000, &err));
    assert_int_equal(store_count_builds(store, "p", &err), 1);
    assert_ok(store_collect(store, clock_wall_ms() + 3700 * 1000, &err));
    assert_int_equal(store_count_builds(store, "p", &err), 0);
    assert_gives(store_list_build_lines(store, id.text, 0, 4, &got, &err), "[]");
}

#define UNDO_VERSION_8                                                                             \
    "DROP TABLE revocations; DROP INDEX sessions_by_token;"                                        \
    "ALTER TABLE sessions DROP COLUMN token; ALTER TABLE attach_tokens DROP COLUMN token;"         \
    "ALTER TABLE projects DROP COLUMN template_mib; DROP TABLE replaced_copies;"                   \
    "DROP TABLE heartbeat; ALTER TABLE sandboxes DROP COLUMN first_copy_key;"

static void revocations_are_read_once_and_a_gap_is_told(void **state)
{
    auto_json json_t *subjects = json_object();
    int64_t position = 0, behind;

    assert_int_equal(store_read_revocations(store, &position, subjects, &err), 0);
    assert_ok(store_note_revocation(store, "first", &err));
    assert_int_equal(store_read_revocations(store, &position, subjects, &err), 0);
    assert_int_equal(json_object_del(subjects, "first"), 0);
    assert_ok(store_note_revocation(store, "second", &err));
    behind = position;
    assert_int_equal(store_read_revocations(store, &position, subjects, &err), 0);
    assert_true(json_object_size(subjects) == 1 && json_object_get(subjects, "second"));

    assert_ok(sql_script(store, "INSERT INTO revocations VALUES (1001, 'later')", &err));
    assert_ok(store_note_revocation(store, "last", &err));
    assert_int_equal(store_read_revocations(store, &behind, subjects, &err), 1);
    assert_int_equal(store_read_revocations(store, &behind, subjects, &err), 0);
    /* As after the restore of an older database. */
    behind += 5;
    assert_int_equal(store_read_revocations(store, &behind, subjects, &err), 1);
}

static void a_session_of_version_7_opens_and_ends_with_any_token(void **state)
{
    auto_json json_t *token = json_pack("{ss ss}", "id", "t", "project", "p");
    struct session_record session = {uuid_new(), uuid_new(), uuid_new(),
                                     "p",        80,         .expires_at_ms = INT64_MAX},
                          read = {0};

    assert_ok(store_add_session(store, &session, &err));
    assert_ok(store_add_api_token(store, "hash", token, &err));
    assert_ok(sql_script(store, UNDO_VERSION_8 "DELETE FROM migrations WHERE version > 7", &err));
    store_close(take_pointer(store));

    assert_ok(open_store(&store));
    assert_int_equal(store_get_session(store, session.id.text, &read, &err), 1);
    assert_true(read.port == 80 && !*read.token.text);
    assert_gives(store_get_api_token(store, "t", &got, &err), "[{ss}]", "id", "t");
    assert_int_equal(store_remove_api_token(store, "t", &err), 1);
    assert_int_equal(store_get_session(store, session.id.text, &read, &err), 0);
}

static void the_disk_of_a_project_counts_its_templates(void **state)
{
    auto_json json_t *quotas = json_object();

    assert_ok(store_put_project(store, "p", quotas, &err));
    assert_ok(store_put_template_usage(store, "p", 7, &err));
    assert_gives(store_measure_project(store, "p", &got, &err), "{si}", "disk_mib", 7);
}

static void rows_of_version_5_open_whole(void **state)
{
    struct uuid id = add_sandbox("p", "old", NULL), node = uuid_new();
    auto_sandbox_record struct sandbox_record sandbox = {0};
    auto_free struct node_row *row = NULL;

    assert_ok(store_add_node(store, node.text, "first", 9, &err));
    assert_ok(store_put_copy(store, id.text, &(struct bucket_copy){"sandboxes/b"}, &err));
    assert_ok(sql_script(store,
                         "DROP TABLE build_logs; DROP TABLE builds; DROP INDEX sandboxes_unfetched;"
                         "ALTER TABLE nodes DROP COLUMN old_lease;" UNDO_VERSION_8
                         "DELETE FROM migrations WHERE version > 5",
                         &err));
    store_close(take_pointer(store));

    assert_ok(open_store(&store));
    assert_int_equal(store_get_sandbox(store, "p", id.text, &sandbox, &err), 1);
    assert_string_equal(sandbox.name, "old");
    assert_int_equal(store_list_nodes(store, NULL, &row, &err), 1);
    assert_true(text_equal(row->name, "first") && row->old_lease_ms == 0);
    assert_int_equal(store_is_copy_obsolete(store, id.text, "sandboxes/a", &err), 1);
    assert_int_equal(store_is_copy_obsolete(store, id.text, "sandboxes/c", &err), 0);
    assert_int_equal(store_count_builds(store, "p", &err), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        store_test(settings_and_times_are_kept),
        store_test(states_leave_a_history),
        store_test(operations_keep_their_order_and_events),
        store_test(snapshots_retire_unless_they_are_an_origin),
        store_test(the_newest_stored_snapshot_outlasts_its_turn),
        store_test(a_deleted_snapshot_stays_until_the_sandbox_that_went_back_to_it_is_fetched),
        store_test(only_a_replaced_copy_or_one_of_a_deleted_sandbox_is_obsolete),
        store_test(an_older_database_can_be_told_and_kept_from_deleting),
        store_test(volumes_know_their_holders),
        store_test(sessions_ports_and_receipts_come_and_go),
        store_test(a_project_goes_with_its_secrets_and_tokens),
        store_test(a_node_or_a_replica_changes_only_from_where_it_was_seen),
        store_test(what_only_a_node_has_is_listed_until_it_is_copied),
        store_test(a_build_is_found_and_its_log_is_read_in_pages),
        store_test(revocations_are_read_once_and_a_gap_is_told),
        store_test(a_session_of_version_7_opens_and_ends_with_any_token),
        store_test(the_disk_of_a_project_counts_its_templates),
        store_test(rows_of_version_5_open_whole),
        store_test(text_sorts_by_bytes),
        store_test(a_sound_store_has_no_faults_and_tells_the_time),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
