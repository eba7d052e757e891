#include "keeper/monitor/network/launch.h"

#include "lib/policy/name_table.h"
#include "protocol/gateway/packets.h"
#include "protocol/keeper/folder.h"

int launch_open_names(int dir, struct error *err)
{
    auto_fd int fd = openat(dir, NETWORK_NAMES_FILE, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);

    if (fd < 0)
        return error_set(err, errno, "open the table of names");
    if (names_prepare_file(fd, err) < 0)
        return error_pass(err);
    return lseek(fd, 0, SEEK_SET) < 0 ? error_set(err, errno, "rewind the table of names")
                                      : take_fd(&fd);
}

/* The gateway cannot write to the keeper's log: what it has to say goes through the dialler. */
int launch_gateway(const struct launch *launch, int control, struct jail *ret, struct error *err)
{
    auto_fd int names = launch_open_names(launch->dir, err);
    if (names < 0)
        return error_pass(err);
    auto_fd int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0)
        return error_set(err, errno, "open /dev/null");

    const int fds[GATEWAY_FD_END] = {null,
                                     null,
                                     null,
                                     control,
                                     launch->listeners.tcp,
                                     launch->listeners.dns,
                                     names,
                                     launch->namespaces.net,
                                     launch->namespaces.user};
    return jail_start_own(launch->program,
                          (const char *[]){"berth-gateway", GATEWAY_PROTOCOL, NULL}, launch->dir,
                          fds, COUNT_OF(fds), launch->cgroup, ret, err);
}
