#include "vmm/accel.h"
#include "vmm/firecracker_engine.h"
#include "vmm/qemu_engine.h"
#include "vmm/vmm.h"

int vmm_choose_engine(int node_dir, const struct engine_wish *wish, json_t **ret, struct error *err)
{
    bool only_firecracker = text_equal(wish->vmm, "firecracker");

    if (!only_firecracker && !text_equal(wish->vmm, "auto") && !text_equal(wish->vmm, "qemu"))
        return error_say(err, EINVAL, "vmm is auto, firecracker or qemu, not \"%s\"", wish->vmm);
    if (only_firecracker && text_equal(wish->accel, "tcg"))
        return error_say(err, EINVAL, "Firecracker needs KVM; --accel tcg goes with --vmm qemu");

    int kvm = accel_choose(only_firecracker ? "kvm" : wish->accel, err);
    if (kvm < 0)
        return only_firecracker ? error_wrap(err, "Firecracker needs KVM") : kvm;
    if (kvm && !text_equal(wish->vmm, "qemu")) {
        int result = firecracker_engine(node_dir, wish->allow_unfiltered, ret, err);
        if (result >= 0 || only_firecracker || !text_equal(err->reason, "no_firecracker"))
            return result;
    }
    return qemu_engine(node_dir, kvm, ret, err);
}
