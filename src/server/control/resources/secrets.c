#include "server/control/resources/secrets.h"

#include "lib/policy/secrets.h"
#include "server/control/operations/admission.h"
#include "server/control/operations/await.h"
#include "server/control/operations/routing.h"
#include "server/control/operations/runner.h"
#include "server/control/records/lookup.h"
#include "server/control/records/operation_log.h"
#include "server/control/records/sealed_secrets.h"
#include "server/store/secrets.h"

#define DELIVERY_TIMEOUT_MS 60000

struct delivery {
    struct uuid sandbox, operation;
};

struct change {
    struct secret_key key;
    const char *sealed; /* NULL to delete */
    const struct secret_description *description;
    /* The updates that bring the change to the sandboxes. */
    struct {
        LIST_MEMBERS(struct delivery);
    } deliveries;
    struct arena *arena;
};

static int check_owner(struct store *store, const struct caller *caller, const char *sandbox,
                       struct error *err)
{
    struct sandbox_status status;

    return *sandbox ? find_sandbox_status(store, caller, sandbox, &status, err) : 0;
}

static int write_secret(struct store *store, const struct change *change, struct error *err)
{
    const struct secret_key *key = &change->key;
    size_t limit = *key->sandbox ? SECRET_COUNT_LIMIT : PROJECT_MAX_SECRETS;
    struct stored_secret_list present = {0};
    bool replaces = false;

    if (!change->sealed) {
        int removed = store_remove_secret(store, key, err);
        return removed ? removed : no_such_secret(key->name, err);
    }
    if (store_list_secrets(store, key->project, key->sandbox, change->arena, &present, err) < 0)
        return error_pass(err);
    FOR_EACH (secret, present)
        replaces |= text_equal(secret->name, key->name);
    if (!replaces && present.count >= limit)
        return error_refuse(err, EDQUOT, REASON_OVER_QUOTA,
                            "there are %zu secrets here, the most that there can be; delete one",
                            limit);
    return store_put_secret(store, key, change->sealed, change->description, err);
}

/* Each sandbox that may have the secret gets an update with no changes, which hands its node the
 * sandbox's secrets as they are by then. */
static int write_change(struct store *store, void *context, struct error *err)
{
    const struct admission *admission = context;
    struct change *change = admission->context;
    const struct secret_key *key = &change->key;
    struct operation_arguments arguments = arguments_with_cause("secrets");
    struct uuid_list users = {0};

    change->deliveries.count = 0;
    if (*key->sandbox)
        LIST_ADD(change->arena, &users, id_of_text(key->sandbox));
    if (check_owner(store, admission->caller, key->sandbox, err) < 0 ||
        write_secret(store, change, err) < 0 ||
        (!*key->sandbox &&
         store_list_mentioning(store, key->project, key->name, change->arena, &users, err) < 0))
        return error_pass(err);
    FOR_EACH (user, users) {
        struct operation_record operation;
        struct sandbox_status status;

        if (find_sandbox_status(store, admission->caller, user->text, &status, err) < 0)
            return error_pass(err);
        if (status.desired == SANDBOX_DELETED)
            continue;
        if (operation_log_add(store, &status, OPERATION_UPDATE, &arguments, &operation, err) < 0)
            return error_pass(err);
        LIST_ADD(change->arena, &change->deliveries, {status.id, operation.id});
    }
    return 0;
}

static int deliver(struct control *control, const struct caller *caller,
                   const struct change *change, struct error *err)
{
    int64_t deadline = deadline_after(DELIVERY_TIMEOUT_MS);

    store_sync(control->store);
    FOR_EACH (delivery, change->deliveries)
        runner_work(control, delivery->sandbox.text, deadline_after(0));
    FOR_EACH (delivery, change->deliveries) {
        struct operation_record operation;

        if (control_get_operation(control, caller, delivery->operation.text,
                                  deadline_left(deadline), &operation, err) < 0)
            return error_pass(err);
        /* These two reasons mean that the sandbox has failed or gone, and so has no VM. */
        bool is_moot = error_is(&operation.failure, REASON_WRONG_STATE) ||
                       error_is(&operation.failure, REASON_CANCELED);
        if (!operation_has_ended(&operation) || (operation.failure.code && !is_moot))
            return error_refuse(err, EBUSY, REASON_WRONG_STATE,
                                "the change is stored, but sandbox %s has not confirmed it (%s); "
                                "stop it to be sure",
                                uuid_short(delivery->sandbox.text),
                                operation.failure.code ? operation.failure.text : "it is busy");
    }
    return 0;
}

static int apply_change(struct control *control, const struct caller *caller, struct change change,
                        struct error *err)
{
    auto_arena struct arena arena = {0};
    struct admission admission = {control, caller, .context = &change};

    change.arena = &arena;
    if (admission_commit(&admission, change.sealed ? 0 : TRANSACTION_ESSENTIAL, write_change, err) <
        0)
        return error_pass(err);
    return deliver(control, caller, &change, err);
}

int control_seal(struct control *control, const struct caller *caller,
                 const struct secret_spec *secret, struct arena *arena, const char **ret_sealed,
                 struct error *err)
{
    struct secret_seal_request request = {caller->project, *secret};
    struct secret_seal_reply reply = {0};
    struct error fault;

    if (secret_check(secret, &fault) < 0)
        return error_refuse(err, EINVAL, REASON_BAD_VALUE, "%s", fault.text);
    if (call_for_project(control, caller->project, rpc_secret_seal(&request, arena, &reply),
                         QUICK_CALL_TIMEOUT_MS, err) < 0)
        return error_pass(err);
    *ret_sealed = reply.sealed;
    return 0;
}

int control_put_secret(struct control *control, const struct caller *caller, const char *sandbox,
                       const struct secret_spec *secret, struct arena *arena,
                       struct secret_description *ret, struct error *err)
{
    struct secret_spec whole = *secret;
    struct change change = {{caller->project, sandbox, secret->description.name},
                            .description = &whole.description};
    struct stored_secret earlier = {0};
    int found = secret->description.hosts.items
                    ? 0
                    : store_get_secret(control->store, &change.key, arena, &earlier, err);

    if (found > 0)
        secret_inherit(&whole.description, &earlier.description);
    if (found < 0 || control_seal(control, caller, &whole, arena, &change.sealed, err) < 0)
        return error_pass(err);
    whole.description.kind = secret->aws ? "aws" : "value";
    whole.description.updated_at_ms = clock_wall_ms();
    if (apply_change(control, caller, change, err) < 0)
        return error_pass(err);
    *ret = whole.description;
    return 0;
}

int control_delete_secret(struct control *control, const struct caller *caller, const char *sandbox,
                          const char *name, struct error *err)
{
    return apply_change(control, caller, (struct change){{caller->project, sandbox, name}}, err);
}

int control_list_secrets(struct control *control, const struct caller *caller, const char *sandbox,
                         struct arena *arena, struct secret_description_list *ret,
                         struct error *err)
{
    struct stored_secret_list stored = {0};

    if (check_owner(control->store, caller, sandbox, err) < 0 ||
        store_list_secrets(control->store, caller->project, sandbox, arena, &stored, err) < 0)
        return error_pass(err);
    *ret = (struct secret_description_list){0};
    FOR_EACH (secret, stored)
        LIST_ADD(arena, ret, secret->description);
    return 0;
}

int control_network_log(struct control *control, const struct caller *caller, const char *sandbox,
                        int64_t after, size_t limit, struct arena *arena,
                        struct network_entry_list *ret, struct error *err)
{
    struct network_log_request request = {after, (int64_t)limit};
    struct network_log_page page = {0};

    if (check_owner(control->store, caller, sandbox, err) < 0 ||
        call_about_sandbox(control, sandbox, rpc_network_log(&request, arena, &page),
                           QUICK_CALL_TIMEOUT_MS, err) < 0)
        return error_pass(err);
    *ret = page.entries;
    return 0;
}
