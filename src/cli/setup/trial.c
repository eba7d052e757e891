#include "cli/setup/trial.h"

#include <stdio.h>

#include "lib/vmm/firecracker_engine.h"
#include "lib/vmm/vmm.h"
#include "node/node.h"

/* err holds the failure of a Firecracker. The next choice may be one that was installed earlier.
 * If QEMU fails too, the fault lies elsewhere, and nothing stays set aside. */
static int fall_back(int home, int node_dir, const struct config *config, const json_t *failed,
                     struct error *err)
{
    struct engine_wish wish = config_engine_wish(config);
    auto_json json_t *engine = NULL;
    struct error next;

    fprintf(stderr, "Firecracker failed its trial: %s\n", err->text);
    if (firecracker_set_aside(node_dir, failed, err->text, &next) == 0 &&
        vmm_choose_engine(node_dir, &wish, &engine, &next) == 0) {
        const char *vmm = json_get_text(engine, "vmm", "");

        if (node_try(home, config, engine, &next) == 0) {
            fprintf(stderr, "Sandboxes run on %s %s instead; `berth setup` tries again\n", vmm,
                    json_get_text(engine, "version", ""));
            return 0;
        }
        if (text_equal(vmm, "firecracker") && fall_back(home, node_dir, config, engine, &next) == 0)
            return 0;
    }
    (void)firecracker_forget_failure(node_dir, failed, err);
    *err = next;
    return error_pass(err);
}

int trial_run(int home, int node_dir, const struct config *config, const json_t *firecracker,
              struct error *err)
{
    struct engine_wish wish = config_engine_wish(config);
    auto_json json_t *engine = NULL;

    if ((firecracker ? firecracker_engine_of(firecracker, &engine, err)
                     : vmm_choose_engine(node_dir, &wish, &engine, err)) < 0)
        return error_pass(err);
    if (node_try(home, config, engine, err) == 0)
        return firecracker ? firecracker_accept(node_dir, firecracker, err) : 0;
    if (!text_equal(wish.vmm, "auto") ||
        !text_equal(json_get_text(engine, "vmm", ""), "firecracker"))
        return error_pass(err);
    return fall_back(home, node_dir, config, engine, err);
}
