/* Credential references: the ids by which a policy's credential rules name secrets. */
#include "protocol/reasons.h"
#include "server/control/operations/admission.h"
#include "server/control/resources/secrets.h"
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
    auto_json json_t *names = json_pack("[s]", reference->secret);
    auto_json json_t *earlier = NULL;

    if (store_find_reference(store, reference->project, NULL, reference->request, &earlier, err) <
        0)
        return error_pass(err);
    if (!earlier)
        return secrets_require(store, reference->project, names, err) < 0
                   ? error_pass(err)
                   : store_add_reference(store, reference->project, reference->id.text,
                                         reference->request, reference->secret, err);
    if (!text_equal(json_get_text(earlier, "secret", ""), reference->secret) ||
        !uuid_parse(json_get_text(earlier, "id", NULL), &reference->id))
        return error_refuse(err, EEXIST, REASON_IDEMPOTENCY_CONFLICT,
                            "this request_id was used for another secret; send a new one");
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
    auto_json json_t *users = NULL;

    if (store_list_mentioning(store, reference->project, reference->id.text, &users, err) < 0)
        return error_pass(err);
    if (json_array_size(users))
        return error_refuse(err, EBUSY, REASON_REFERENCE_IN_USE,
                            "the policy of sandbox %s uses this reference; change that first",
                            uuid_short(json_string_value(json_array_get(users, 0))));

    int removed = store_remove_reference(store, reference->project, reference->id.text, err);
    return removed ? removed
                   : error_refuse(err, ENOENT, REASON_SECRET_NOT_FOUND,
                                  "there is no such credential reference");
}

int control_delete_reference(struct control *control, const struct caller *caller, const char *id,
                             struct error *err)
{
    struct reference reference = {caller->project};

    text_set(reference.id.text, sizeof(reference.id.text), id);
    if (store_transact(control->store, TRANSACTION_DURABLE | TRANSACTION_ESSENTIAL, erase_reference,
                       &reference, err) < 0)
        return error_pass(err);
    store_sync(control->store);
    return 0;
}

int references_bind(struct store *store, const char *project, json_t *rules, struct error *err)
{
    json_t *rule;
    size_t i;

    json_array_foreach (rules, i, rule) {
        const char *id = json_get_text(rule, "reference", NULL);
        auto_json json_t *reference = NULL;

        if (id && store_find_reference(store, project, id, NULL, &reference, err) < 0)
            return error_pass(err);
        if (id && !reference)
            return error_refuse(
                err, EINVAL, REASON_BAD_VALUE,
                "network_policy names the credential reference %s, which does not exist", id);
        (void)json_object_set(rule, "secret", json_object_get(reference, "secret"));
    }
    return 0;
}
