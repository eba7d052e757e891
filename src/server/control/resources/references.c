/* Credential references: the ids by which a policy's credential rules name secrets. */
#include "server/control/resources/secrets.h"

#include "server/control/core/state.h"
#include "server/control/records/sealed_secrets.h"
#include "server/store/secrets.h"

struct reference {
    const char *project;
    const char *request;
    const char *secret;
    struct uuid id;
};

static int write_reference(struct store *store, void *context, struct error *err)
{
    struct reference *reference = context;
    auto_arena struct arena arena = {0};
    struct credential_reference earlier = {0};
    int found = store_find_reference(store, reference->project, NULL, reference->request, &arena,
                                     &earlier, err);

    if (found < 0)
        return found;
    if (!found)
        return secrets_require(store, reference->project, TEXT_LIST(reference->secret), err) < 0
                   ? error_pass(err)
                   : store_add_reference(store, reference->project, reference->id.text,
                                         reference->request, reference->secret, err);
    if (!text_equal(earlier.secret, reference->secret))
        return error_refuse(err, EEXIST, REASON_IDEMPOTENCY_CONFLICT,
                            "this request_id was used for another secret; send a new one");
    reference->id = earlier.id;
    return 0;
}

int control_add_reference(struct control *control, const struct caller *caller, const char *request,
                          const char *secret, struct uuid *ret, struct error *err)
{
    struct reference reference = {caller->project, request, secret, uuid_new()};

    if (store_transact(control->store, TRANSACTION_DURABLE, write_reference, &reference, err) < 0)
        return error_pass(err);
    store_sync(control->store);
    *ret = reference.id;
    return 0;
}

static int erase_reference(struct store *store, void *context, struct error *err)
{
    const struct reference *reference = context;
    auto_arena struct arena arena = {0};
    struct uuid_list users = {0};

    if (store_list_mentioning(store, reference->project, reference->id.text, &arena, &users, err) <
        0)
        return error_pass(err);
    if (users.count)
        return error_refuse(err, EBUSY, REASON_REFERENCE_IN_USE,
                            "the policy of sandbox %s uses this reference; change that first",
                            uuid_short(users.items[0].text));

    int removed = store_remove_reference(store, reference->project, reference->id.text, err);
    return removed ? removed
                   : error_refuse(err, ENOENT, REASON_SECRET_NOT_FOUND,
                                  "there is no such credential reference");
}

int control_delete_reference(struct control *control, const struct caller *caller, const char *id,
                             struct error *err)
{
    struct reference reference = {caller->project, .id = id_of_text(id)};

    return commit_durably(control, erase_reference, &reference, err) < 0 ? error_pass(err) : 0;
}
