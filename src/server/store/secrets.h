/* Sealed secrets, and the references by which credential rules name them. */
#pragma once

#include "protocol/policy/secret.h"
#include "server/store/store.h"

struct secret_key {
    const char *project;
    const char *sandbox; /* empty for the project's own */
    const char *name;
};

struct stored_secret {
    const char *name;
    const char *sealed;
    struct secret_description description;
};

struct stored_secret_list {
    LIST_MEMBERS(struct stored_secret);
};

int store_put_secret(struct store *store, const struct secret_key *key, const char *sealed,
                     const struct secret_description *description, struct error *err);
/* 1 if there was one. */
int store_remove_secret(struct store *store, const struct secret_key *key, struct error *err);
int store_get_secret(struct store *store, const struct secret_key *key, struct arena *arena,
                     struct stored_secret *ret, struct error *err);
/* Those of a sandbox, or with "" of the project, by name. */
int store_list_secrets(struct store *store, const char *project, const char *sandbox,
                       struct arena *arena, struct stored_secret_list *ret, struct error *err);

/* The sandboxes that may use a secret's name or a reference's id, now or after a change that has
 * yet to be applied. It may list too many, but never too few. */
int store_list_mentioning(struct store *store, const char *project, const char *word,
                          struct arena *arena, struct uuid_list *ret, struct error *err);

struct credential_reference {
    struct uuid id;
    const char *secret;
};

int store_add_reference(struct store *store, const char *project, const char *id,
                        const char *request, const char *secret, struct error *err);
/* By the id or by the request that made it; the other is NULL. */
int store_find_reference(struct store *store, const char *project, const char *id,
                         const char *request, struct arena *arena, struct credential_reference *ret,
                         struct error *err);
int store_remove_reference(struct store *store, const char *project, const char *id,
                           struct error *err);
