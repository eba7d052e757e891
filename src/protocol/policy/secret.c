#include "protocol/policy/secret.h"

#include <ctype.h>

#include "protocol/codec/schema.h"
#include "protocol/policy/user_input_json.h"

bool secret_is_name(const char *text)
{
    size_t length = 0;

    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return length && length < SECRET_NAME_SIZE && !text[length] && !isdigit((unsigned char)*text);
}

SCHEMA(secret_e2b_details,
       FIELDS(FIELD(name), FIELD(metadata, OPTIONAL), FIELD(created_at_ms), FIELD(version)));

SCHEMA(secret_description,
       FIELDS(FIELD(hosts, OPTIONAL), FIELD(methods, OPTIONAL), FIELD(paths, OPTIONAL),
              FIELD(headers, OPTIONAL), FIELD(query_parameters, OPTIONAL),
              FIELD(plain_http, OPTIONAL), FIELD(name), FIELD(expires_at_ms, OPTIONAL),
              POINTER(e2b, secret_e2b_details, OPTIONAL), FIELD(kind, OPTIONAL),
              FIELD(updated_at_ms, OPTIONAL)));

SCHEMA(aws_key_pair,
       FIELDS(FIELD(access_key_id), FIELD(secret_access_key), FIELD(session_token, OPTIONAL)));

SCHEMA(secret_spec, FIELDS(FIELD(value, OPTIONAL), POINTER(aws, aws_key_pair, OPTIONAL),
                           EMBED(description, secret_description)));

static int decode_input(const json_t *in, struct arena *arena, void *ret, struct error *err)
{
    static const char *const pair_fields[] = {"access_key_id", "secret_access_key", "session_token",
                                              NULL};
    struct secret_spec *spec = &((struct secret_input *)ret)->spec;
    const json_t *pair = user_member(in, "aws"), *plain_http = user_member(in, "plain_http");

    spec->value = user_text(in, "value", arena);
    if (pair) {
        struct aws_key_pair *aws = ARENA_NEW(arena, struct aws_key_pair);

        *aws = (struct aws_key_pair){user_text(pair, pair_fields[0], arena),
                                     user_text(pair, pair_fields[1], arena),
                                     user_text(pair, pair_fields[2], arena)};
        spec->aws = aws;
        /* A pair beside a value is refused in the same words as a pair of the wrong shape. */
        if (user_object_fault(pair, pair_fields, arena))
            spec->value = "";
    }
    spec->description = (struct secret_description){
        .name = "",
        .hosts = user_text_list(in, "hosts", arena),
        .methods = user_text_list(in, "methods", arena),
        .paths = user_text_list(in, "paths", arena),
        .headers = user_text_list(in, "headers", arena),
        .query_parameters = user_text_list(in, "query_parameters", arena),
        .plain_http = {json_is_boolean(plain_http), json_is_true(plain_http)}};
    return 0;
}

static json_t *encode_input(const void *value)
{
    json_t *encoded =
        message_to_json(secret_spec_message(&((const struct secret_input *)value)->spec));

    (void)json_object_del(encoded, "name");
    return encoded;
}

CUSTOM_SCHEMA(secret_input, .encode = encode_input, .decode = decode_input);

SCHEMA(sealed_secret, FIELDS(FIELD(name), FIELD(sealed), FIELD(own, OPTIONAL),
                             FIELD(attached, OPTIONAL), FIELD(quotes, OPTIONAL)));
WRAPPER_SCHEMA(sealed_secret_list,
               FIELDS(FIELD_OF(items, SHAPE_LIST, sealed_secret_schema, NULL, 0)));

SCHEMA(unsealed_secret, FIELDS(EMBED(spec, secret_spec), FIELD(attached, .fallback = true),
                               FIELD(own), FIELD(quotes), FIELD(usual_headers, OPTIONAL)));

SCHEMA(secret_seal_request,
       FIELDS(FIELD(project, OPTIONAL), OBJECT(secret, secret_spec, REQUIRED)));
SCHEMA(secret_seal_reply, FIELDS(FIELD(sealed, REQUIRED)));
