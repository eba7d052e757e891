/* Requests that change a sandbox: each becomes an operation, in one durable commit. */
#include "control/internal.h"
#include "control/progress.h"
#include "control/standing.h"

#define MAX_BACKLOG 64

/* What one request writes, and the operation that answers it. */
struct submission {
    struct control *control;
    const struct caller *caller;
    struct receipt receipt;
    json_t *arguments;
    struct operation_record operation;

    const struct action_request *action;

    const struct sandbox_record *sandbox;
    const json_t *rules;
    struct error doomed; /* a create that is accepted only to fail with this */
};

/* 1 if this request is a repeat. */
static int recall_operation(struct store *store, struct submission *submission, struct error *err)
{
    struct uuid id;
    int found = receipt_recall(store, &submission->receipt, &id, err);

    if (found <= 0)
        return found;
    return store_get_operation(store, id.text, &submission->operation, NULL, err);
}

static int queue(struct store *store, struct submission *submission,
                 const struct standing *standing, enum operation_kind kind, struct error *err)
{
    if (progress_queue(store, standing, kind, submission->arguments, &submission->operation, err) <
        0)
        return error_pass(err);
    return receipt_keep(store, &submission->receipt, &submission->operation.id, err);
}

static int admit(struct submission *submission, int flags, transaction_body body, struct error *err)
{
    struct control *control = submission->control;

    if (refuse_during_shutdown(control, err) < 0)
        return error_pass(err);
    pthread_rwlock_rdlock(&control->admission);
    int result = refuse_during_shutdown(control, err);
    if (result == 0)
        result = store_transact(control->store, TRANSACTION_DURABLE | flags, body, submission, err);
    pthread_rwlock_unlock(&control->admission);
    return result;
}

static int see_through(const struct submission *submission, int wait_ms,
                       struct operation_record *ret, struct error *err)
{
    struct control *control = submission->control;
    int64_t deadline = deadline_after(wait_ms);

    store_sync(control->store);
    lane_work(control, submission->operation.sandbox.text, deadline);
    return control_get_operation(control, submission->caller, submission->operation.id.text,
                                 deadline_left(deadline), ret, err);
}

static int check_capacity(struct store *store, const struct usage *capacity,
                          const struct sandbox_size *size, struct error *err)
{
    struct usage usage;

    if (store_get_usage(store, &usage, err) < 0)
        return error_pass(err);
    if (usage.sandboxes >= capacity->sandboxes)
        return error_refuse(err, EAGAIN, "no_capacity",
                            "no room for another sandbox: %lld are live; delete or suspend one, "
                            "or raise max-sandboxes",
                            (long long)usage.sandboxes);
    if (usage.memory_mib + size->memory_mib > capacity->memory_mib)
        return error_refuse(err, EAGAIN, "no_capacity",
                            "no room for %lld MiB of memory: %lld of %lld MiB are taken; ask for "
                            "less, delete or suspend a sandbox, or raise max-memory",
                            (long long)size->memory_mib, (long long)usage.memory_mib,
                            (long long)capacity->memory_mib);
    return 0;
}

static int write_create(struct store *store, void *context, struct error *err)
{
    struct submission *submission = context;
    const struct sandbox_record *sandbox = submission->sandbox;
    struct standing standing = {.id = sandbox->id};
    int repeat = recall_operation(store, submission, err);

    if (repeat != 0)
        return repeat;
    if (!submission->doomed.code &&
        check_capacity(store, &submission->control->capacity, &sandbox->effective, err) < 0)
        return error_pass(err);

    text_set(standing.project, sizeof(standing.project), sandbox->project);
    if (store_add_sandbox(store, sandbox, submission->rules, err) < 0 ||
        queue(store, submission, &standing, OPERATION_CREATE, err) < 0)
        return error_pass(err);
    if (!submission->doomed.code)
        return 0;

    struct job job = {submission->operation, .cleaned_up = true};
    job.operation.failure = submission->doomed;
    return progress_write_end(store, &job, err);
}

static int check_range(const char *name, int64_t value, int64_t min, int64_t max, struct error *err)
{
    if (value < min || value > max)
        return error_refuse(err, EINVAL, "bad_size", "%s must be from %lld to %lld, not %lld", name,
                            (long long)min, (long long)max, (long long)value);
    return 0;
}

static int resolve_size(const struct sandbox_size *asked, const struct sandbox_size *fallback,
                        struct sandbox_size *ret, struct error *err)
{
    ret->vcpus = asked->vcpus ? asked->vcpus : fallback->vcpus;
    ret->memory_mib = asked->memory_mib ? asked->memory_mib : fallback->memory_mib;
    ret->disk_mib = asked->disk_mib ? asked->disk_mib : fallback->disk_mib;
    if (check_range("vcpu", ret->vcpus, 1, SANDBOX_MAX_VCPUS, err) < 0 ||
        check_range("memory_mib", ret->memory_mib, SANDBOX_MIN_MEMORY_MIB, SANDBOX_MAX_MEMORY_MIB,
                    err) < 0)
        return error_pass(err);
    return check_range("disk_mib", ret->disk_mib, DISK_MIN_MIB, DISK_MAX_MIB, err);
}

static json_t *create_arguments(const struct sandbox_record *sandbox,
                                const struct sandbox_request *request, const json_t *template)
{
    const struct sandbox_size *size = &sandbox->effective;

    return json_pack("{s:s, s:s, s:s++, s:o, s:o, s:I, s:I, s:I}", "project", sandbox->project,
                     "hostname", uuid_short(sandbox->id.text), "template",
                     json_get_text(template, "name", ""), "@", sandbox->template_digest, "env",
                     request->env ? json_incref(request->env) : json_object(), "rules",
                     request->rules ? json_incref(request->rules) : json_array(), "vcpus",
                     (json_int_t)size->vcpus, "memory_mib", (json_int_t)size->memory_mib,
                     "disk_mib", (json_int_t)size->disk_mib);
}

static int submit_create(struct submission submission, const struct sandbox_request *request,
                         struct operation_record *ret, struct error *err)
{
    struct control *control = submission.control;
    auto_sandbox_record struct sandbox_record sandbox = {.requested = request->size};
    auto_json json_t *template = NULL;

    if (resolve_size(&request->size, &control->default_size, &sandbox.effective, err) < 0)
        return error_pass(err);
    if (control_find_template(control, submission.caller, request->template, &template, err) < 0) {
        if (!text_equal(err->reason, "template_release_not_found"))
            return error_pass(err);
        submission.doomed = *err;
    }

    sandbox.id = uuid_new();
    text_set(sandbox.project, sizeof(sandbox.project), submission.caller->project);
    sandbox.name = request->name ? text_copy(request->name) : NULL;
    sandbox.template = text_copy(request->template);
    sandbox.template_digest = text_copy(json_get_text(template, "digest", ""));
    sandbox.metadata = json_incref(request->metadata);
    sandbox.policy = json_incref(request->policy);
    sandbox.created_at_ms = clock_wall_ms();

    auto_json json_t *arguments = create_arguments(&sandbox, request, template);
    submission.sandbox = &sandbox;
    submission.rules = request->rules;
    submission.arguments = arguments;
    if (admit(&submission, 0, write_create, err) < 0)
        return error_pass(err);
    *ret = submission.operation;
    return 0;
}

int control_create(struct control *control, const struct caller *caller,
                   const struct sandbox_request *request, const struct idempotency *idempotency,
                   int wait_ms, struct operation_record *ret, struct error *err)
{
    struct submission submission = {control, caller, receipt_for(caller, idempotency)};
    /* A repeat is answered even if its template has gone since. */
    int repeat = recall_operation(control->store, &submission, err);

    if (repeat < 0 ||
        (!repeat && submit_create(submission, request, &submission.operation, err) < 0))
        return error_pass(err);
    return see_through(&submission, wait_ms, ret, err);
}

static int write_action(struct store *store, void *context, struct error *err)
{
    struct submission *submission = context;
    enum operation_kind kind = submission->action->kind;
    struct standing standing;
    struct backlog backlog;
    int repeat = recall_operation(store, submission, err);

    if (repeat != 0)
        return repeat;
    if (find_standing(store, submission->caller, submission->action->sandbox, &standing, err) < 0 ||
        store_get_backlog(store, standing.id.text, &backlog, err) < 0)
        return error_pass(err);

    bool deleting = standing.desired == SANDBOX_DELETED;
    if (deleting && kind != OPERATION_DELETE)
        return error_refuse(err, EBUSY, "wrong_state", "the sandbox is being deleted");
    if (backlog.count >= MAX_BACKLOG && (kind != OPERATION_DELETE || deleting))
        return error_refuse(err, EAGAIN, "too_many",
                            "the sandbox has %d operations waiting; try again when they are done",
                            MAX_BACKLOG);
    if (kind == OPERATION_DELETE) {
        standing.desired = SANDBOX_DELETED;
        if (standing_save(store, &standing, err) < 0)
            return error_pass(err);
    }
    return queue(store, submission, &standing, kind, err);
}

static json_t *action_arguments(const struct action_request *request)
{
    if (request->kind == OPERATION_KILL)
        return json_pack("{s:b}", "kill", true);
    return request->cold ? json_pack("{s:b}", "cold", true) : NULL;
}

int control_act(struct control *control, const struct caller *caller,
                const struct action_request *request, const struct idempotency *idempotency,
                int wait_ms, struct operation_record *ret, struct error *err)
{
    auto_json json_t *arguments = action_arguments(request);
    struct submission submission = {control, caller, receipt_for(caller, idempotency), arguments,
                                    .action = request};
    int flags = request->kind == OPERATION_DELETE ? TRANSACTION_ESSENTIAL : 0;

    if (admit(&submission, flags, write_action, err) < 0)
        return error_pass(err);
    return see_through(&submission, wait_ms, ret, err);
}

int queue_own_action(struct control *control, const struct caller *caller,
                     const struct action_request *request, struct operation_record *ret,
                     struct error *err)
{
    struct submission submission = {control, caller, .action = request};

    if (store_transact(control->store, TRANSACTION_DURABLE, write_action, &submission, err) < 0)
        return error_pass(err);
    return see_through(&submission, 0, ret, err);
}
