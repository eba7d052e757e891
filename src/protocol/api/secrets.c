#include "protocol/api/secrets.h"

#include "protocol/api/fields_json.h"

#define REQUEST_ID_BYTES 128
#define ARN_BYTES 2048
#define ARN_NAME_MARK ":secret:"

/* A misspelt limit would widen the secret, so no unknown member is ignored. */
static void check_members(struct input *input, const struct field *field, void *body)
{
    struct text_list known = TEXT_LIST("value", "aws", "hosts", "methods", "paths", "headers",
                                       "query_parameters", "plain_http", "expires_in");
    const char *key;
    json_t *value;

    json_object_foreach ((json_t *)input->object, key, value) {
        if (!text_list_has(known, key))
            input_reject(input, key, "is not a field of a secret");
    }
    (void)input_flag(input, "plain_http", false);
}

SCHEMA(secret_body, FIELDS(DURATION(expires_in_ms, "expires_in", OPTIONAL), RULE(check_members),
                           EMBED(secret, secret_input)));

static void find_secret(struct input *input, const struct field *field, void *value)
{
    struct reference_body *body = value;
    const char *mark = body->secret_arn ? strstr(body->secret_arn, ARN_NAME_MARK) : NULL;

    body->secret = mark ? mark + strlen(ARN_NAME_MARK) : body->secret_arn;
    if (body->provider && !text_equal(body->provider, "aws_secrets_manager") &&
        !text_equal(body->provider, "berth"))
        input_reject_shape(input, "provider",
                           "berth or aws_secrets_manager, which both mean berth's own secrets");
    if (body->secret && !secret_is_name(body->secret))
        input_reject(input, "secret_arn",
                     "must be the name of one of berth's secrets, or end in " ARN_NAME_MARK "NAME");
}

SCHEMA(reference_body,
       FIELDS(FIELD(provider, OPTIONAL), FIELD(request_id, .least = 1, .most = REQUEST_ID_BYTES),
              FIELD(secret_arn, .least = 1, .most = ARN_BYTES), REQUIRE("request_id"),
              REQUIRE("secret_arn"), RULE(find_secret)));

#define OF_SECRET(name, ...) FIELD(secret.name, __VA_ARGS__, .key = #name)

/* clang-format off */
SCHEMA(secret_view, FIELDS(
    OF_SECRET(name, 0),
    OF_SECRET(kind, 0),
    FIELD(placeholder),
    FIELD(secret.plain_http.value, .key = "plain_http"),
    TIME_FIELD(secret.expires_at_ms, "expires_at", 0),
    TIME_FIELD(secret.updated_at_ms, "updated_at", 0),
    OF_SECRET(hosts, NULLABLE),
    OF_SECRET(methods, NULLABLE),
    OF_SECRET(paths, NULLABLE),
    OF_SECRET(headers, NULLABLE),
    OF_SECRET(query_parameters, NULLABLE),
    WHOLE(whole)));
/* clang-format on */
PAGE_SCHEMA(secret_view);

SCHEMA(reference_view, FIELDS(FIELD(credential_reference_id)));
