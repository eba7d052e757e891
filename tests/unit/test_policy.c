#include "unit.h"

#include "lib/policy/guard.h"
#include "lib/policy/path.h"
#include "lib/policy/policy.h"

static struct error err;
static struct arena arena;

/* Destinations as the CLI takes them, with spaces between. */
static struct policy_destination_list destinations(const char *words, struct arena *into)
{
    auto_free char *copy = text_copy(words);
    struct policy_destination_list list = {0};
    char *rest = NULL;

    for (char *word = strtok_r(copy, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        struct policy_destination destination = {0};
        assert_int_equal(policy_parse_destination(word, into, &destination, &err), 0);
        LIST_ADD(into, &list, destination);
    }
    return list;
}

static struct rules compile(const char *fallback, const char *allow, const char *deny)
{
    auto_arena struct arena scratch = {0};
    struct network_policy policy = {
        "v1", {fallback, destinations(allow, &scratch), destinations(deny, &scratch)}};
    struct rule_list stored = {0};
    struct rules rules = {0};

    assert_int_equal(policy_compile(&policy, &scratch, &stored, &err), 0);
    assert_int_equal(rules_load(stored, &rules, &err), 0);
    return rules;
}

/* JSON that is written with single quotes, to be easier to read. */
static const char *quoted(const char *text)
{
    char *json = arena_text(&arena, text);

    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    return json;
}

static struct network_policy *policy_of(const char *text)
{
    return network_policy_of((struct opaque){quoted(text)}, &arena);
}

static bool reaches(const struct rules *rules, const char *settings_text, const char *name,
                    const char *address_text, bool is_own)
{
    struct operator_settings settings = {0};
    struct address address;

    assert_int_equal(
        operator_settings_decode(bytes_of_text(settings_text), &arena, &settings, &err), 0);
    assert_true(address_parse(address_text, &address));
    return guard_check(&(struct access){*rules}, &settings, (struct target){name, &address, 443},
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
        struct policy_destination destination = {0};
        assert_int_equal(policy_parse_destination(cases[i][0], &arena, &destination, &err), 0);
        assert_string_equal(message_text(policy_destination_message(&destination), &arena),
                            cases[i][1]);
    }

    struct policy_destination none = {0};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(policy_parse_destination(bad[i], &arena, &none, &err), -EINVAL);
    assert_int_equal(policy_parse_destination("https://me:pw@pypi.org/x", &arena, &none, &err),
                     -EINVAL);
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
        {"{" EGRESS ",'allow':[{'profile':'pypi','port':null}]}}", "allow[0].profile must stand"},
        {"{" EGRESS ",'allow':[{'profile':null}]}}", "allow[0].profile must stand"},
        {"{" EGRESS ",'allow':['a.test']}}", "allow[0] must be an object"},
        {"{" EGRESS ",'allow':[{'domain':'a','port':0}]}}", "allow[0].port"},
        {"{" EGRESS ",'allow':[{'domain':'a','methods':'GET'}]}}", "allow[0].methods"},
        {"{" EGRESS ",'allow':[{'domain':'a','methods':[]}]}}", "allow[0].methods"},
        {"{" EGRESS ",'allow':[{'domain':'a','path':1}]}}", "allow[0].path"},
        {"{" EGRESS "},'limits':[]}", "limits must be an object"},
        {"{" EGRESS "},'limits':{'connections':0}}", "limits.connections must"},
        {"{" EGRESS "},'limits':{'bytes_per_second':'1M'}}", "limits.bytes_per_second must"},
        {"{" EGRESS "},'limits':{'quiet_refusals':1}}", "limits.quiet_refusals must"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rule_list rules = {0};
        assert_int_equal(policy_compile(policy_of(cases[i][0]), &arena, &rules, &err), -EINVAL);
        assert_non_null(strstr(err.text, cases[i][1]));
        assert_null(rules.items);
    }
}

static void test_an_amended_policy_keeps_its_spelling(void **state)
{
    struct network_policy *policy =
        policy_of("{'limits':null,'egress':{'deny':[{'domain':'b.test'}],'allow':[{'port':1,"
                  "'domain':'A.test','ip':null}],'default_action':'deny'}}");

    for (int i = 0; i < 2; i++)
        policy_amend(policy, RULE_ALLOW, destinations("b.test", &arena).items, &arena);
    assert_string_equal(
        message_text(network_policy_message(policy), &arena),
        quoted("{'limits':null,'egress':{'deny':[],'allow':[{'port':1,'domain':"
               "'A.test','ip':null},{'domain':'b.test'}],'default_action':'deny'}}"));
}

static void test_a_rule_from_a_newer_berth_is_carried_but_not_enforced(void **state)
{
    static const char *const texts[] = {
        "[{'action':'allow','to':'*','weekdays':[1]}]", "[{'action':'allow','to':'*','port':null}]",
        "[{'action':'allow','to':'*','port':0}]", "[{'action':'mirror','to':'*'}]"};

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct rule_list stored = {0};
        struct rules rules = {0};

        assert_int_equal(rule_list_decode(bytes_of_text(quoted(texts[i])), &arena, &stored, &err),
                         0);
        assert_string_equal(message_text(rule_list_message(&stored), &arena), quoted(texts[i]));
        assert_int_equal(rules_load(stored, &rules, &err), -EINVAL);
        assert_string_equal(err.text, "network rule 0 is damaged, or from a newer berth");
    }
}

static void test_a_secret_of_the_wrong_shape_is_explained(void **state)
{
#define PAIR "'aws':{'access_key_id':'12345678','secret_access_key':'12345678'"
    static const char *const cases[][2] = {
        {"{'value':12345678,'hosts':['a.test']}", "value must be one line"},
        {"{'aws':'12345678'}", "aws must be {"},
        {"{" PAIR ",'region':'x'}}", "aws must be {"},
        {"{" PAIR "},'value':'12345678'}", "aws must be {"},
        {"{" PAIR ",'session_token':1}}", "session_token must be one line"},
        {"{'value':'12345678','hosts':'a.test'}", "hosts must list"},
        {"{'value':'12345678','hosts':['@pypi']}", "hosts must list"},
        {"{'value':'12345678','hosts':['a.test'],'paths':'/v1'}", "paths must list"},
        {"{'value':'12345678','hosts':['a.test'],'methods':[1]}", "methods must list"},
        {"{'value':'12345678','hosts':['a.test'],'headers':[]}", "headers must list"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct secret_input input = {0};

        assert_int_equal(
            secret_input_decode(bytes_of_text(quoted(cases[i][0])), &arena, &input, &err), 0);
        input.spec.description.name = "KEY";
        assert_int_equal(secret_check(&input.spec, &err), -EINVAL);
        assert_true(text_starts_with(err.text, cases[i][1]));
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
    struct network_policy policy = {.egress = {"deny", destinations("@pypi @npm", &arena)}};
    struct network_policy expected = {.egress = {"deny", destinations("@npm pypi.org:443", &arena),
                                                 destinations("*.pythonhosted.org", &arena)}};

    policy_amend(&policy, RULE_DENY, expected.egress.deny.items, &arena);
    assert_true(message_equal(network_policy_message(&policy), network_policy_message(&expected)));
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
    struct operator_settings settings = {0};
    auto_rules struct rules all = compile("deny", "*", "");
    auto_rules struct rules named = compile("deny", "10.0.0.0/8 127.0.0.1", "");

    assert_int_equal(policy_add_resolve(&arena, &settings.resolve, "A.Test. = 127.0.0.1", &err), 0);
    assert_int_equal(policy_add_resolve(&arena, &settings.resolve, "a.test", &err), -EINVAL);
    assert_int_equal(policy_add_resolve(&arena, &settings.resolve, "a.test=b.test", &err), -EINVAL);
    assert_int_equal(policy_add_open_range(&arena, &settings.open_ranges, "10.1.0.0/16", &err), 0);
    assert_int_equal(policy_add_open_range(&arena, &settings.open_ranges, "10.2.0.1", &err), 0);
    assert_int_equal(policy_add_open_range(&arena, &settings.open_ranges, "10.0.0.0/40", &err),
                     -EINVAL);

    const char *text = message_text(operator_settings_message(&settings), &arena);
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
        cmocka_unit_test(test_an_amended_policy_keeps_its_spelling),
        cmocka_unit_test(test_a_rule_from_a_newer_berth_is_carried_but_not_enforced),
        cmocka_unit_test(test_a_secret_of_the_wrong_shape_is_explained),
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
