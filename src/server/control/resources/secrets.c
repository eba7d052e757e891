#include "server/control/resources/secrets.h"

#include "lib/policy/secrets.h"
#include "protocol/reasons.h"
#include "server/control/operations/admission.h"
#include "server/control/records/operation_log.h"
#include "server/store/secrets.h"

#define DELIVERY_TIMEOUT_MS 60000

struct change {
    struct secret_key key;
    const char *sealed; /* NULL to delete */
    const json_t *description;
    json_t *deliveries; /* {SANDBOX: OPERATION} */
};

static int refuse_missing(const char *name, struct error *err)
{
    return error_refuse(err, ENOENT, REASON_SECRET_NOT_FOUND,
                        "there is no secret %s; `berth secret set` makes it", name);
}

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
    auto_json json_t *others = json_object();

    if (!change->sealed) {
        int removed = store_remove_secret(store, key, err);
        return removed ? removed : refuse_missing(key->name, err);
    }
    if (store_read_secrets(store, &(struct secret_key){key->project, key->sandbox}, others, err) <
        0)
        return error_pass(err);
    if (!json_object_get(others, key->name) && json_object_size(others) >= limit)
        return error_refuse(err, EDQUOT, REASON_OVER_QUOTA,
                            "there are %zu secrets here, the most that there can be; delete one",
                            limit);
    return store_put_secret(store, key, change->sealed, change->description, err);
}

/* An update with no changes hands the node the sandbox's secrets as they then are. */
static int write_change(struct store *store, void *context, struct error *err)
{
    const struct admission *admission = context;
    struct change *change = admission->context;
    const struct secret_key *key = &change->key;
    auto_json json_t *arguments = json_pack("{ss}", "cause", "secrets");
    auto_json json_t *users = *key->sandbox ? json_pack("[s]", key->sandbox) : NULL;

    json_object_clear(change->deliveries);
    if (check_owner(store, admission->caller, key->sandbox, err) < 0 ||
        write_secret(store, change, err) < 0 ||
        (!users && store_list_mentioning(store, key->project, key->name, &users, err) < 0))
        return error_pass(err);
    for (size_t i = 0; i < json_array_size(users); i++) {
        struct operation_record operation;
        struct sandbox_status status;

        if (find_sandbox_status(store, admission->caller,
                                json_string_value(json_array_get(users, i)), &status, err) < 0)
            return error_pass(err);
        if (status.desired == SANDBOX_DELETED)
            continue;
        if (operation_log_add(store, &status, OPERATION_UPDATE, arguments, &operation, err) < 0)
            return error_pass(err);
        json_object_set_new(change->deliveries, status.id.text, json_string(operation.id.text));
    }
    return 0;
}

static int deliver(struct control *control, const struct caller *caller, json_t *deliveries,
                   struct error *err)
{
    int64_t deadline = deadline_after(DELIVERY_TIMEOUT_MS);
    const char *sandbox;
    json_t *id;

    store_sync(control->store);
    json_object_foreach (deliveries, sandbox, id)
        runner_work(control, sandbox, deadline_after(0));
    json_object_foreach (deliveries, sandbox, id) {
        struct operation_record operation;

        if (control_get_operation(control, caller, json_string_value(id), deadline_left(deadline),
                                  &operation, err) < 0)
            return error_pass(err);
        /* These two mean that it has failed or gone, and has no VM. */
        bool is_moot = error_is(&operation.failure, REASON_WRONG_STATE) ||
                       error_is(&operation.failure, REASON_CANCELED);
        if (!operation_has_ended(&operation) || (operation.failure.code && !is_moot))
            return error_refuse(err, EBUSY, REASON_WRONG_STATE,
                                "the change is stored, but sandbox %s has not confirmed it (%s); "
                                "stop it to be sure",
                                uuid_short(sandbox),
                                operation.failure.code ? operation.failure.text : "it is busy");
    }
    return 0;
}

static int submit_change(struct control *control, const struct caller *caller, struct change change,
                         struct error *err)
{
    auto_json json_t *deliveries = change.deliveries = json_object();
    struct admission admission = {control, caller, .context = &change};

    if (admission_commit(&admission, change.sealed ? 0 : TRANSACTION_ESSENTIAL, write_change, err) <
        0)
        return error_pass(err);
    return deliver(control, caller, deliveries, err);
}

int control_seal(struct control *control, const struct caller *caller, const json_t *secret,
                 json_t **ret, struct error *err)
{
    auto_json json_t *arguments =
        json_pack("{ss sO}", "project", caller->project, "secret", secret);
    struct error fault;

    if (secret_check(secret, &fault) < 0)
        return error_refuse(err, EINVAL, REASON_BAD_VALUE, "%s", fault.text);
    return node_client_call(control, "secret.seal", arguments, ret, err);
}

int control_put_secret(struct control *control, const struct caller *caller, const char *sandbox,
                       const json_t *secret, json_t **ret_description, struct error *err)
{
    struct secret_key key = {caller->project, sandbox, json_get_text(secret, "name", "")};
    auto_json json_t *whole = json_copy((json_t *)secret);
    auto_json json_t *earlier = json_object();
    auto_json json_t *answer = NULL;

    if (!json_object_get(secret, "hosts") &&
        store_read_secrets(control->store, &key, earlier, err) < 0)
        return error_pass(err);
    (void)json_object_update_missing(
        whole, json_object_get(json_object_get(earlier, key.name), "description"));
    if (control_seal(control, caller, whole, &answer, err) < 0)
        return error_pass(err);
    json_object_update_new(whole, json_pack("{ss sI}", "kind",
                                            json_object_get(secret, "aws") ? "aws" : "value",
                                            "updated_at_ms", (json_int_t)clock_wall_ms()));
    (void)json_object_del(whole, "value");
    (void)json_object_del(whole, "aws");
    if (submit_change(control, caller,
                      (struct change){key, json_get_text(answer, "sealed", ""), whole}, err) < 0)
        return error_pass(err);
    *ret_description = take_pointer(whole);
    return 0;
}

int control_delete_secret(struct control *control, const struct caller *caller, const char *sandbox,
                          const char *name, struct error *err)
{
    return submit_change(control, caller, (struct change){{caller->project, sandbox, name}}, err);
}

int control_list_secrets(struct control *control, const struct caller *caller, const char *sandbox,
                         json_t **ret, struct error *err)
{
    auto_json json_t *stored = json_object();
    const char *name;
    json_t *secret;

    if (check_owner(control->store, caller, sandbox, err) < 0 ||
        store_read_secrets(control->store, &(struct secret_key){caller->project, sandbox}, stored,
                           err) < 0)
        return error_pass(err);
    *ret = json_array();
    json_object_foreach (stored, name, secret)
        json_array_append(*ret, json_object_get(secret, "description"));
    return 0;
}

int secrets_require(struct store *store, const char *project, const json_t *names,
                    struct error *err)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        struct secret_key key = {project, "", json_string_value(json_array_get(names, i))};
        auto_json json_t *found = json_object();
        int count = store_read_secrets(store, &key, found, err);

        if (count <= 0)
            return count < 0 ? count : refuse_missing(key.name, err);
    }
    return 0;
}

/* A secret that has been deleted is left out. */
static int add_named(struct store *store, const char *project, const char *name, json_t *secrets,
                     struct error *err)
{
    return !name || json_object_get(secrets, name)
               ? 0
               : store_read_secrets(store, &(struct secret_key){project, "", name}, secrets, err);
}

static int add_for_rule(struct store *store, const char *project, const json_t *rule,
                        json_t *secrets, struct error *err)
{
    const json_t *own = json_object_get(rule, "sealed"), *uses = json_object_get(own, "uses");
    const char *name = json_get_text(rule, "secret", NULL);

    if (!own)
        return add_named(store, project, name, secrets, err);
    for (size_t i = 0; i < json_array_size(uses); i++) {
        if (add_named(store, project, json_string_value(json_array_get(uses, i)), secrets, err) < 0)
            return error_pass(err);
    }
    if (!json_object_get(secrets, name))
        json_object_set_new(secrets, name,
                            json_pack("{ss ss sb}", "name", name, "sealed",
                                      json_get_text(own, "sealed", ""), "quotes", true));
    return 0;
}

/* secrets holds the sandbox's own already. */
static int gather(struct store *store, const char *project, const json_t *settings,
                  const json_t *new_rules, json_t *secrets, json_t **ret, struct error *err)
{
    const char *name;
    json_t *item;
    size_t i;

    json_array_foreach (json_object_get(settings, "secrets"), i, item) {
        if (add_named(store, project, json_string_value(item), secrets, err) < 0)
            return error_pass(err);
    }
    json_object_foreach (secrets, name, item)
        json_object_set_new(item, "attached", json_true());

    const json_t *rules = new_rules ? new_rules : json_object_get(settings, "rules");
    json_array_foreach (rules, i, item) {
        if (add_for_rule(store, project, item, secrets, err) < 0)
            return error_pass(err);
    }
    *ret = json_array();
    json_object_foreach (secrets, name, item) {
        (void)json_object_del(item, "description");
        json_array_append(*ret, item);
    }
    return 0;
}

int secrets_for_node(struct store *store, const struct operation_record *operation,
                     const json_t *new_rules, json_t **ret, struct error *err)
{
    struct secret_key own = {operation->project, operation->sandbox.text};
    auto_json json_t *settings = NULL;
    auto_json json_t *secrets = json_object();
    const char *name;
    json_t *item;

    if (store_get_inherited(store, operation->sandbox.text, &settings, err) < 0 ||
        store_read_secrets(store, &own, secrets, err) < 0)
        return error_pass(err);
    json_object_foreach (secrets, name, item)
        json_object_set_new(item, "own", json_true());
    return gather(store, operation->project, settings, new_rules, secrets, ret, err);
}

int secrets_for_build(struct store *store, const char *project, const json_t *settings,
                      json_t **ret, struct error *err)
{
    auto_json json_t *secrets = json_object();

    if (secrets_require(store, project, json_object_get(settings, "secrets"), err) < 0 ||
        references_bind(store, project, json_object_get(settings, "rules"), err) < 0)
        return error_pass(err);
    return gather(store, project, settings, NULL, secrets, ret, err);
}

int control_network_log(struct control *control, const struct caller *caller, const char *sandbox,
                        int64_t after, size_t limit, json_t **ret, struct error *err)
{
    auto_json json_t *arguments = json_pack("{ss sI sI}", "sandbox", sandbox, "after",
                                            (json_int_t)after, "limit", (json_int_t)limit);
    auto_json json_t *answer = NULL;

    if (check_owner(control->store, caller, sandbox, err) < 0 ||
        node_client_call(control, "network.log", arguments, &answer, err) < 0)
        return error_pass(err);
    *ret = json_incref(json_object_get(answer, "entries"));
    return 0;
}
