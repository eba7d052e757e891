#include "lib/snapshot/seal.h"

#include <zlib.h>

#include "lib/base/sparse.h"

#define SEAL "seal.json"
#define INHERITED_SEAL "seal-of-source.json"

const char *snapshot_part_name(enum snapshot_part part)
{
    static const char *const names[SNAPSHOT_PART_COUNT] = {
        [SNAPSHOT_PART_MEMORY] = "memory",
        [SNAPSHOT_PART_STATE] = "state",
        [SNAPSHOT_PART_NAMES] = "names",
        [SNAPSHOT_PART_DISK] = "disk",
    };

    return names[part];
}

struct file_stamp file_stamp_of(int dir, const char *path)
{
    struct stat status;

    if (fstatat(dir, path, &status, 0) < 0)
        return (struct file_stamp){0};
    return (struct file_stamp){(int64_t)status.st_ino,
                               status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec};
}

static bool is_stamped(const struct snapshot_stamps *stamps, enum snapshot_part part)
{
    return !file_stamp_equal(stamps->of[part], (struct file_stamp){0});
}

/* Blocks of zeros do not count, so the sum is the same however a copy places its holes. */
static int add_block(void *context, int64_t offset, struct bytes block)
{
    uLong *sum = context;
    uint8_t place[sizeof(uint64_t)];

    store_integer(place, sizeof(place), offset);
    *sum = crc32_z(crc32_z(*sum, place, sizeof(place)), block.ptr, block.len);
    return 0;
}

static int64_t sum_of(int folder, const char *name, struct error *err)
{
    auto_fd int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    uLong sum = 0;

    if (fd < 0)
        return error_set(err, errno, "open %s", name);
    int result = sparse_walk(fd, SPARSE_BLOCK, add_block, &sum);
    return result < 0 ? error_set(err, result, "read %s", name) : (int64_t)sum;
}

bool seal_exists(int folder)
{
    return file_exists(folder, SEAL);
}

int seal_inherit(int source, int draft, struct error *err)
{
    const char *name = seal_exists(source) ? SEAL : INHERITED_SEAL;

    return linkat(source, name, draft, INHERITED_SEAL, 0) < 0 && errno != ENOENT
               ? error_set(err, errno, "link %s", name)
               : 0;
}

/* A shared memory file keeps its first checksum. Summing it again would bless any decay since. */
static int64_t sum_to_seal(int folder, enum snapshot_part part, struct error *err)
{
    struct snapshot_seal inherited = {0};

    if (part != SNAPSHOT_PART_MEMORY || !file_exists(folder, INHERITED_SEAL))
        return sum_of(folder, snapshot_part_name(part), err);
    if (document_read(folder, INHERITED_SEAL, NULL, snapshot_seal_target(&inherited), err) < 0)
        return error_pass(err);
    return integer_or(inherited.sums.of[part], 0);
}

int seal_write(int folder, const struct snapshot_stamps *stamps, struct error *err)
{
    struct snapshot_seal seal = {0};

    for (enum snapshot_part part = 0; part < SNAPSHOT_PART_COUNT; part++) {
        if (!is_stamped(stamps, part))
            continue;
        int64_t sum = sum_to_seal(folder, part, err);
        if (sum < 0)
            return error_pass(err);
        seal.sums.of[part] = some_integer(sum);
    }
    /* A file that was written while it was summed must not be sealed. */
    if (seal_check(folder, stamps, err) < 0)
        return error_pass(err);
    return document_write(folder, SEAL, snapshot_seal_message(&seal), SURVIVES_POWER_CUT, err);
}

/* 1 if the file is as it was, 0 if not. */
static int is_unchanged(int folder, enum snapshot_part part, struct file_stamp stamp,
                        bool trusts_stamp, struct error *err)
{
    struct file_stamp found = file_stamp_of(folder, snapshot_part_name(part));
    bool has_same_stamp = file_stamp_equal(found, stamp);
    struct snapshot_seal seal = {0};

    if (has_same_stamp && trusts_stamp)
        return 1;
    if (!seal_exists(folder))
        return has_same_stamp || found.inode != stamp.inode;
    if (document_read(folder, SEAL, NULL, snapshot_seal_target(&seal), err) < 0)
        return error_pass(err);
    int64_t sum = sum_of(folder, snapshot_part_name(part), err);
    return sum < 0 ? error_pass(err) : sum == integer_or(seal.sums.of[part], -1);
}

static int check_files(int folder, const struct snapshot_stamps *stamps, bool trusts_stamps,
                       struct error *err)
{
    for (enum snapshot_part part = 0; part < SNAPSHOT_PART_COUNT; part++) {
        if (!is_stamped(stamps, part))
            continue;
        int unchanged = is_unchanged(folder, part, stamps->of[part], trusts_stamps, err);
        if (unchanged < 0)
            return error_pass(err);
        if (!unchanged)
            return error_say(err, EBADMSG, "its file \"%s\" has changed", snapshot_part_name(part));
    }
    return 0;
}

int seal_check(int folder, const struct snapshot_stamps *stamps, struct error *err)
{
    return check_files(folder, stamps, true, err);
}

int seal_check_in_full(int folder, const struct snapshot_stamps *stamps, struct error *err)
{
    return check_files(folder, stamps, false, err);
}
