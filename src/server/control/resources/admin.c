#include "server/control/resources/admin.h"

#include "lib/config/home.h"
#include "protocol/codec/untyped_call.h"
#include "server/control/internal.h"
#include "server/control/resources/orphans.h"
#include "server/store/admin.h"

/* An operation that is under way may or may not show in the node's files. The copy of the database
 * has it as unfinished, so a restored server repeats it. Others may begin as soon as the node has
 * first answered, since it then keeps them from changing what it has yet to copy. */
int control_stage_backup(struct control *control, struct error *err)
{
    node_client_await(control);
    pthread_rwlock_wrlock(&control->backup_lock);
    int result = store_stage(control->store, STAGED_DATABASE, err);
    auto_fd int fd =
        result < 0 ? result : node_client_stream(control, "node.stage", NULL, FOREVER, NULL, err);
    pthread_rwlock_unlock(&control->backup_lock);
    return fd < 0 ? fd : channel_await(fd, NULL, FOREVER, err);
}

static void report(json_t *findings, json_t *path, const char *problem)
{
    json_array_append_new(
        findings, json_pack("{so ss sb}", "path", path, "problem", problem, "repaired", false));
}

static json_t *as_set(const json_t *texts, const char *prefix, json_t *set)
{
    for (size_t i = 0; i < json_array_size(texts); i++) {
        auto_free char *key =
            text_format("%s%s", prefix, json_string_value(json_array_get(texts, i)));
        json_object_set_new(set, key, json_true());
    }
    return set;
}

static void report_orphans(struct control *control, json_t *findings)
{
    auto_json json_t *orphans = NULL;
    struct error err;
    json_t *orphan;
    size_t i;

    if (control_list_orphans(control, &orphans, &err) < 0)
        report(findings, json_string("orphans"), err.text);
    json_array_foreach (orphans, i, orphan)
        report(findings, json_sprintf("orphans/%s", json_get_text(orphan, "id", "")),
               "the database does not name it; see `berth orphan ls`");
}

int control_check(struct control *control, bool repairs, json_t **ret, struct error *err)
{
    auto_json json_t *request = json_pack("{sb}", "repair", repairs);
    auto_json json_t *faults = NULL, *before = NULL, *after = NULL, *nodes = NULL;

    if (store_verify(control->store, &faults, err) < 0)
        return error_pass(err);
    node_client_await(control);
    /* Only what was to be there both before and after the node looked is missing. */
    bool is_sound = !json_array_size(faults);
    if ((is_sound && store_list_stored(control->store, &before, err) < 0) ||
        node_client_call_all(control, "node.check", request, FOREVER, &nodes, err) < 0 ||
        (is_sound && store_list_stored(control->store, &after, err) < 0))
        return error_pass(err);

    auto_json json_t *expected = as_set(before, "", json_object()), *found = json_object();
    json_t *findings = json_array(), *node;
    const char *id;
    json_object_foreach (nodes, id, node) {
        json_array_extend(findings, json_object_get(node, "findings"));
        as_set(json_object_get(node, "sandboxes"), "sandboxes/", found);
        as_set(json_object_get(node, "snapshots"), "snapshots/", found);
        as_set(json_object_get(node, "volumes"), "volumes/", found);
    }
    for (size_t i = 0; i < json_array_size(faults); i++)
        report(findings, json_string("control/berth.db"),
               json_string_value(json_array_get(faults, i)));
    for (size_t i = 0; i < json_array_size(after); i++) {
        const char *path = json_string_value(json_array_get(after, i));

        if (json_object_get(expected, path) && !json_object_get(found, path))
            report(findings, json_sprintf("node/%s", path),
                   "the database has it, but its files are missing");
    }
    report_orphans(control, findings);
    *ret = findings;
    return 0;
}

int control_count_states(struct control *control, json_t **ret, struct error *err)
{
    return store_count_states(control->store, ret, err);
}

int control_system_logs(struct control *control, const struct caller *caller, const char *sandbox,
                        json_t **ret, struct error *err)
{
    auto_json json_t *request = json_pack("{ss}", "sandbox", sandbox);
    struct sandbox_status status;

    if (find_sandbox_status(control->store, caller, sandbox, &status, err) < 0)
        return error_pass(err);
    return node_client_call(control, "sandbox.logs", request, ret, err);
}
