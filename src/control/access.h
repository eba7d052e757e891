/* Projects, their quotas, and every kind of token but a session's. The documents are those of
 * store/projects.h. */
#pragma once

#include "control/control.h"
#include "store/projects.h"

#define DERIVED_TOKEN_SIZE 65

/* token may be NULL. */
int control_authenticate(struct control *control, const char *token, struct caller *ret,
                         struct error *err);
/* Has the operator act in another project. Anybody else may only name their own. */
int control_enter_project(struct control *control, struct caller *caller, const char *name,
                          struct error *err);

/* A token for one purpose and one object, which needs no row: it is derived from the operator's. */
void control_derive_token(const struct control *control, const char *purpose, const char *id,
                          char ret[DERIVED_TOKEN_SIZE]);
/* given may be NULL. */
bool control_is_derived_token(const struct control *control, const char *purpose, const char *id,
                              const char *given);
/* The ids of the sandboxes that have a VM, in all projects, as an object's keys. */
int control_list_live(struct control *control, json_t **ret, struct error *err);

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
