/* E2B's network settings as a policy. There an allow beats any deny, so a deny that one covers is
 * left out. The value of a header is sealed, since it is often a credential. */
#include <strings.h>

#include "lib/policy/address.h"
#include "lib/policy/policy.h"
#include "lib/policy/secrets.h"
#include "server/api/e2b/shared.h"
#include "server/control/resources/secrets.h"

#define EVERYTHING "0.0.0.0/0"
#define HEADER_VALUE_LIMIT 2048

static bool is_allowed_whole(const json_t *allowed, const struct range *denied)
{
    struct range range;

    for (size_t i = 0; i < json_array_size(allowed); i++) {
        if (range_parse(json_string_value(json_array_get(allowed, i)), &range) &&
            range.prefix <= denied->prefix && range_contains(&range, &denied->first))
            return true;
    }
    return false;
}

static int read_egress(struct input *network, bool is_open, json_t *egress, struct error *err)
{
    json_t *allowed = input_array(network, "allowOut", 0, POLICY_DESTINATION_LIMIT);
    json_t *denied = input_array(network, "denyOut", 0, POLICY_DESTINATION_LIMIT);
    bool opens_all = false, has_names = false;
    struct error fault;
    struct range range;

    for (size_t i = 0; i < json_array_size(allowed); i++) {
        const char *text = json_string_value(json_array_get(allowed, i));
        json_t *destination = NULL;

        if (!text || policy_parse_destination(text, &destination, &fault) < 0)
            return bad_value(err, "allowOut", "must list addresses, ranges and domains");
        json_array_append_new(json_object_get(egress, "allow"), destination);
        opens_all |= text_equal(text, EVERYTHING);
        has_names |= !range_parse(text, &range);
    }
    for (size_t i = 0; i < json_array_size(denied); i++) {
        const char *text = json_string_value(json_array_get(denied, i));

        if (!text || !range_parse(text, &range))
            return bad_value(err, "denyOut", "must list addresses and ranges");
        is_open &= !text_equal(text, EVERYTHING);
        if (!is_allowed_whole(allowed, &range))
            json_array_append_new(json_object_get(egress, "deny"),
                                  json_pack("{ss}", strchr(text, '/') ? "cidr" : "ip", text));
    }
    if (has_names && is_open)
        return bad_value(err, "allowOut", "has domains, so denyOut must have " EVERYTHING);
    /* A denied range would also stop the allowed names that resolve into it. */
    if (!is_open)
        json_array_clear(json_object_get(egress, "deny"));
    return json_object_set_new(egress, "default_action",
                               json_string(is_open || opens_all ? "allow" : "deny"));
}

static int translate_quotes(const char *value, struct buffer *into, json_t *uses, struct error *err)
{
    for (const char *mark; (mark = strstr(value, "${e2b."));) {
        const char *name = mark + strlen(E2B_SECRET_MARK), *end = strchr(mark, '}');

        if (!text_starts_with(mark, E2B_SECRET_MARK) || !end)
            return bad_value(err, "rules", "may only quote " E2B_SECRET_MARK "NAME}");

        auto_free char *stored = e2b_secret_name(bytes_of(name, end - name));
        buffer_printf(into, "%.*s" QUOTE_MARK "%s}", (int)(mark - value), value, stored);
        json_array_append_new(uses, json_string(stored));
        value = end + 1;
    }
    buffer_printf(into, "%s", value);
    return 0;
}

static int bind_header(struct api_request *request, const char *host, const char *header,
                       const char *value, json_t *bindings, struct error *err)
{
    auto_free char *name = text_format("HEADER_%s", uuid_short(uuid_new().text));
    auto_buffer struct buffer translated = {0};
    auto_json json_t *uses = json_array(), *sealed = NULL;

    if (!value || strlen(value) > HEADER_VALUE_LIMIT)
        return bad_value(err, "rules", "must give each header a string of up to %d bytes",
                         HEADER_VALUE_LIMIT);
    if (strlen(value) < SECRET_VALUE_MIN)
        return json_array_append_new(bindings,
                                     json_pack("{ss ss}", "header_name", header, "value", value));
    if (translate_quotes(value, &translated, uses, err) < 0)
        return error_pass(err);

    auto_json json_t *secret =
        json_pack("{ss ss s[s]}", "name", name, "value", buffer_text(&translated), "hosts", host);
    if (control_seal(request->control, &request->caller, secret, &sealed, err) < 0)
        return error_pass(err);
    json_object_update_new(sealed, json_pack("{ss sO}", "name", name, "uses", uses));
    return json_array_append_new(bindings,
                                 json_pack("{ss sO}", "header_name", header, "sealed", sealed));
}

/* An exact host comes first, then the longest wildcard. */
static size_t rank_of(const char *host)
{
    return *host == '*' ? strlen(host) : SIZE_MAX;
}

static json_t *headers_at(const json_t *transforms, size_t index)
{
    return json_object_get(json_object_get(json_array_get(transforms, index), "transform"),
                           "headers");
}

static json_t *read_transforms(struct input *network)
{
    json_t *by_host = input_object(network, "rules"), *listed;
    const char *host;

    if (json_object_size(by_host) > POLICY_BINDING_LIMIT)
        input_reject(network, "rules", "may name at most %d hosts", POLICY_BINDING_LIMIT);
    json_object_foreach (by_host, host, listed) {
        if (!json_is_array(listed) || json_array_size(listed) > POLICY_BINDING_LIMIT)
            input_reject(network, "rules", "must give each host a list of up to %d rules",
                         POLICY_BINDING_LIMIT);
        for (size_t i = 0; i < json_array_size(listed); i++) {
            struct input rule = input_within(network, "rules", json_array_get(listed, i));
            struct input transform =
                input_within(&rule, "transform", input_object(&rule, "transform"));

            (void)input_object(&transform, "headers");
        }
    }
    return by_host;
}

static const json_t *bindings_of(const json_t *rules, const char *host)
{
    for (size_t i = 0; i < json_array_size(rules); i++) {
        if (text_equal(json_get_text(json_array_get(rules, i), "rule_id", NULL), host))
            return json_object_get(json_array_get(rules, i), "credential_header_bindings");
    }
    return NULL;
}

/* The first header that wide sets and narrow does not, or NULL. */
static const char *find_extra_header(const json_t *wide, const json_t *narrow)
{
    for (size_t i = 0; i < json_array_size(wide); i++) {
        const char *header = json_get_text(json_array_get(wide, i), "header_name", "");
        size_t j = 0;

        while (j < json_array_size(narrow) &&
               strcasecmp(json_get_text(json_array_get(narrow, j), "header_name", ""), header) != 0)
            j++;
        if (j == json_array_size(narrow))
            return header;
    }
    return NULL;
}

static bool is_beneath(const char *host, const char *wildcard)
{
    return *wildcard == '*' && strlen(host) >= strlen(wildcard) && !text_equal(host, wildcard) &&
           strcasecmp(host + strlen(host) - strlen(wildcard + 1), wildcard + 1) == 0;
}

/* In E2B only the narrowest rule applies. In a policy it is the narrowest for each header, which
 * would send a wildcard's credential to a host that was meant to go without. */
static int refuse_merging(json_t *by_host, const json_t *rules, struct error *err)
{
    const char *wide, *narrow;
    json_t *listed;

    json_object_foreach (by_host, wide, listed) {
        json_object_foreach (by_host, narrow, listed) {
            const char *header =
                is_beneath(narrow, wide)
                    ? find_extra_header(bindings_of(rules, wide), bindings_of(rules, narrow))
                    : NULL;

            if (header)
                return bad_value(err, "rules",
                                 "would send the header %.128s of %.128s to %.128s too; set it "
                                 "there as well, or name each host in place of the wildcard",
                                 header, wide, narrow);
        }
    }
    return 0;
}

static int add_rule(struct api_request *request, const char *host, const json_t *transforms,
                    json_t *rules, size_t *room, struct error *err)
{
    auto_json json_t *bindings = json_array();
    const char *header;
    json_t *value;
    size_t place = 0;

    for (size_t i = 0; i < json_array_size(transforms); i++) {
        json_object_foreach (headers_at(transforms, i), header, value) {
            if (!(*room)--)
                return bad_value(err, "rules", "may set at most %d headers", POLICY_BINDING_LIMIT);
            if (bind_header(request, host, header, json_string_value(value), bindings, err) < 0)
                return error_pass(err);
        }
    }
    while (place < json_array_size(rules) &&
           rank_of(json_get_text(json_array_get(rules, place), "rule_id", "")) >= rank_of(host))
        place++;
    if (json_array_size(bindings))
        json_array_insert_new(rules, place,
                              json_pack("{ss s{ss} sO s[sssssss]}", "rule_id", host, "destination",
                                        *host == '*' ? "wildcard_host" : "exact_host", host,
                                        "credential_header_bindings", bindings,
                                        "supported_http_methods", "GET", "HEAD", "POST", "PUT",
                                        "PATCH", "DELETE", "OPTIONS"));
    return 0;
}

int e2b_read_network(struct api_request *request, struct input *network, bool has_internet,
                     json_t **ret_policy, json_t **ret_rules, struct error *err)
{
    auto_json json_t *policy = json_pack("{ss s{s[] s[]} s{sb}}", "version", "v1", "egress",
                                         "allow", "deny", "limits", "quiet_refusals", true);
    auto_json json_t *rules = json_array();
    json_t *transforms = read_transforms(network), *listed;
    size_t room = POLICY_BINDING_LIMIT;
    struct error fault;
    const char *host;

    if (input_result(network) < 0 ||
        read_egress(network, has_internet, json_object_get(policy, "egress"), err) < 0 ||
        input_result(network) < 0)
        return error_pass(err);
    json_object_foreach (transforms, host, listed) {
        if (add_rule(request, host, listed, rules, &room, err) < 0)
            return error_pass(err);
    }
    if (refuse_merging(transforms, rules, err) < 0)
        return error_pass(err);
    if (json_array_size(rules))
        json_object_update_new(policy, json_pack("{ss sO}", "tls_interception", "on",
                                                 "network_credential_rules", rules));
    if (policy_compile(policy, ret_rules, &fault) < 0)
        return bad_value(err, "network", "is of no use: %s", fault.text);
    *ret_policy = take_pointer(policy);
    return 0;
}

static json_t *view_destinations(const json_t *list)
{
    static const char *const kinds[] = {"ip", "cidr", "domain", "wildcard_domain"};
    json_t *texts = json_array();

    for (size_t i = 0; i < json_array_size(list) * COUNT_OF(kinds); i++)
        (void)json_array_append(texts, json_object_get(json_array_get(list, i / COUNT_OF(kinds)),
                                                       kinds[i % COUNT_OF(kinds)]));
    return texts;
}

json_t *e2b_view_network(const json_t *policy)
{
    const json_t *egress = json_object_get(policy, "egress");
    json_t *denied = view_destinations(json_object_get(egress, "deny"));

    if (!text_equal(json_get_text(egress, "default_action", NULL), "allow"))
        json_array_append_new(denied, json_string(EVERYTHING));
    return json_pack("{so so}", "allowOut", view_destinations(json_object_get(egress, "allow")),
                     "denyOut", denied);
}
