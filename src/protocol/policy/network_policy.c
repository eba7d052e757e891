#include "protocol/policy/network_policy.h"

#include "protocol/codec/schema.h"
#include "protocol/policy/user_input_json.h"

#define KNOWN(...) ((const char *const[]){__VA_ARGS__, NULL})

static struct opaque text_of(const json_t *in, struct arena *arena)
{
    auto_buffer struct buffer text = {0};

    json_append_to(&text, in);
    return (struct opaque){arena_text_of_bytes(arena, buffer_bytes(&text))};
}

static struct policy_destination read_destination(const json_t *in, struct arena *arena)
{
    struct policy_destination destination = {
        .ip = user_text(in, "ip", arena),
        .cidr = user_text(in, "cidr", arena),
        .domain = user_text(in, "domain", arena),
        .wildcard_domain = user_text(in, "wildcard_domain", arena),
        .methods = user_text_list(in, "methods", arena),
        .path = user_text(in, "path", arena),
        .port = user_count(in, "port"),
        .fault = user_object_fault(
            in,
            KNOWN("profile", "ip", "cidr", "domain", "wildcard_domain", "methods", "path", "port"),
            arena),
        .as_written = text_of(in, arena)};

    if (json_object_get(in, "profile"))
        destination.profile =
            json_object_size(in) > 1 ? "" : arena_text(arena, json_get_text(in, "profile", ""));
    return destination;
}

static struct policy_destination_list read_destinations(const json_t *in, struct arena *arena)
{
    struct policy_destination_list list = {
        .is_faulty = in && (!json_is_array(in) || json_array_size(in) > POLICY_DESTINATION_LIMIT)};

    if (!in || list.is_faulty)
        return list;
    list.items = arena_alloc(arena, json_array_size(in) * sizeof(*list.items));
    for (; list.count < json_array_size(in); list.count++)
        list.items[list.count] = read_destination(json_array_get(in, list.count), arena);
    return list;
}

static struct header_binding read_binding(const json_t *in, struct arena *arena)
{
    struct rule_secret *sealed = ARENA_NEW(arena, struct rule_secret);
    struct error ignored;

    if (message_from_json(user_member(in, "sealed"), arena, rule_secret_target(sealed), &ignored) <
        0)
        sealed = NULL;
    return (struct header_binding){
        user_text(in, "header_name", arena), user_text(in, "credential_reference_id", arena),
        sealed, arena_text(arena, json_get_text(in, "value", NULL)),
        user_object_fault(in, KNOWN("header_name", "credential_reference_id", "value", "sealed"),
                          arena)};
}

/* One item past a limit is enough for the check to refuse a list, so no more are read. */
static size_t bounded_size(const json_t *list)
{
    return min_size(json_array_size(list), POLICY_BINDING_LIMIT + 1);
}

static struct credential_rule read_credential_rule(const json_t *in, struct arena *arena)
{
    const json_t *to = user_member(in, "destination");
    const json_t *bindings = user_member(in, "credential_header_bindings");
    struct credential_rule rule = {
        .rule_id = user_text(in, "rule_id", arena),
        .destination = {user_text(to, "exact_host", arena), user_text(to, "wildcard_host", arena),
                        user_text(to, "path_prefix", arena), user_count(to, "port"),
                        user_object_fault(
                            to, KNOWN("exact_host", "wildcard_host", "port", "path_prefix"),
                            arena)},
        .methods = user_text_list(in, "supported_http_methods", arena),
        .fault = user_object_fault(
            in,
            KNOWN("rule_id", "destination", "credential_header_bindings", "supported_http_methods"),
            arena)};

    for (size_t i = 0; i < bounded_size(bindings); i++)
        LIST_ADD(arena, &rule.bindings, read_binding(json_array_get(bindings, i), arena));
    return rule;
}

static void read_limits(const json_t *in, struct arena *arena, struct network_policy *policy)
{
    const json_t *quiet = user_member(in, "quiet_refusals");

    if (!in)
        return;
    policy->limits = (struct network_limits){user_count(in, "connections"),
                                             user_count(in, "bytes_per_second"),
                                             {json_is_boolean(quiet), json_is_true(quiet)}};
    policy->has_limits = true;
    policy->has_faulty_quiet_refusals = quiet && !json_is_boolean(quiet);
    policy->limits_fault =
        user_object_fault(in, KNOWN("connections", "bytes_per_second", "quiet_refusals"), arena);
}

static int decode_policy(const json_t *in, struct arena *arena, void *ret, struct error *err)
{
    const json_t *egress = user_member(in, "egress");
    const json_t *rules = user_member(in, "network_credential_rules");
    struct network_policy *policy = ret;

    *policy = (struct network_policy){
        .version = user_text(in, "version", arena),
        .egress = {user_text(egress, "default_action", arena),
                   read_destinations(user_member(egress, "allow"), arena),
                   read_destinations(user_member(egress, "deny"), arena),
                   user_object_fault(egress, KNOWN("default_action", "allow", "deny"), arena)},
        .tls_interception = user_text(in, "tls_interception", arena),
        .exemptions = read_destinations(user_member(in, "tls_interception_exemptions"), arena),
        .credential_rules.is_faulty = rules && !json_is_array(rules),
        .fault = user_object_fault(in,
                                   KNOWN("version", "egress", "tls_interception",
                                         "tls_interception_exemptions", "network_credential_rules",
                                         "limits"),
                                   arena),
        .as_written = text_of(in, arena)};
    read_limits(user_member(in, "limits"), arena, policy);
    for (size_t i = 0; i < bounded_size(rules); i++)
        LIST_ADD(arena, &policy->credential_rules,
                 read_credential_rule(json_array_get(rules, i), arena));
    return 0;
}

static int decode_destination(const json_t *in, struct arena *arena, void *ret, struct error *err)
{
    *(struct policy_destination *)ret = read_destination(in, arena);
    return 0;
}

/* These three give NULL for what is unset, which json_pack then leaves out. */
static json_t *encode_text(const char *text)
{
    return text ? json_from_bytes(bytes_of_text(text)) : NULL;
}

static json_t *encode_texts(struct text_list list)
{
    return list.items ? message_to_json(text_list_message(&list)) : NULL;
}

static json_t *encode_count(int64_t count)
{
    return count ? json_integer(count) : NULL;
}

static json_t *encode_destination(const void *value)
{
    const struct policy_destination *to = value;

    if (to->as_written.json)
        return message_to_json(opaque_message(&to->as_written));
    return json_pack("{so* so* so* so* so* so* so* so*}", "profile", encode_text(to->profile), "ip",
                     encode_text(to->ip), "cidr", encode_text(to->cidr), "domain",
                     encode_text(to->domain), "wildcard_domain", encode_text(to->wildcard_domain),
                     "methods", encode_texts(to->methods), "path", encode_text(to->path), "port",
                     encode_count(to->port));
}

static void set_destinations(json_t *object, const char *key, struct policy_destination_list list)
{
    if (!list.items)
        return;

    json_t *encoded = json_array();
    FOR_EACH (destination, list)
        json_array_append_new(encoded, encode_destination(destination));
    (void)json_object_set_new(object, key, encoded);
}

static json_t *encode_credential_rule(const struct credential_rule *rule)
{
    json_t *bindings = json_array();

    FOR_EACH (binding, rule->bindings)
        json_array_append_new(
            bindings,
            json_pack(
                "{so* so* so* so*}", "header_name", encode_text(binding->header_name),
                "credential_reference_id", encode_text(binding->credential_reference_id), "sealed",
                binding->sealed ? message_to_json(rule_secret_message(binding->sealed)) : NULL,
                "value", encode_text(binding->value)));
    return json_pack("{so* s{so* so* so* so*} so so*}", "rule_id", encode_text(rule->rule_id),
                     "destination", "exact_host", encode_text(rule->destination.exact_host),
                     "wildcard_host", encode_text(rule->destination.wildcard_host), "port",
                     encode_count(rule->destination.port), "path_prefix",
                     encode_text(rule->destination.path_prefix), "credential_header_bindings",
                     bindings, "supported_http_methods", encode_texts(rule->methods));
}

/* All but the lists allow and deny. */
static json_t *encode_members(const struct network_policy *policy)
{
    json_t *limits = message_to_json(network_limits_message(&policy->limits));
    json_t *rules = policy->credential_rules.items ? json_array() : NULL;

    if (!policy->has_limits && !json_object_size(limits))
        json_decref(take_pointer(limits));
    FOR_EACH (rule, policy->credential_rules)
        json_array_append_new(rules, encode_credential_rule(rule));

    json_t *encoded =
        json_pack("{so* s{so*} so* so* so*}", "version", encode_text(policy->version), "egress",
                  "default_action", encode_text(policy->egress.default_action), "limits", limits,
                  "tls_interception", encode_text(policy->tls_interception),
                  "network_credential_rules", rules);
    set_destinations(encoded, "tls_interception_exemptions", policy->exemptions);
    return encoded;
}

static json_t *encode_policy(const void *value)
{
    const struct network_policy *policy = value;

    if (!policy->as_written.json && !policy->egress.default_action)
        return NULL;

    json_t *encoded = policy->as_written.json ? message_to_json(opaque_message(&policy->as_written))
                                              : encode_members(policy);
    set_destinations(json_object_get(encoded, "egress"), "allow", policy->egress.allow);
    set_destinations(json_object_get(encoded, "egress"), "deny", policy->egress.deny);
    return encoded;
}

CUSTOM_SCHEMA(policy_destination, .encode = encode_destination, .decode = decode_destination);
CUSTOM_SCHEMA(network_policy, .encode = encode_policy, .decode = decode_policy);

struct network_policy *network_policy_of(struct opaque text, struct arena *arena)
{
    struct error err;

    if (!text.json || text_equal(text.json, "null"))
        return NULL;

    struct network_policy *policy = ARENA_NEW(arena, struct network_policy);
    if (network_policy_decode(bytes_of_text(text.json), arena, policy, &err) < 0)
        policy->fault = " must be an object";
    return policy;
}
