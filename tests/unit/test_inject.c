/* The places in a request at which a placeholder becomes its secret. */
#include "unit.h"

#include "gateway/inject.h"
#include "lib/base/base64.h"
#include "lib/policy/secret_places.h"

#define VALUE "the-real-value"

static char *with_placeholder(const char *format)
{
    char placeholder[PLACEHOLDER_SIZE];

    secret_placeholder("KEY", placeholder);
    return text_format(format, placeholder);
}

/* binding is more of the secret's JSON. The target and the value hold the placeholder as %s. */
static bool is_sent(const char *binding, const char *target, const char *header, const char *value)
{
    auto_free char *text = text_format("{\"secrets\": [{\"name\": \"KEY\", \"value\": \"" VALUE
                                       "\", \"hosts\": [\"a.test\"]%s}]}",
                                       binding);
    auto_arena struct arena arena = {0};
    struct sandbox_policy policy = {0};
    auto_free char *given = with_placeholder(value), *given_target = with_placeholder(target);
    struct http_message request = {text_copy("GET"), text_copy(given_target)};
    struct target where = {"a.test", NULL, 443, "GET", bytes_of_text("/")};
    auto_access struct access access = {0};
    struct injected injected = {&arena};
    struct error err;

    /* A line break parts the values of a header that comes twice. */
    char *second = strchr(given, '\n');
    if (second) {
        *second++ = '\0';
        http_message_add(&request, bytes_of_text(header), bytes_of_text(given));
    }
    const char *last = second ? second : given;
    http_message_add(&request, bytes_of_text(header), bytes_of_text(last));
    assert_int_equal(sandbox_policy_decode(bytes_of_text(text), &arena, &policy, &err), 0);
    assert_int_equal(access_load(&policy, &access, &err), 0);
    assert_int_equal(inject_secrets(&access, where, true, &request, &injected, &err), 0);

    bool is_changed = !text_equal(request.fields[request.count - 1].value, last) ||
                      !text_equal(request.target, given_target);
    assert_int_equal(injected.names.count, is_changed);
    http_message_free(&request);
    return is_changed;
}

static bool is_sent_as_basic(const char *header, const char *credentials)
{
    auto_free char *plain = with_placeholder(credentials);
    auto_buffer struct buffer value = {0};

    buffer_printf(&value, "Basic ");
    base64_encode(bytes_of_text(plain), &value);
    return is_sent("", "/", header, buffer_text(&value));
}

static void test_by_default_it_goes_only_where_credentials_go(void **state)
{
    static const char *const schemes[] = {"%s",       "Bearer %s", "bearer %s",
                                          "token %s", "Basic %s",  "Api-Key %s"};
    static const char *const keys[] = {"X-Api-Key", "api-key", "x-goog-api-key", "PRIVATE-TOKEN",
                                       "X-NuGet-ApiKey"};
    static const char *const others[] = {"User-Agent", "Cookie", "Referer", "x-amz-meta-api-key"};

    for (size_t i = 0; i < COUNT_OF(schemes); i++)
        assert_true(is_sent("", "/", "Authorization", schemes[i]));
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        assert_true(is_sent("", "/", keys[i], "%s"));
    assert_true(is_sent_as_basic("Authorization", "me:%s"));
    assert_true(is_sent_as_basic("Authorization", "%s:"));
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        assert_false(is_sent("", "/", others[i], "%s"));
        assert_false(is_sent_as_basic(others[i], "me:%s"));
    }
    assert_false(is_sent("", "/?key=%s", "Accept", "*/*"));
}

/* A server that quotes the start of a bad credential would give away a part that no mask knows. */
static void test_by_default_it_must_be_the_whole_credential(void **state)
{
    static const char *const values[] = {"Bearer xxxx%s", "Bearer %sx", "xxxx %s",
                                         "Bearer x %s",   "Bearer  %s", "Digest username=\"%s\""};

    for (size_t i = 0; i < COUNT_OF(values); i++) {
        assert_false(is_sent("", "/", "Authorization", values[i]));
        assert_true(is_sent(", \"headers\": [\"authorization\"]", "/", "Authorization", values[i]));
    }
    assert_false(is_sent("", "/", "X-Api-Key", "x%s"));
    assert_false(is_sent("", "/", "X-Api-Key", "xxxx\n%s"));
    assert_false(is_sent_as_basic("Authorization", "xxxx%s:"));
    assert_false(is_sent_as_basic("Authorization", "me:xxxx:%s"));
}

static void test_named_headers_replace_the_usual_ones(void **state)
{
    static const char binding[] = ", \"headers\": [\"Cookie\"]";

    assert_true(is_sent(binding, "/", "cookie", "a=1; key=%s"));
    assert_false(is_sent(binding, "/", "Authorization", "Bearer %s"));
}

static void test_a_named_parameter_gets_it_as_its_whole_value(void **state)
{
    static const char binding[] = ", \"query_parameters\": [\"key\"]";
    static const char *const others[] = {"/?q=%s",       "/?Key=%s",     "/?monkey=%s", "/?%s",
                                         "/?q=1;key=%s", "/?key=1;q=%s", "/key=%s"};

    assert_true(is_sent(binding, "/?key=%s", "Accept", "*/*"));
    assert_true(is_sent(binding, "/?a=1&&key=%s&b", "Accept", "*/*"));
    assert_true(is_sent(binding, "/", "Authorization", "Bearer %s"));
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_false(is_sent(binding, others[i], "Accept", "*/*"));
}

static void test_a_gateway_that_has_no_defaults_is_given_them_as_names(void **state)
{
    auto_arena struct arena arena = {0};
    struct unsealed_secret secret = {{VALUE, NULL, {"KEY", TEXT_LIST("a.test")}}, .attached = true};
    struct unsealed_secret_list list = {&secret, 1};
    struct stored_rule rule = {RULE_INJECT, .header = "x-by-rule", .secret = "KEY"};
    auto_secrets struct secrets current = {0}, earlier = {0};
    struct error err;

    secrets_list_usual_headers(&list, (struct rule_list){&rule, 1}, &arena);
    assert_int_equal(secrets_load(list, &current, &err), 0);
    assert_null(current.list->headers.items);

    assert_true(secret.usual_headers);
    secret.usual_headers = false;
    assert_int_equal(secrets_load(list, &earlier, &err), 0);
    assert_true(secret_names_header(earlier.list, "Authorization"));
    assert_true(secret_names_header(earlier.list, "X-By-Rule"));
    assert_false(secret_names_header(earlier.list, "User-Agent"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_by_default_it_goes_only_where_credentials_go),
        cmocka_unit_test(test_by_default_it_must_be_the_whole_credential),
        cmocka_unit_test(test_named_headers_replace_the_usual_ones),
        cmocka_unit_test(test_a_named_parameter_gets_it_as_its_whole_value),
        cmocka_unit_test(test_a_gateway_that_has_no_defaults_is_given_them_as_names),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
