/* The handlers of the calls that calls.def marks TO_NODE. Each file that has some ends with their
 * table. A handler's context is the struct node. */
#pragma once

#include "protocol/call.h"

extern const struct call_handler build_vm_calls[];
extern const struct call_handler cache_calls[];
extern const struct call_handler collect_calls[];
extern const struct call_handler create_calls[];
extern const struct call_handler diff_calls[];
extern const struct call_handler egress_calls[];
extern const struct call_handler file_watcher_calls[];
extern const struct call_handler inspection_calls[];
extern const struct call_handler lifecycle_calls[];
extern const struct call_handler orphan_calls[];
extern const struct call_handler publish_calls[];
extern const struct call_handler query_calls[];
extern const struct call_handler remote_collect_calls[];
extern const struct call_handler remote_sandbox_calls[];
extern const struct call_handler remote_snapshot_calls[];
extern const struct call_handler snapshot_calls[];
extern const struct call_handler staging_calls[];
extern const struct call_handler storage_calls[];
extern const struct call_handler template_calls[];
extern const struct call_handler volume_calls[];
