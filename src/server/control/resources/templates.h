/* Templates, which the nodes keep. */
#pragma once

#include "protocol/images/template.h"
#include "protocol/policy/rules.h"
#include "protocol/policy/secret.h"
#include "server/control/core/caller.h"

/* By name and tag. */
int control_list_templates(struct control *control, const struct caller *caller,
                           struct arena *arena, struct template_list *ret, struct error *err);
int control_find_template(struct control *control, const struct caller *caller,
                          const char *reference, struct arena *arena, struct template *ret,
                          struct error *err);
/* One tag, or all if that is NULL. Sandboxes keep what they were made from. */
int control_delete_template(struct control *control, const struct caller *caller, const char *name,
                            const char *tag, struct error *err);

/* Sends a template, cache or build call to the project's node, with the caller's project added.
 * Returns the connection without waiting for the reply. */
int control_send_for_template(struct control *control, const struct caller *caller, struct rpc rpc,
                              struct error *err);
/* For a build's VM: gives the sealed values of the named secrets and of those that the rules use.
 * It replaces *rules with a copy in which each credential reference has its secret's name. */
int control_secrets_for_build(struct control *control, const struct caller *caller,
                              struct text_list names, struct rule_list *rules, struct arena *arena,
                              struct sealed_secret_list *ret, struct error *err);

/* Every project starts from the default one's base, so only the operator may change that. */
int control_check_template_change(const struct caller *caller, const char *name, struct error *err);

/* After the project's templates have changed: notes the room that they take, for its quota. */
void control_measure_templates(struct control *control, const char *project);
/* An image's size is not known beforehand, so this refuses only once the quota is used up. */
int control_check_room_for_template(struct control *control, const struct caller *caller,
                                    struct error *err);
