#include "guest/tree_diff.h"

#include <limits.h>
#include <sys/utsname.h>
#include <sys/xattr.h>

#include "guest/file_walk.h"
#include "guest/paths.h"
#include "guest/trust.h"

/* Leaves room for the root's own path. */
#define DIFF_PATH_LIMIT (PATH_MAX - 64)
#define PIECE_SIZE (128 * KIB)

struct walk {
    const struct tree_diff *diff;
    char *within;         /* with no slash at its end, so the root is "" */
    const char *excluded; /* in the same form */
    bool found;
};

/* One path on one side. */
struct entry {
    char *file;
    bool exists;
    struct stat status;
};

#define auto_entry __attribute__((cleanup(entry_free)))

static void entry_free(struct entry *entry)
{
    free(entry->file);
}

void diff_tree_free(struct diff_tree *tree)
{
    free(tree->root);
    free(tree->upper);
}

static bool is_folder(const struct entry *entry)
{
    return entry->exists && S_ISDIR(entry->status.st_mode);
}

/* Finds a name in its parent. Nothing exists below a symlink or a file, even if the kernel would
 * find something through it. */
static int look_up(const struct entry *parent, const char *name, struct entry *ret,
                   struct error *err)
{
    ret->file = text_format("%s/%s", parent->file, name);
    if (!is_folder(parent))
        return 0;
    ret->exists = lstat(ret->file, &ret->status) == 0;
    return ret->exists || errno == ENOENT ? 0 : path_error(err, errno, "look up", name);
}

static ssize_t read_piece(int fd, uint8_t *into)
{
    size_t filled = 0;

    for (ssize_t got;
         filled < PIECE_SIZE && (got = read(fd, into + filled, PIECE_SIZE - filled));) {
        if (got < 0)
            return -1;
        filled += got;
    }
    return (ssize_t)filled;
}

/* Compares the bytes. Equal times prove nothing, since root in the guest can set any time. */
static int contents_differ(const char *path, const char *one, const char *other, struct error *err)
{
    auto_fd int first = open(one, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    auto_fd int second = open(other, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    auto_free uint8_t *pieces = alloc_resize(NULL, 2, PIECE_SIZE);

    for (;;) {
        ssize_t length = first < 0 || second < 0 ? -1 : read_piece(first, pieces);
        ssize_t other_length = length < 0 ? -1 : read_piece(second, pieces + PIECE_SIZE);
        if (other_length < 0)
            return path_error(err, errno, "read", path);
        if (length != other_length || memcmp(pieces, pieces + PIECE_SIZE, length) != 0)
            return true;
        if (length == 0)
            return false;
    }
}

static int differ(const char *path, const struct entry *before, const struct entry *after,
                  struct error *err)
{
    const struct stat *old = &before->status, *new = &after->status;

    if (!before->exists || !after->exists)
        return before->exists != after->exists;
    if (old->st_mode != new->st_mode || old->st_uid != new->st_uid || old->st_gid != new->st_gid)
        return true;
    if (S_ISREG(old->st_mode))
        return old->st_size != new->st_size ? true
                                            : contents_differ(path, before->file, after->file, err);
    if (!S_ISLNK(old->st_mode))
        return old->st_rdev != new->st_rdev;

    auto_free char *old_target = file_link_target(AT_FDCWD, before->file);
    auto_free char *new_target = file_link_target(AT_FDCWD, after->file);
    return !text_equal(old_target, new_target);
}

/* The agent creates these folders at boot as mount points, so they are no change of the user's. */
static bool is_mount_point(const char *path, const struct stat *status)
{
    static const char *const folders[] = {"/usr/lib/modules", "/lib/modules", "/var/lib/docker",
                                          "/var/lib/containerd"};
    const char *modules = strstr(path, "/lib/modules/");
    struct utsname system;

    if (!S_ISDIR(status->st_mode))
        return S_ISREG(status->st_mode) && !status->st_size &&
               (text_equal(path, "/etc/hosts") || text_equal(path, "/etc/hostname") ||
                text_equal(path, "/etc/resolv.conf"));
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        if (text_equal(path, folders[i]))
            return true;
    }
    return modules && uname(&system) == 0 &&
           text_equal(modules + strlen("/lib/modules/"), system.release);
}

static int add_names(const char *folder, const char *path, struct names *names, struct error *err)
{
    auto_dir DIR *listing = folder_list(AT_FDCWD, folder);
    int result = listing ? names_read(listing, names) : errno == ENOENT ? 0 : -errno;

    return result < 0 ? path_error(err, result, "list", *path ? path : "/") : 0;
}

/* Whether the folder was replaced or renamed, so that the image's folder of that name is hidden. */
static bool hides_image(const char *upper)
{
    return upper && (lgetxattr(upper, "trusted.overlay.opaque", NULL, 0) >= 0 ||
                     lgetxattr(upper, "trusted.overlay.redirect", NULL, 0) >= 0);
}

static bool is_below(const char *path, const char *top)
{
    return text_starts_with(path, top) && (!path[strlen(top)] || path[strlen(top)] == '/');
}

static int compare(struct walk *walk, const char *path, const struct entry *before,
                   const struct entry *after, bool in_full, struct error *err);

static int compare_contents(struct walk *walk, const char *path, const struct entry *before,
                            const struct entry *after, bool in_full, struct error *err)
{
    const char *old_layer = walk->diff->before->upper, *new_layer = walk->diff->after->upper;
    auto_free char *old_upper = old_layer ? text_format("%s%s", old_layer, path) : NULL;
    auto_free char *new_upper = new_layer ? text_format("%s%s", new_layer, path) : NULL;
    auto_names struct names names = {0};

    in_full = in_full || !is_folder(before) || !is_folder(after) || hides_image(old_upper) ||
              hides_image(new_upper);
    const char *old_list = in_full ? before->file : old_upper;
    const char *new_list = in_full ? after->file : new_upper;
    if ((is_folder(before) && old_list && add_names(old_list, path, &names, err) < 0) ||
        (is_folder(after) && new_list && add_names(new_list, path, &names, err) < 0))
        return error_pass(err);

    for (size_t i = 0; i < names.count; i++) {
        auto_free char *below = text_format("%s/%s", path, names.items[i]);
        auto_entry struct entry old = {0};
        auto_entry struct entry new = {0};

        if ((i && text_equal(names.items[i], names.items[i - 1])) ||
            text_equal(below, walk->excluded) ||
            (!is_below(below, walk->within) && !is_below(walk->within, below)))
            continue;
        if (strlen(below) > DIFF_PATH_LIMIT)
            return path_error(err, ENAMETOOLONG, "compare", below);
        if (look_up(before, names.items[i], &old, err) < 0 ||
            look_up(after, names.items[i], &new, err) < 0 ||
            compare(walk, below, &old, &new, in_full, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int compare(struct walk *walk, const char *path, const struct entry *before,
                   const struct entry *after, bool in_full, struct error *err)
{
    struct change change = {path, before->exists ? &before->status : NULL,
                            after->exists ? &after->status : NULL, before->file, after->file};
    bool is_agents = change.after && !walk->diff->before->upper &&
                     (is_mount_point(path, change.after) ||
                      trust_explains(path, before->exists ? before->file : NULL, after->file));
    bool counts = is_below(path, walk->within) && !is_agents;
    int different = counts ? differ(path, before, after, err) : false;

    walk->found |= counts && (before->exists || after->exists);
    if (different < 0 || (different && walk->diff->report(walk->diff->context, &change, err) < 0))
        return error_pass(err);
    if (!is_folder(before) && !is_folder(after))
        return 0;
    return compare_contents(walk, path, before, after, in_full, err);
}

int tree_diff_run(const struct tree_diff *diff, struct error *err)
{
    auto_buffer struct buffer steps = {0}, excluded = {0};
    struct entry before = {diff->before->root, true, {.st_mode = S_IFDIR}};
    struct entry after = {diff->after->root, true, {.st_mode = S_IFDIR}};

    path_append_steps(&steps, diff->within);
    auto_free char *within = text_copy(buffer_text(&steps));
    path_append_steps(&excluded, diff->excluded ? diff->excluded : "");
    struct walk walk = {diff, within, buffer_text(&excluded)};
    if (compare_contents(&walk, "", &before, &after, !diff->same_image, err) < 0)
        return error_pass(err);

    /* A path that neither side has changed was not visited, so it may still exist. */
    auto_free char *untouched = text_format("%s%s", after.file, within);
    if (!walk.found && !file_exists(AT_FDCWD, untouched))
        return path_error(err, ENOENT, "compare", within);
    return 0;
}
