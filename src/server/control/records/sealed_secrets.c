#include "server/control/records/sealed_secrets.h"

#include "protocol/reasons.h"
#include "server/store/secrets.h"
#include "server/store/settings.h"

int no_such_secret(const char *name, struct error *err)
{
    return error_refuse(err, ENOENT, REASON_SECRET_NOT_FOUND,
                        "there is no secret %s; `berth secret set` makes it", name);
}

int secrets_require(struct store *store, const char *project, struct text_list names,
                    struct error *err)
{
    auto_arena struct arena arena = {0};

    FOR_EACH (name, names) {
        int found = store_get_secret(store, &(struct secret_key){project, "", *name}, &arena,
                                     &(struct stored_secret){0}, err);

        if (found <= 0)
            return found < 0 ? found : no_such_secret(*name, err);
    }
    return 0;
}

int references_bind(struct store *store, const char *project, struct rule_list *rules,
                    struct arena *arena, struct error *err)
{
    struct rule_list bound = {0};

    FOR_EACH (given, *rules) {
        struct stored_rule *rule = LIST_ADD(arena, &bound, *given);
        struct credential_reference reference = {0};

        if (!rule->reference)
            continue;

        int found =
            store_find_reference(store, project, rule->reference, NULL, arena, &reference, err);
        if (found < 0)
            return found;
        if (!found)
            return error_refuse(
                err, EINVAL, REASON_BAD_VALUE,
                "network_policy names the credential reference %s, which does not exist",
                rule->reference);
        rule->secret = reference.secret;
    }
    if (bound.count)
        *rules = bound;
    return 0;
}

struct gathering {
    struct store *store;
    const char *project;
    struct arena *arena;
    struct sealed_secret_list *secrets;
};

static struct gathering gathering_begin(struct store *store, const char *project,
                                        struct arena *arena, struct sealed_secret_list *into)
{
    *into = (struct sealed_secret_list){arena_alloc(arena, 0)};
    return (struct gathering){store, project, arena, into};
}

static bool has_secret(const struct gathering *gathering, const char *name)
{
    FOR_EACH (secret, *gathering->secrets) {
        if (text_equal(secret->name, name))
            return true;
    }
    return false;
}

/* Adds a secret of the project, unless it has been deleted or the list has one of that name. */
static int add_named(const struct gathering *gathering, const char *name, bool attached,
                     struct error *err)
{
    struct stored_secret stored = {0};

    if (!name || has_secret(gathering, name))
        return 0;

    int found =
        store_get_secret(gathering->store, &(struct secret_key){gathering->project, "", name},
                         gathering->arena, &stored, err);
    if (found > 0)
        LIST_ADD(gathering->arena, gathering->secrets,
                 {stored.name, stored.sealed, .attached = attached});
    return found;
}

static int add_for_rule(const struct gathering *gathering, const struct stored_rule *rule,
                        struct error *err)
{
    if (!rule->sealed)
        return add_named(gathering, rule->secret, false, err);
    FOR_EACH (quoted, rule->sealed->uses) {
        if (add_named(gathering, *quoted, false, err) < 0)
            return error_pass(err);
    }
    if (rule->secret && !has_secret(gathering, rule->secret))
        LIST_ADD(gathering->arena, gathering->secrets,
                 {rule->secret, rule->sealed->sealed, .quotes = true});
    return 0;
}

static int add_for_settings(const struct gathering *gathering, struct text_list names,
                            struct rule_list rules, struct error *err)
{
    FOR_EACH (name, names) {
        if (add_named(gathering, *name, true, err) < 0)
            return error_pass(err);
    }
    FOR_EACH (rule, rules) {
        if (add_for_rule(gathering, rule, err) < 0)
            return error_pass(err);
    }
    return 0;
}

int secrets_for_sandbox(struct store *store, const char *project, const char *sandbox,
                        struct rule_list new_rules, struct arena *arena,
                        struct sealed_secret_list *ret, struct error *err)
{
    struct gathering gathering = gathering_begin(store, project, arena, ret);
    struct inherited_settings inherited = {0};
    struct stored_secret_list own = {0};

    if (store_get_inherited(store, sandbox, arena, &inherited, err) < 0 ||
        store_list_secrets(store, project, sandbox, arena, &own, err) < 0)
        return error_pass(err);
    FOR_EACH (secret, own)
        LIST_ADD(arena, ret, {secret->name, secret->sealed, .own = true, .attached = true});
    return add_for_settings(&gathering, inherited.settings.secrets,
                            new_rules.items ? new_rules : inherited.rules, err);
}

int secrets_for_build(struct store *store, const char *project, struct text_list names,
                      struct rule_list rules, struct arena *arena, struct sealed_secret_list *ret,
                      struct error *err)
{
    struct gathering gathering = gathering_begin(store, project, arena, ret);

    return add_for_settings(&gathering, names, rules, err);
}
