#include "lib/policy/access.h"
#include "lib/policy/policy.h"

/* Whatever compiles must load. */
static bool compiles(const json_t *policy)
{
    auto_json json_t *stored = NULL;
    auto_rules struct rules rules = {0};
    struct error err;

    if (policy_compile(policy, &stored, &err) < 0)
        return false;
    if (rules_load(stored, &rules, &err) < 0)
        abort();
    (void)rules_allow_lookup(&rules, "a.test");
    return true;
}

static json_t *policy_with(json_t *destination)
{
    return json_pack("{s{sss[O]s[O]}}", "egress", "default_action", "deny", "allow", destination,
                     "deny", destination);
}

/* No spelling of a path outside the prefix may pass. */
static void judge_path(struct bytes path)
{
    static struct access access;
    struct error err;

    if (!access.rules.count) {
        auto_json json_t *policy =
            json_pack("{s[{ss ss ss}]}", "rules", "action", "allow", "to", "a.test", "path", "/v1");
        if (access_load(policy, &access, &err) < 0)
            abort();
    }
    if (access_judge(&access, (struct target){"a.test", NULL, 443, "GET", path}).allowed &&
        (path.len < 3 || memcmp(path.ptr, "/v1", 3) != 0 || memmem(path.ptr, path.len, "/../", 4)))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_free char *text = bytes_to_text(bytes_of(data, size));
    auto_json json_t *document = NULL;
    auto_json json_t *destination = NULL;
    auto_json json_t *resolve = json_object();
    auto_json json_t *ranges = json_array();
    auto_rules struct rules rules = {0};
    struct error err;

    if (json_parse(bytes_of(data, size), &document, &err) == 0) {
        auto_json json_t *policy = policy_with(document);
        (void)compiles(document);
        (void)compiles(policy);
        (void)rules_load(document, &rules, &err);
        (void)secret_check(document, &err);
    }
    judge_path(bytes_of(data, size));
    if (policy_parse_destination(text, &destination, &err) == 0) {
        auto_json json_t *policy = policy_with(destination);
        /* An address cannot be denied by method or path. */
        if (!compiles(policy) && !json_object_get(destination, "methods") &&
            !json_object_get(destination, "path"))
            abort();
    }
    (void)policy_add_resolve(resolve, text, &err);
    (void)policy_add_open_range(ranges, text, &err);
    return 0;
}
