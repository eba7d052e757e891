/* Whether to use KVM. A /dev/kvm on a CPU without the vmx or svm flag is PVM, which needs a guest
 * kernel of its own and is unsafe with another. It is never even opened. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/memory.h"

bool accel_cpu_virtualizes(void);

/* wanted is "auto", "kvm" or "tcg". Returns 1 for KVM and 0 for emulation. */
int accel_choose(const char *wanted, struct error *err);
/* The same, given the text of /proc/cpuinfo and the device's path. */
int accel_choose_from(const char *wanted, const char *cpuinfo, const char *device,
                      struct error *err);

/* The model of the host's CPU, which a KVM guest sees. The caller frees it. */
char *accel_host_cpu(void);
