/* Sealed secrets, and the references by which credential rules name them. */
#pragma once

#include "server/store/store.h"

struct secret_key {
    const char *project;
    const char *sandbox; /* empty for the project's own */
    const char *name;
};

int store_put_secret(struct store *store, const struct secret_key *key, const char *sealed,
                     const json_t *description, struct error *err);
/* 1 if there was one. */
int store_remove_secret(struct store *store, const struct secret_key *key, struct error *err);
/* Sets NAME: {name, sealed, description} in the object, for each if key->name is NULL. Gives the
 * count. */
int store_read_secrets(struct store *store, const struct secret_key *key, json_t *into,
                       struct error *err);

/* The sandboxes that may use a secret's name or a reference's id, now or after a change that has
 * yet to be applied. It errs towards too many. */
int store_list_mentioning(struct store *store, const char *project, const char *word, json_t **ret,
                          struct error *err);

int store_add_reference(struct store *store, const char *project, const char *id,
                        const char *request, const char *secret, struct error *err);
/* {id, secret}, by the id or by the request that made it; the other is NULL. */
int store_find_reference(struct store *store, const char *project, const char *id,
                         const char *request, json_t **ret, struct error *err);
int store_remove_reference(struct store *store, const char *project, const char *id,
                           struct error *err);
