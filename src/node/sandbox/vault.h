/* The node's keys: one that seals secrets, and an authority for each project.
 *
 * A sealed secret is base64 of a format byte, a nonce, AES-256-GCM of the secret's JSON and the
 * tag. Its hosts are sealed with its value, and its owner is authenticated too. */
#pragma once

#include "node/state.h"
#include "protocol/node/machine.h"
#include "protocol/policy/authority.h"

#define VAULT_KEY_FILE "secret.key"
#define AUTHORITIES_FOLDER "authorities"

/* Appends the 32 bytes of a key that exists. */
int vault_read_key(const struct node *node, struct buffer *key, struct error *err);
/* False if the home has a key of its own, and the setting secret-key names another. */
bool vault_has_one_key(const struct node *node);

/* owner is the secret's project, or for anything else a text that no project can be named. */
int vault_seal(const struct node *node, const char *owner, struct message secret,
               struct arena *arena, const char **ret, struct error *err);
int vault_unseal(const struct node *node, const char *owner, const char *sealed,
                 struct arena *arena, struct message ret, struct error *err);

/* The name under which a project's authority is kept. */
struct digest vault_authority_file(const char *project);
/* A project's authority is made on first use. */
int vault_authority(const struct node *node, const char *project, struct arena *arena,
                    struct authority *ret, struct error *err);
int vault_forget_authority(const struct node *node, const char *project, struct error *err);
