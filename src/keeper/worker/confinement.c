#include "keeper/worker/confinement.h"

#include "keeper/confined/confine.h"
#include "lib/output/record.h"
#include "protocol/keeper/children.h"

/* It can make no socket, connect none, and pass no descriptor on. Other calls fail, and do not
 * kill: libc probes for calls that it can do without, and which ones differs from release to
 * release. */
static const struct syscall_rule rules[] = {ALLOW_CONFINED_BASICS, ALLOW(syncfs)};

int worker_confine(struct error *err)
{
    struct confinement confinement = {WORKER_ID_BASE, RECORDS_FOLDER,
                                      .filter = SYSCALL_FILTER(rules, ENOSYS)};
    int dir = confine(&confinement, err);

    return dir < 0 ? error_wrap(err, "confine the keeper's worker") : dir;
}
