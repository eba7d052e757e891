#include "lib/base/sparse.h"
#include "node/bucket/archive.h"

struct packing {
    const struct archive_source *source;
    archive_sink *sink;
    void *context;
    struct error *err;
    int64_t entries;
    bool sink_failed;
};

static int emit(struct packing *packing, struct archive_record record)
{
    auto_buffer struct buffer head = {0};

    buffer_append_integer(&head, 1, record.type);
    buffer_append_integer(&head, 2, record.mode & ACCESSPERMS);
    buffer_append_integer(&head, 8, record.place);
    buffer_append_integer(&head, 8, record.written_ns);
    buffer_append_integer(&head, 4, record.payload.len);
    packing->sink_failed = packing->sink(packing->context, buffer_bytes(&head), packing->err) < 0 ||
                           packing->sink(packing->context, record.payload, packing->err) < 0;
    return packing->sink_failed ? error_pass(packing->err) : 0;
}

static int emit_blocks(void *packing, int64_t offset, struct bytes run)
{
    return emit(packing, (struct archive_record){ARCHIVE_BLOCKS, .place = offset, .payload = run});
}

static int pack_file(struct packing *packing, int dir, const char *name, const char *path)
{
    auto_fd int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return errno == ENOENT && *path ? 0 : error_set(packing->err, errno, "open %s", name);
    /* A confined process may have put something else there since pack_entry looked. */
    if (!S_ISREG(status.st_mode))
        return 0;

    int64_t written_ns = status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec;
    int result = emit(packing, (struct archive_record){ARCHIVE_FILE, status.st_mode, status.st_size,
                                                       written_ns < 0 ? 0 : written_ns,
                                                       bytes_of_text(path)});
    if (result >= 0)
        result = sparse_walk(fd, SPARSE_RUN_LIMIT, emit_blocks, packing);
    return result < 0 && !packing->sink_failed ? error_set(packing->err, result, "read %s", name)
                                               : result;
}

static int pack_entry(struct packing *packing, int dir, const char *name, const char *path)
{
    struct error *err = packing->err;
    struct stat status;

    if (packing->source->leaves_out && packing->source->leaves_out(path))
        return 0;
    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT && *path ? 0 : error_set(err, errno, "find %s", name);
    if (strlen(path) > ARCHIVE_PATH_LIMIT || ++packing->entries > ARCHIVE_ENTRY_LIMIT ||
        status.st_size > ARCHIVE_FILE_LIMIT)
        return error_say(err, EFBIG,
                         "a parcel holds %d files of up to %d GiB, with paths of %d bytes",
                         ARCHIVE_ENTRY_LIMIT, (int)(ARCHIVE_FILE_LIMIT / GIB), ARCHIVE_PATH_LIMIT);
    if (!S_ISDIR(status.st_mode))
        return S_ISREG(status.st_mode) ? pack_file(packing, dir, name, path) : 0;

    auto_dir DIR *listing = folder_list(dir, name);
    if (!listing)
        return errno == ENOENT && *path ? 0 : error_set(err, errno, "list %s", name);
    if (emit(packing, (struct archive_record){ARCHIVE_FOLDER, status.st_mode,
                                              .payload = bytes_of_text(path)}) < 0)
        return error_pass(err);
    for (const char *inner; (inner = folder_next(listing));) {
        auto_free char *inner_path = text_format("%s/%s", path, inner);

        if (pack_entry(packing, dirfd(listing), inner, inner_path) < 0)
            return error_pass(err);
    }
    return 0;
}

int archive_pack(const struct archive_source *source, archive_sink *sink, void *context,
                 struct error *err)
{
    struct packing packing = {source, sink, context, err};

    if (pack_entry(&packing, source->dir, source->path, "") < 0)
        return error_pass(err);
    return emit(&packing, (struct archive_record){ARCHIVE_END, .payload = bytes_of_text("")});
}

/* Files count with their holes, since a filesystem that compresses reports too few blocks. The walk
 * ends where archive_pack would refuse the path, which bounds its depth. */
static int64_t measure(int dir, const char *name, size_t path_length)
{
    int64_t size = ARCHIVE_HEAD_SIZE + ARCHIVE_PATH_LIMIT;
    auto_dir DIR *listing = folder_list(dir, name);
    struct stat status;

    if (!listing && fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        size += (int64_t)min_size(status.st_size, ARCHIVE_FILE_LIMIT);
    for (const char *inner;
         listing && path_length <= ARCHIVE_PATH_LIMIT && (inner = folder_next(listing));)
        size += measure(dirfd(listing), inner, path_length + 1 + strlen(inner));
    return size;
}

int64_t archive_size_limit(const struct archive_source *source)
{
    int64_t size = measure(source->dir, source->path, 0);

    /* The heads of block records and zstd's framing each add under 1%. */
    return size + size / 16;
}
