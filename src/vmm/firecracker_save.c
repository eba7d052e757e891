/* Firecracker writes the pages changed since its last snapshot, and forgets them. They are laid
 * over a clone of the baseline: a link to the memory file of that last snapshot. The link is gone
 * while a save is under way, so after a failure or a kill the next save is a full one.
 *
 * Firecracker could merge into the clone itself, but might then keep it open for writing while
 * other sandboxes map it. */
#include "vmm/firecracker_save.h"

#include "base/copy.h"
#include "vmm/firecracker_api.h"
#include "vmm/firecracker_run.h"

#define BASELINE VM_FOLDER "/baseline"
#define STATE_LIMIT (16 * MIB)

int firecracker_set_baseline(struct vmm *vmm, const char *memory, struct error *err)
{
    if (memory) {
        /* Without it the first save is a full one, and nothing worse. */
        (void)!linkat(vmm->dir, memory, vmm->dir, BASELINE, 0);
        return 0;
    }
    auto_fd int blank = openat(vmm->dir, BASELINE, O_WRONLY | O_CREAT | O_CLOEXEC, 0400);
    if (blank < 0 || ftruncate(blank, vmm->memory_mib * MIB) < 0)
        return error_set(err, errno, "create " BASELINE);
    return 0;
}

static int keep_memory(struct vmm *vmm, int baseline, int written, int folder, struct error *err)
{
    struct stat status;

    if (fstat(written, &status) < 0 || status.st_size != vmm->memory_mib * MIB)
        return error_say(err, EPROTO, "Firecracker wrote a memory file of the wrong size");
    auto_fd int memory =
        file_clone(baseline >= 0 ? baseline : written, folder, "memory", 0444, err);
    if (memory < 0)
        return error_pass(err);
    int result = baseline >= 0 ? file_lay_over(written, memory, status.st_size) : 0;
    if (result < 0)
        return error_set(err, result, "write the guest's memory");
    (void)!linkat(folder, "memory", vmm->dir, BASELINE, 0);
    return 0;
}

static int keep_state(int written, int folder, struct error *err)
{
    auto_buffer struct buffer state = {0};
    int result = io_read_to_end(written, STATE_LIMIT, &state);

    if (result < 0)
        return error_set(err, result, "read Firecracker's device state");
    return file_replace(folder, "state", buffer_bytes(&state), 0444, SURVIVES_CRASH, err);
}

static void remove_written_files(struct vmm *vmm)
{
    firecracker_run_remove(vmm->dir, FIRECRACKER_NEW_MEMORY);
    firecracker_run_remove(vmm->dir, FIRECRACKER_NEW_STATE);
}

int firecracker_save(struct vmm *vmm, int api, int folder, struct error *err)
{
    auto_fd int baseline = openat(vmm->dir, BASELINE, O_RDONLY | O_CLOEXEC);

    if (tree_remove(vmm->dir, BASELINE, err) < 0)
        return error_pass(err);
    remove_written_files(vmm);
    if (firecracker_call(api, "PUT", "/snapshot/create",
                         json_pack("{s:s, s:s, s:s}", "snapshot_type",
                                   baseline >= 0 ? "Diff" : "Full", "snapshot_path",
                                   FIRECRACKER_RUN "/" FIRECRACKER_NEW_STATE, "mem_file_path",
                                   FIRECRACKER_RUN "/" FIRECRACKER_NEW_MEMORY),
                         NULL, err) < 0) {
        remove_written_files(vmm);
        if (strstr(err->text, "(os error 28)"))
            return error_set(err, ENOSPC, "write the guest's memory");
        return error_pass(err);
    }

    auto_fd int memory = firecracker_run_take(vmm->dir, FIRECRACKER_NEW_MEMORY, err);
    auto_fd int state = firecracker_run_take(vmm->dir, FIRECRACKER_NEW_STATE, err);
    if (memory < 0 || state < 0 || keep_memory(vmm, baseline, memory, folder, err) < 0)
        return error_pass(err);
    return keep_state(state, folder, err);
}
