/* A sandbox's secrets, checked and loaded for the keeper and the gateway. protocol/policy/secret.h
 * has the form in which they arrive.
 *
 * A secret's host is a name, "*.NAME" or one address. With no port it means 443, and with
 * plain_http 80 too. The secret's placeholder is replaced in the headers that it names, or else in
 * the usual ones, and in the query parameters that it names; see lib/policy/secret_places.h.
 *
 * An attached secret has a placeholder in the guest, and allows what it is bound to. One that is
 * not attached serves only the credential rules that name it. lib/policy/access.h says which
 * request gets which secret. */
#pragma once

#include "lib/policy/scope.h"
#include "protocol/policy/secret.h"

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
    struct {
        LIST_MEMBERS(struct scope);
    } scopes;
    struct text_list headers; /* empty for the usual ones */
    struct text_list query_parameters;
    bool plain_http;
    bool attached;
    bool is_own;           /* the sandbox's, and not its project's */
    int64_t expires_at_ms; /* wall clock; 0 for never */
};

struct secrets {
    struct secret *list;
    size_t count;
    struct arena arena;
};

#define auto_secrets __attribute__((cleanup(secrets_free)))

/* These refuse with EINVAL, naming the field and quoting no value. The loaded secrets borrow
 * nothing from the list. */
int secret_check(const struct secret_spec *spec, struct error *err);
int secrets_load(struct unsealed_secret_list list, struct secrets *ret, struct error *err);
/* Wipes the values. */
void secrets_free(struct secrets *secrets);

const struct secret *secrets_find(const struct secrets *secrets, const char *name);
bool secret_has_expired(const struct secret *secret);

/* Letters, digits, '-' and '_'. No placeholder is part of another. */
void secret_placeholder(const char *name, char ret[PLACEHOLDER_SIZE]);
/* Sets the guest's variables for a secret: its name, and for a key pair also AWS_ACCESS_KEY_ID and
 * AWS_SECRET_ACCESS_KEY unless they are set. */
void secret_add_variables(struct arena *arena, struct text_map *env, const char *name,
                          bool is_key_pair);

/* Gives a description each member of the earlier one that it lacks. It borrows them. */
void secret_inherit(struct secret_description *description,
                    const struct secret_description *earlier);
