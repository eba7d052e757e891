#include "guest/build.h"

#include <stdio.h>
#include <sys/mount.h>

#include "guest/build_export.h"
#include "guest/paths.h"
#include "protocol/link/build_ops.h"
#include "protocol/link/fields.h"
#include "protocol/link/file_ops.h"

#define MOUNT_LIMIT 64

/* For each mount, the topmost path that was created as its mount point, or NULL. A build runs one
 * step at a time, so this needs no lock. */
static char *created_paths[MOUNT_LIMIT];
static size_t mount_count;

/* The shortest prefix of the path that does not exist, or NULL if all of it does. */
static char *first_missing(const char *path)
{
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        auto_free char *step = bytes_to_text(bytes_of(path, end - path));
        if (!file_exists(AT_FDCWD, step))
            return take_pointer(step);
    }
    return NULL;
}

static int attach(const char *source, char *target, struct error *err)
{
    auto_free char *created = first_missing(target);
    auto_free char *parent = bytes_to_text(bytes_of(target, strrchr(target, '/') + 1 - target));
    struct stat status;

    if (mount_count == MOUNT_LIMIT)
        return path_error(err, E2BIG, "mount on", target);
    if (stat(source, &status) < 0)
        return path_error(err, errno, "mount", source);
    (void)file_make_folder(S_ISDIR(status.st_mode) ? target : parent, true);
    if (!S_ISDIR(status.st_mode))
        (void)mknod(target, S_IFREG | 0644, 0);
    if (mount(source, target, NULL, MS_BIND, NULL) < 0)
        return path_error(err, errno, "mount on", target);
    created_paths[mount_count++] = take_pointer(created);
    return 0;
}

/* Mounts are undone in the reverse of their order. The folders that were created for one are
 * removed, unless a build step has put something in them. */
static int detach(char *target, struct error *err)
{
    auto_free char *created = mount_count ? created_paths[--mount_count] : NULL;

    if (umount2(target, MNT_DETACH) < 0)
        return path_error(err, errno, "unmount", target);
    while (created && strlen(target) >= strlen(created) && remove(target) == 0)
        *strrchr(target, '/') = '\0';
    return 0;
}

static int serve_mount(struct stream *stream, struct bytes request, struct error *err)
{
    auto_free char *target = fields_text(request, FILE_PATH);
    auto_free char *source = fields_text(request, FILE_NEW_PATH);

    if (!target || *target != '/')
        return path_error(err, EINVAL, "mount on", "a relative path");
    if ((source ? attach(source, target, err) : detach(target, err)) < 0)
        return error_pass(err);
    return stream_reply(stream, bytes_of(NULL, 0), err);
}

const struct link_handler build_handlers[] = {
    {LINK_BUILD_EXPORT, build_serve_export}, {LINK_BUILD_MOUNT, serve_mount}, {0}};
