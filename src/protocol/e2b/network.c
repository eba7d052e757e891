#include "protocol/e2b/network_json.h"

static struct text_map read_headers(struct input *network, const json_t *transforms)
{
    struct arena *arena = network->arena;
    struct text_map headers = {0};

    if (!json_is_array(transforms) || json_array_size(transforms) > POLICY_BINDING_LIMIT)
        input_reject(network, "rules", "must give each host a list of up to %d rules",
                     POLICY_BINDING_LIMIT);
    for (size_t i = 0; i < json_array_size(transforms); i++) {
        struct input rule = input_within(network, "rules", json_array_get(transforms, i));
        struct input transform = input_within(&rule, "transform", input_object(&rule, "transform"));
        json_t *given = input_object(&transform, "headers"), *value;
        const char *name;

        json_object_foreach (given, name, value)
            LIST_ADD(arena, &headers,
                     {arena_text(arena, name), arena_text(arena, json_string_value(value))});
    }
    return headers;
}

struct e2b_egress input_e2b_egress(struct input *outer, struct input *network)
{
    struct e2b_egress egress = {input_flag(outer, "allow_internet_access", true)};
    json_t *by_host = input_object(network, "rules"), *transforms;
    const char *host;

    if (json_object_size(by_host) > POLICY_BINDING_LIMIT)
        input_reject(network, "rules", "may name at most %d hosts", POLICY_BINDING_LIMIT);
    json_object_foreach (by_host, host, transforms)
        LIST_ADD(network->arena, &egress.rules,
                 {arena_text(network->arena, host), read_headers(network, transforms)});
    egress.allowed =
        input_keep_list(network, input_array(network, "allowOut", 0, POLICY_DESTINATION_LIMIT));
    egress.denied =
        input_keep_list(network, input_array(network, "denyOut", 0, POLICY_DESTINATION_LIMIT));
    return egress;
}

static int read_egress(const json_t *in, struct arena *arena, void *ret, struct error *err)
{
    struct input input = input_open(in, arena, err);

    *(struct e2b_egress *)ret = input_e2b_egress(&input, &input);
    return input_result(&input);
}

CUSTOM_SCHEMA(e2b_egress, .decode = read_egress);

SCHEMA(e2b_network_view, FIELDS(FIELD(allowed, .key = "allowOut"), FIELD(denied, .key = "denyOut"),
                                FIELD(is_public, .key = "allowPublicTraffic"),
                                FIELD(masked_host, OPTIONAL, .key = "maskRequestHost")));

struct opaque e2b_policy_text(const struct network_policy *policy, struct arena *arena)
{
    auto_json json_t *tree = message_to_json(network_policy_message(policy));
    json_t *egress = json_object_get(tree, "egress");
    json_t *action = json_incref(json_object_get(egress, "default_action"));
    auto_buffer struct buffer text = {0};

    (void)json_object_del(egress, "default_action");
    (void)json_object_set_new(egress, "default_action", action);
    json_append_to(&text, tree);
    return (struct opaque){arena_text_of_bytes(arena, buffer_bytes(&text))};
}
