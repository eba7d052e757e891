#include "lib/snapshot/snapshot.h"

#include <stdio.h>
#include <zlib.h>

#include "lib/base/copy.h"
#include "lib/snapshot/seal.h"
#include "protocol/reasons.h"

#define DAMAGE_MARK "damaged"
#define SMALL_FILE_LIMIT (64 * MIB)

static bool is_small(enum snapshot_part part)
{
    return part == SNAPSHOT_PART_STATE || part == SNAPSHOT_PART_NAMES;
}

/* A sandbox writes its own copy of these, and a snapshot may lack them. */
static bool is_writable(enum snapshot_part part)
{
    return part == SNAPSHOT_PART_NAMES || part == SNAPSHOT_PART_DISK;
}

int snapshot_draft(int dir, const char *draft, struct error *err)
{
    if (tree_remove(dir, draft, err) < 0)
        return error_pass(err);
    return folder_make(dir, draft, 0700, err);
}

static int describe_part(int folder, enum snapshot_part part, struct snapshot_file *ret,
                         struct error *err)
{
    const char *name = snapshot_part_name(part);
    auto_buffer struct buffer content = {0};
    struct stat status;

    if (fstatat(folder, name, &status, 0) < 0)
        return error_set(err, errno, "find %s", name);
    if (is_small(part) && file_read(folder, name, SMALL_FILE_LIMIT, &content, err) < 0)
        return error_pass(err);
    *ret = (struct snapshot_file){status.st_size};
    if (is_small(part))
        ret->crc32 = some_integer((int64_t)crc32_z(0, content.ptr, content.len));
    return 0;
}

static struct snapshot_stamps read_stamps(int folder)
{
    struct snapshot_stamps stamps = {0};

    for (enum snapshot_part part = 0; part < SNAPSHOT_PART_COUNT; part++) {
        if (!is_small(part))
            stamps.of[part] = file_stamp_of(folder, snapshot_part_name(part));
    }
    return stamps;
}

static int write_manifest(int folder, const struct snapshot_manifest *manifest, struct error *err)
{
    return document_write(folder, SNAPSHOT_MANIFEST, snapshot_manifest_message(manifest),
                          SURVIVES_POWER_CUT, err);
}

static int read_manifest(int dir, const char *path, struct arena *arena,
                         struct snapshot_manifest *ret, struct error *err)
{
    return document_read(dir, path, arena, snapshot_manifest_target(ret), err);
}

int snapshot_commit(int dir, const char *draft, const struct machine *machine, int to_dir,
                    const char *name, struct error *err)
{
    struct snapshot_manifest manifest = {.machine = *machine};
    auto_fd int folder = folder_open(dir, draft, err);

    if (folder < 0)
        return error_pass(err);
    for (enum snapshot_part part = 0; part < SNAPSHOT_PART_COUNT; part++) {
        if (is_writable(part) && !file_exists(folder, snapshot_part_name(part)))
            continue;
        if (file_sync(folder, snapshot_part_name(part), err) < 0 ||
            describe_part(folder, part, &manifest.files.of[part], err) < 0)
            return error_pass(err);
    }
    manifest.stamps = read_stamps(folder);
    manifest.created_at_ms = clock_wall_ms();
    if (write_manifest(folder, &manifest, err) < 0)
        return error_pass(err);
    if (renameat(dir, draft, to_dir, name) < 0)
        return error_set(err, errno, "name the snapshot %s", name);
    return file_sync(to_dir, ".", err);
}

static bool is_same_file(struct snapshot_file a, struct snapshot_file b)
{
    return a.size == b.size && integer_or(a.crc32, -1) == integer_or(b.crc32, -1);
}

static int check_parts(int folder, const struct snapshot_files *files, struct error *err)
{
    for (enum snapshot_part part = 0; part < SNAPSHOT_PART_COUNT; part++) {
        struct snapshot_file found = {0};

        if (is_writable(part) && is_same_file(files->of[part], (struct snapshot_file){0}))
            continue;
        if (describe_part(folder, part, &found, err) < 0)
            return error_pass(err);
        if (!is_same_file(found, files->of[part]))
            return error_say(err, EBADMSG, "its file \"%s\" has changed", snapshot_part_name(part));
    }
    return 0;
}

int snapshot_read_manifest(int dir, const char *path, struct arena *arena,
                           struct snapshot_manifest *ret, struct error *err)
{
    auto_free char *manifest = text_format("%s/" SNAPSHOT_MANIFEST, path);

    return read_manifest(dir, manifest, arena, ret, err);
}

static int check_mark(int folder, struct error *err)
{
    return file_exists(folder, DAMAGE_MARK)
               ? error_say(err, EBADMSG, "`berth check` found that it does not match its checksums")
               : 0;
}

/* Reads the large files whatever their stamps say, and leaves the verdict for later restores. */
static int check_in_full(int folder, const struct snapshot_stamps *stamps, struct error *err)
{
    if (seal_check_in_full(folder, stamps, err) == 0)
        return tree_remove(folder, DAMAGE_MARK, err);
    /* An empty file can be made on a full disk too. */
    if ((err->code == EBADMSG || err->code == EIO) &&
        mknodat(folder, DAMAGE_MARK, S_IFREG | 0600, 0) == 0)
        (void)fsync(folder);
    return error_pass(err);
}

static int check_by_stamps(int folder, const struct snapshot_stamps *stamps, struct error *err)
{
    return check_mark(folder, err) < 0 ? error_pass(err) : seal_check(folder, stamps, err);
}

static int check(int dir, const char *path,
                 int (*check_large_files)(int folder, const struct snapshot_stamps *stamps,
                                          struct error *err),
                 struct arena *arena, struct snapshot_manifest *ret, struct error *err)
{
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    struct snapshot_manifest manifest = {0};
    auto_fd int folder = folder_open(dir, path, err);

    if (folder == -ENOENT)
        return error_refuse(err, ENOENT, REASON_SNAPSHOT_NOT_FOUND,
                            "snapshot %s is not on this host", name);
    if (folder < 0)
        return error_pass(err);
    if (read_manifest(folder, SNAPSHOT_MANIFEST, arena, &manifest, err) < 0 ||
        check_parts(folder, &manifest.files, err) < 0 ||
        check_large_files(folder, &manifest.stamps, err) < 0) {
        if (err->code != ENOENT && err->code != EBADMSG && err->code != EIO)
            return error_wrap(err, "check snapshot %s", name);
        return error_refuse(err, EBADMSG, REASON_SNAPSHOT_DAMAGED, "snapshot %s is damaged: %s",
                            name, err->text);
    }
    *ret = manifest;
    return 0;
}

int snapshot_check(int dir, const char *path, struct arena *arena, struct snapshot_manifest *ret,
                   struct error *err)
{
    return check(dir, path, check_by_stamps, arena, ret, err);
}

int snapshot_verify(int dir, const char *path, struct arena *arena, struct snapshot_manifest *ret,
                    struct error *err)
{
    return check(dir, path, check_in_full, arena, ret, err);
}

int snapshot_seal(int dir, const char *path, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct snapshot_manifest manifest = {0};
    auto_fd int folder = folder_open(dir, path, err);

    if (folder < 0)
        return error_pass(err);
    if (seal_exists(folder))
        return 0;
    if (snapshot_check(folder, ".", &arena, &manifest, err) < 0)
        return error_pass(err);
    return seal_write(folder, &manifest.stamps, err);
}

int snapshot_restamp(int dir, const char *path, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct snapshot_manifest manifest = {0};
    auto_fd int folder = folder_open(dir, path, err);

    if (folder < 0 || read_manifest(folder, SNAPSHOT_MANIFEST, &arena, &manifest, err) < 0)
        return error_pass(err);
    manifest.stamps = read_stamps(folder);
    return write_manifest(folder, &manifest, err);
}

int snapshot_copy_writable(int from, int to, struct error *err)
{
    for (enum snapshot_part part = 0; part < SNAPSHOT_PART_COUNT; part++) {
        const char *name = snapshot_part_name(part);

        if (is_writable(part) && file_exists(from, name) &&
            file_copy(from, name, to, name, err) < 0)
            return error_pass(err);
    }
    return 0;
}

int snapshot_share(int from, int draft, struct error *err)
{
    for (enum snapshot_part part = 0; part < SNAPSHOT_PART_COUNT; part++) {
        const char *name = snapshot_part_name(part);

        if (!is_writable(part) && linkat(from, name, draft, name, 0) < 0)
            return error_set(err, errno, "link %s", name);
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
