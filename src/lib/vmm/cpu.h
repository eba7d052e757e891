/* The CPU that a guest sees under KVM: the host's, less its virtualisation and its performance
 * counters. Both are large interfaces of the host's kernel that no sandbox needs, and Firecracker
 * saves the state of neither. These calls open /dev/kvm only if the CPU has the vmx or svm flag. */
#pragma once

#include <linux/kvm.h>

#include "protocol/vmm/firecracker.h"
#include "protocol/vmm/vmm_build.h"

/* The same choice in the words of QEMU's -cpu. */
#define CPU_FOR_QEMU "host,vmx=off,svm=off,pmu=off,perfctr-core=off"

/* Sets the build's host_cpu, and its cpu_features to the flags that KVM offers a guest. */
int cpu_describe(struct vmm_build *build, struct error *err);

/* Refuses, with REASON_WRONG_HOST, a build whose guests may have seen a CPU that this host cannot
 * show them. Firecracker restores a guest's flags, but QEMU shows it this host's, so a build of
 * QEMU takes those on. */
int cpu_fit_to_host(struct vmm_build *build, struct error *err);
/* Only the check, against the two members that cpu_describe has set in host. */
int cpu_compare(const struct vmm_build *build, const struct vmm_build *host, struct error *err);

/* The body of Firecracker's /cpu-config that hides those flags. */
int cpu_firecracker_config(struct arena *arena, struct firecracker_cpu_config *ret,
                           struct error *err);
/* The same for what KVM says that it supports. */
struct firecracker_cpu_config cpu_firecracker_config_for(const struct kvm_cpuid2 *leaves,
                                                         struct arena *arena);

/* On AMD, KVM gives every guest four counters that no flag announces, unless its module forbids. */
bool cpu_counters_stay_reachable(void);
