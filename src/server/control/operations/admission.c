#include "server/control/operations/admission.h"

#include "protocol/reasons.h"
#include "server/control/records/operation_log.h"
#include "server/control/records/sandbox_status.h"
#include "server/store/cluster.h"

#define MAX_BACKLOG 64
#define LONGEST_LINE 1000

int admission_recall(struct store *store, struct admission *admission, struct error *err)
{
    struct uuid id;
    int found = receipt_recall(store, &admission->receipt, &id, err);

    if (found <= 0)
        return found;
    return store_get_operation(store, id.text, &admission->operation, NULL, err);
}

int admission_commit(struct admission *admission, int flags, transaction_body body,
                     struct error *err)
{
    struct control *control = admission->control;

    if (refuse_during_shutdown(control, err) < 0)
        return error_pass(err);
    pthread_rwlock_rdlock(&control->admission_lock);
    int result = refuse_during_shutdown(control, err);
    if (result == 0)
        result = store_transact(control->store, TRANSACTION_DURABLE | flags, body, admission, err);
    pthread_rwlock_unlock(&control->admission_lock);
    return result;
}

int admission_start_work(const struct admission *admission, int wait_ms,
                         struct operation_record *ret, struct error *err)
{
    struct control *control = admission->control;
    int64_t deadline = deadline_after(wait_ms);

    store_sync(control->store);
    change_announce(control, admission->operation.sandbox.text);
    runner_work(control, admission->operation.sandbox.text, deadline);
    if (!ret)
        return 0;
    return control_get_operation(control, admission->caller, admission->operation.id.text,
                                 deadline_left(deadline), ret, err);
}

int admission_write_action(struct store *store, void *context, struct error *err)
{
    struct admission *admission = context;
    enum operation_kind kind = admission->kind;
    struct sandbox_status status;
    struct backlog backlog;
    int repeat = admission_recall(store, admission, err);

    if (repeat != 0)
        return repeat;
    if (find_sandbox_status(store, admission->caller, admission->sandbox, &status, err) < 0 ||
        store_get_backlog(store, status.id.text, &backlog, err) < 0)
        return error_pass(err);

    bool deleting = status.desired == SANDBOX_DELETED;
    if (deleting && kind != OPERATION_DELETE)
        return error_refuse(err, EBUSY, REASON_WRONG_STATE, "the sandbox is being deleted");
    if (backlog.count >= MAX_BACKLOG && (kind != OPERATION_DELETE || deleting))
        return error_refuse(err, EAGAIN, REASON_TOO_MANY,
                            "the sandbox has %d operations waiting; try again when they are done",
                            MAX_BACKLOG);
    if (admission->prepare && admission->prepare(store, admission, err) < 0)
        return error_pass(err);
    if (operation_moves(kind) && operation_goal(kind) == SANDBOX_RUNNING &&
        time_limit_renew_if_over(store, admission->caller, admission->sandbox, err) < 0)
        return error_pass(err);
    if (kind == OPERATION_DELETE) {
        status.desired = SANDBOX_DELETED;
        if (sandbox_status_save(store, &status, err) < 0)
            return error_pass(err);
    }
    if (operation_log_add(store, &status, kind, admission->arguments, &admission->operation, err) <
        0)
        return error_pass(err);
    return receipt_keep(store, &admission->receipt, &admission->operation.id, err);
}

int admit_action(struct admission *admission, int wait_ms, struct operation_record *ret,
                 struct error *err)
{
    int flags = admission->kind == OPERATION_DELETE ? TRANSACTION_ESSENTIAL : 0;

    if (admission_commit(admission, flags, admission_write_action, err) < 0)
        return error_pass(err);
    return admission_start_work(admission, wait_ms, ret, err);
}

int check_capacity(const struct admission *admission, int64_t count,
                   const struct sandbox_size *size, bool waits, struct error *err)
{
    const struct control *control = admission->control;
    const struct usage *capacity = &control->capacity;
    const char *project = admission->caller->project;
    struct usage usage;

    if (quota_check(control->store, project, "sandboxes", count, err) < 0 ||
        quota_check(control->store, project, "memory_mib", count * size->memory_mib, err) < 0 ||
        quota_check(control->store, project, "disk_mib", count * size->disk_mib, err) < 0)
        return error_pass(err);

    int waiting = waits ? store_count_waiting(control->store, err) : 0;
    if (waiting < 0)
        return waiting;
    if (waiting + count > LONGEST_LINE)
        return error_refuse(err, EAGAIN, REASON_TOO_MANY,
                            "%d operations are waiting for room already; try again", waiting);
    /* In a cluster, each node has limits of its own. */
    if (control->node_connector || (waits && size->memory_mib <= capacity->memory_mib))
        return 0;
    if (store_get_usage(control->store, &usage, err) < 0)
        return error_pass(err);
    if (usage.sandboxes + count > capacity->sandboxes)
        return error_refuse(
            err, EAGAIN, REASON_NO_CAPACITY,
            "no room for %s: %lld of %lld are live; delete or suspend one, or raise "
            "max-sandboxes",
            count == 1 ? "another sandbox" : "so many more sandboxes", (long long)usage.sandboxes,
            (long long)capacity->sandboxes);
    if (usage.memory_mib + count * size->memory_mib > capacity->memory_mib)
        return error_refuse(err, EAGAIN, REASON_NO_CAPACITY,
                            "no room for %lld MiB of memory: %lld of %lld MiB are taken; ask for "
                            "less, delete or suspend a sandbox, or raise max-memory",
                            (long long)count * size->memory_mib, (long long)usage.memory_mib,
                            (long long)capacity->memory_mib);
    return 0;
}

int check_name_is_free(struct store *store, const char *project, const char *name,
                       struct error *err)
{
    auto_sandbox_page struct sandbox_page page = {0};

    if (name && store_list_sandboxes(store, &(struct list_filter){project, NULL, name, .limit = 1},
                                     &page, err) < 0)
        return error_pass(err);
    if (page.count)
        return error_refuse(err, EEXIST, REASON_NAME_TAKEN,
                            "there is a sandbox named %s already; choose another name, or delete "
                            "that one with `berth rm %s`",
                            name, uuid_short(page.items[0].id.text));
    return 0;
}

int write_new_sandbox(struct store *store, const struct sandbox_record *sandbox,
                      const json_t *source, json_t *rules, json_t *env,
                      struct operation_record *ret, struct error *err)
{
    struct sandbox_status status = {.id = sandbox->id};
    auto_json json_t *arguments =
        json_pack("{s:s, s:s, s:o, s:o}", "project", sandbox->project, "hostname",
                  uuid_short(sandbox->id.text), "env", env ? json_incref(env) : json_object(),
                  "rules", rules ? json_incref(rules) : json_array());

    json_object_update(arguments, (json_t *)source);
    text_set(status.project, sizeof(status.project), sandbox->project);
    if (references_bind(store, sandbox->project, rules, err) < 0 ||
        store_add_sandbox(store, sandbox, rules, env, err) < 0 ||
        volumes_hold(store, sandbox, err) < 0)
        return error_pass(err);
    return operation_log_add(store, &status, OPERATION_CREATE, arguments, ret, err);
}
