/* The node's keys: one that seals secrets, and an authority for each project.
 *
 * A sealed secret is base64 of a format byte, a nonce, AES-256-GCM of the secret's JSON and the
 * tag. Its hosts are sealed with its value, and the project is authenticated too. */
#pragma once

#include "node/state.h"

#define VAULT_KEY_FILE "secret.key"
#define AUTHORITIES_FOLDER "authorities"

/* Appends the 32 bytes of a key that exists. */
int vault_read_key(const struct node *node, struct buffer *key, struct error *err);
/* False if the home has a key of its own, and the setting secret-key names another. */
bool vault_has_one_key(const struct node *node);

int vault_seal(const struct node *node, const char *project, const json_t *secret, json_t **ret,
               struct error *err);
int vault_unseal(const struct node *node, const char *project, const char *sealed, json_t **ret,
                 struct error *err);

/* The public part, {file, certificate, hash}, of an authority that is made on first use. */
int vault_authority(const struct node *node, const char *project, json_t **ret, struct error *err);
json_t *vault_public_part(const char *file, const json_t *authority);
int vault_forget_authority(const struct node *node, const char *project, struct error *err);
