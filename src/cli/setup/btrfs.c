#include "cli/setup/btrfs.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/mount.h>

#include "lib/base/program.h"
#include "lib/config/btrfs.h"
#include "lib/config/home.h"
#include "protocol/keeper/folder.h"

#define DRAFT_IMAGE BTRFS_IMAGE ".draft"
#define DRAFT_FOLDER "node.draft"
#define LEAST_BYTES (2 * GIB)
#define MOST_DIGITS 6

static int parse_size(const char *text, int64_t *ret, struct error *err)
{
    static const char units[] = "MGT";
    size_t digits = strspn(text, "0123456789");
    const char *unit = text[digits] ? strchr(units, toupper((unsigned char)text[digits])) : NULL;
    const char *rest = unit ? text + digits + 1 : "";

    if (!unit || !digits || digits > MOST_DIGITS ||
        (*rest && strcasecmp(rest, "B") != 0 && strcasecmp(rest, "iB") != 0))
        return error_say(err, EINVAL, "--btrfs takes a size such as 200G or 2T, not \"%.40s\"",
                         text);
    *ret = strtoll(text, NULL, 10) * (MIB << (10 * (unit - units)));
    return *ret < LEAST_BYTES ? error_say(err, EINVAL, "--btrfs must be at least 2G") : 0;
}

/* The whole image is allocated at once, since btrfs turns read-only if the disk under it fills. */
static int reserve(int home, const char *image, int64_t bytes, struct error *err)
{
    auto_fd int fd = openat(home, image, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    struct stat before;

    if (fd < 0 || fstat(fd, &before) < 0)
        return error_set(err, errno, "open %s", image);
    if (bytes < before.st_size)
        return error_say(err, EINVAL, "the home's btrfs volume has %lld MiB, and cannot shrink",
                         (long long)(before.st_size / MIB));
    if (fallocate(fd, 0, 0, bytes) == 0 && fsync(fd) == 0)
        return 0;
    int failure = errno;
    (void)!ftruncate(fd, before.st_size);
    return error_set(err, failure, "take %lld MiB of the home's disk for --btrfs",
                     (long long)(bytes / MIB));
}

static int check_nothing_runs(int home, struct error *err)
{
    auto_dir DIR *listing = folder_list(home, "node/sandboxes");

    for (const char *name; (name = folder_next(listing));) {
        auto_free char *lock = text_format("%s/" KEEPER_LOCK, name);
        if (file_exists(dirfd(listing), lock))
            return error_say(err, EBUSY,
                             "sandbox %s may be running; start the server, run `berth shutdown`, "
                             "and try again",
                             name);
    }
    return 0;
}

static void remove_draft(int home)
{
    auto_free char *folder = text_format("/proc/self/fd/%d/" DRAFT_FOLDER, home);

    (void)umount(folder);
    (void)unlinkat(home, DRAFT_FOLDER, AT_REMOVEDIR);
    (void)unlinkat(home, DRAFT_IMAGE, 0);
}

static int fill_draft(int home, int64_t bytes, struct error *err)
{
    const char *const format[] = {"mkfs.btrfs", "--quiet", "--nodiscard", DRAFT_IMAGE, NULL};
    const char *const copy[] = {"cp",   "--archive",  "--no-target-directory",
                                "node", DRAFT_FOLDER, NULL};
    auto_free char *folder = text_format("/proc/self/fd/%d/" DRAFT_FOLDER, home);
    auto_free char *mkfs = program_find(format[0]);
    auto_fd int node = folder_make(home, "node", 0700, err);

    if (!mkfs)
        return error_say(err, ENOPKG, "--btrfs needs the package btrfs-progs");
    if (node < 0 || reserve(home, DRAFT_IMAGE, bytes, err) < 0 ||
        program_run(home, format, NULL, err) < 0 ||
        btrfs_mount(home, DRAFT_IMAGE, DRAFT_FOLDER, err) < 0 ||
        program_run(home, copy, NULL, err) < 0)
        return error_pass(err);
    return umount(folder) < 0 ? error_set(err, errno, "unmount " DRAFT_FOLDER)
                              : file_sync(home, DRAFT_IMAGE, err);
}

/* node/ stays as it is until the rename, and btrfs_mount_home finishes what follows it. */
static int make_image(int home, int64_t bytes, struct error *err)
{
    auto_fd int claim = home_claim(home, err);

    if (claim < 0 || check_nothing_runs(home, err) < 0)
        return error_pass(err);
    fputs("Making a btrfs volume for the home\n", stderr);
    remove_draft(home);
    int result = fill_draft(home, bytes, err);
    if (result == 0 && renameat(home, DRAFT_IMAGE, home, BTRFS_IMAGE) < 0)
        result = error_set(err, errno, "create " BTRFS_IMAGE);
    remove_draft(home);
    if (result < 0 || file_sync(home, ".", err) < 0)
        return error_pass(err);
    return btrfs_mount_home(home, err);
}

static int grow_image(int home, int64_t bytes, struct error *err)
{
    const char *const find[] = {"losetup",      "--noheadings", "--output", "NAME",
                                "--associated", BTRFS_IMAGE,    NULL};
    const char *const resize[] = {"btrfs", "filesystem", "resize", "max", "node", NULL};
    auto_buffer struct buffer listing = {0};

    if (btrfs_mount_home(home, err) < 0 || reserve(home, BTRFS_IMAGE, bytes, err) < 0 ||
        program_run(home, find, &listing, err) < 0)
        return error_pass(err);
    auto_free char *device =
        bytes_to_text(bytes_of(listing.ptr, strcspn(buffer_text(&listing), "\n")));
    if (program_run(home, (const char *[]){"losetup", "--set-capacity", device, NULL}, NULL, err) <
        0)
        return error_pass(err);
    return program_run(home, resize, NULL, err);
}

int setup_btrfs(int home, const char *size, struct error *err)
{
    int64_t bytes = 0;

    if (parse_size(size, &bytes, err) < 0)
        return error_pass(err);
    if (geteuid() != 0)
        return error_say(
            err, EPERM,
            "--btrfs needs root; without it, set BERTH_HOME to a folder on btrfs or XFS");
    return (file_exists(home, BTRFS_IMAGE) ? grow_image : make_image)(home, bytes, err);
}
