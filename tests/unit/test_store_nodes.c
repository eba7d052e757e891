/* The queries on a cluster's nodes, replicas and copies. Each gives the same on both drivers, and
 * tests/e2e/test_cluster_store.py fails if PostgreSQL has not seen one of them. */
#include "server/store/cluster.h"
#include "store_fixture.h"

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        store_test(only_a_replaced_copy_or_one_of_a_deleted_sandbox_is_obsolete),
        store_test(a_node_or_a_replica_changes_only_from_where_it_was_seen),
        store_test(what_only_a_node_has_is_listed_until_it_is_copied),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
