/* The queries on sandboxes, their operations, snapshots and volumes. Each gives the same on both
 * drivers, and tests/e2e/test_cluster_store.py fails if PostgreSQL has not seen one of them. */
#include "protocol/eviction.h"
#include "server/store/cluster.h"
#include "server/store/projects.h"
#include "server/store/secrets.h"
#include "server/store/state_changes.h"
#include "store_fixture.h"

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

static void an_unreadable_schedule_keeps_its_own_snapshots_and_no_others(void **state)
{
    struct uuid damaged = add_sandbox("p", NULL, NULL), sound = add_sandbox("p", NULL, NULL);
    struct uuid old = add_snapshot(&sound, SNAPSHOT_PERIODIC);

    add_snapshot(&sound, SNAPSHOT_PERIODIC);
    add_snapshot(&damaged, SNAPSHOT_PERIODIC);
    add_snapshot(&damaged, SNAPSHOT_PERIODIC);
    change_sandbox(&sound, KEEP_ONE);
    assert_ok(sql_change(store, "UPDATE sandboxes SET schedule = '{}' WHERE id = $1",
                         VALUES(TEXT(damaged.text)), &err));
    assert_lists_id(store_retire_snapshots(store, &arena, &got, &err), old);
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

static void a_sandbox_has_mounts_only_if_it_was_given_volumes(void **state)
{
    struct volume_mount mount = {uuid_new(), "/d"};
    struct sandbox_record with = {uuid_new(), "p", .template = "", .template_digest = "",
                                  .settings.volumes = {&mount, 1}};
    struct uuid without = add_sandbox("p", NULL, NULL);

    add_record(&with);
    assert_int_equal(store_has_mounts(store, with.id.text, &err), 1);
    assert_int_equal(store_has_mounts(store, without.text, &err), 0);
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
    assert_int_equal(read.holders.count, 1);
    assert_string_equal(read.holders.items[0].mount, "/d");
    assert_ok(store_list_volumes(store, &(struct list_filter){"p", .limit = 5}, &page, &err));
    assert_int_equal(page.count, 1);
    assert_ok(store_measure_project(store, "p", &usage, &err));
    assert_int_equal(usage.volume_mib, 64);
    assert_string_equal(*listed(text_list, 1, store_list_stored(store, &arena, &got, &err)),
                        stored);
    assert_int_equal(store_remove_volume(store, volume.id.text, &err), 1);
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
        store_test(an_unreadable_schedule_keeps_its_own_snapshots_and_no_others),
        store_test(the_newest_stored_snapshot_outlasts_its_turn),
        store_test(a_deleted_snapshot_stays_until_the_sandbox_that_went_back_to_it_is_fetched),
        store_test(an_older_database_can_be_told_and_kept_from_deleting),
        store_test(a_sandbox_has_mounts_only_if_it_was_given_volumes),
        store_test(volumes_know_their_holders),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
