/* Waiting for room. An operation that may wait and finds no room joins a queue, and only the first
 * in that queue asks a node again. */
#pragma once

#include "protocol/store/operation_arguments.h"
#include "server/control/core/state.h"

/* Lets the operation with these arguments wait so long; 0 for not at all. */
void capacity_queue_allow_wait(struct operation_arguments *arguments, int64_t wait_ms);
bool capacity_queue_may_wait(const struct control *control,
                             const struct operation_arguments *arguments);
/* Whether no older operation is in the queue. */
bool capacity_queue_is_first(struct control *control, const struct operation_record *operation);
/* False if the queue is empty. */
bool capacity_queue_first_sandbox(struct control *control, struct uuid *ret);
int capacity_queue_join(struct control *control, const struct operation_record *operation,
                        struct error *err);
/* In a cluster, after a refusal. An operation that only some nodes can take lets the others pass
 * while there is room elsewhere, and goes on asking. */
void capacity_queue_update_place(struct control *control, const struct operation_record *operation,
                                 bool *lets_pass);
