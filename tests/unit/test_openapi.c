/* The table of routes and the OpenAPI document say the same. */
#include "unit.h"

#include <ctype.h>

#include "protocol/codec/json.h"
#include "server/api/native/dialect.h"
#include "server/api/native/openapi.h"
#include "server/api/native/routes.h"

static json_t *document;

static int load(void **state)
{
    struct error err;

    return json_parse(bytes_of_text(openapi_document), &document, &err);
}

static int unload(void **state)
{
    json_decref(document);
    return 0;
}

static json_t *follow(const char *reference)
{
    auto_free char *copy = text_copy(reference + strlen("#/"));
    json_t *value = document;

    for (char *rest = copy, *step; (step = strsep(&rest, "/"));)
        value = json_object_get(value, step);
    return value;
}

static json_t *operation_of(const struct route *route)
{
    auto_free char *method = text_copy(text_equal(route->method, "*") ? "GET" : route->method);

    for (char *at = method; *at; at++)
        *at = (char)tolower(*at);
    json_t *operation = json_object_get(json_object_get(follow("#/paths"), route->pattern), method);
    if (!operation)
        fail_msg("%s %s is not in the document", route->method, route->pattern);
    return operation;
}

static bool has_parameter(const json_t *operation, const char *name)
{
    json_t *parameter;
    size_t index;

    json_array_foreach (json_object_get(operation, "parameters"), index, parameter) {
        const char *reference = json_get_text(parameter, "$ref", NULL);

        if (text_equal(json_get_text(reference ? follow(reference) : parameter, "name", ""), name))
            return true;
    }
    return false;
}

static void agree(const struct route *route, const char *subject, bool in_table, bool in_document)
{
    if (in_table != in_document)
        fail_msg("%s %s: only the %s has %s", route->method, route->pattern,
                 in_table ? "table" : "document", subject);
}

static void test_each_route_is_described_as_it_is_served(void **state)
{
    FOR_EACH_ROUTE (route, &native_dialect) {
        const json_t *operation = operation_of(route);
        const json_t *body = json_object_get(operation, "requestBody");
        const json_t *security = json_object_get(operation, "security");
        bool is_json = json_object_get(json_object_get(body, "content"), "application/json");

        agree(route, "a key", route->needs & KEY, has_parameter(operation, "Idempotency-Key"));
        agree(route, "a JSON body", route->needs & ~KEY, is_json);
        agree(route, "an optional body", route->needs & (OPTIONAL_BODY | LOOSE_BODY),
              is_json && !json_get_flag(body, "required", false));
        agree(route, "the API token", route->access == ACCESS_API_TOKEN, !security);
        agree(route, "public access", route->access == ACCESS_PUBLIC,
              security && !json_array_size(security));
        for (const char *at = route->pattern; (at = strchr(at, '{')); at++) {
            auto_free char *name = bytes_to_text(bytes_of(at + 1, strcspn(at + 1, "}")));
            agree(route, name, true, has_parameter(operation, name));
        }
    }
}

static void test_nothing_else_is_described(void **state)
{
    auto_json json_t *names = json_object();
    size_t routes = 0, operations = 0;
    const char *path, *method;
    json_t *item, *operation;

    FOR_EACH_ROUTE (route, &native_dialect)
        routes++;
    json_object_foreach (follow("#/paths"), path, item) {
        json_object_foreach (item, method, operation) {
            json_object_set_new(names, json_get_text(operation, "operationId", NULL), json_true());
            operations++;
        }
    }
    assert_int_equal(operations, routes);
    assert_int_equal(json_object_size(names), routes);
}

static void check_members(json_t *value)
{
    const char *key;
    json_t *member;
    size_t index;

    json_array_foreach (value, index, member)
        check_members(member);
    json_object_foreach (value, key, member) {
        if (text_equal(key, "$ref") && !follow(json_string_value(member)))
            fail_msg("nothing is at %s", json_string_value(member));
        if (text_starts_with(key, "x-") && !text_equal(key, "x-request-id"))
            fail_msg("the shorthand %s was not expanded", key);
        check_members(member);
    }
}

static void test_the_document_is_whole(void **state)
{
    check_members(document);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_route_is_described_as_it_is_served),
        cmocka_unit_test(test_nothing_else_is_described),
        cmocka_unit_test(test_the_document_is_whole),
    };

    return cmocka_run_group_tests(tests, load, unload);
}
