/* A sandbox's secrets, as the keeper and the gateway hold them. A secret is
 *
 *     {name, value | aws: {access_key_id, secret_access_key, session_token?},
 *      hosts: ["HOST[:PORT]"], methods?: [METHOD], paths?: [PATTERN], headers?: [NAME],
 *      query_parameters?: [NAME], usual_headers?: false, plain_http?: false, expires_at_ms?,
 *      attached?: true, own?: false}
 *
 * A host is a name, "*.NAME" or one address. With no port it means 443, and with plain_http 80 too.
 * Its placeholder is replaced in the headers that it names, or else in the usual ones, and in the
 * query parameters that it names. lib/policy/secret_places.h has more.
 * An attached secret has a placeholder in the guest, and allows what it is bound to. One that is
 * not attached serves only the credential rules that name it. lib/policy/access.h says which
 * request gets which secret. */
#pragma once

#include "lib/policy/scope.h"

#define SECRET_COUNT_LIMIT 64 /* of a sandbox: so many of the project's, and of its own */
#define SECRET_NAME_SIZE 129
#define SECRET_VALUE_MIN 8 /* a shorter one would be masked in innocent bytes */
#define SECRET_VALUE_LIMIT 16384
#define SECRET_HOST_LIMIT 32
#define SECRET_PATH_LIMIT 32
#define SECRET_PLACE_LIMIT 32 /* of headers, and of query parameters */
#define PLACEHOLDER_SIZE 64
/* A secret with this host alone goes nowhere by itself, and a rule's own secret may quote it by
 * writing the mark, its name and a closing brace. One that is bound to real hosts stays bound. */
#define QUOTABLE_HOST "rules.invalid"
#define QUOTE_MARK "${berth.secret:"

/* No text here holds a control character. */
struct secret {
    char name[SECRET_NAME_SIZE];
    /* For a key pair it stands for both halves, so it is the key id in a request's signature. */
    char placeholder[PLACEHOLDER_SIZE];
    char *value;             /* of a key pair, the secret access key */
    char *aws_key_id;        /* NULL unless it is a key pair */
    char *aws_session_token; /* or NULL */
    struct scope *scopes;
    size_t scope_count;
    char *headers;          /* each followed by a comma; NULL for the usual ones */
    char *query_parameters; /* in the same form; NULL for none */
    bool plain_http;
    bool attached;
    bool is_own;           /* the sandbox's, and not its project's */
    int64_t expires_at_ms; /* wall clock; 0 for never */
};

struct secrets {
    struct secret *list;
    size_t count;
};

#define auto_secrets __attribute__((cleanup(secrets_free)))

/* These refuse with EINVAL, naming the field and quoting no value. list may be NULL. */
int secret_check(const json_t *secret, struct error *err);
int secrets_load(const json_t *list, struct secrets *ret, struct error *err);
/* Wipes the values. */
void secrets_free(struct secrets *secrets);

/* The name of an environment variable. */
bool secret_is_name(const char *text);
const struct secret *secrets_find(const struct secrets *secrets, const char *name);
bool secret_has_expired(const struct secret *secret);

/* Letters, digits, '-' and '_'. No placeholder is part of another. */
void secret_placeholder(const char *name, char ret[PLACEHOLDER_SIZE]);
/* Sets the guest's variables for a secret in the object env: its name, and for a key pair also
 * AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY unless they are set. */
void secret_add_variables(json_t *env, const char *name, bool is_key_pair);
