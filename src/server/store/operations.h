/* The tables operations and operation_events. An operation is kept for a week after its end. */
#pragma once

#include "protocol/store/operation_arguments.h"
#include "server/store/store.h"

/* A sandbox's unfinished operations. */
struct backlog {
    int64_t count;
    struct uuid first;
    bool moves;                    /* one of them leads to a state, */
    enum operation_kind last_kind; /* and this is the last such */
    int64_t delete_asked_at_ms;    /* of the first delete among them, or 0 */
    bool delete_is_forced;
};

/* These two go in a transaction. A new operation comes after its sandbox's unfinished ones. Its
 * arguments, which may be NULL, are dropped when it ends. */
int store_add_operation(struct store *store, const struct operation_record *operation,
                        const struct operation_arguments *arguments, struct error *err);
/* Writes the operation's state and times, and an event of this type at its updated_at_ms. */
int store_put_operation(struct store *store, const struct operation_record *operation,
                        const char *event, struct error *err);
int store_get_operation(struct store *store, const char *id, struct operation_record *ret,
                        struct error *err);
int store_get_operation_and_arguments(struct store *store, const char *id, struct arena *arena,
                                      struct operation_record *ret,
                                      struct operation_arguments *ret_arguments, struct error *err);
int store_get_backlog(struct store *store, const char *sandbox, struct backlog *ret,
                      struct error *err);

/* Puts the operation into the capacity queue, or takes it out. The queue goes by the age of its
 * operations, and one that ends leaves it. */
int store_put_waiting(struct store *store, const char *operation, bool waits, struct error *err);
/* 1 with the first operation in the capacity queue. */
int store_get_first_waiting(struct store *store, struct uuid *ret_operation,
                            struct uuid *ret_sandbox, struct error *err);
int store_count_waiting(struct store *store, struct error *err);

int store_list_events(struct store *store, const char *operation, int64_t after,
                      struct arena *arena, struct operation_event_list *ret, struct error *err);
/* Up to 1,000 events of all the sandbox's operations. These have a sequence of their own, which is
 * at least their time and rises by steps of any size. */
int store_list_sandbox_events(struct store *store, const char *sandbox, int64_t after,
                              struct arena *arena, struct operation_event_list *ret,
                              struct error *err);

/* The sandboxes that have an unfinished operation on this snapshot. */
int store_list_awaiting(struct store *store, const char *snapshot, struct arena *arena,
                        struct uuid_list *ret, struct error *err);
/* A volume's unfinished operations, in order. */
int store_list_volume_work(struct store *store, const char *volume, struct arena *arena,
                           struct uuid_list *ret, struct error *err);
int store_list_volumes_with_work(struct store *store, struct arena *arena, struct uuid_list *ret,
                                 struct error *err);
