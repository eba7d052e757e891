#include "server/control/records/mounts.h"

#include "protocol/api/limits.h"
#include "protocol/reasons.h"
#include "server/control/records/lookup.h"
#include "server/store/volumes.h"

#define MOUNT_PATH_LIMIT 1024

static bool is_within(const char *path, const char *top)
{
    return text_starts_with(path, top) && (!path[strlen(top)] || path[strlen(top)] == '/');
}

static const char *fault_of_path(const char *path)
{
    static const char *const reserved[] = {"/proc", "/sys", "/dev", "/run/berth"};
    auto_free char *closed = text_format("%s/", path);

    if (*path != '/' || strstr(closed, "//") || strstr(closed, "/./") || strstr(closed, "/../") ||
        strlen(path) > MOUNT_PATH_LIMIT)
        return "must be absolute and at most 1024 bytes, with no . or .. and no slash at the end";
    for (size_t i = 0; i < COUNT_OF(reserved); i++) {
        if (is_within(path, reserved[i]) || is_within(reserved[i], path))
            return "must lie outside /proc, /sys, /dev and /run/berth";
    }
    return NULL;
}

int mounts_check(struct volume_mount_list mounts, struct error *err)
{
    int counts[2] = {0};

    FOR_EACH (mount, mounts) {
        const char *fault = fault_of_path(mount->mount);

        if (fault)
            return error_refuse(err, EINVAL, REASON_BAD_VALUE, "volume_mounts.mount %s", fault);
        if (++counts[mount->read_only] > VOLUME_MAX_MOUNTS)
            return error_refuse(
                err, EINVAL, REASON_BAD_VALUE,
                "volume_mounts must have at most %d writable and %d read-only volumes",
                VOLUME_MAX_MOUNTS, VOLUME_MAX_MOUNTS);
        for (const struct volume_mount *other = mounts.items; other < mount; other++) {
            if (is_within(mount->mount, other->mount) || is_within(other->mount, mount->mount) ||
                text_equal(mount->volume.text, other->volume.text))
                return error_refuse(
                    err, EINVAL, REASON_BAD_VALUE,
                    "volume_mounts must name each volume once, and no path within another");
        }
    }
    return 0;
}

int volume_require_free(const struct volume_record *volume, bool to_read, struct error *err)
{
    const struct volume_holder *holder = volume->holders.count ? volume->holders.items : NULL;
    const char *name = volume->name ? volume->name : volume->id.text;

    if (volume->state == VOLUME_PROVISIONING || volume->state == VOLUME_DELETING)
        return error_refuse(err, EAGAIN, REASON_NOT_READY, "volume %s is %s; try again", name,
                            volume_state_name(volume->state));
    if (holder && !(to_read && holder->read_only))
        return error_refuse(err, EBUSY, REASON_VOLUME_IN_USE,
                            "volume %s is mounted %s in sandbox %s; delete that sandbox first",
                            name, holder->read_only ? "read-only" : "writable",
                            uuid_short(holder->sandbox.text));
    return 0;
}

int mounts_hold(struct store *store, const struct sandbox_record *sandbox, struct error *err)
{
    FOR_EACH (mount, sandbox->settings.volumes) {
        auto_volume_record struct volume_record volume = {0};

        if (find_volume(store, sandbox->project, mount->volume.text, &volume, err) < 0 ||
            volume_require_free(&volume, mount->read_only, err) < 0 ||
            store_add_mount(store, sandbox, mount, err) < 0)
            return error_pass(err);
    }
    return 0;
}

int mounts_refuse_writable(struct volume_mount_list mounts, const char *action, struct error *err)
{
    FOR_EACH (mount, mounts) {
        if (!mount->read_only)
            return error_refuse(
                err, EBUSY, REASON_WRITABLE_VOLUME,
                "cannot %s a sandbox with the writable volume at %.200s: a snapshot's "
                "memory would not match the volume later; mount it read-only",
                action, mount->mount);
    }
    return 0;
}
