/* One virtual machine in a jail. Only this folder knows which VMM runs it.
 * Calls on one struct vmm must not overlap, except vmm_exit_fd and vmm_usage. */
#pragma once

#include "lib/base/namespaces.h"
#include "protocol/codec/json.h"
#include "protocol/keeper/calls.h"
#include "protocol/link/guest_machine.h"

/* The operator's words, "auto" included. */
struct engine_wish {
    const char *vmm;
    const char *accel;
    bool allow_unfiltered; /* a Firecracker whose seccomp filter is empty */
};

/* Chooses the VMM for new VMs, and never by booting one. Where vmm is "auto", QEMU stands in for a
 * Firecracker that is missing or cannot be used. */
int vmm_choose_build(int node_dir, const struct engine_wish *wish, struct vmm_build *ret,
                     struct error *err);
int vmm_choose_engine(int node_dir, const struct engine_wish *wish, json_t **ret,
                      struct error *err);

/* Changes whenever Firecracker is installed, replaced or set aside. The caller frees it. */
char *vmm_installation_stamp(int node_dir);

/* {vmm, accel, cpu, devices}: the kind of host that the engine is for. The second gives that and
 * the CPU's flags as a string of protocol/host_class.h. */
json_t *vmm_host(const json_t *engine);
json_t *vmm_host_class(const json_t *engine);

/* For the server to call once, before it starts any child. Cgroup v2 limits only the children of a
 * cgroup with no process of its own, so this moves the caller into a leaf. After a failure VMs
 * still run, without those limits. */
int vmm_prepare_host(struct error *err);
/* The way out of such a failure. */
const char *vmm_cgroup_advice(void);

/* Moves the caller into a leaf of that v2 cgroup, a folder that must exist. Keepers and VMs that it
 * starts then outlive the cgroup that it came from. */
int vmm_move_to_cgroup(const char *path, struct error *err);

/* Paths are relative to dir, and may begin with "../../", which is the node's folder. dir can be
 * renamed to the same depth while the VM runs. The driver keeps its sockets, its bounded logs and
 * what vmm_adopt needs in dir/vm/. */
struct vmm_spec {
    int dir;
    const json_t *engine;
    int vcpus;
    int memory_mib;
    const char *kernel;
    const char *initramfs;
    const char *image;
    const char *under; /* or NULL */
    const char *modules;
    const char *disk;
    const char *volumes[GUEST_VOLUME_SLOTS]; /* NULL for a placeholder */
    struct namespaces namespaces; /* borrowed; they hold the persistent tap GUEST_TAP_NAME */
    bool ends_with_thread;        /* the VMM is killed when the thread that starts it ends */
};

struct vmm;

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

/* A fresh pipe to the guest agent, for link_connect. The guest must be running. */
int vmm_open_link(struct vmm *vmm, int timeout_ms, struct error *err);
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
bool vmm_has_stalled(struct vmm *vmm);

/* Does what it can of vmm_save while the guest still runs, to shorten its pause. Returns a
 * descriptor to pass as ahead, which is otherwise -1. */
int vmm_save_ahead(struct vmm *vmm, int folder);

/* With the guest paused, flushes its drives' requests and writes "memory" and "state" into a new
 * folder. They stand alone, though only changed pages are written where the filesystem can share
 * the rest. The caller syncs them. After a failure the guest can still resume and be saved. */
int vmm_save(struct vmm *vmm, int folder, int ahead, struct error *err);

/* A pidfd: readable once the VMM has exited. */
int vmm_exit_fd(const struct vmm *vmm);
/* An eventfd that counts the times that the guest's console said that it has halted. A halt ends no
 * VMM, and under Firecracker neither does a power-off. Root in the guest can print the same. */
int vmm_halt_fd(const struct vmm *vmm);
/* Whether the console has shown FILESYSTEM_FAILURE_NOTICE. */
bool vmm_filesystem_has_failed(const struct vmm *vmm);
/* Why it exited, or why its guest is silent: the end of its log and console, made printable. The
 * reason is "vm_exited" if the guest ended it. */
void vmm_explain(struct vmm *vmm, struct error *ret);

struct vmm_usage {
    int64_t cpu_usec;
    int64_t memory_bytes; /* resident, and shared with no other VM */
};

int vmm_usage(struct vmm *vmm, struct vmm_usage *ret, struct error *err);
/* The same for the VM in dir, without a word to its keeper. */
int vmm_usage_in(int dir, struct vmm_usage *ret, struct error *err);
/* Stops the process of the VM in dir, which has no keeper. vmm_adopt lets it go on. */
int vmm_stop_until_adopted(int dir, struct error *err);

/* Kills the VM, waits for it, removes its cgroup and frees vmm, which may be NULL. */
void vmm_destroy(struct vmm *vmm);
/* The same for whatever an earlier keeper left in dir, at whatever instant it died. */
void vmm_sweep(int dir);
