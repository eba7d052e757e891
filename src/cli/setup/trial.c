#include "cli/setup/trial.h"

#include <stdio.h>

#include "lib/task/task.h"
#include "lib/vmm/firecracker_build.h"
#include "lib/vmm/vmm.h"

static int try_vmm(int home, const struct config *config, const struct vmm_build *build,
                   struct error *err)
{
    return task_run(NODE_PROGRAM, config, (struct task_request){TASK_TRY_VMM, .vmm = build},
                    (struct task_resources){.home = &home}, err);
}

/* Sets aside the Firecracker whose failure err holds, and tries the next choice: a Firecracker that
 * was installed earlier, or QEMU. If QEMU fails too, the fault lies elsewhere, and nothing stays
 * set aside. */
static int fall_back(int home, int node_dir, const struct config *config,
                     const struct vmm_build *failed, struct error *err)
{
    struct vmm_preference wish = config_vmm_preference(config);
    struct vmm_build build = {0};
    struct error next;

    fprintf(stderr, "Firecracker failed its trial: %s\n", err->text);
    if (firecracker_set_aside(node_dir, failed->files, err->text, &next) == 0 &&
        vmm_choose_build(node_dir, &wish, &build, &next) == 0) {
        if (try_vmm(home, config, &build, &next) == 0) {
            fprintf(stderr, "Sandboxes run on %s %s instead; `berth setup` tries again\n",
                    build.vmm, build.version);
            return 0;
        }
        if (text_equal(build.vmm, VMM_FIRECRACKER) &&
            fall_back(home, node_dir, config, &build, &next) == 0)
            return 0;
    }
    (void)firecracker_forget_failure(node_dir, failed->files, err);
    *err = next;
    return error_pass(err);
}

int trial_run(int home, int node_dir, const struct config *config,
              const struct firecracker_binary *firecracker, struct error *err)
{
    struct vmm_preference wish = config_vmm_preference(config);
    struct vmm_build build = {0};

    if ((firecracker ? firecracker_build_of(firecracker, &build, err)
                     : vmm_choose_build(node_dir, &wish, &build, err)) < 0)
        return error_pass(err);
    if (try_vmm(home, config, &build, err) == 0)
        return firecracker ? firecracker_accept(node_dir, firecracker, err) : 0;
    if (!text_equal(wish.vmm, "auto") || !text_equal(build.vmm, VMM_FIRECRACKER))
        return error_pass(err);
    return fall_back(home, node_dir, config, &build, err);
}
