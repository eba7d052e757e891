/* What protocol/store computes from its structs, beyond what the golden copies show. */
#include "protocol/codec/schema.h"
#include "protocol/store/columns.h"
#include "protocol/store/policy_tag.h"
#include "protocol/store/sandbox_settings.h"
#include "unit.h"

/* Clients hold these tags, which are the SHA-256 of the policy with sorted keys, or of nothing. */
static void a_policy_has_the_tag_that_it_always_had(void **state)
{
    auto_arena struct arena arena = {0};
    struct opaque policy = {"{\"version\":\"v1\",\"egress\":{\"default_action\":\"deny\",\"allow\":"
                            "[{\"domain\":\"api.test\",\"port\":443}]}}"};

    assert_string_equal(policy_tag(policy, &arena),
                        "\"1b10024e59cbcd6044e8ea86b961011203eff5c4cf6c9d9ed4dc418b13837264\"");
    assert_string_equal(policy_tag((struct opaque){0}, &arena),
                        "\"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855\"");
}

struct plain_settings {
    const char *text;
    bool flag;
    struct optional_flag choice;
    int64_t number;
    struct text_list list;
};

MESSAGE(plain_settings);
SCHEMA(plain_settings, FIELDS(FIELD(text, OPTIONAL), FIELD(flag, OPTIONAL), FIELD(choice, OPTIONAL),
                              FIELD(number, OPTIONAL, .key = "count"), FIELD(list, OPTIONAL)));

static void each_kind_of_field_has_a_column(void **state)
{
    static const char *const names[] = {"text", "flag", "choice", "count", "list"};
    static const char *const written[] = {"a \"b\"", "1", "0", "-7", "[\"x\"]"};
    auto_arena struct arena arena = {0};
    struct plain_settings given = {"a \"b\"", true, some_flag(false), -7, TEXT_LIST("x")},
                          read = {0};
    struct column columns[COLUMN_LIMIT];
    const char *values[COLUMN_LIMIT];
    struct error err;

    assert_int_equal(columns_of_schema(plain_settings_schema(), columns), COUNT_OF(names));
    columns_encode(plain_settings_message(&given), &arena, values);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_string_equal(columns[i].name, names[i]);
        assert_int_equal(columns[i].is_integer, i >= 1 && i <= 3);
        assert_string_equal(values[i], written[i]);
    }
    assert_int_equal(columns_decode(values, &arena, plain_settings_target(&read), &err), 0);
    assert_true(message_equal(plain_settings_message(&given), plain_settings_message(&read)));

    values[4] = "[";
    assert_int_equal(columns_decode(values, &arena, plain_settings_target(&read), &err), -EBADMSG);
    columns_encode(plain_settings_message(&(struct plain_settings){0}), &arena, values);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_null(values[i]);
}

/* A field that is always written would replace the stored setting in every update and fork. */
static void settings_that_are_unset_replace_nothing(void **state)
{
    auto_arena struct arena arena = {0};
    struct sandbox_settings settings = {.metadata = {"{\"a\":1}"}, .lifetime_ms = 5};

    assert_string_equal(
        message_text(sandbox_settings_message(&(struct sandbox_settings){0}), &arena), "{}");
    sandbox_settings_overlay(&settings, &(struct sandbox_settings){.metadata = {"{}"}});
    assert_string_equal(message_text(sandbox_settings_message(&settings), &arena),
                        "{\"metadata\":{},\"lifetime\":5}");
}

static bool has_label(const char *key, const char *value)
{
    struct sandbox_settings settings = {.metadata = {"{\"team\":\"a\",\"run\":7}"}};

    return sandbox_settings_have_labels(&settings,
                                        (struct text_map){&(struct text_pair){key, value}, 1});
}

static void a_label_matches_text_or_the_json_of_another_value(void **state)
{
    assert_true(has_label("team", "a") && has_label("run", "7"));
    assert_false(has_label("team", "\"a\"") || has_label("run", "8") || has_label("other", ""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_policy_has_the_tag_that_it_always_had),
        cmocka_unit_test(each_kind_of_field_has_a_column),
        cmocka_unit_test(settings_that_are_unset_replace_nothing),
        cmocka_unit_test(a_label_matches_text_or_the_json_of_another_value),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
