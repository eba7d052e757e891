#include "unit.h"

#include "lib/policy/guard.h"
#include "lib/policy/path.h"
#include "lib/policy/policy.h"

static struct error err;

/* Destinations as the CLI takes them, with spaces between. */
static json_t *destinations(const char *words)
{
    auto_free char *copy = text_copy(words);
    json_t *list = json_array();
    char *rest = NULL;

    for (char *word = strtok_r(copy, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        json_t *destination = NULL;
        assert_int_equal(policy_parse_destination(word, &destination, &err), 0);
        json_array_append_new(list, destination);
    }
    return list;
}

static struct rules compile(const char *fallback, const char *allow, const char *deny)
{
    auto_json json_t *policy =
        json_pack("{sss{sssoso}}", "version", "v1", "egress", "default_action", fallback, "allow",
                  destinations(allow), "deny", destinations(deny));
    auto_json json_t *stored = NULL;
    struct rules rules;

    assert_int_equal(policy_compile(policy, &stored, &err), 0);
    assert_int_equal(rules_load(stored, &rules, &err), 0);
    return rules;
}

static bool reaches(const struct rules *rules, const char *settings_text, const char *name,
                    const char *address_text, bool is_own)
{
    auto_json json_t *settings = json_loads(settings_text, 0, NULL);
    struct address address;

    assert_true(address_parse(address_text, &address));
    return guard_check(&(struct access){*rules}, settings, (struct target){name, &address, 443},
                       is_own, &err) == 0;
}

static void test_destinations_as_typed(void **state)
{
    static const char *const cases[][2] = {
        {" Example.COM.\r\n", "{\"domain\":\"example.com\"}"},
        {"*.A.b.:443", "{\"wildcard_domain\":\"*.a.b\",\"port\":443}"},
        {"*:22", "{\"wildcard_domain\":\"*\",\"port\":22}"},
        {"192.0.2.1:80", "{\"ip\":\"192.0.2.1\",\"port\":80}"},
        {"192.0.2.9/24:80", "{\"cidr\":\"192.0.2.0/24\",\"port\":80}"},
        {"2001:DB8::1", "{\"ip\":\"2001:db8::1\"}"},
        {"[2001:db8::1]:80", "{\"ip\":\"2001:db8::1\",\"port\":80}"},
        {"2001:db8::/32:80", "{\"cidr\":\"2001:db8::/32\",\"port\":80}"},
        {"@PyPI", "{\"profile\":\"pypi\"}"},
        {"post,GET a.b:81/v1/*",
         "{\"domain\":\"a.b\",\"methods\":[\"GET\",\"POST\"],\"path\":\"/v1/*\",\"port\":81}"},
        {"192.0.2.1:80/24", "{\"ip\":\"192.0.2.1\",\"path\":\"/24\",\"port\":80}"},
        {"::ffff:10.0.0.1", "{\"ip\":\"10.0.0.1\"}"},
    };
    static const char *const bad[] = {
        "",        ".",          "a..b",     "a.*.b",     "*a.b",       "a:0",
        "a:65536", "a:",         "a:http",   "1.2.3",     "0x7f000001", "1.2.3.4/33",
        "a b",     "a.b/c/../d", "@nothing", "FETCH a.b", "[::1",       "m\303\274nchen.de"};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        auto_json json_t *destination = NULL;
        assert_int_equal(policy_parse_destination(cases[i][0], &destination, &err), 0);
        auto_free char *text = json_dumps(destination, JSON_COMPACT);
        assert_string_equal(text, cases[i][1]);
    }

    json_t *none = NULL;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(policy_parse_destination(bad[i], &none, &err), -EINVAL);
    assert_int_equal(policy_parse_destination("https://me:pw@pypi.org/x", &none, &err), -EINVAL);
    assert_string_equal(err.text, "a destination is a host, not a URL: write pypi.org");
}

static void test_a_bad_policy_names_its_field(void **state)
{
#define EGRESS "'egress':{'default_action':'deny'"
    static const char *const cases[][2] = {
        {"[]", "network_policy must"},
        {"{}", "network_policy.egress must"},
        {"{'egress':{}}", "egress.default_action"},
        {"{" EGRESS "},'version':'v2'}", "network_policy.version"},
        {"{" EGRESS "},'ingress':1}", "network_policy.ingress"},
        {"{" EGRESS ",'alow':[]}}", "egress.alow"},
        {"{" EGRESS ",'deny':{}}}", "egress.deny must"},
        {"{" EGRESS ",'allow':[{'ip':'1.1.1.1'},{}]}}", "allow[1] must have exactly one"},
        {"{" EGRESS ",'allow':[{'ip':'1.1.1.1','domain':'a'}]}}", "allow[0] must have exactly"},
        {"{" EGRESS ",'allow':[{'domain':'a','path':'/%41'}]}}", "allow[0].path"},
        {"{" EGRESS ",'allow':[{'domain':'*.a'}]}}", "allow[0].domain"},
        {"{" EGRESS ",'deny':[{'ip':'1.1.1.0/24'}]}}", "deny[0].ip"},
        {"{" EGRESS ",'deny':[{'domain':'a','port':'80'}]}}", "deny[0].port"},
        {"{" EGRESS "},'tls_interception':'maybe'}", "tls_interception must"},
        {"{" EGRESS "},'network_credential_rules':[{}]}", "needs tls_interception"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        auto_free char *text = text_copy(cases[i][0]);
        for (char *quote = text; (quote = strchr(quote, '\''));)
            *quote = '"';
        auto_json json_t *policy = json_loads(text, 0, NULL);
        json_t *rules = NULL;
        assert_int_equal(policy_compile(policy, &rules, &err), -EINVAL);
        assert_non_null(strstr(err.text, cases[i][1]));
        assert_null(rules);
    }
}

static void test_no_spelling_slips_past_a_path(void **state)
{
    static const char *const doubtful[] = {"/api/x/../admin",  "/API/admin",   "//api/admin",
                                           "/api%2fadmin",     "/api;x/admin", "/api;x%2fy/admin",
                                           "/;%2fx/api/admin", "/api\\admin",  "/api/%2561dmin"};

    for (size_t i = 0; i < COUNT_OF(doubtful); i++) {
        assert_true(path_may_match("/api/admin", bytes_of_text(doubtful[i])));
        assert_false(path_surely_matches("/api/admin", bytes_of_text(doubtful[i])));
    }
    assert_true(path_surely_matches("/api/admin", bytes_of_text("/api/admin/a%2fb?c=..")));
    assert_false(path_may_match("/api/admin", bytes_of_text("/api/administrator")));
}

static void test_a_deny_takes_hosts_out_of_an_allowed_profile(void **state)
{
    auto_json json_t *policy = json_pack("{s{ss so}}", "egress", "default_action", "deny", "allow",
                                         destinations("@pypi @npm"));
    auto_json json_t *denied = destinations("*.pythonhosted.org");
    auto_json json_t *expected = destinations("@npm pypi.org:443");

    assert_int_equal(policy_amend(policy, "deny", json_array_get(denied, 0), &err), 0);
    assert_true(json_equal(json_object_get(json_object_get(policy, "egress"), "allow"), expected));
}

static void test_wildcards_stop_at_labels(void **state)
{
    auto_rules struct rules rules = compile("deny", "*.example.com", "");

    assert_true(rules_allow_lookup(&rules, "a.b.example.com"));
    assert_false(rules_allow_lookup(&rules, "example.com"));
    assert_false(rules_allow_lookup(&rules, "badexample.com"));
    assert_false(rules_allow_lookup(&rules, "a.example.com.evil"));
}

static void test_ranges_allow_literals_and_deny_resolved_addresses(void **state)
{
    auto_rules struct rules rules = compile("deny", "11.0.0.0/8 11.1.1.1 a.test", "11.1.0.0/16");

    assert_true(reaches(&rules, "{}", NULL, "11.2.0.1", false));
    assert_false(reaches(&rules, "{}", "b.test", "11.2.0.1", false));
    assert_true(reaches(&rules, "{}", "a.test", "11.2.0.1", false));
    assert_false(reaches(&rules, "{}", "a.test", "11.1.1.1", false));
    assert_true(reaches(&rules, "{}", NULL, "11.1.1.1", false));
    assert_false(reaches(&rules, "{}", NULL, "11.1.1.2", false));
}

static void test_no_policy_opens_special_addresses(void **state)
{
    static const char *const special[] = {
        "0.0.0.0",      "10.1.2.3",    "100.127.0.1",   "127.9.9.9",        "169.254.169.254",
        "172.31.0.1",   "192.168.0.1", "198.19.0.1",    "224.0.0.1",        "255.255.255.255",
        "::",           "::1",         "::10.0.0.1",    "::ffff:127.0.0.1", "64:ff9b::a00:1",
        "2002:a00:1::", "2001::1",     "fd00:ec2::254", "fe80::1",          "ff02::1"};
    static const char *const public[] = {"11.0.0.1", "100.128.0.1", "172.32.0.1", "2a00::1"};
    auto_rules struct rules rules = compile("allow", "a.test 0.0.0.0/0 ::/0", "");

    for (size_t i = 0; i < COUNT_OF(special); i++) {
        assert_false(reaches(&rules, "{}", NULL, special[i], false));
        assert_false(reaches(&rules, "{}", "a.test", special[i], false));
    }
    for (size_t i = 0; i < COUNT_OF(public); i++) {
        assert_true(reaches(&rules, "{}", NULL, public[i], false));
        assert_false(reaches(&rules, "{}", NULL, public[i], true));
    }
}

static void test_the_operator_makes_exceptions(void **state)
{
    auto_json json_t *settings = json_pack("{s{}s[]}", "resolve", "open_ranges");
    json_t *resolve = json_object_get(settings, "resolve");
    json_t *ranges = json_object_get(settings, "open_ranges");
    auto_rules struct rules all = compile("deny", "*", "");
    auto_rules struct rules named = compile("deny", "10.0.0.0/8 127.0.0.1", "");

    assert_int_equal(policy_add_resolve(resolve, "A.Test. = 127.0.0.1", &err), 0);
    assert_int_equal(policy_add_resolve(resolve, "a.test", &err), -EINVAL);
    assert_int_equal(policy_add_resolve(resolve, "a.test=b.test", &err), -EINVAL);
    assert_int_equal(policy_add_open_range(ranges, "10.1.0.0/16", &err), 0);
    assert_int_equal(policy_add_open_range(ranges, "10.2.0.1", &err), 0);
    assert_int_equal(policy_add_open_range(ranges, "10.0.0.0/40", &err), -EINVAL);

    auto_free char *text = json_dumps(settings, 0);
    assert_true(reaches(&all, text, "a.test", "127.0.0.1", true));
    assert_false(reaches(&all, text, "b.test", "127.0.0.1", true));
    assert_false(reaches(&named, text, "a.test", "127.0.0.1", true));
    assert_false(reaches(&named, text, NULL, "127.0.0.1", true));
    assert_true(reaches(&named, text, NULL, "10.1.0.1", false));
    assert_false(reaches(&all, text, NULL, "10.1.0.1", false));
    assert_false(reaches(&named, text, NULL, "10.1.0.1", true));
    assert_true(reaches(&named, text, NULL, "10.2.0.1", true));
}

/* A model in which a destination is a set: one bit for each pair of a name and a port. */
static const char *const names[] = {"x.a.b.test", "y.a.b.test", "a.b.test", "c.b.test", "other"};
static const int ports[] = {25, 443, 8080};
static const struct {
    const char *text;
    unsigned names;
} patterns[] = {{"x.a.b.test", 1}, {"*.a.b.test", 3}, {"a.b.test", 4}, {"*.b.test", 15}, {"*", 31}};

static unsigned draw(unsigned *seed, struct buffer *words)
{
    size_t pattern = rand_r(seed) % COUNT_OF(patterns);
    int port = rand_r(seed) % 4;

    buffer_printf(words, " %s", patterns[pattern].text);
    if (port >= 2)
        return patterns[pattern].names * (1 | 1 << 5 | 1 << 10);
    buffer_printf(words, ":%d", ports[port]);
    return patterns[pattern].names << 5 * port;
}

/* An allow holds where it lies strictly inside every deny that applies. */
static bool model_allows(const unsigned allows[3], const unsigned denies[3], unsigned point,
                         bool by_default)
{
    bool allowed = by_default && !((denies[0] | denies[1] | denies[2]) & point);

    for (int a = 0; a < 3; a++) {
        bool holds = allows[a] & point;
        for (int d = 0; d < 3; d++)
            holds &= !(denies[d] & point) || (allows[a] != denies[d] && !(allows[a] & ~denies[d]));
        allowed |= holds;
    }
    return allowed;
}

static void test_a_deny_beats_any_allow_that_is_not_narrower(void **state)
{
    for (unsigned round = 0, seed = 1; round < 5000; round++) {
        auto_buffer struct buffer allow = {0};
        auto_buffer struct buffer deny = {0};
        unsigned allows[3], denies[3] = {0};
        bool by_default = round % 2;
        for (unsigned i = 0; i < 3; i++) {
            allows[i] = draw(&seed, &allow);
            denies[i] = i <= round % 3 ? draw(&seed, &deny) : 0;
        }

        auto_rules struct rules rules =
            compile(by_default ? "allow" : "deny", buffer_text(&allow), buffer_text(&deny));
        for (size_t name = 0; name < COUNT_OF(names); name++) {
            bool any_port = false;
            for (size_t port = 0; port < COUNT_OF(ports); port++) {
                struct target target = {names[name], NULL, ports[port]};
                bool allowed = model_allows(allows, denies, 1U << (5 * port + name), by_default);
                if (rule_allows(rules_match(&rules, target)) != allowed)
                    fail_msg("allow%s, deny%s: %s:%d", buffer_text(&allow), buffer_text(&deny),
                             target.name, target.port);
                any_port |= allowed;
            }
            assert_int_equal(rules_allow_lookup(&rules, names[name]) != NULL, any_port);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_destinations_as_typed),
        cmocka_unit_test(test_a_bad_policy_names_its_field),
        cmocka_unit_test(test_no_spelling_slips_past_a_path),
        cmocka_unit_test(test_a_deny_takes_hosts_out_of_an_allowed_profile),
        cmocka_unit_test(test_wildcards_stop_at_labels),
        cmocka_unit_test(test_ranges_allow_literals_and_deny_resolved_addresses),
        cmocka_unit_test(test_no_policy_opens_special_addresses),
        cmocka_unit_test(test_the_operator_makes_exceptions),
        cmocka_unit_test(test_a_deny_beats_any_allow_that_is_not_narrower),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
