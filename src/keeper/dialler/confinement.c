#include "keeper/dialler/confinement.h"

#include <libgen.h>
#include <linux/netlink.h>
#include <sys/ioctl.h>

#include "keeper/confined/confine.h"
#include "lib/network_log/network_log.h"
#include "protocol/keeper/children.h"

#define SOCKET_TYPE_BITS 0xf
#define IS_TYPE(type) ARG_MASKED(1, SOCKET_TYPE_BITS, type)

/* It makes connections and takes none: without bind, it cannot leave a socket in its folder either.
 * libc's resolver does without bind, and fails over from any other call that is missing here. */
/* clang-format off */
static const struct syscall_rule rules[] = {
    ALLOW_CONFINED_BASICS, ALLOW(flock),

    ALLOW_IF(socket, ARG_IS(0, AF_INET), IS_TYPE(SOCK_STREAM)),
    ALLOW_IF(socket, ARG_IS(0, AF_INET), IS_TYPE(SOCK_DGRAM)),
    ALLOW_IF(socket, ARG_IS(0, AF_INET6), IS_TYPE(SOCK_STREAM)),
    ALLOW_IF(socket, ARG_IS(0, AF_INET6), IS_TYPE(SOCK_DGRAM)),
    ALLOW_IF(socket, ARG_IS(0, AF_NETLINK), ARG_IS(2, NETLINK_ROUTE)),
    ALLOW(connect), ALLOW(sendto), ALLOW(sendmsg), ALLOW(sendmmsg), ALLOW(getsockopt),
    ALLOW(setsockopt), ALLOW(getsockname), ALLOW(getpeername), ALLOW_IF(ioctl, ARG_IS(1, FIONREAD)),

    /* The host's modules for name lookups are libraries, and some of them ask a local service. */
    ALLOW(mmap), ALLOW(mprotect), ALLOW_IF(socket, ARG_IS(0, AF_UNIX), IS_TYPE(SOCK_STREAM)),
    ALLOW(uname), ALLOW(access), ALLOW(faccessat), ALLOW(faccessat2), ALLOW(readlink),
    ALLOW(readlinkat), ALLOW(fstatfs), ALLOW(getuid), ALLOW(geteuid), ALLOW(getgid), ALLOW(getegid),
};
/* clang-format on */

/* What name lookups need: their settings, their libraries, and the sockets of local resolvers.
 * Folders are shared, and not files, since the host replaces resolv.conf when its network changes.
 */
static struct text_list resolver_paths(struct arena *arena)
{
    struct text_list paths = TEXT_LIST("/etc", "/usr", "/lib", "/lib64", "/var/run",
                                       "/run/systemd/resolve", "/run/nscd", "/run/avahi-daemon");
    static const char *const settings[] = {"/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf"};

    paths = text_list_clone(&paths, arena);
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        auto_free char *real = realpath(settings[i], NULL);
        const char *below_top = real ? strchr(real + 1, '/') : NULL;

        /* A file that lies directly in a top folder, such as /run, is shared without that folder.
         */
        if (real)
            text_list_add(arena, &paths,
                          below_top && strchr(below_top + 1, '/') ? dirname(real) : real);
    }
    return paths;
}

int dialler_confine(struct error *err)
{
    auto_arena struct arena arena = {0};
    struct confinement confinement = {DIALLER_ID_BASE, NETWORK_LOG_FOLDER, resolver_paths(&arena),
                                      SYSCALL_FILTER(rules, ENOSYS)};
    int dir = confine(&confinement, err);

    return dir < 0 ? error_wrap(err, "confine the keeper's dialler") : dir;
}
