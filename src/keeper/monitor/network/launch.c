#include "keeper/monitor/network/launch.h"

#include <signal.h>
#include <spawn.h>

#include "keeper/monitor/network/network.h"
#include "lib/policy/name_table.h"
#include "protocol/gateway/packets.h"
#include "protocol/keeper/folder.h"

#define PASSED_COUNT (GATEWAY_FD_END - GATEWAY_FD_CONTROL)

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

/* The gateway gets no log either: what it has to say goes through the keeper's ration. */
static void arrange_descriptors(posix_spawn_file_actions_t *actions, const int passed[PASSED_COUNT])
{
    int spare = GATEWAY_FD_END;
    int count = 0;

    for (; count < PASSED_COUNT && passed[count] >= 0; count++) {
        if (passed[count] >= spare)
            spare = passed[count] + 1;
    }
    /* By way of spare numbers, so that no move overwrites the source of another. */
    for (int i = 0; i < count; i++)
        posix_spawn_file_actions_adddup2(actions, passed[i], spare + i);
    for (int i = 0; i < count; i++)
        posix_spawn_file_actions_adddup2(actions, spare + i, GATEWAY_FD_CONTROL + i);
    posix_spawn_file_actions_addclosefrom_np(actions, GATEWAY_FD_CONTROL + count);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(actions, fd, "/dev/null", O_RDWR, 0);
}

int launch_gateway(const struct launch *launch, int control, pid_t *ret, struct error *err)
{
    auto_fd int names = launch_open_names(launch->dir, err);
    const int passed[PASSED_COUNT] = {control, launch->listeners.tcp,  launch->listeners.dns,
                                      names,   launch->namespaces.net, launch->namespaces.user};
    char *const argv[] = {"berth-gateway", GATEWAY_PROTOCOL, NULL};
    char *const no_environment[] = {NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;

    if (names < 0)
        return error_pass(err);
    posix_spawn_file_actions_init(&actions);
    arrange_descriptors(&actions, passed);
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

    int failure = posix_spawn(ret, launch->program, &actions, &attributes, argv, no_environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure ? error_set(err, failure, "start %s", launch->program) : 0;
}
