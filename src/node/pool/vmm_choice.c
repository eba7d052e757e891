#include "node/pool/vmm_choice.h"

#include "lib/base/log.h"
#include "lib/vmm/vmm.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct vmm_build current;
static char *chosen_at; /* the installation's stamp at the last choice */

static int choose_if_changed(const struct node *node, struct error *err)
{
    struct vmm_preference wish = config_vmm_preference(node->config);
    auto_free char *stamp = vmm_installation_stamp(node->dir);
    struct vmm_build chosen = {0};

    if (text_equal(stamp, chosen_at))
        return 0;
    int result = vmm_choose_build(node->dir, &wish, &chosen, err);

    /* A binary that was refused is not tried again, but any other failure may be temporary. */
    if (result >= 0 || error_is(err, REASON_NO_FIRECRACKER)) {
        free(chosen_at);
        chosen_at = take_pointer(stamp);
    }
    if (result < 0)
        return error_pass(err);
    if (*current.vmm && !message_equal(vmm_build_message(&current), vmm_build_message(&chosen)))
        log_info("new sandboxes now run on %s %s", chosen.vmm, chosen.version);
    current = chosen;
    return 0;
}

int vmm_choice_start(const struct node *node, struct error *err)
{
    scoped_lock(&lock);
    return choose_if_changed(node, err);
}

struct vmm_build vmm_choice_current(const struct node *node)
{
    struct error err;

    if (node->trial_vmm)
        return *node->trial_vmm;

    scoped_lock(&lock);
    if (choose_if_changed(node, &err) < 0)
        log_warning("the earlier VMM stays in use: %s", err.text);
    return current;
}
