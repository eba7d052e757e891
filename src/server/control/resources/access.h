/* Projects, their quotas, and every kind of token but a session's. The documents are those of
 * server/store/projects.h. */
#pragma once

#include "server/control/control.h"
#include "server/store/projects.h"

/* A code of 64 hex digits, and then those of the id of an API token that is not the operator's. */
#define DERIVED_CODE_LENGTH 64
#define DERIVED_TOKEN_SIZE (DERIVED_CODE_LENGTH + 32 + 1)

/* token may be NULL. */
int control_authenticate(struct control *control, const char *token, struct caller *ret,
                         struct error *err);
/* Has the operator act in another project. Anybody else may only name their own. */
int control_enter_project(struct control *control, struct caller *caller, const char *name,
                          struct error *err);

/* Fails with EACCES if its token has been revoked or has expired. Otherwise it cuts the
 * credential's life down to the token's. */
int control_check_credential(struct control *control, struct credential *credential,
                             struct error *err);

/* A token for one purpose and one object, which needs no row: it is derived from the operator's. It
 * lasts as long as the API token that fetched it. */
void control_derive_token(const struct control *control, const struct credential *issuer,
                          const char *purpose, const char *id, char ret[DERIVED_TOKEN_SIZE]);
/* Whether it was made so, whatever has become of its issuer. given may be NULL. */
bool control_is_derived_token(const struct control *control, const char *purpose, const char *id,
                              const char *given, struct credential *ret_issuer);
/* The same, and it is still good. */
int control_open_derived_token(struct control *control, const char *purpose, const char *id,
                               const char *given, struct credential *ret_issuer, struct error *err);
/* {ID: PROJECT} of the sandboxes that have a VM, in all projects; or of the one, in any state. */
int control_list_live(struct control *control, const char *sandbox, json_t **ret,
                      struct error *err);

/* Makes the project, or replaces its quotas. */
int control_put_project(struct control *control, const char *name, const json_t *quotas,
                        struct error *err);
/* Each also has its "usage". */
int control_list_projects(struct control *control, json_t **ret, struct error *err);
/* Refuses one that still has anything but tokens and secrets. */
int control_delete_project(struct control *control, const char *name, struct error *err);

/* Completes the token, for the caller's project, and adds its "secret", which is never seen again.
 */
int control_add_token(struct control *control, const struct caller *caller, json_t *token,
                      struct error *err);
int control_list_tokens(struct control *control, json_t **ret, struct error *err);
int control_revoke_token(struct control *control, const char *id, struct error *err);
