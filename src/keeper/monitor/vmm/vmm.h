/* One virtual machine in a jail. Only this folder knows which VMM runs it. Each driver has two
 * halves: the one here handles the VMM's process and files, and has the one in the worker speak to
 * the VMM. Calls on one struct vmm must not overlap, except vmm_process. */
#pragma once

#include "keeper/monitor/vmm/spec.h"
#include "lib/vmm/jail.h"

struct vmm;

/* What the machine's VMM may use, for jail_prepare or jail_reopen. One of those comes first. */
struct cgroup_limits vmm_limits_for(const struct machine *machine);

/* Starts from the kernel and the disk. The guest is running on return. */
int vmm_boot(const struct vmm_spec *spec, struct vmm **ret, struct error *err);

/* Starts from the files "memory" and "state" in the folder snapshot, and leaves the guest paused
 * with its disk untouched. Neither file is written, and both may be unlinked afterwards. */
int vmm_restore(const struct vmm_spec *spec, const char *snapshot, struct vmm **ret,
                struct error *err);

/* Takes over the VM that an earlier keeper left in spec->dir; ESRCH if it is gone.
 * spec->namespaces is ignored: the caller receives the VM's own. */
int vmm_adopt(const struct vmm_spec *spec, struct vmm **ret, struct namespaces *ret_namespaces,
              bool *ret_paused, struct error *err);

/* Connects the worker's link to the guest agent, on a fresh pipe. The guest must be running. */
int vmm_connect_link(struct vmm *vmm, int timeout_ms, struct error *err);
/* Whether a pause or a save cuts that pipe, so that it must be opened again after vmm_resume. */
bool vmm_pause_cuts_link(const struct vmm *vmm);

/* Replaces whatever limits the VM had, or its snapshot. */
int vmm_limit(struct vmm *vmm, const struct vmm_rates *rates, struct error *err);

int vmm_pause(struct vmm *vmm, struct error *err);
int vmm_resume(struct vmm *vmm, struct error *err);

/* Whether the VMM stops its guest at a write that finds the host's disk full, and repeats that
 * write at vmm_resume. Otherwise the guest gets an I/O error. */
bool vmm_can_stall(const struct vmm *vmm);
/* Whether that has happened since the last vmm_resume. It never waits. */
bool vmm_has_stalled(const struct vmm *vmm);

/* Does what it can of vmm_save while the guest still runs, to shorten its pause. Returns a
 * descriptor to pass as ahead, which is otherwise -1. */
int vmm_save_ahead(struct vmm *vmm, int folder);

/* With the guest paused, flushes its drives' requests and writes "memory" and "state" into a new
 * folder. They stand alone, though only changed pages are written where the filesystem can share
 * the rest. The caller syncs them. After a failure the guest can still resume and be saved. */
int vmm_save(struct vmm *vmm, int folder, int ahead, struct error *err);

/* Its pidfd becomes readable once the VMM has exited. */
const struct jail *vmm_process(const struct vmm *vmm);
/* Why it exited, or why its guest is silent: the end of its log and console, made printable. The
 * reason is REASON_VM_EXITED if the guest ended it. */
void vmm_explain(struct vmm *vmm, struct error *ret);

/* Kills the VM, waits for it and frees vmm, which may be NULL. jail_sweep removes the rest. */
void vmm_destroy(struct vmm *vmm);
