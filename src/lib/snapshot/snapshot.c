#include "lib/snapshot/snapshot.h"

#include <stdio.h>
#include <zlib.h>

#include "lib/base/copy.h"
#include "lib/snapshot/seal.h"
#include "protocol/reasons.h"

#define MANIFEST_FORMAT 1
#define DAMAGE_MARK "damaged"
#define SMALL_FILE_LIMIT (64 * MIB)

static const struct part {
    const char *name;
    bool small;
    bool writable;
} parts[] = {
    {"memory"},
    {"state", .small = true},
    {"names", .small = true, .writable = true},
    {SNAPSHOT_DISK, .writable = true},
};

int snapshot_draft(int dir, const char *draft, struct error *err)
{
    if (tree_remove(dir, draft, err) < 0)
        return error_pass(err);
    return folder_make(dir, draft, 0700, err);
}

static int describe_part(int folder, const struct part *part, json_t **ret, struct error *err)
{
    auto_buffer struct buffer content = {0};
    struct stat status;

    if (fstatat(folder, part->name, &status, 0) < 0)
        return error_set(err, errno, "find %s", part->name);
    if (part->small && file_read(folder, part->name, SMALL_FILE_LIMIT, &content, err) < 0)
        return error_pass(err);
    *ret = json_pack("{s:I, s:o*}", "size", (json_int_t)status.st_size, "crc32",
                     part->small ? json_integer((json_int_t)crc32_z(0, content.ptr, content.len))
                                 : NULL);
    return 0;
}

int snapshot_commit(int dir, const char *draft, const json_t *machine, int to_dir, const char *name,
                    struct error *err)
{
    auto_json json_t *files = json_object();
    auto_json json_t *stamps = json_object();
    auto_fd int folder = folder_open(dir, draft, err);
    if (folder < 0)
        return error_pass(err);

    for (const struct part *part = parts; part < parts + COUNT_OF(parts); part++) {
        json_t *description = NULL;
        if (part->writable && !file_exists(folder, part->name))
            continue;
        if (file_sync(folder, part->name, err) < 0 ||
            describe_part(folder, part, &description, err) < 0)
            return error_pass(err);
        json_object_set_new(files, part->name, description);
        if (!part->small)
            seal_add_stamp(folder, part->name, stamps);
    }

    auto_json json_t *manifest =
        json_pack("{s:i, s:I, s:o, s:O, s:O}", "format", MANIFEST_FORMAT, "created_at_ms",
                  (json_int_t)clock_wall_ms(), "machine", json_deep_copy(machine), "files", files,
                  "stamps", stamps);
    if (json_write_file(folder, SNAPSHOT_MANIFEST, manifest, SURVIVES_POWER_CUT, err) < 0)
        return error_pass(err);
    if (renameat(dir, draft, to_dir, name) < 0)
        return error_set(err, errno, "name the snapshot %s", name);
    return file_sync(to_dir, ".", err);
}

static int check_parts(int folder, const json_t *files, struct error *err)
{
    for (const struct part *part = parts; part < parts + COUNT_OF(parts); part++) {
        const json_t *expected = json_object_get(files, part->name);
        auto_json json_t *found = NULL;
        if (part->writable && !expected)
            continue;
        if (describe_part(folder, part, &found, err) < 0)
            return error_pass(err);
        if (!json_equal(found, expected))
            return error_say(err, EBADMSG, "its file \"%s\" has changed", part->name);
    }
    return 0;
}

int snapshot_read_manifest(int dir, const char *path, json_t **ret, struct error *err)
{
    auto_free char *manifest = text_format("%s/" SNAPSHOT_MANIFEST, path);

    return json_read_file(dir, manifest, MANIFEST_FORMAT, ret, err);
}

static int check_mark(int folder, struct error *err)
{
    return file_exists(folder, DAMAGE_MARK)
               ? error_say(err, EBADMSG, "`berth check` found that it does not match its checksums")
               : 0;
}

/* Reads the large files whatever their stamps say, and leaves the verdict for later restores. */
static int check_in_full(int folder, const json_t *stamps, struct error *err)
{
    auto_json json_t *no_stamps = json_object();
    const char *name;
    json_t *stamp;

    json_object_foreach ((json_t *)stamps, name, stamp)
        json_object_set_new(no_stamps, name, json_null());
    if (seal_check(folder, stamps, err) == 0 && seal_check(folder, no_stamps, err) == 0)
        return tree_remove(folder, DAMAGE_MARK, err);
    /* An empty file can be made on a full disk too. */
    if ((err->code == EBADMSG || err->code == EIO) &&
        mknodat(folder, DAMAGE_MARK, S_IFREG | 0600, 0) == 0)
        (void)fsync(folder);
    return error_pass(err);
}

static int check_by_stamps(int folder, const json_t *stamps, struct error *err)
{
    return check_mark(folder, err) < 0 ? error_pass(err) : seal_check(folder, stamps, err);
}

static int check(int dir, const char *path,
                 int (*check_large_files)(int folder, const json_t *stamps, struct error *err),
                 json_t **ret, struct error *err)
{
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    auto_json json_t *manifest = NULL;
    auto_fd int folder = folder_open(dir, path, err);

    if (folder == -ENOENT)
        return error_refuse(err, ENOENT, REASON_SNAPSHOT_NOT_FOUND,
                            "snapshot %s is not on this host", name);
    if (folder < 0)
        return error_pass(err);
    if (json_read_file(folder, SNAPSHOT_MANIFEST, MANIFEST_FORMAT, &manifest, err) < 0 ||
        check_parts(folder, json_object_get(manifest, "files"), err) < 0 ||
        check_large_files(folder, json_object_get(manifest, "stamps"), err) < 0) {
        if (err->code != ENOENT && err->code != EBADMSG && err->code != EIO)
            return error_wrap(err, "check snapshot %s", name);
        return error_refuse(err, EBADMSG, REASON_SNAPSHOT_DAMAGED, "snapshot %s is damaged: %s",
                            name, err->text);
    }
    *ret = take_pointer(manifest);
    return 0;
}

int snapshot_check(int dir, const char *path, json_t **ret, struct error *err)
{
    return check(dir, path, check_by_stamps, ret, err);
}

int snapshot_verify(int dir, const char *path, json_t **ret, struct error *err)
{
    return check(dir, path, check_in_full, ret, err);
}

int snapshot_seal(int dir, const char *path, struct error *err)
{
    auto_json json_t *manifest = NULL;
    auto_fd int folder = folder_open(dir, path, err);

    if (folder < 0)
        return error_pass(err);
    if (seal_exists(folder))
        return 0;
    if (snapshot_check(folder, ".", &manifest, err) < 0)
        return error_pass(err);
    return seal_write(folder, json_object_get(manifest, "stamps"), err);
}

int snapshot_restamp(int dir, const char *path, struct error *err)
{
    auto_json json_t *manifest = NULL, *stamps = json_object();
    auto_fd int folder = folder_open(dir, path, err);

    if (folder < 0 ||
        json_read_file(folder, SNAPSHOT_MANIFEST, MANIFEST_FORMAT, &manifest, err) < 0)
        return error_pass(err);
    for (const struct part *part = parts; part < parts + COUNT_OF(parts); part++) {
        if (!part->small)
            seal_add_stamp(folder, part->name, stamps);
    }
    json_object_set(manifest, "stamps", stamps);
    return json_write_file(folder, SNAPSHOT_MANIFEST, manifest, SURVIVES_POWER_CUT, err);
}

int snapshot_copy_writable(int from, int to, struct error *err)
{
    for (const struct part *part = parts; part < parts + COUNT_OF(parts); part++) {
        if (part->writable && file_exists(from, part->name) &&
            file_copy(from, part->name, to, part->name, err) < 0)
            return error_pass(err);
    }
    return 0;
}

int snapshot_share(int from, int draft, struct error *err)
{
    for (const struct part *part = parts; part < parts + COUNT_OF(parts); part++) {
        if (!part->writable && linkat(from, part->name, draft, part->name, 0) < 0)
            return error_set(err, errno, "link %s", part->name);
    }
    return seal_inherit(from, draft, err) < 0 ? error_pass(err)
                                              : snapshot_copy_writable(from, draft, err);
}

int64_t snapshot_size(int dir, const char *path)
{
    auto_dir DIR *listing = folder_list(dir, path);
    int64_t total = 0;
    struct stat status;

    for (const char *name; (name = folder_next(listing));) {
        if (fstatat(dirfd(listing), name, &status, 0) == 0)
            total += status.st_blocks * 512;
    }
    return total;
}

int snapshot_remove(int dir, const char *path, struct error *err)
{
    auto_free char *manifest = text_format("%s/" SNAPSHOT_MANIFEST, path);

    if (tree_remove(dir, manifest, err) < 0)
        return error_pass(err);
    return tree_remove(dir, path, err);
}
