#include "lib/base/log.h"
#include "lib/vmm/accel.h"
#include "lib/vmm/firecracker_build.h"
#include "lib/vmm/qemu_build.h"
#include "lib/vmm/vmm.h"
#include "protocol/reasons.h"

int vmm_choose_build(int node_dir, const struct vmm_preference *preference, struct vmm_build *ret,
                     struct error *err)
{
    bool only_firecracker = text_equal(preference->vmm, "firecracker");

    if (!only_firecracker && !text_equal(preference->vmm, "auto") &&
        !text_equal(preference->vmm, "qemu"))
        return error_say(err, EINVAL, "vmm is auto, firecracker or qemu, not \"%s\"",
                         preference->vmm);
    if (only_firecracker && text_equal(preference->accel, "tcg"))
        return error_say(err, EINVAL, "Firecracker needs KVM; --accel tcg goes with --vmm qemu");

    int kvm = accel_choose(only_firecracker ? "kvm" : preference->accel, err);
    if (kvm < 0)
        return only_firecracker ? error_wrap(err, "Firecracker needs KVM") : kvm;
    if (kvm && !text_equal(preference->vmm, "qemu")) {
        int result = firecracker_choose_build(node_dir, preference->allow_unfiltered, ret, err);
        if (result >= 0 || only_firecracker || !error_is(err, REASON_NO_FIRECRACKER))
            return result;
        log_info("guests run in QEMU: %s", err->text);
    }
    return qemu_choose_build(node_dir, kvm, ret, err);
}

char *vmm_installation_stamp(int node_dir)
{
    return firecracker_stamp(node_dir);
}
