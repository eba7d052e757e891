#include "gateway/gateway.h"

#include <arpa/inet.h>

#include "gateway/dns.h"
#include "gateway/protocol.h"

#define POLICY_SIZE_LIMIT (16 * MIB)
#define REPORT_TIMEOUT_MS 1000

/* A policy that cannot be read closes the network. */
static void load_policy(struct gateway *gateway, int fd)
{
    auto_buffer struct buffer text = {0};
    auto_json json_t *policy = NULL;
    struct error err;

    rules_free(&gateway->rules);
    if (io_read_to_end(fd, POLICY_SIZE_LIMIT, &text) == 0 &&
        json_parse(buffer_bytes(&text), &policy, &err) == 0)
        (void)rules_load(json_object_get(policy, "rules"), &gateway->rules, &err);
}

static void catch_up_locked(struct gateway *gateway)
{
    for (;;) {
        auto_json json_t *message = NULL;
        auto_fd int fd = -1;
        int result = packet_receive(gateway->control, &message, &fd, 0);
        if (result == -ETIMEDOUT)
            return;
        if (result < 0)
            _exit(EXIT_FAILURE);
        if (packet_is(message, "policy"))
            load_policy(gateway, fd);
    }
}

void gateway_catch_up(struct gateway *gateway)
{
    scoped_lock(&gateway->lock);
    catch_up_locked(gateway);
}

void gateway_report_refusal(struct gateway *gateway, const char *host, int port, const char *why)
{
    json_t *message = json_pack("{sssssiso}", "type", "refused", "host", host, "port", port, "why",
                                json_from_bytes(bytes_of_text(why)));

    (void)packet_send(gateway->control, message, -1, REPORT_TIMEOUT_MS);
}

static int look_up(struct gateway *gateway, const struct dns_query *query, uint32_t *ret_address,
                   struct error *err)
{
    char why[RULE_TEXT_SIZE];

    scoped_lock(&gateway->lock);
    catch_up_locked(gateway);
    if (!rules_allow_lookup(&gateway->rules, query->name)) {
        rule_explain_refusal(rules_match(&gateway->rules, (struct target){.name = query->name}),
                             why);
        return error_say(err, EACCES, "%s", why);
    }

    int result =
        query->type == DNS_TYPE_A ? names_assign(gateway->names, query->name, ret_address) : 0;
    if (result == -ENOBUFS)
        return error_say(err, result, "the sandbox has looked up %d names, the most that it can",
                         NAMES_LIMIT);
    return result < 0 ? error_say(err, result, "the table of names cannot be written") : 0;
}

void gateway_answer(struct gateway *gateway, struct bytes message, struct buffer *reply)
{
    struct dns_query query;
    struct error err;
    uint32_t address = 0;
    int code = dns_parse_query(message, &query);

    if (code < 0)
        return;
    if (code == DNS_OK && look_up(gateway, &query, &address, &err) < 0) {
        /* Clients take "no such name" as final, and would try a refusal again. */
        code = err.code == EACCES ? DNS_NO_SUCH_NAME : DNS_FAILED;
        if (query.type == DNS_TYPE_A)
            gateway_report_refusal(gateway, query.name, 0, err.text);
    }
    dns_write_reply(&query, code, address, reply);
}

int gateway_admit(struct gateway *gateway, uint32_t address, int port, struct destination *ret,
                  struct error *err)
{
    uint32_t on_wire = htonl(address);
    struct address literal = address_of_ipv4(&on_wire);
    char why[RULE_TEXT_SIZE];

    scoped_lock(&gateway->lock);
    catch_up_locked(gateway);

    const char *name = names_find(gateway->names, address);
    *ret = (struct destination){.is_name = name != NULL, .port = port};
    if (name)
        text_set(ret->host, sizeof(ret->host), name);
    else
        address_format(&literal, ret->host);

    const struct rule *rule =
        rules_match(&gateway->rules, (struct target){name, name ? NULL : &literal, port});
    if (rule_allows(rule))
        return 0;
    rule_explain_refusal(rule, why);
    return error_say(err, EACCES, "%s", why);
}

/* A literal address may serve any name, save one that a rule denies in so many words. */
static int check_claim_at_address(struct gateway *gateway, const char *name, int port,
                                  struct error *err)
{
    scoped_lock(&gateway->lock);
    catch_up_locked(gateway);

    const struct rule *rule = rules_match(&gateway->rules, (struct target){name, NULL, port});
    if (rule && !rule->allow && rule->hosts.kind != HOSTS_ANY)
        return error_say(err, EACCES, "it asks for %s, which a rule denies", name);
    return 0;
}

int gateway_check_claim(struct gateway *gateway, const struct destination *destination,
                        struct bytes host, struct error *err)
{
    auto_free char *text = bytes_to_text(bytes_of(host.ptr, min_size(host.len, NAME_SIZE)));
    char name[NAME_SIZE];
    struct address address;
    bool is_name = name_parse(host, name);

    if (is_name && !destination->is_name)
        return check_claim_at_address(gateway, name, destination->port, err);
    if (is_name ? text_equal(name, destination->host)
                : !destination->is_name && address_parse(text, &address))
        return 0;
    return error_say(err, EACCES, "it asks for another host, %s", text);
}
