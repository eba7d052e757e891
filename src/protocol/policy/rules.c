#include "protocol/policy/rules.h"

#include "protocol/codec/schema.h"

static const char *const actions[] = {"deny", "allow", "inject", "exempt", "limit", NULL};

const char *rule_action_name(enum rule_action action)
{
    return actions[action];
}

SCHEMA(rule_secret,
       FIELDS(FIELD(sealed, LENIENT), FIELD(name, LENIENT), FIELD(uses, OPTIONAL | LENIENT)));

SCHEMA(network_limits, FIELDS(FIELD(connections, OPTIONAL), FIELD(bytes_per_second, OPTIONAL),
                              FIELD(quiet_refusals, OPTIONAL)));

/* The fields of a limit and those of any other rule, in the order in which they are written. */
struct limit_fields {
    struct stored_rule rule;
};

struct match_fields {
    struct stored_rule rule;
};

MESSAGE(limit_fields);
MESSAGE(match_fields);

#define RULE_FIELD(name, ...) FIELD(rule.name, __VA_ARGS__, .key = #name)

SCHEMA(limit_fields, FIELDS(ENUM(rule.action, actions, REQUIRED, .key = "action"),
                            EMBED(rule.limits, network_limits)));

SCHEMA(match_fields,
       FIELDS(RULE_FIELD(reference, OPTIONAL), RULE_FIELD(secret, OPTIONAL),
              POINTER(rule.sealed, rule_secret, OPTIONAL, .key = "sealed"),
              RULE_FIELD(value, OPTIONAL), RULE_FIELD(header, OPTIONAL),
              ENUM(rule.action, actions, REQUIRED, .key = "action"), RULE_FIELD(to, REQUIRED),
              RULE_FIELD(methods, OPTIONAL), RULE_FIELD(path, OPTIONAL),
              RULE_FIELD(label, OPTIONAL),
              RULE_FIELD(port, OPTIONAL, .least = 1, .most = UINT16_MAX),
              RULE_FIELD(except_ports, OPTIONAL)),
       .is_closed = true);

static void move_to_end(json_t *object, const char *key)
{
    json_t *value = json_incref(json_object_get(object, key));

    if (value && json_object_del(object, key) == 0)
        json_object_set_new(object, key, value);
}

static json_t *encode_rule(const void *value)
{
    const struct stored_rule *rule = value;

    if (rule->unreadable.json)
        return message_to_json(opaque_message(&rule->unreadable));
    if (rule->action == RULE_LIMIT)
        return message_to_json(limit_fields_message(&(struct limit_fields){*rule}));

    json_t *encoded = message_to_json(match_fields_message(&(struct match_fields){*rule}));
    /* An inject is stored in another order. */
    if (rule->action == RULE_INJECT) {
        move_to_end(encoded, "methods");
        move_to_end(encoded, "path");
        move_to_end(encoded, "label");
    }
    if (rule->reference)
        move_to_end(encoded, "secret");
    return encoded;
}

/* A null would be read as "any", which could widen an allow. */
static bool has_null_limit(const json_t *in)
{
    return json_is_null(json_object_get(in, "port")) || json_is_null(json_object_get(in, "path")) ||
           json_is_null(json_object_get(in, "except_ports"));
}

static int decode_rule(const json_t *in, struct arena *arena, void *ret, struct error *err)
{
    bool is_limit = text_equal(json_get_text(in, "action", NULL), actions[RULE_LIMIT]);
    struct stored_rule *rule = ret;
    struct message fields = {is_limit ? limit_fields_schema() : match_fields_schema(), rule};
    struct error ignored;

    if (!has_null_limit(in) && message_from_json(in, arena, fields, &ignored) == 0)
        return 0;
    return message_from_json(in, arena, opaque_target(&rule->unreadable), err);
}

CUSTOM_SCHEMA(stored_rule, .encode = encode_rule, .decode = decode_rule);
WRAPPER_SCHEMA(rule_list, FIELDS(FIELD_OF(items, SHAPE_LIST, stored_rule_schema, NULL, 0)));
