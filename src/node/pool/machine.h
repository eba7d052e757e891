/* Puts together the machines of new VMs, and checks those of saved ones. */
#pragma once

#include "node/state.h"
#include "protocol/node/machine.h"

/* Combines this node's VMM, kernel and agent with a template, which the machine borrows and which
 * may be NULL. The node's settings supply what size leaves out. All that it needs is pinned. */
int machine_compose(const struct node *node, const char *project, const struct template *template,
                    struct sandbox_size size, struct arena *arena, struct machine *ret,
                    struct error *err);

/* The default template in the default size. */
int machine_default(const struct node *node, struct arena *arena, struct machine *ret,
                    struct error *err);

/* Refuses, with REASON_WRONG_HOST, a machine whose saved memory cannot run on this host. Otherwise
 * it updates the machine with the CPU flags that its guest may see from now on. */
int machine_fit_to_host(const struct node *node, struct machine *machine, struct error *err);
