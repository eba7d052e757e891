#include "lib/task/api_account.h"

#include "lib/base/file.h"

/* The account could have left a link here that points at a file of root's. */
static int give_file(int folder, const char *name)
{
    auto_fd int fd = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    if (!S_ISREG(status.st_mode) || status.st_nlink != 1)
        return 0;
    return fchownat(fd, "", API_ACCOUNT, API_ACCOUNT, AT_EMPTY_PATH);
}

int api_account_give_folder(int folder, struct error *err)
{
    if (geteuid() != 0)
        return 0;
    if (fchown(folder, API_ACCOUNT, API_ACCOUNT) < 0)
        return error_set(err, errno, "give control/ to user %d", API_ACCOUNT);

    auto_dir DIR *listing = folder_list(folder, ".");
    for (const char *name; (name = folder_next(listing));) {
        if (give_file(folder, name) < 0)
            return error_set(err, errno, "give control/%s to user %d", name, API_ACCOUNT);
    }
    return 0;
}

int api_account_share_socket(int folder, const char *name, struct error *err)
{
    if (geteuid() != 0)
        return 0;
    if (fchown(folder, 0, API_ACCOUNT) < 0 || fchmod(folder, 0710) < 0 ||
        fchownat(folder, name, 0, API_ACCOUNT, 0) < 0 || fchmodat(folder, name, 0660, 0) < 0)
        return error_set(err, errno, "open %s to group %d", name, API_ACCOUNT);
    return 0;
}
