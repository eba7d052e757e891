/* Each query gives the same on both drivers. tests/e2e/test_cluster_store.py fails if PostgreSQL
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

/* Gives the list that the call puts into `got`, which must have so many items. */
#define listed(type, length, call)                                                                 \
    ({                                                                                             \
        struct type got = {0};                                                                     \
        assert_ok(call);                                                                           \
        assert_int_equal(got.count, length);                                                       \
        got.items;                                                                                 \
    })
#define assert_lists_none(type, call) (void)listed(type, 0, call)
#define assert_lists_id(call, id) assert_string_equal(listed(uuid_list, 1, call)->text, (id).text)

/* The set has that sandbox alone, at revision 0; or with NULL none. */
static void assert_set(enum sandbox_set set, const struct uuid *id)
{
    struct sandbox_revision *found =
        listed(sandbox_revision_list, id != NULL, store_survey(store, set, &arena, &got, &err));

    assert_true(!id || (text_equal(found->id.text, id->text) && found->revision == 0));
}

static void change_sandbox(const struct uuid *id, const char *json)
{
    struct sandbox_changes changes = {0};

    assert_ok(sandbox_changes_decode(bytes_of_text(json), &arena, &changes, &err));
    assert_ok(store_change_sandbox(store, id->text, &changes, &err));
}

static void assert_inherited(const struct uuid *id, const char *json)
{
    struct inherited_settings inherited = {0};

    assert_int_equal(store_get_inherited(store, id->text, &arena, &inherited, &err), 1);
    assert_string_equal(message_text(inherited_settings_message(&inherited), &arena), json);
}

#define RULES "\"rules\":[{\"secret\":\"KEY\",\"action\":\"inject\",\"to\":\"a.test\"}]"
#define LABELS "\"metadata\":{\"a\":\"b\"},\"idle\":{\"stages\":[],\"timeout_ms\":2}"
#define KEEP_ONE "{\"schedule\":{\"interval_ms\":1000,\"keep\":1}}"

static void settings_and_times_are_kept(void **state)
{
    struct uuid id = add_sandbox("p", NULL, NULL);
    auto_sandbox_record struct sandbox_record sandbox = {0};
    int64_t late = (int64_t)1 << 50, counts[SANDBOX_STATE_COUNT];

    change_sandbox(&id, KEEP_ONE);
    change_sandbox(&id, "{" RULES ",\"policy\":[1]," LABELS ",\"schedule\":null}");
    assert_inherited(&id, "{" RULES ",\"policy\":[1]," LABELS "}");
    assert_lists_id(store_list_mentioning(store, "p", "KEY", &arena, &got, &err), id);
    assert_lists_none(uuid_list, store_list_mentioning(store, "p", "KE", &arena, &got, &err));
    change_sandbox(&id, "{\"policy\":null,\"rules\":[]}");
    assert_inherited(&id, "{\"rules\":[]," LABELS "}");

    assert_int_equal(store_note_access(store, "p", id.text, &err), 1);
    assert_ok(store_put_activity(store, id.text, (int64_t[]){1, late, 3}, 5, &err));
    assert_ok(store_put_snapshot_due(store, id.text, late, &err));
    assert_int_equal(store_get_sandbox(store, "p", id.text, &sandbox, &err), 1);
    assert_true(sandbox.active_at_ms[0] > 1 && sandbox.active_at_ms[1] == late);
    assert_int_equal(sandbox.snapshot_schedule.interval_ms, 0);
    assert_set(SANDBOXES_IDLE_DUE, &id);
    assert_set(SANDBOXES_SNAPSHOT_DUE, NULL);
    assert_set(SANDBOXES_HOLDING_VM, &id);
    assert_set(SANDBOXES_CREATED, NULL);
    assert_ok(store_count_states(store, counts, &err));
    assert_int_equal(counts[SANDBOX_CREATING], 1);
}

/* Released versions, and SQL such as `volumes IS NULL`, read these columns. */
static void each_setting_has_its_column_until_the_delete(void **state)
{
    struct sandbox_record sandbox = {uuid_new(), "p", .template = "", .template_digest = "",
                                     .settings = {.volumes = {arena_alloc(&arena, 0)},
                                                  .secrets = TEXT_LIST("KEY"),
                                                  .lifetime_ms = (int64_t)1 << 40}};
    struct sandbox_status status;

    add_record(&sandbox);
    assert_int_equal(count_rows("sandboxes WHERE secrets = '[\"KEY\"]' AND lifetime = 1099511627776"
                                " AND volumes IS NULL AND policy IS NULL AND env IS NULL"),
                     1);
    assert_inherited(&sandbox.id, "{\"secrets\":[\"KEY\"],\"lifetime\":1099511627776}");
    assert_int_equal(store_get_sandbox_status(store, sandbox.id.text, &status, &err), 1);
    status.state = SANDBOX_DELETED;
    assert_ok(store_put_sandbox_status(store, &status, &err));
    assert_inherited(&sandbox.id, "{}");
}

static void states_leave_a_history(void **state)
{
    struct sandbox_record sandbox = {uuid_new(), "p", .template = "", .template_digest = "",
                                     .settings.lifetime_ms = 1};
    const char *id = sandbox.id.text;
    struct sandbox_status status;

    add_record(&sandbox);
    assert_int_equal(store_get_sandbox_status(store, id, &status, &err), 1);
    status.state = SANDBOX_SUSPENDED;
    text_set(status.reason, sizeof(status.reason), EVICTED_BY_PRESSURE);
    assert_ok(store_put_sandbox_status(store, &status, &err));
    assert_ok(store_put_sandbox_status(store, &status, &err));
    store_close(take_pointer(store));
    assert_ok(open_store(&store));

    struct state_change *changes = listed(
        state_change_list, 2, store_list_state_changes(store, "p", NULL, 0, 9, &arena, &got, &err));
    assert_true(changes[0].state == SANDBOX_CREATING && changes[1].state == SANDBOX_SUSPENDED);
    assert_set(SANDBOXES_OUTLIVED, &sandbox.id);
    assert_set(SANDBOXES_EVICTED, &sandbox.id);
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
    assert_set(SANDBOXES_UNSETTLED, &id);
    assert_lists_id(store_list_awaiting(store, first.snapshot.text, &arena, &got, &err), id);
    assert_lists_id(store_list_volume_work(store, second.volume.text, &arena, &got, &err),
                    second.id);
    assert_lists_id(store_list_volumes_with_work(store, &arena, &got, &err), second.volume);
    for (int by_id = 0; by_id < 2; by_id++) {
        struct sandbox_owner *owner =
            listed(sandbox_owner_list, 1,
                   store_list_owners(store, by_id ? id.text : NULL, &arena, &got, &err));
        assert_true(text_equal(owner->sandbox.text, id.text) && text_equal(owner->project, "p"));
    }

    assert_ok(store_put_waiting(store, first.id.text, true, &err));
    assert_int_equal(store_get_first_waiting(store, &read.id, &read.sandbox, &err), 1);
    assert_string_equal(read.sandbox.text, id.text);

    first.state = OPERATION_FAILED;
    first.completed_at_ms = first.updated_at_ms = clock_wall_ms();
    (void)error_say(&first.failure, EIO, "cut in a character: \xe2\x82");
    assert_ok(store_put_operation(store, &first, "failed", &err));
    assert_int_equal(store_get_operation(store, first.id.text, &read, &err), 1);
    assert_true(text_starts_with(read.failure.text, "cut in a character: "));

    struct operation_event *event = listed(
        operation_event_list, 1, store_list_events(store, first.id.text, 1, &arena, &got, &err));
    assert_true(event->sequence == 2 && text_equal(event->type, "failed"));
    event = listed(operation_event_list, 1,
                   store_list_sandbox_events(store, id.text, 1, &arena, &got, &err));
    assert_int_equal(event->sequence, first.updated_at_ms);
}

static void an_operation_that_is_marked_stale_keeps_its_arguments(void **state)
{
    struct operation_record with = {uuid_new(), .sandbox = uuid_new(), .kind = OPERATION_KILL};
    struct operation_record without = {uuid_new(), .sandbox = uuid_new(), .kind = OPERATION_STOP};
    struct operation_arguments arguments = {.request.lifecycle.kill = true};

    assert_ok(store_add_operation(store, &with, &arguments, &err));
    assert_ok(store_add_operation(store, &without, NULL, &err));
    assert_int_equal(store_mark_operations_stale(store, &err), 2);
    assert_int_equal(store_mark_operations_stale(store, &err), 0);
    assert_ok(store_get_operation_and_arguments(store, without.id.text, &arena, &without,
                                                &arguments, &err));
    assert_true(arguments.is_stale && !arguments.request.lifecycle.kill);
    assert_ok(
        store_get_operation_and_arguments(store, with.id.text, &arena, &with, &arguments, &err));
    assert_true(arguments.is_stale && arguments.request.lifecycle.kill);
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
    auto_snapshot_record struct snapshot_record read = {0};

    add_record(&child);
    change_sandbox(&id, KEEP_ONE);
    assert_lists_id(store_retire_snapshots(store, &arena, &got, &err), old);
    assert_ok(store_note_files_gone(store, old.text, &err));
    assert_int_equal(store_are_files_gone(store, old.text, &err), 1);
    assert_int_equal(store_count_snapshots(store, id.text, SNAPSHOT_PERIODIC, &err), 2);
    assert_int_equal(store_get_snapshot(store, newest.text, &read, NULL, &err), 1);
    assert_int_equal(read.size_bytes, 5 * GIB);
    assert_int_equal(count_snapshots((struct list_filter){"p", .sandbox = id.text}), 2);
    assert_int_equal(count_snapshots((struct list_filter){"p", .name = "",
                                                          .short_prefix = uuid_short(origin.text)}),
                     1);

    struct relative *family =
        listed(relative_list, 2, store_list_family(store, "p", 2, &arena, &got, &err));
    assert_string_equal(family[0].id.text, id.text);
    assert_string_equal(family[1].parent.text, id.text);
}

static void the_newest_stored_snapshot_outlasts_its_turn(void **state)
{
    struct uuid id = add_sandbox("p", NULL, NULL), snapshots[4];

    change_sandbox(&id, KEEP_ONE);
    for (size_t i = 0; i < COUNT_OF(snapshots); i++)
        snapshots[i] = add_snapshot(&id, SNAPSHOT_PERIODIC);
    assert_ok(store_put_snapshot_copy(store, snapshots[0].text, "", &err));
    for (int newest = 1; newest <= 3; newest += 2) {
        struct uuid_list retired = {0};
        struct uuid found;

        assert_ok(store_put_snapshot_copy(store, snapshots[newest].text, "", &err));
        assert_ok(store_retire_snapshots(store, &arena, &retired, &err));
        assert_int_equal(retired.count, newest == 1 ? 2 : 3);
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
    assert_lists_none(uuid_list, store_retire_snapshots(store, &arena, &got, &err));

    status.location = LOCATION_NODE;
    assert_ok(store_put_sandbox_status(store, &status, &err));
    assert_lists_id(store_retire_snapshots(store, &arena, &got, &err), snapshot);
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

#define IDLE_POLICY(last)                                                                          \
    "{\"idle\":{\"stages\":[{\"source\":\"access\",\"after_ms\":1,\"action\":\"pause\"},"          \
    "{\"source\":\"access\",\"after_ms\":2,\"action\":\"" last "\"}],"                             \
    "\"lease\":{\"ends_at_ms\":3,\"length_ms\":4,\"action\":\"" last "\"}}}"

static void an_older_database_can_be_told_and_kept_from_deleting(void **state)
{
    struct uuid id = add_sandbox("p", NULL, NULL);
    int64_t beats = -1;

    for (int64_t next = 0; next < 3; next++) {
        assert_ok(store_get_heartbeat(store, &beats, &err));
        assert_int_equal(beats, next);
        assert_ok(store_put_heartbeat(store, next + 1, &err));
    }
    add_sandbox("p", NULL, NULL);
    change_sandbox(&id, IDLE_POLICY("delete"));
    assert_int_equal(store_soften_idle_policies(store, &err), 1);
    assert_inherited(&id, IDLE_POLICY("suspend"));
}

static void volumes_know_their_holders(void **state)
{
    struct volume_record volume = {uuid_new(), "p", "data", .size_mib = 64};
    struct sandbox_record sandbox = {uuid_new(), "p"};
    struct volume_mount mount = {volume.id, "/d"};
    struct project_usage usage = {0};
    auto_free char *stored = text_format("volumes/%s", volume.id.text);
    auto_volume_record struct volume_record read = {0};
    auto_volume_page struct volume_page page = {0};

    assert_ok(store_add_volume(store, &volume, &err));
    assert_ok(store_put_volume_state(store, volume.id.text, VOLUME_AVAILABLE, &err));
    assert_ok(store_add_mount(store, &sandbox, &mount, &err));
    assert_int_equal(store_get_volume(store, "p", volume.id.text, &read, &err), 1);
    assert_int_equal(read.holders_typed.count, 1);
    assert_string_equal(read.holders_typed.items[0].mount, "/d");
    assert_ok(store_list_volumes(store, &(struct list_filter){"p", .limit = 5}, &page, &err));
    assert_int_equal(page.count, 1);
    assert_ok(store_measure_project(store, "p", &usage, &err));
    assert_int_equal(usage.volume_mib, 64);
    assert_string_equal(*listed(text_list, 1, store_list_stored(store, &arena, &got, &err)),
                        stored);
    assert_int_equal(store_remove_volume(store, volume.id.text, &err), 1);
}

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

static void a_node_or_a_replica_changes_only_from_where_it_was_seen(void **state)
{
    struct uuid id = uuid_new();
    struct node_row seen;

    assert_ok(store_add_node(store, id.text, "old", 50, &err));
    assert_int_equal(store_get_node(store, id.text, &seen, &err), 1);
    assert_int_equal(store_turn_node(store, &seen, NODE_SILENT, &err), 1);
    assert_int_equal(store_turn_node(store, &seen, NODE_READY, &err), 0);
    assert_ok(store_add_node(store, id.text, "new", 20, &err));
    assert_ok(store_put_draining(store, id.text, true, &err));
    struct node_row *all = listed(node_row_list, 1, store_list_nodes(store, &arena, &got, &err));
    assert_true(all->status == NODE_SILENT && all->draining && text_equal(all->name, "new"));
    assert_int_equal(all->old_lease_ms, 20);

    assert_int_equal(store_beat(store, "r", &err), 0);
    assert_ok(store_add_replica(store, "r", 30, &err));
    assert_int_equal(store_beat(store, "r", &err), 1);
    struct replica_row *replica =
        listed(replica_row_list, 1, store_list_replicas(store, &arena, &got, &err));
    assert_true(text_equal(replica->id.text, "r") && replica->beat == 1 && replica->lease_ms == 30);
    assert_int_equal(store_remove_replica(store, "r", 0, &err), 0);
    assert_int_equal(store_has_replica(store, "r", &err), 1);
    assert_int_equal(store_remove_replica(store, "r", 1, &err), 1);

    assert_ok(store_add_replica(store, "short", 10, &err));
    assert_int_equal(store_remove_replica(store, "short", 0, &err), 1);
    all = listed(node_row_list, 1, store_list_nodes(store, &arena, &got, &err));
    assert_int_equal(all->old_lease_ms, 30);
    assert_int_equal(store_remove_node(store, id.text, &err), 1);
}

static void what_only_a_node_has_is_listed_until_it_is_copied(void **state)
{
    struct uuid node = uuid_new(), id = add_sandbox("p", NULL, NULL), found;
    struct snapshot_record snapshot = {uuid_new(), id, .project = "p", .created_at_ms = 1};
    struct bucket_copy copy = {"key", "class", 5}, read;
    struct node_holdings holdings = {0};
    struct named_bundles named = {0};
    struct node_row row;
    struct sandbox_status status;

    assert_ok(store_assign_all(store, node.text, &err));
    assert_ok(store_get_sandbox_status(store, id.text, &status, &err));
    status.state = status.observed = SANDBOX_SUSPENDED;
    assert_ok(store_put_sandbox_status(store, &status, &err));
    assert_ok(store_add_snapshot(store, &snapshot, &err));
    assert_ok(store_finish_snapshot(store, snapshot.id.text, 1, NULL, &err));
    assert_ok(store_put_snapshot_node(store, snapshot.id.text, node.text, &err));
    assert_lists_none(uncopied_list, store_list_uncopied(store, 9, &arena, &got, &err));
    assert_ok(store_add_node(store, node.text, "", 0, &err));
    assert_ok(store_get_node(store, node.text, &row, &err));
    assert_ok(store_turn_node(store, &row, NODE_READY, &err));
    struct uncopied *due =
        listed(uncopied_list, 2, store_list_uncopied(store, 9, &arena, &got, &err));
    assert_true(due[0].is_snapshot && text_equal(due[0].id.text, snapshot.id.text));
    assert_true(!due[1].is_snapshot && text_equal(due[1].id.text, id.text));
    assert_ok(store_measure_node(store, node.text, &holdings, &err));
    assert_true(holdings.sandboxes == 1 && holdings.unsafe == 2);
    struct sandbox_revision *held =
        listed(sandbox_revision_list, 1, store_survey_node(store, node.text, &arena, &got, &err));
    assert_true(text_equal(held->id.text, id.text) && held->revision == 0);
    assert_int_equal(store_find_copied_snapshot(store, id.text, &found, &err), 0);

    status.location = LOCATION_BOTH;
    assert_ok(store_put_sandbox_status(store, &status, &err));
    assert_ok(store_put_copy(store, id.text, &copy, &err));
    assert_ok(store_put_snapshot_copy(store, snapshot.id.text, "class", &err));
    assert_lists_none(uncopied_list, store_list_uncopied(store, 9, &arena, &got, &err));
    assert_ok(store_list_copies(store, &arena, &named, &err));
    assert_true(named.keys.count == 1 && text_equal(named.keys.items[0], "key"));
    assert_true(named.snapshots.count == 1 &&
                text_equal(named.snapshots.items[0].text, snapshot.id.text));
    assert_int_equal(store_find_copied_snapshot(store, id.text, &found, &err), 1);
    assert_ok(store_get_copy(store, id.text, &read, &err));
    assert_true(text_equal(read.host_class, "class") && read.at_ms == 5);
    assert_int_equal(store_count_waiting(store, &err), 0);
    assert_set(SANDBOXES_WITH_WORK, NULL);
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
        store_test(settings_and_times_are_kept),
        store_test(each_setting_has_its_column_until_the_delete),
        store_test(states_leave_a_history),
        store_test(operations_keep_their_order_and_events),
        store_test(an_operation_that_is_marked_stale_keeps_its_arguments),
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
