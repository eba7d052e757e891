#include "lib/snapshot/seal.h"

#include <zlib.h>

#include "lib/base/sparse.h"

#define SEAL "seal.json"
#define INHERITED_SEAL "seal-of-source.json"
#define SHARED_FILE "memory"
#define SEAL_FORMAT 1

static json_t *stamp_of(int folder, const char *name)
{
    struct stat status;

    if (fstatat(folder, name, &status, 0) < 0)
        return NULL;
    return json_pack("{s:I, s:I}", "inode", (json_int_t)status.st_ino, "written_ns",
                     (json_int_t)status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec);
}

void seal_add_stamp(int folder, const char *name, json_t *stamps)
{
    json_object_set_new(stamps, name, stamp_of(folder, name));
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

/* Reading a shared file again would take any decay since its first seal for the truth. */
static int64_t sum_to_seal(int folder, const char *name, struct error *err)
{
    auto_json json_t *inherited = NULL;

    if (!text_equal(name, SHARED_FILE) || !file_exists(folder, INHERITED_SEAL))
        return sum_of(folder, name, err);
    if (json_read_file(folder, INHERITED_SEAL, SEAL_FORMAT, &inherited, err) < 0)
        return error_pass(err);
    return json_get_integer(json_object_get(inherited, "sums"), name, 0);
}

int seal_write(int folder, const json_t *stamps, struct error *err)
{
    auto_json json_t *seal = json_pack("{s:i, s:{}}", "format", SEAL_FORMAT, "sums");
    const char *name;
    json_t *stamp;

    json_object_foreach ((json_t *)stamps, name, stamp) {
        int64_t sum = sum_to_seal(folder, name, err);
        if (sum < 0)
            return error_pass(err);
        json_object_set_new(json_object_get(seal, "sums"), name, json_integer(sum));
    }
    /* A write during the reading must not become part of the truth. */
    if (seal_check(folder, stamps, err) < 0)
        return error_pass(err);
    return json_write_file(folder, SEAL, seal, SURVIVES_POWER_CUT, err);
}

/* 1 if the file is as it was, 0 if not. */
static int is_unchanged(int folder, const char *name, const json_t *stamp, struct error *err)
{
    auto_json json_t *found = stamp_of(folder, name);
    auto_json json_t *seal = NULL;

    if (json_equal(found, stamp))
        return 1;
    if (!seal_exists(folder))
        return !json_equal(json_object_get(found, "inode"), json_object_get(stamp, "inode"));
    if (json_read_file(folder, SEAL, SEAL_FORMAT, &seal, err) < 0)
        return error_pass(err);
    int64_t sum = sum_of(folder, name, err);
    return sum < 0 ? error_pass(err)
                   : sum == json_get_integer(json_object_get(seal, "sums"), name, -1);
}

int seal_check(int folder, const json_t *stamps, struct error *err)
{
    const char *name;
    json_t *stamp;

    json_object_foreach ((json_t *)stamps, name, stamp) {
        int unchanged = is_unchanged(folder, name, stamp, err);
        if (unchanged < 0)
            return error_pass(err);
        if (!unchanged)
            return error_say(err, EBADMSG, "its file \"%s\" has changed", name);
    }
    return 0;
}
