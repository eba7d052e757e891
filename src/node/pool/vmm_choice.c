#include "node/pool/vmm_choice.h"

#include "lib/base/log.h"
#include "lib/vmm/vmm.h"
#include "protocol/reasons.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *engine;
static char *chosen_at; /* the installation's stamp */

static int choose_if_changed(const struct node *node, struct error *err)
{
    struct engine_wish wish = config_engine_wish(node->config);
    auto_free char *stamp = vmm_installation_stamp(node->dir);
    auto_json json_t *chosen = NULL;

    if (text_equal(stamp, chosen_at))
        return 0;
    int result = vmm_choose_engine(node->dir, &wish, &chosen, err);

    /* A binary that was refused stays so. Any other failure may pass. */
    if (result >= 0 || error_is(err, REASON_NO_FIRECRACKER)) {
        free(chosen_at);
        chosen_at = take_pointer(stamp);
    }
    if (result < 0)
        return error_pass(err);
    if (engine && !json_equal(engine, chosen))
        log_info("new sandboxes now run on %s %s", json_get_text(chosen, "vmm", ""),
                 json_get_text(chosen, "version", ""));
    json_decref(engine);
    engine = take_pointer(chosen);
    return 0;
}

int vmm_choice_start(const struct node *node, struct error *err)
{
    scoped_lock(&lock);
    return choose_if_changed(node, err);
}

json_t *vmm_choice_current(const struct node *node)
{
    struct error err;

    if (node->trial_vmm)
        return json_deep_copy(node->trial_vmm);

    scoped_lock(&lock);
    if (choose_if_changed(node, &err) < 0)
        log_warning("the earlier VMM stays in use: %s", err.text);
    return json_deep_copy(engine);
}
