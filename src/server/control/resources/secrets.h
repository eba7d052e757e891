/* Secrets, which can be written and never read, and the log of what they and the policy did. Where
 * a sandbox is named, the secret is that one's alone; with "" it is the project's. */
#pragma once

#include "server/control/control.h"

#define PROJECT_MAX_SECRETS 1000

/* secret is as in lib/policy/secrets.h. Without hosts it keeps the binding that it has. Both return
 * once every sandbox that has the secret has the change.
 *
 * A description is the secret less its value, with kind ("value" or "aws") and updated_at_ms. */
int control_put_secret(struct control *control, const struct caller *caller, const char *sandbox,
                       const json_t *secret, json_t **ret_description, struct error *err);
int control_delete_secret(struct control *control, const struct caller *caller, const char *sandbox,
                          const char *name, struct error *err);
/* Gives {sealed}, for a rule that carries its own secret. */
int control_seal(struct control *control, const struct caller *caller, const json_t *secret,
                 json_t **ret, struct error *err);
/* Descriptions, by name. */
int control_list_secrets(struct control *control, const struct caller *caller, const char *sandbox,
                         json_t **ret, struct error *err);

/* A repeat of request gives the first id. */
int control_add_reference(struct control *control, const struct caller *caller, const char *request,
                          const char *secret, struct uuid *ret, struct error *err);
int control_delete_reference(struct control *control, const struct caller *caller, const char *id,
                             struct error *err);

/* Entries as in lib/network_log/network_log.h, oldest first. */
int control_network_log(struct control *control, const struct caller *caller, const char *sandbox,
                        int64_t after, size_t limit, json_t **ret, struct error *err);
