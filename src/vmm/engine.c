#include "vmm/accel.h"
#include "vmm/qemu_engine.h"
#include "vmm/vmm.h"

int vmm_choose_engine(int node_dir, const char *vmm, const char *accel, json_t **ret,
                      struct error *err)
{
    if (text_equal(vmm, "firecracker"))
        return error_say(err, ENOTSUP, "this berth has no Firecracker driver; use --vmm qemu");
    if (!text_equal(vmm, "auto") && !text_equal(vmm, "qemu"))
        return error_say(err, EINVAL, "vmm is auto, firecracker or qemu, not \"%s\"", vmm);

    int kvm = accel_choose(accel, err);
    return kvm < 0 ? kvm : qemu_engine(node_dir, kvm, ret, err);
}
