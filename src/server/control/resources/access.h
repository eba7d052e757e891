/* Projects, their quotas, and every kind of token but a session's. */
#pragma once

#include "server/control/core/caller.h"
#include "server/store/projects.h"

/* "e2b_" and 40 hex digits. */
#define API_TOKEN_SIZE 45

/* A derived token is a code of 64 hex digits. Unless the operator fetched it, the 32 hex digits of
 * the id of the API token that did come next. */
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
/* Whether control_derive_token made it, even if its issuer is revoked. given may be NULL. */
bool control_is_derived_token(const struct control *control, const char *purpose, const char *id,
                              const char *given, struct credential *ret_issuer);
/* The same, but it also refuses a token whose issuer is revoked or has expired. */
int control_open_derived_token(struct control *control, const char *purpose, const char *id,
                               const char *given, struct credential *ret_issuer, struct error *err);
/* The sandboxes of all projects that have a VM; or with an id that one, in any state. */
int control_list_live(struct control *control, const char *sandbox, struct arena *arena,
                      struct sandbox_owner_list *ret, struct error *err);

/* Makes the project, or replaces its quotas. */
int control_put_project(struct control *control, const char *name, const struct quotas *quotas,
                        struct error *err);
/* By name, each with its usage. The default project comes first until it has been given quotas. */
int control_list_projects(struct control *control, struct arena *arena, struct project_list *ret,
                          struct error *err);
/* Refuses one that still has anything but tokens and secrets. */
int control_delete_project(struct control *control, const char *name, struct error *err);

/* Fills in the token's id, project and time of creation. The secret can never be read again. */
int control_add_token(struct control *control, const struct caller *caller, struct api_token *token,
                      char ret_secret[API_TOKEN_SIZE], struct error *err);
/* Of all projects, oldest first. */
int control_list_tokens(struct control *control, struct arena *arena, struct api_token_list *ret,
                        struct error *err);
int control_revoke_token(struct control *control, const char *id, struct error *err);
