#include "lib/policy/untyped.h"

#include "lib/policy/guard.h"
#include "lib/policy/policy.h"
#include "lib/policy/secret_places.h"
#include "protocol/codec/schema.h"

#define SCRATCH auto_arena struct arena arena = {0}
#define READ(type, name, json)                                                                     \
    struct type name = {0};                                                                        \
    (void)message_from_json(json, &arena, type##_target(&name), &(struct error){0})

int port_from_json(const json_t *value)
{
    json_int_t port = json_integer_value(value);

    return port > 0 && port <= UINT16_MAX ? (int)port : 0;
}

const char *unknown_field(const json_t *object, const char *const known[])
{
    const char *key;
    json_t *value;

    json_object_foreach ((json_t *)object, key, value) {
        size_t i = 0;
        while (known[i] && !text_equal(known[i], key))
            i++;
        if (!known[i])
            return key;
    }
    return NULL;
}

int policy_compile(const json_t *network_policy, json_t **ret_rules, struct error *err)
{
    SCRATCH;
    READ(network_policy, policy, network_policy);
    struct rule_list rules = {0};

    if (policy_compile_typed(network_policy && !json_is_null(network_policy) ? &policy : NULL,
                             &arena, &rules, err) < 0)
        return error_pass(err);
    *ret_rules = message_to_json(rule_list_message(&rules));
    return 0;
}

int policy_parse_destination(const char *text, json_t **ret, struct error *err)
{
    SCRATCH;
    struct policy_destination destination = {0};

    if (policy_parse_destination_typed(text, &arena, &destination, err) < 0)
        return error_pass(err);
    *ret = message_to_json(policy_destination_message(&destination));
    return 0;
}

int policy_amend(json_t *network_policy, const char *action, json_t *destination, struct error *err)
{
    SCRATCH;
    READ(network_policy, policy, network_policy);
    READ(policy_destination, added, destination);

    policy_amend_typed(&policy, text_equal(action, "deny") ? RULE_DENY : RULE_ALLOW, &added,
                       &arena);
    return json_object_update_new(network_policy, message_to_json(network_policy_message(&policy)));
}

int policy_add_resolve(json_t *resolve, const char *text, struct error *err)
{
    SCRATCH;
    struct text_map added = {0};

    if (policy_add_resolve_typed(&arena, &added, text, err) < 0)
        return error_pass(err);
    return json_object_update_new(resolve, message_to_json(text_map_message(&added)));
}

int policy_add_open_range(json_t *open_ranges, const char *text, struct error *err)
{
    SCRATCH;
    struct text_list added = {0};

    if (policy_add_open_range_typed(&arena, &added, text, err) < 0)
        return error_pass(err);
    return json_array_append_new(open_ranges, json_string(added.items[0]));
}

int secret_check(const json_t *secret, struct error *err)
{
    SCRATCH;
    READ(secret_input, input, secret);

    input.spec.description.name = json_get_text(secret, "name", "");
    return secret_check_typed(&input.spec, err);
}

void secret_add_variables(json_t *env, const char *name, bool is_key_pair)
{
    SCRATCH;
    READ(text_map, variables, env);

    secret_add_variables_typed(&arena, &variables, name, is_key_pair);
    json_object_update_new(env, message_to_json(text_map_message(&variables)));
}

void secrets_list_usual_headers(json_t *secrets, const json_t *rules)
{
    SCRATCH;
    READ(rule_list, list, rules);

    for (size_t i = 0; i < json_array_size(secrets); i++) {
        READ(unsealed_secret, secret, json_array_get(secrets, i));

        secrets_list_usual_headers_typed(&(struct unsealed_secret_list){&secret, 1}, list, &arena);
        json_array_set_new(secrets, i, message_to_json(unsealed_secret_message(&secret)));
    }
}

int access_load(const json_t *policy, struct access *ret, struct error *err)
{
    SCRATCH;
    struct sandbox_policy decoded = {0};

    if (policy && message_from_json(policy, &arena, sandbox_policy_target(&decoded), err) < 0)
        return error_pass(err);
    return access_load_typed(&decoded, ret, err);
}

bool guard_resolve(const json_t *settings, const char *name, struct address *ret)
{
    SCRATCH;
    READ(operator_settings, decoded, settings);

    return guard_resolve_typed(&decoded, name, ret);
}

bool guard_is_opened(const json_t *ranges, const struct address *address, bool is_own)
{
    SCRATCH;
    READ(text_list, decoded, ranges);

    return guard_is_opened_typed(decoded, address, is_own);
}

int guard_check(const struct access *access, const json_t *settings, struct target target,
                bool is_own, struct error *err)
{
    SCRATCH;
    READ(operator_settings, decoded, settings);

    return guard_check_typed(access, &decoded, target, is_own, err);
}
