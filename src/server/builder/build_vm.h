/* A stage's build VM, and the cache of its steps. */
#pragma once

#include "protocol/images/step_key.h"
#include "server/builder/stage.h"

/* Like job_stream and job_call, but for a call into the stage's VM, which they boot if need be. */
int build_vm_stream(struct stage *stage, struct rpc rpc, struct error *err);
int build_vm_call(struct stage *stage, struct rpc rpc, struct error *err);
/* Runs a command and reports its output. An exit code other than 0 is an error. */
int build_vm_run(struct stage *stage, const struct process_spec *command, struct error *err);

/* Calls act and caches the resulting disk, unless the cache has the result of this step. */
typedef int (*step_action)(struct stage *stage, const void *context, struct error *err);
int stage_step(struct stage *stage, const struct step_inputs *step, step_action act,
               const void *context, struct error *err);
