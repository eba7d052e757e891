/* A VMM build pins all that a snapshot needs of its VMM, so equal builds restore each other's
 * snapshots. Stored documents call it "engine", and the keys of boot snapshots hash it. */
#pragma once

#include "protocol/codec/codec.h"

#define VMM_QEMU "qemu"
#define VMM_FIRECRACKER "firecracker"
#define ACCEL_KVM "kvm"
#define ACCEL_TCG "tcg"

/* The text is held in place, so a build can be copied by assignment and needs no arena. */
struct vmm_build {
    char files[96]; /* its entry in the node's engines/ folder */
    char version[40];
    char vmm[16];
    char machine[32]; /* QEMU's machine type */
    char accel[8];
    int64_t devices; /* the version of the guest's set of devices */
    char cpu[128];   /* QEMU's -cpu */
    /* Only under KVM: the host's model, and the flags as protocol/host_class.h spells them. */
    char host_cpu[256];
    char cpu_features[512];
};

MESSAGE(vmm_build);

static inline bool vmm_build_uses_kvm(const struct vmm_build *build)
{
    return text_equal(build->accel, ACCEL_KVM);
}

/* The kind of host that a build is for. */
struct vmm_host {
    const char *vmm, *accel, *cpu;
    int64_t devices;
};

MESSAGE(vmm_host);

/* Borrows from the build. */
struct vmm_host vmm_build_host(const struct vmm_build *build);
/* The same with the CPU's flags, as a string of protocol/host_class.h. */
const char *vmm_build_host_class(const struct vmm_build *build, struct arena *arena);

/* A Firecracker binary that was checked, and copied into the node's engines/ folder. The node's
 * firecracker.json names the installed one. Earlier ones stay for their snapshots. */
struct firecracker_binary {
    char files[96];
    char version[40];
    int format;
    bool filtered; /* it has a seccomp filter that forbids something */
    bool on_path;
};

#define FIRECRACKER_BINARY_FORMAT 1

MESSAGE(firecracker_binary);
