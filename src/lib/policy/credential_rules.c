#include "lib/policy/credential_rules.h"

#include <ctype.h>
#include <strings.h>

#include "lib/base/uuid.h"
#include "lib/policy/destination.h"
#include "lib/policy/policy.h"
#include "lib/policy/rules.h"
#include "lib/policy/secrets.h"

#define WORD_LIMIT 128
#define HTTPS_PORT 443

bool is_credential_header(const char *name)
{
    static const char *const barred[] = {"connection",
                                         "content-length",
                                         "host",
                                         "keep-alive",
                                         "proxy-authenticate",
                                         "proxy-authorization",
                                         "proxy-connection",
                                         "te",
                                         "trailer",
                                         "transfer-encoding",
                                         "upgrade"};
    size_t length = 0;

    while (isalnum((unsigned char)name[length]) || name[length] == '-' || name[length] == '_')
        length++;
    for (size_t i = 0; i < COUNT_OF(barred); i++) {
        if (strcasecmp(name, barred[i]) == 0)
            return false;
    }
    return length && length <= WORD_LIMIT && !name[length] && strncasecmp(name, "x-space-", 8) != 0;
}

/* What all of a rule's bindings share. */
static int read_rule(const json_t *rule, const char *path, json_t **ret, struct error *err)
{
    static const char *const fields[] = {"rule_id", "destination", "credential_header_bindings",
                                         "supported_http_methods", NULL};
    static const char *const destination_fields[] = {"exact_host", "wildcard_host", "port",
                                                     "path_prefix", NULL};
    const json_t *destination = policy_member(rule, "destination"),
                 *port = policy_member(destination, "port");
    const char *id = json_get_text(rule, "rule_id", ""),
               *prefix = json_get_text(destination, "path_prefix", "");
    bool has_prefix = policy_member(destination, "path_prefix") != NULL;
    auto_free char *inner = text_format("%s.destination", path);
    char host[NAME_SIZE];
    uint32_t methods;

    if (policy_check_object(rule, path, fields, err) < 0 ||
        policy_check_object(destination, inner, destination_fields, err) < 0)
        return error_pass(err);
    if (!*id || strlen(id) > WORD_LIMIT)
        return error_say(err, EINVAL, "%s.rule_id must be 1 to %d bytes long", path, WORD_LIMIT);
    const char *wildcard = json_get_text(destination, "wildcard_host", "");
    bool is_wild = text_starts_with(wildcard, "*.");
    if (!name_parse(
            bytes_of_text(is_wild ? wildcard + 2 : json_get_text(destination, "exact_host", "")),
            host))
        return error_say(err, EINVAL, "%s.exact_host must be a host name", inner);
    if (port && !port_from_json(port))
        return error_say(err, EINVAL, "%s.port must be a whole number from 1 to 65535", inner);
    if (has_prefix && !path_is_pattern(prefix))
        return error_say(err, EINVAL, "%s.path_prefix must be whole segments such as /v1", inner);
    if (!methods_from_json(policy_member(rule, "supported_http_methods"), &methods) || !methods)
        return error_say(err, EINVAL, "%s.supported_http_methods must list methods such as GET",
                         path);
    *ret = json_pack("{ss ss+ si so ss* ss}", "action", "inject", "to", is_wild ? "*." : "", host,
                     "port", port ? port_from_json(port) : HTTPS_PORT, "methods",
                     methods_to_json(methods), "path", has_prefix ? prefix : NULL, "label", id);
    return 0;
}

/* Where the header's value comes from, as a rule's fields. NULL if the binding has no sound one. */
static json_t *read_source(const json_t *binding)
{
    const char *value = json_get_text(binding, "value", NULL);
    json_t *sealed = json_object_get(binding, "sealed");
    struct uuid reference;

    if (uuid_parse(json_get_text(binding, "credential_reference_id", NULL), &reference))
        return json_pack("{ss}", "reference", reference.text);
    if (secret_is_name(json_get_text(sealed, "name", "")))
        return json_pack("{sO sO}", "secret", json_object_get(sealed, "name"), "sealed", sealed);
    for (const char *at = value; at && *at; at++) {
        if (!isprint((unsigned char)*at))
            return NULL;
    }
    return value && strlen(value) < SECRET_VALUE_MIN ? json_pack("{ss}", "value", value) : NULL;
}

static int add_binding(const json_t *binding, const char *path, json_t *shared, json_t *stored,
                       struct error *err)
{
    static const char *const fields[] = {"header_name", "credential_reference_id", "value",
                                         "sealed", NULL};
    auto_free char *header = text_copy(json_get_text(binding, "header_name", ""));

    if (policy_check_object(binding, path, fields, err) < 0)
        return error_pass(err);
    if (!is_credential_header(header))
        return error_say(
            err, EINVAL,
            "%s.header_name must name a header that neither frames nor routes a request", path);
    for (char *at = header; *at; at++)
        *at = (char)tolower((unsigned char)*at);

    json_t *rule = read_source(binding);
    if (!rule)
        return error_say(err, EINVAL, "%s.credential_reference_id must be a UUID", path);
    json_object_set_new(rule, "header", json_string(header));
    json_object_update(rule, shared);
    return json_array_append_new(stored, rule);
}

int credential_rules_compile(const json_t *network_policy, json_t *stored, struct error *err)
{
    const json_t *rules = policy_member(network_policy, "network_credential_rules");
    const json_t *interception = policy_member(network_policy, "tls_interception");
    bool is_on = text_equal(json_string_value(interception), "on");
    size_t bindings_left = POLICY_BINDING_LIMIT;

    if (interception && !is_on && !text_equal(json_string_value(interception), "off"))
        return error_say(err, EINVAL, "network_policy.tls_interception must be \"on\" or \"off\"");
    if (rules && (!json_is_array(rules) || (json_array_size(rules) && !is_on)))
        return error_say(err, EINVAL,
                         "network_policy.network_credential_rules must be a list, and needs "
                         "tls_interception \"on\"");
    for (size_t i = 0; i < json_array_size(rules); i++) {
        auto_free char *path = text_format("network_policy.network_credential_rules[%zu]", i);
        const json_t *bindings =
            json_object_get(json_array_get(rules, i), "credential_header_bindings");
        auto_json json_t *shared = NULL;

        if (read_rule(json_array_get(rules, i), path, &shared, err) < 0)
            return error_pass(err);
        if (!json_array_size(bindings) || json_array_size(bindings) > bindings_left)
            return error_say(
                err, EINVAL,
                "%s.credential_header_bindings must list a header, and all rules at most %d", path,
                POLICY_BINDING_LIMIT);
        bindings_left -= json_array_size(bindings);
        for (size_t j = 0; j < json_array_size(bindings); j++) {
            auto_free char *inner = text_format("%s.credential_header_bindings[%zu]", path, j);
            if (add_binding(json_array_get(bindings, j), inner, shared, stored, err) < 0)
                return error_pass(err);
        }
    }
    return 0;
}
