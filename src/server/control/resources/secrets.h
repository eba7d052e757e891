/* Secrets, which can be written and never read, and the log of what they and the policy did. Where
 * a sandbox is named, the secret is that one's alone; with "" it is the project's. */
#pragma once

#include "protocol/policy/network_log.h"
#include "protocol/policy/secret.h"
#include "server/control/core/caller.h"

#define PROJECT_MAX_SECRETS 1000

/* Both return once every sandbox that has the secret has the change. A secret that is put without
 * hosts keeps the binding that it has. ret borrows from the secret and from the arena. */
int control_put_secret(struct control *control, const struct caller *caller, const char *sandbox,
                       const struct secret_spec *secret, struct arena *arena,
                       struct secret_description *ret, struct error *err);
int control_delete_secret(struct control *control, const struct caller *caller, const char *sandbox,
                          const char *name, struct error *err);
/* For a rule that carries its own secret. */
int control_seal(struct control *control, const struct caller *caller,
                 const struct secret_spec *secret, struct arena *arena, const char **ret_sealed,
                 struct error *err);
/* By name. */
int control_list_secrets(struct control *control, const struct caller *caller, const char *sandbox,
                         struct arena *arena, struct secret_description_list *ret,
                         struct error *err);

/* A credential reference is the id by which a policy's rule names a secret. request is the client's
 * name for this call, and a repeat of it gives the first id. */
int control_add_reference(struct control *control, const struct caller *caller, const char *request,
                          const char *secret, struct uuid *ret, struct error *err);
int control_delete_reference(struct control *control, const struct caller *caller, const char *id,
                             struct error *err);

/* Oldest first. */
int control_network_log(struct control *control, const struct caller *caller, const char *sandbox,
                        int64_t after, size_t limit, struct arena *arena,
                        struct network_entry_list *ret, struct error *err);
