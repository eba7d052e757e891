#include "keeper/confined/bare_root.h"

#include <linux/openat2.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include "lib/vmm/jail_steps.h"

#define ALWAYS (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
#define SETTINGS_FOLDER "etc/berth"

/* Without root, a user namespace gives the right to mount. It maps only berth's own user. */
static int enter_user_namespace(struct error *err)
{
    auto_free char *users = text_format("%u %u 1", geteuid(), geteuid());
    auto_free char *groups = text_format("%u %u 1", getegid(), getegid());

    if (unshare(CLONE_NEWUSER) < 0)
        return error_set(err, errno,
                         "create a user namespace (allow them for this user, or run as root)");
    if (file_poke(AT_FDCWD, "/proc/self/setgroups", "deny", err) < 0 ||
        file_poke(AT_FDCWD, "/proc/self/uid_map", users, err) < 0)
        return error_pass(err);
    return file_poke(AT_FDCWD, "/proc/self/gid_map", groups, err);
}

/* Mounts it on dir, and returns a descriptor of the new mount. */
static int mount_empty_folder(int dir, uint64_t attributes, struct error *err)
{
    auto_fd int context = fsopen("tmpfs", FSOPEN_CLOEXEC);

    if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "mode", "0755", 0) < 0 ||
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return error_set(err, errno, "create an empty folder");

    auto_fd int empty = fsmount(context, FSMOUNT_CLOEXEC, ALWAYS | MOUNT_ATTR_NOEXEC | attributes);
    if (empty < 0 ||
        move_mount(empty, "", dir, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        return error_set(err, errno, "mount an empty folder");
    return take_fd(&empty);
}

static int make_mount_point(int root, const char *path, bool is_folder, struct error *err)
{
    auto_free char *parent = text_copy(path);
    char *slash = strrchr(parent, '/');

    if (!is_folder)
        *(slash ? slash : parent) = '\0';
    auto_fd int folder = folder_make(root, parent, 0755, err);
    if (folder < 0)
        return error_pass(err);
    if (!is_folder && mknodat(root, path, S_IFREG | 0644, 0) < 0 && errno != EEXIST)
        return error_set(err, errno, "create a mount point for %s", path);
    return 0;
}

/* With the mounts beneath it: a container's /etc/hosts is one. */
static int add_mount(int from, const char *path, int root, uint64_t attributes, struct error *err)
{
    struct mount_attr change = {.attr_set = attributes | ALWAYS};
    auto_fd int tree = open_tree(from, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    struct stat status;

    if (tree < 0 || fstat(tree, &status) < 0 ||
        mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof(change)) < 0)
        return error_set(err, errno, "mount %s", path);
    if (make_mount_point(root, path, S_ISDIR(status.st_mode), err) < 0)
        return error_pass(err);
    return move_mount(tree, "", root, path, MOVE_MOUNT_F_EMPTY_PATH) < 0
               ? error_set(err, errno, "mount %s", path)
               : 0;
}

/* A link, as /lib is on most hosts, is copied, which is far cheaper than a mount. */
static int share_path(int host_root, const char *path, int root, struct error *err)
{
    char target[256] = "";

    if (!file_exists(host_root, path) || file_exists(root, path))
        return 0;
    if (readlinkat(host_root, path, target, sizeof(target) - 1) < 0)
        return add_mount(host_root, path, root, MOUNT_ATTR_RDONLY, err);

    auto_free char *parent = text_format("%s/", path);
    char *slash = memrchr(parent, '/', strlen(path));
    *(slash ? slash : parent) = '\0';
    if (make_mount_point(root, parent, true, err) < 0)
        return error_pass(err);
    return symlinkat(target, root, path) < 0 ? error_set(err, errno, "link %s", path) : 0;
}

/* The package's settings are there, and the docs have operators put berth's keys beside them. A key
 * that every user may read must still be out of reach, also if the folder is a link to another. */
static int cover_settings(int root, struct error *err)
{
    struct open_how how = {O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    auto_fd int folder = -1;

    /* Any mount on the host can interrupt the lookup of a link that has "..". */
    do
        folder = (int)syscall(SYS_openat2, root, SETTINGS_FOLDER, &how, sizeof(how));
    while (folder < 0 && errno == EAGAIN);
    if (folder < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == EACCES
                   ? 0
                   : error_set(err, errno, "find /" SETTINGS_FOLDER);

    auto_fd int cover = mount_empty_folder(folder, MOUNT_ATTR_RDONLY, err);
    return cover < 0 ? error_pass(err) : 0;
}

static int check_step(const char *failed, struct error *err)
{
    return failed ? error_set(err, errno, "%s", failed) : 0;
}

int bare_root_enter(const char *own_folder, struct text_list shared, struct error *err)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};

    if (geteuid() != 0 && enter_user_namespace(err) < 0)
        return error_pass(err);
    if (unshare(CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS) < 0)
        return error_set(err, errno, "create namespaces");

    /* It is opened now, because the next step leaves a chroot that berth may be in. */
    auto_fd int host_root = folder_open(AT_FDCWD, "/", err);
    if (host_root < 0 || check_step(jail_make_mounts_private(), err) < 0)
        return error_pass(err);

    /* The new root covers the working folder, through which its entries stay within reach. */
    auto_fd int root = mount_empty_folder(AT_FDCWD, 0, err);
    if (root < 0 || add_mount(AT_FDCWD, own_folder, root, MOUNT_ATTR_NOEXEC, err) < 0)
        return error_pass(err);
    FOR_EACH (path, shared) {
        if (share_path(host_root, *path + 1, root, err) < 0)
            return error_pass(err);
    }
    if (cover_settings(root, err) < 0)
        return error_pass(err);
    if (mount_setattr(root, "", AT_EMPTY_PATH, &read_only, sizeof(read_only)) < 0 ||
        fchdir(root) < 0)
        return error_set(err, errno, "enter the empty root");
    return check_step(jail_switch_root(), err);
}
