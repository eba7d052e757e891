#include "lib/policy/credential_rules.h"

#include <ctype.h>

#include "lib/policy/destination.h"
#include "lib/policy/secret_places.h"

#define RULE_ID_LIMIT 128
#define HTTPS_PORT 443

/* Gives what the injects of all the rule's bindings share. */
static int read_rule(const struct credential_rule *rule, const char *path, struct arena *arena,
                     struct stored_rule *ret, struct error *err)
{
    const char *wildcard = rule->destination.wildcard_host, *prefix = rule->destination.path_prefix;
    bool is_wild = wildcard && text_starts_with(wildcard, "*.");
    const char *name = is_wild ? wildcard + 2 : rule->destination.exact_host;
    int64_t port = rule->destination.port;
    auto_free char *inner = text_format("%s.destination", path);
    char host[NAME_SIZE];
    uint32_t methods;

    if (refuse_fault(path, rule->fault, err) < 0 ||
        refuse_fault(inner, rule->destination.fault, err) < 0)
        return error_pass(err);
    if (!rule->rule_id || !*rule->rule_id || strlen(rule->rule_id) > RULE_ID_LIMIT)
        return error_say(err, EINVAL, "%s.rule_id must be 1 to %d bytes long", path, RULE_ID_LIMIT);
    if (!name || !name_parse(bytes_of_text(name), host))
        return error_say(err, EINVAL, "%s.exact_host must be a host name", inner);
    if (port && !is_port(port))
        return error_say(err, EINVAL, "%s.port must be a whole number from 1 to 65535", inner);
    if (prefix && !path_is_pattern(prefix))
        return error_say(err, EINVAL, "%s.path_prefix must be whole segments such as /v1", inner);
    if (!methods_from_list(rule->methods, &methods) || !methods)
        return error_say(err, EINVAL, "%s.supported_http_methods must list methods such as GET",
                         path);
    *ret = (struct stored_rule){.action = RULE_INJECT,
                                .to = arena_format(arena, "%s%s", is_wild ? "*." : "", host),
                                .methods = methods_to_list(methods, arena),
                                .path = arena_text(arena, prefix),
                                .label = arena_text(arena, rule->rule_id),
                                .port = port ? (int)port : HTTPS_PORT};
    return 0;
}

/* Sets where the header's value comes from. False if the binding has no valid source. */
static bool read_source(const struct header_binding *binding, struct arena *arena,
                        struct stored_rule *rule)
{
    struct uuid reference;

    if (uuid_parse(binding->credential_reference_id, &reference)) {
        rule->reference = arena_text(arena, reference.text);
        return true;
    }
    if (binding->sealed && secret_is_name(binding->sealed->name)) {
        struct rule_secret *sealed = ARENA_NEW(arena, struct rule_secret);

        *sealed = rule_secret_clone(binding->sealed, arena);
        rule->sealed = sealed;
        rule->secret = sealed->name;
        return true;
    }
    for (const char *at = binding->value; at && *at; at++) {
        if (!isprint((unsigned char)*at))
            return false;
    }
    rule->value = arena_text(arena, binding->value);
    return rule->value && strlen(rule->value) < SECRET_VALUE_MIN;
}

static int read_binding(const struct header_binding *binding, const char *path, struct arena *arena,
                        struct stored_rule *rule, struct error *err)
{
    char *header = arena_text(arena, binding->header_name);

    if (refuse_fault(path, binding->fault, err) < 0)
        return error_pass(err);
    if (!header || !is_credential_header(header))
        return error_say(
            err, EINVAL,
            "%s.header_name must name a header that neither frames nor routes a request", path);
    for (char *at = header; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    rule->header = header;
    if (!read_source(binding, arena, rule))
        return error_say(err, EINVAL, "%s.credential_reference_id must be a UUID", path);
    return 0;
}

int credential_rules_compile(const struct network_policy *policy, struct arena *arena,
                             struct rule_list *stored, struct error *err)
{
    struct credential_rule_list rules = policy->credential_rules;
    bool is_on = text_equal(policy->tls_interception, "on");
    size_t bindings_left = POLICY_BINDING_LIMIT;

    if (policy->tls_interception && !is_on && !text_equal(policy->tls_interception, "off"))
        return error_say(err, EINVAL, "network_policy.tls_interception must be \"on\" or \"off\"");
    if (rules.is_faulty || (rules.count && !is_on))
        return error_say(err, EINVAL,
                         "network_policy.network_credential_rules must be a list, and needs "
                         "tls_interception \"on\"");
    for (size_t i = 0; i < rules.count; i++) {
        auto_free char *path = text_format("network_policy.network_credential_rules[%zu]", i);
        struct header_binding_list bindings = rules.items[i].bindings;
        struct stored_rule shared = {0};

        if (read_rule(&rules.items[i], path, arena, &shared, err) < 0)
            return error_pass(err);
        if (!bindings.count || bindings.count > bindings_left)
            return error_say(
                err, EINVAL,
                "%s.credential_header_bindings must list a header, and all rules at most %d", path,
                POLICY_BINDING_LIMIT);
        bindings_left -= bindings.count;
        for (size_t j = 0; j < bindings.count; j++) {
            auto_free char *inner = text_format("%s.credential_header_bindings[%zu]", path, j);
            struct stored_rule *rule = LIST_ADD(arena, stored, shared);

            if (read_binding(&bindings.items[j], inner, arena, rule, err) < 0)
                return error_pass(err);
        }
    }
    return 0;
}
