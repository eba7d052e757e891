/* A machine is all that a VM is made of; lib/snapshot/snapshot.h lists its keys. */
#pragma once

#include "node/state.h"

/* This node's engine, kernel and agent, with the template and the three sizes in wanted. */
int machine_compose(const struct node *node, const char *project, const json_t *template,
                    const json_t *wanted, json_t **ret, struct error *err);

/* The default template in the default size. */
int machine_default(const struct node *node, json_t **ret, struct error *err);

/* Refuses, with the reason "wrong_host", saved memory that cannot go on here. Otherwise the
 * machine then says which CPU flags its guest may see from now on. */
int machine_fit_to_host(const struct node *node, json_t *machine, struct error *err);
