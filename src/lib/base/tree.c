#include "lib/base/tree.h"

#include <sys/stat.h>

#include "lib/base/copy.h"
#include "lib/base/file.h"
#include "lib/base/io.h"

/* Each level takes a stack frame and two descriptors. */
#define DEPTH_LIMIT 128

static int refuse_special(const char *name, struct error *err)
{
    return error_say(err, EINVAL, "%s is neither a file nor a folder; put the real one there",
                     name);
}

/* A confined process may write to the folder, and so may have replaced the file since the caller
 * looked. This and link_or_copy therefore check again what they really got. */
static int copy_file(int from_dir, const char *from, int to_dir, const char *to,
                     const struct stat *status, struct error *err)
{
    auto_fd int source =
        openat(from_dir, from, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat opened;

    if (source < 0)
        return errno == ENOENT ? 0 : error_set(err, errno, "open %s", from);
    if (fstat(source, &opened) < 0 || !S_ISREG(opened.st_mode))
        return refuse_special(from, err);

    auto_fd int copy = file_clone(source, to_dir, to, 0600, err);
    if (copy < 0)
        return copy;
    if (fchmod(copy, status->st_mode & ACCESSPERMS) < 0 ||
        futimens(copy, (struct timespec[]){status->st_atim, status->st_mtim}) < 0)
        return error_set(err, errno, "copy %s", from);
    return 0;
}

static int link_or_copy(int from_dir, const char *from, int to_dir, const char *to,
                        const struct stat *status, struct error *err)
{
    struct stat linked;

    if (linkat(from_dir, from, to_dir, to, 0) < 0)
        return copy_file(from_dir, from, to_dir, to, status, err);
    if (fstatat(to_dir, to, &linked, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(linked.st_mode))
        return 0;
    (void)unlinkat(to_dir, to, 0);
    return refuse_special(from, err);
}

static int copy_at_depth(int depth, int from_dir, const char *from, int to_dir, const char *to,
                         bool links_all, struct error *err)
{
    struct stat status;

    if (fstatat(from_dir, from, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : error_set(err, errno, "find %s", from);
    if (S_ISREG(status.st_mode))
        return links_all || !(status.st_mode & S_IWUSR)
                   ? link_or_copy(from_dir, from, to_dir, to, &status, err)
                   : copy_file(from_dir, from, to_dir, to, &status, err);
    if (!S_ISDIR(status.st_mode))
        return refuse_special(from, err);
    if (depth == DEPTH_LIMIT)
        return error_say(err, ELOOP, "%s lies more than %d folders deep", from, DEPTH_LIMIT);

    auto_dir DIR *listing = folder_list(from_dir, from);
    if (!listing)
        return errno == ENOENT ? 0 : error_set(err, errno, "list %s", from);

    auto_fd int folder = folder_make(to_dir, to, 0700, err);
    if (folder < 0)
        return folder;
    for (const char *name; (name = folder_next(listing));)
        if (copy_at_depth(depth + 1, dirfd(listing), name, folder, name, links_all, err) < 0)
            return error_pass(err);
    return fchmodat(to_dir, to, status.st_mode & ACCESSPERMS, 0) < 0
               ? error_set(err, errno, "copy %s", from)
               : 0;
}

int tree_copy(int from_dir, const char *from, int to_dir, const char *to, bool links_all,
              struct error *err)
{
    return copy_at_depth(0, from_dir, from, to_dir, to, links_all, err);
}
