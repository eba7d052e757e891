#include "lib/policy/access.h"
#include "lib/policy/policy.h"

/* Whatever compiles must load. */
static bool compiles(const struct network_policy *policy)
{
    auto_arena struct arena arena = {0};
    auto_rules struct rules rules = {0};
    struct rule_list stored = {0};
    struct error err;

    if (policy_compile(policy, &arena, &stored, &err) < 0)
        return false;
    if (rules_load(stored, &rules, &err) < 0)
        abort();
    (void)rules_allow_lookup(&rules, "a.test");
    return true;
}

static bool compiles_with(struct policy_destination *destination)
{
    return compiles(
        &(struct network_policy){.egress = {"deny", {destination, 1}, {destination, 1}}});
}

static void read_as_json(struct bytes text, struct arena *arena)
{
    auto_rules struct rules rules = {0};
    struct network_policy policy = {0};
    struct policy_destination destination = {0};
    struct rule_list stored = {0};
    struct secret_input secret = {0};
    struct error err;

    if (network_policy_decode(text, arena, &policy, &err) == 0 && compiles(&policy)) {
        policy_amend(&policy, RULE_DENY, &(struct policy_destination){.domain = "pypi.org"}, arena);
        (void)message_text(network_policy_message(&policy), arena);
    }
    if (policy_destination_decode(text, arena, &destination, &err) == 0)
        (void)compiles_with(&destination);
    if (rule_list_decode(text, arena, &stored, &err) == 0)
        (void)rules_load(stored, &rules, &err);
    if (secret_input_decode(text, arena, &secret, &err) == 0) {
        secret.spec.description.name = "KEY";
        (void)secret_check(&secret.spec, &err);
    }
}

/* No spelling of a path outside the prefix may pass. */
static void judge_path(struct bytes path)
{
    static struct access access;
    struct error err;

    if (!access.rules.count) {
        struct stored_rule rule = {RULE_ALLOW, "a.test", .path = "/v1"};
        if (access_load(&(struct sandbox_policy){.rules = {&rule, 1}}, &access, &err) < 0)
            abort();
    }
    if (access_judge(&access, (struct target){"a.test", NULL, 443, "GET", path}).allowed &&
        (path.len < 3 || memcmp(path.ptr, "/v1", 3) != 0 || memmem(path.ptr, path.len, "/../", 4)))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_free char *text = bytes_to_text(bytes_of(data, size));
    auto_arena struct arena arena = {0};
    struct policy_destination destination = {0};
    struct operator_settings settings = {0};
    struct error err;

    read_as_json(bytes_of(data, size), &arena);
    judge_path(bytes_of(data, size));
    /* An address cannot be denied by method or path. */
    if (policy_parse_destination(text, &arena, &destination, &err) == 0 &&
        !compiles_with(&destination) && !destination.methods.count && !destination.path)
        abort();
    (void)policy_add_resolve(&arena, &settings.resolve, text, &err);
    (void)policy_add_open_range(&arena, &settings.open_ranges, text, &err);
    return 0;
}
