#include "server/control/cluster/lost_nodes.h"

#include "protocol/reasons.h"
#include "server/control/records/sandbox_status.h"
#include "server/store/sandboxes.h"
#include "server/store/snapshots.h"
#include "server/store/volumes.h"

int lost_node_check(struct store *store, const char *node, struct error *err)
{
    struct node_row row = {0};
    int found = store_get_node(store, node, &row, err);

    return found < 0 ? found : !found || row.status == NODE_LOST;
}

int lost_node_find_fallback(struct store *store, const char *sandbox, const char *wanted,
                            struct bucket_copy *ret, struct error *err)
{
    auto_snapshot_record struct snapshot_record snapshot = {0};
    struct uuid newest = {0};
    int has_mounts = store_has_mounts(store, sandbox, err);

    if (has_mounts < 0 || store_get_copy(store, sandbox, ret, err) < 0 ||
        store_find_copied_snapshot(store, sandbox, &newest, err) < 0 ||
        store_get_snapshot(store, *wanted ? wanted : newest.text, &snapshot, NULL, err) < 0)
        return error_pass(err);
    if (has_mounts || (*wanted && !snapshot.copied_at_ms))
        return 0;
    /* The snapshot of an earlier recovery may have been deleted since. */
    if (text_starts_with(ret->key, SNAPSHOT_KEY_PREFIX))
        *ret = (struct bucket_copy){0};
    if (snapshot.copied_at_ms && (*wanted || snapshot.created_at_ms > ret->at_ms)) {
        auto_free char *key = text_format(SNAPSHOT_KEY_PREFIX "%s", snapshot.id.text);

        text_set(ret->key, sizeof(ret->key), key);
        text_set(ret->host_class, sizeof(ret->host_class), snapshot.host_class);
        ret->at_ms = snapshot.created_at_ms;
    }
    return *ret->key != '\0';
}

static int fail_sandbox(struct store *store, const char *sandbox, struct error *err)
{
    struct sandbox_status status;
    struct bucket_copy copy;
    char time[TIMESTAMP_SIZE];
    int found = store_get_sandbox_status(store, sandbox, &status, err) < 0
                    ? error_pass(err)
                    : lost_node_find_fallback(store, sandbox, "", &copy, err);

    if (found < 0 || status.location != LOCATION_NODE || status.revision == INT64_MAX)
        return found;
    clock_format(copy.at_ms, time);

    auto_free char *message = text_format(
        found ? "its node is lost; it goes on if that returns, or `berth start` takes it "
                "back to its state of %s"
              : "its node is lost, and it has volumes or no state in the bucket; it goes on if the "
                "node returns",
        time);
    status.observed = SANDBOX_FAILED;
    status.revision = 0;
    sandbox_status_explain(&status, REASON_NODE_LOST, message);
    return sandbox_status_save(store, &status, err);
}

int lost_node_fail_sandboxes(struct store *store, const char *node, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct sandbox_revision_list sandboxes = {0};

    if (store_survey_node(store, node, &arena, &sandboxes, err) < 0)
        return error_pass(err);
    FOR_EACH (sandbox, sandboxes) {
        if (fail_sandbox(store, sandbox->id.text, err) < 0)
            return error_pass(err);
    }
    return 0;
}
