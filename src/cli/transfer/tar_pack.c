#include <archive.h>
#include <archive_entry.h>
#include <limits.h>

#include "cli/terminal/print.h"
#include "cli/transfer/tar.h"
#include "lib/dockerfile/ignore.h"
#include "protocol/images/job_options.h"

#define PIECE_SIZE (256 * KIB)

struct packer {
    struct archive *archive;
    uint8_t *piece;
    struct text_list ignored; /* the patterns of a .dockerignore */
};

static int write_failed(const struct packer *packer, const char *path, struct error *err)
{
    const char *cause = archive_error_string(packer->archive);

    return error_say(err, EPIPE, "send %s: %s", path, cause ? cause : "the stream broke");
}

static int write_header(struct packer *packer, const char *path, const struct stat *status,
                        const char *target, struct error *err)
{
    struct archive_entry *entry = archive_entry_new();

    archive_entry_copy_pathname(entry, path);
    archive_entry_set_mode(entry, status->st_mode & (S_IFMT | 0777));
    archive_entry_set_size(entry, S_ISREG(status->st_mode) ? status->st_size : 0);
    archive_entry_set_mtime(entry, status->st_mtime, 0);
    if (target)
        archive_entry_copy_symlink(entry, target);
    int result = archive_write_header(packer->archive, entry);
    archive_entry_free(entry);
    return result < ARCHIVE_WARN ? write_failed(packer, path, err) : 0;
}

static int pack_file(struct packer *packer, int folder, const char *name, const char *path,
                     struct error *err)
{
    auto_fd int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return error_set(err, errno, "read %s", path);
    if (write_header(packer, path, &status, NULL, err) < 0)
        return error_pass(err);
    for (size_t left = status.st_size; left;) {
        ssize_t count = read(fd, packer->piece, min_size(left, PIECE_SIZE));
        if (count < 0)
            return error_set(err, errno, "read %s", path);
        if (count == 0)
            return error_say(err, EIO, "%s shrank while it was being read", path);
        if (archive_write_data(packer->archive, packer->piece, count) != count)
            return write_failed(packer, path, err);
        left -= count;
    }
    return 0;
}

static int pack_contents(struct packer *packer, int folder, const char *path, int depth,
                         struct error *err);

static int pack_entry(struct packer *packer, int folder, const char *name, const char *path,
                      int depth, struct error *err)
{
    struct stat status;

    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return error_set(err, errno, "read %s", path);

    bool is_ignored = ignore_excludes(packer->ignored, path + strlen("./"));
    if (is_ignored && !(S_ISDIR(status.st_mode) && ignore_has_exceptions(packer->ignored)))
        return 0;
    if (S_ISREG(status.st_mode))
        return pack_file(packer, folder, name, path, err);
    if (S_ISLNK(status.st_mode)) {
        auto_free char *target = alloc_zeroed(PATH_MAX + 1);
        if (readlinkat(folder, name, target, PATH_MAX) < 0)
            return error_set(err, errno, "read %s", path);
        return write_header(packer, path, &status, target, err);
    }
    if (!S_ISDIR(status.st_mode)) {
        print_notice("skipped %s: it is no file, folder or link", path);
        return 0;
    }

    auto_fd int child = openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (child < 0)
        return is_ignored ? 0 : error_set(err, errno, "read %s", path);
    if (!is_ignored && write_header(packer, path, &status, NULL, err) < 0)
        return error_pass(err);
    return pack_contents(packer, child, path, depth + 1, err);
}

static int pack_contents(struct packer *packer, int folder, const char *path, int depth,
                         struct error *err)
{
    if (depth > TAR_DEPTH_LIMIT)
        return error_say(err, ELOOP, "folders nest more than %d deep", TAR_DEPTH_LIMIT);

    auto_dir DIR *listing = folder_list(folder, ".");
    if (!listing)
        return error_set(err, errno, "list %s", path);
    for (const char *name; (name = folder_next(listing));) {
        auto_free char *inner = text_format("%s/%s", path, name);
        if (pack_entry(packer, folder, name, inner, depth, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int pack_all(struct packer *packer, int folder, bool with_own_entry, const char *dockerfile,
                    int out, struct error *err)
{
    struct stat status;

    /* GNU's format holds names of any length as they are, whatever their encoding. */
    if (archive_write_set_format_gnutar(packer->archive) != ARCHIVE_OK ||
        archive_write_set_bytes_per_block(packer->archive, PIECE_SIZE) != ARCHIVE_OK ||
        archive_write_set_bytes_in_last_block(packer->archive, 1) != ARCHIVE_OK ||
        archive_write_open_fd(packer->archive, out) != ARCHIVE_OK)
        return write_failed(packer, "the folder", err);
    if (fstat(folder, &status) < 0)
        return error_set(err, errno, "read the folder");
    if ((with_own_entry && write_header(packer, ".", &status, NULL, err) < 0) ||
        (dockerfile &&
         pack_file(packer, AT_FDCWD, dockerfile, CONTEXT_HIDDEN_DOCKERFILE, err) < 0) ||
        pack_contents(packer, folder, ".", 0, err) < 0)
        return error_pass(err);
    if (archive_write_close(packer->archive) != ARCHIVE_OK)
        return write_failed(packer, "the folder", err);
    return 0;
}

static int pack(int folder, bool with_own_entry, struct text_list ignored, const char *dockerfile,
                int out, struct error *err)
{
    auto_free uint8_t *piece = alloc_zeroed(PIECE_SIZE);
    struct packer packer = {archive_write_new(), piece, ignored};
    int result = pack_all(&packer, folder, with_own_entry, dockerfile, out, err);

    /* libarchive pads a half-written file with zeros as it closes. Those must not pass for the
     * file's content, so after a failure they go nowhere. */
    if (result < 0) {
        auto_fd int nowhere = open("/dev/null", O_RDONLY | O_CLOEXEC);
        (void)dup3(nowhere, out, O_CLOEXEC);
    }
    (void)archive_write_free(packer.archive);
    return result;
}

int tar_pack(int folder, bool with_own_entry, int out, struct error *err)
{
    return pack(folder, with_own_entry, (struct text_list){0}, NULL, out, err);
}

int tar_pack_context(int folder, struct text_list ignored, const char *dockerfile, int out,
                     struct error *err)
{
    return pack(folder, false, ignored, dockerfile, out, err);
}
