/* The node protocol's handlers. The context is the struct node. */
#pragma once

#include "node/sandbox/sandbox.h"
#include "protocol/eviction.h"

extern const struct call_handler create_calls[];
extern const struct call_handler egress_calls[];
extern const struct call_handler lifecycle_calls[];
extern const struct call_handler snapshot_calls[];
extern const struct call_handler query_calls[];
extern const struct call_handler volume_calls[];
extern const struct call_handler diff_calls[];
extern const struct call_handler storage_calls[];
extern const struct call_handler collect_calls[];
extern const struct call_handler template_calls[];
extern const struct call_handler cache_calls[];
extern const struct call_handler build_vm_calls[];
extern const struct call_handler staging_calls[];
extern const struct call_handler inspection_calls[];
extern const struct call_handler publish_calls[];
extern const struct call_handler file_watcher_calls[];
extern const struct call_handler remote_collect_calls[];
extern const struct call_handler remote_sandbox_calls[];
extern const struct call_handler remote_snapshot_calls[];
extern const struct call_handler orphan_calls[];

/* Removes what nothing needs. A failure is left for the next node.collect. */
void collect_now(const struct node *node);

/* Adds to a set the strings by which a document may name an asset or an engine. */
void collect_add_strings(json_t *value, json_t *set);

/* The folder of the request's bench. */
int build_vm_folder(const struct node *node, const json_t *request, struct error *err);

/* Serves a file call from a copy of a snapshot's or a sandbox's disk. */
int diff_serve_file_call(const struct node *node, struct call *call, struct error *err);

/* What removing a file or folder would free. */
int64_t storage_exclusive_bytes(int dir, const char *path);

/* The UUIDs in one of the node's folders. */
json_t *folder_ids(const struct node *node, const char *folder);

/* Serves any other call about a sandbox: by its keeper, or from its folder. */
int forward_call(void *context, struct call *call, struct error *err);

/* From the arguments of sandbox.create. */
json_t *sandbox_new_record(const json_t *request, json_t *machine);
/* Makes the snapshot the sandbox's saved state. A failure before the commit changes nothing. */
int snapshot_install_as_saved(struct sandbox *sandbox, const char *path, struct error *err);

/* Brings a sandbox to running from any state, keeping its memory if it has any. */
int sandbox_run(struct sandbox *sandbox, struct error *err);

/* Suspends a live sandbox for a reason of protocol/eviction.h. */
int sandbox_evict(const struct node *node, const struct uuid *id, const char *reason,
                  struct error *err);

/* Runs a repeatable step on the request's sandbox, again if its keeper dies meanwhile, and
 * replies with the status. */
typedef int step_function(struct sandbox *sandbox, const json_t *request, struct error *err);
int run_step(const struct node *node, struct call *call, step_function *step, struct error *err);
