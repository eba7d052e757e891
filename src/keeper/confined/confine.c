#include "keeper/confined/confine.h"

#include <signal.h>
#include <sys/resource.h>

#include "keeper/confined/bare_root.h"
#include "lib/launch/privilege.h"
#include "protocol/gateway/packets.h"

/* No file of a log lies deeper than processes/ended/ID/NAME. */
#define OWN_FOLDER_DEPTH 3

/* The files belong to the user of an earlier process, or to root. */
static int give_tree(int dir, const char *name, uid_t id, int depth, struct error *err)
{
    if (fchownat(dir, name, id, id, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : error_set(err, errno, "take over %s", name);

    auto_dir DIR *listing = depth ? folder_list(dir, name) : NULL;
    for (const char *entry; (entry = folder_next(listing));) {
        if (give_tree(dirfd(listing), entry, id, depth - 1, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int leave_root(const struct confinement *confinement, struct error *err)
{
    uid_t id = confinement->id_base + getpid();
    int result = give_tree(AT_FDCWD, confinement->own_folder, id, OWN_FOLDER_DEPTH, err);

    /* A container may map too few ids. */
    if (result == -EINVAL) {
        id = NOBODY_ID;
        result = give_tree(AT_FDCWD, confinement->own_folder, id, OWN_FOLDER_DEPTH, err);
    }
    return result < 0 ? result : privilege_drop(id, err);
}

/* A monitor that ended before the tie to it was made is noticed on the socket for commands. */
int confine(const struct confinement *confinement, struct error *err)
{
    bool is_root = geteuid() == 0;

    (void)signal(SIGPIPE, SIG_IGN);
    packets_prepare();
    if (mkdir(confinement->own_folder, 0700) < 0 && errno != EEXIST)
        return error_set(err, errno, "create folder %s", confinement->own_folder);

    mode_t mask = umask(022);
    if (bare_root_enter(confinement->own_folder, confinement->shared, err) < 0)
        return error_pass(err);
    umask(mask);
    if ((is_root ? leave_root(confinement, err) : privilege_drop(SAME_ID, err)) < 0 ||
        privilege_forbid_tracing(err) < 0 || privilege_die_with_parent(err) < 0)
        return error_pass(err);
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){0}) < 0)
        return error_set(err, errno, "forbid core dumps");
    if (syscall_filter_install(confinement->filter, err) < 0)
        return error_pass(err);
    return folder_open(AT_FDCWD, "/", err);
}
