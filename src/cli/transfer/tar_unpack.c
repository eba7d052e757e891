/* libarchive only parses. Each path is walked here, one name at a time and never through a link. */
#include <archive.h>
#include <archive_entry.h>
#include <stdio.h>

#include "cli/terminal/print.h"
#include "cli/transfer/tar.h"
#include "lib/base/uuid.h"

#define PIECE_SIZE (256 * KIB)

/* Where an entry goes. A NULL name means the destination itself. */
struct place {
    int folder;
    char *name;
};

#define auto_place __attribute__((cleanup(place_free)))

static void place_free(struct place *place)
{
    close_fd(&place->folder);
    free(place->name);
}

static void name_draft(struct draft *draft, int folder)
{
    draft->folder = folder;
    (void)snprintf(draft->name, sizeof(draft->name), ".berth-%s", uuid_short(uuid_new().text));
}

int draft_open(struct draft *draft, int folder, mode_t mode, struct error *err)
{
    name_draft(draft, folder);
    draft->fd = openat(folder, draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode & 0777);
    return draft->fd < 0 ? error_set(err, errno, "create a file") : 0;
}

int draft_commit(struct draft *draft, const char *name, struct error *err)
{
    if ((draft->fd >= 0 && close(take_fd(&draft->fd)) < 0) ||
        renameat(draft->folder, draft->name, draft->folder, name) < 0)
        return error_set(err, errno, "replace %s", name);
    return 0;
}

/* This is needed after a commit too, because a rename onto another link to the same file leaves
 * both names. */
void draft_discard(struct draft *draft)
{
    close_fd(&draft->fd);
    if (draft->name[0])
        (void)unlinkat(draft->folder, draft->name, 0);
}

static int enter(int folder, const char *name, mode_t mode, struct error *err)
{
    if (mkdirat(folder, name, (mode & 0777) | 0700) < 0 && errno != EEXIST)
        return error_set(err, errno, "make the folder %s", name);

    int inner = openat(folder, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (inner < 0 && (errno == ENOTDIR || errno == ELOOP))
        return error_say(err, ENOTDIR, "%s is a link or a file here, and not a folder", name);
    return inner < 0 ? error_set(err, errno, "open the folder %s", name) : inner;
}

static int place_find(int root, const char *path, struct place *place, struct error *err)
{
    auto_free char *copy = text_copy(path ? path : "");
    char *rest = copy;
    int depth = 0;

    const char *top = strsep(&rest, "/");
    if (!*top || text_equal(top, ".."))
        return error_say(err, EINVAL, "the path leads outside the destination");
    place->folder = fcntl(root, F_DUPFD_CLOEXEC, 0);
    if (place->folder < 0)
        return error_set(err, errno, "open the destination");

    for (const char *name; (name = strsep(&rest, "/"));) {
        if (!*name || text_equal(name, "."))
            continue;
        if (text_equal(name, ".."))
            return error_say(err, EINVAL, "the path leads outside the destination");
        if (depth++ > TAR_DEPTH_LIMIT)
            return error_say(err, ELOOP, "folders nest more than %d deep", TAR_DEPTH_LIMIT);
        if (place->name) {
            auto_fd int outer = take_fd(&place->folder);
            place->folder = enter(outer, place->name, 0777, err);
            if (place->folder < 0)
                return error_pass(err);
        }
        free(place->name);
        place->name = text_copy(name);
    }
    return 0;
}

static int read_failed(struct archive *archive, struct error *err)
{
    const char *cause = archive_error_string(archive);

    return error_say(err, EBADMSG, "the archive is cut or damaged: %s", cause ? cause : "no cause");
}

static int unpack_file(struct archive *archive, struct archive_entry *entry,
                       const struct place *place, struct error *err)
{
    auto_draft struct draft draft = DRAFT_NONE;
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {archive_entry_mtime(entry)}};
    const void *piece;
    size_t length;
    la_int64_t offset;
    int result;

    if (draft_open(&draft, place->folder, archive_entry_perm(entry), err) < 0)
        return error_pass(err);
    while ((result = archive_read_data_block(archive, &piece, &length, &offset)) == ARCHIVE_OK) {
        if (lseek(draft.fd, offset, SEEK_SET) < 0)
            return error_set(err, errno, "write");
        if ((result = io_write_all(draft.fd, bytes_of(piece, length), FOREVER)) < 0)
            return error_set(err, result, "write");
    }
    if (result != ARCHIVE_EOF)
        return read_failed(archive, err);
    if (ftruncate(draft.fd, archive_entry_size(entry)) < 0)
        return error_set(err, errno, "write");
    (void)futimens(draft.fd, times);
    return draft_commit(&draft, place->name, err);
}

static int unpack_link(struct archive_entry *entry, int root, const struct place *place,
                       struct error *err)
{
    auto_draft struct draft draft = DRAFT_NONE;
    auto_place struct place original = {-1};
    const char *target = archive_entry_symlink(entry);

    name_draft(&draft, place->folder);
    if (!archive_entry_hardlink(entry)) {
        if (symlinkat(target ? target : "", place->folder, draft.name) < 0)
            return error_set(err, errno, "make a link");
    } else {
        if (place_find(root, archive_entry_hardlink(entry), &original, err) < 0)
            return error_wrap(err, "a hard link");
        if (linkat(original.folder, original.name ? original.name : ".", place->folder, draft.name,
                   0) < 0)
            return error_set(err, errno, "make a hard link");
    }
    return draft_commit(&draft, place->name, err);
}

static int unpack_entry(struct archive *archive, struct archive_entry *entry, int root,
                        struct error *err)
{
    auto_place struct place place = {-1};
    mode_t type = archive_entry_filetype(entry);

    if (place_find(root, archive_entry_pathname(entry), &place, err) < 0)
        return error_pass(err);
    if (!place.name)
        return type == AE_IFDIR ? 0 : error_say(err, ENOTDIR, "it is not a folder");
    if (archive_entry_hardlink(entry) || type == AE_IFLNK)
        return unpack_link(entry, root, &place, err);
    if (type == AE_IFREG)
        return unpack_file(archive, entry, &place, err);
    if (type == AE_IFDIR) {
        auto_fd int made = enter(place.folder, place.name, archive_entry_perm(entry), err);
        return made < 0 ? made : 0;
    }
    print_notice("skipped %s: it is no file, folder or link", archive_entry_pathname(entry));
    return 0;
}

static int unpack_all(struct archive *archive, int in, int folder, struct error *err)
{
    struct archive_entry *entry;
    int result;

    if (archive_read_support_format_tar(archive) != ARCHIVE_OK ||
        archive_read_open_fd(archive, in, PIECE_SIZE) != ARCHIVE_OK)
        return read_failed(archive, err);
    /* A name that is not ASCII gives a warning, and its bytes as they are. */
    while ((result = archive_read_next_header(archive, &entry)) == ARCHIVE_OK ||
           result == ARCHIVE_WARN) {
        const char *path = archive_entry_pathname(entry);
        if (unpack_entry(archive, entry, folder, err) < 0)
            return error_wrap(err, "%.300s", path ? path : "an entry with no name");
    }
    return result == ARCHIVE_EOF ? 0 : read_failed(archive, err);
}

int tar_unpack(int in, int folder, struct error *err)
{
    struct archive *archive = archive_read_new();
    int result = unpack_all(archive, in, folder, err);

    (void)archive_read_free(archive);
    return result;
}
