#include "lib/launch/privilege.h"

#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool become(uid_t id)
{
    return setresgid(id, id, id) == 0 && setresuid(id, id, id) == 0;
}

static bool leave_root(uid_t id)
{
    return setgroups(0, NULL) == 0 && (become(id) || (errno == EINVAL && become(NOBODY_ID)));
}

int privilege_drop(uid_t id, struct error *err)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

    /* Only a privileged process may shrink its bounding set. No other can gain from it either,
     * once no_new_privs is set. */
    for (int capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;)
        capability++;
    if ((id != SAME_ID && geteuid() == 0 && !leave_root(id)) ||
        syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_set(err, errno, "give up privileges");
    return 0;
}

int privilege_forbid_tracing(struct error *err)
{
    return prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 ? error_set(err, errno, "forbid tracing") : 0;
}

int privilege_die_with_parent(struct error *err)
{
    return prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0
               ? error_set(err, errno, "tie this process to its parent")
               : 0;
}
