/* Templates. The documents are those of lib/image/catalog.h. */
#pragma once

#include "server/control/control.h"

/* An array, by name and tag; and one of them. */
int control_list_templates(struct control *control, const struct caller *caller, json_t **ret,
                           struct error *err);
int control_find_template(struct control *control, const struct caller *caller,
                          const char *reference, json_t **ret, struct error *err);
/* One tag, or all if that is NULL. Sandboxes keep what they were made from. */
int control_delete_template(struct control *control, const struct caller *caller, const char *name,
                            const char *tag, struct error *err);

/* Sends a call that makes templates (docs/protocols.md) for the caller's project, and returns the
 * connection without waiting for the reply. "secrets" holds names, which become sealed values. */
int control_send_for_template(struct control *control, const struct caller *caller,
                              const char *call, const json_t *arguments, struct error *err);

/* Every project starts from the default one's base, so only the operator may change that. */
int control_check_template_change(const struct caller *caller, const char *name, struct error *err);

/* After the project's templates have changed: notes the room that they take, for its quota. */
void control_measure_templates(struct control *control, const char *project);
/* An image's size is not known beforehand, so this refuses only once the quota is used up. */
int control_check_room_for_template(struct control *control, const struct caller *caller,
                                    struct error *err);
