#include "server/builder/context.h"

#include <fnmatch.h>

#include "lib/dockerfile/ignore.h"
#include "protocol/reasons.h"

#define PIECE_SIZE (256 * KIB)
#define LINK_FOLLOW_LIMIT 16
#define NAMES_LIMIT (256 * MIB)

struct source {
    int fd;
    uint8_t *piece;
    int64_t position;
};

static int read_more(void *context, struct bytes *ret, struct error *err)
{
    struct source *source = context;
    ssize_t count = pread(source->fd, source->piece, PIECE_SIZE, source->position);

    if (count < 0)
        return error_set(err, errno, "read the build's files");
    source->position += count;
    *ret = bytes_of(source->piece, count);
    return count > 0;
}

static int compare_files(const void *one, const void *other)
{
    return strcmp(((const struct context_file *)one)->entry.path,
                  ((const struct context_file *)other)->entry.path);
}

static struct context_file *find_exactly(const struct context *context, const char *path)
{
    return context->count ? bsearch(&(struct context_file){.entry.path = path}, context->files,
                                    context->count, sizeof(*context->files), compare_files)
                          : NULL;
}

static int index_files(struct context *context, struct tar_reader *reader, struct error *err)
{
    const struct source *source = reader->context;
    struct tar_entry entry;
    size_t names = 0;
    int more;

    while ((more = tar_next(reader, &entry, err)) > 0) {
        names += strlen(entry.path) + strlen(entry.target);
        if (context->count == CONTEXT_ENTRY_LIMIT || names > NAMES_LIMIT)
            return error_say(err, EINVAL, "it has over %d entries; see .dockerignore",
                             CONTEXT_ENTRY_LIMIT);
        if ((context->count & (context->count - 1)) == 0)
            context->files =
                alloc_resize(context->files, 2 * context->count + 1, sizeof(*context->files));
        entry.path = path_simplified(entry.path);
        entry.target =
            entry.type == TAR_HARD_LINK ? path_simplified(entry.target) : text_copy(entry.target);
        entry.uid = entry.gid = 0;
        context->files[context->count++] =
            (struct context_file){entry, source->position - (int64_t)reader->input.len};
    }
    return more;
}

int context_open(int fd, struct context *context, struct error *err)
{
    auto_free uint8_t *piece = alloc_zeroed(PIECE_SIZE);
    struct tar_reader reader = {read_more, &(struct source){fd, piece}};

    *context = (struct context){fd};
    int result = index_files(context, &reader, err);
    tar_reader_free(&reader);
    if (result < 0) {
        error_set_reason(err, err->code == EINVAL ? REASON_BAD_REQUEST : "");
        return error_wrap(err, "the build's files must be a plain tar archive");
    }
    if (context->count)
        qsort(context->files, context->count, sizeof(*context->files), compare_files);
    /* A hard link becomes a file, since a COPY may take it without the name that it links to. */
    for (struct context_file *file = context->files; file < context->files + context->count;
         file++) {
        const struct context_file *twin =
            file->entry.type == TAR_HARD_LINK ? find_exactly(context, file->entry.target) : NULL;

        if (twin && twin->entry.type == TAR_FILE) {
            file->entry.type = TAR_FILE;
            file->entry.size = twin->entry.size;
            file->offset = twin->offset;
            *(char *)file->entry.target = '\0';
        }
    }
    return 0;
}

void context_free(struct context *context)
{
    for (size_t i = 0; i < context->count; i++) {
        free((char *)context->files[i].entry.path);
        free((char *)context->files[i].entry.target);
    }
    free(context->files);
}

const struct context_file *context_find(const struct context *context, const char *path)
{
    auto_free char *clean = path_simplified(path);
    const struct context_file *file = find_exactly(context, clean);

    for (int left = LINK_FOLLOW_LIMIT; file && file->entry.type == TAR_SYMLINK; left--) {
        auto_free char *joined = text_format(
            "%s/../%s", *file->entry.target == '/' ? "" : file->entry.path, file->entry.target);
        auto_free char *target = path_simplified(joined);

        file = left ? find_exactly(context, target) : NULL;
    }
    return file;
}

int context_read(const struct context *context, const struct context_file *file, piece_taker take,
                 void *taker, struct error *err)
{
    auto_free uint8_t *piece = alloc_resize(NULL, 1, min_size(file->entry.size, PIECE_SIZE) + 1);

    for (int64_t done = 0; done < file->entry.size;) {
        ssize_t count = pread(context->fd, piece, min_size(PIECE_SIZE, file->entry.size - done),
                              file->offset + done);

        if (count <= 0)
            return error_set(err, count ? errno : EIO, "read the build's files");
        if (take(taker, bytes_of(piece, count), err) < 0)
            return error_pass(err);
        done += count;
    }
    return 0;
}

static int write_piece(void *archive, struct bytes piece, struct error *err)
{
    int result = io_write_all(*(int *)archive, piece, FOREVER);

    return result < 0 ? error_set(err, result, "store the build's files") : 0;
}

int context_append_to(const struct context *context, const char *folder, int archive,
                      struct error *err)
{
    for (const struct context_file *file = context->files; file < context->files + context->count;
         file++) {
        auto_free char *path = text_format("%s/%s", folder, file->entry.path);
        auto_buffer struct buffer header = {0}, padding = {0};
        struct tar_entry entry = file->entry;

        entry.path = path;
        tar_append_header(&header, &entry);
        tar_append_padding(&padding, entry.size);
        if (write_piece(&archive, buffer_bytes(&header), err) < 0 ||
            context_read(context, file, write_piece, &archive, err) < 0 ||
            write_piece(&archive, buffer_bytes(&padding), err) < 0)
            return error_pass(err);
    }
    return 0;
}

/* If the pattern matches the path or a folder above it, this gives the length of what it matches.
 * Otherwise it gives -1. */
static ssize_t matched_length(const char *pattern, const char *path)
{
    const char *end = *pattern ? strchrnul(path, '/') : path;

    for (const char *at = pattern; (at = strchr(at, '/')) && *end; at++)
        end = strchrnul(end + 1, '/');

    auto_free char *top = bytes_to_text(bytes_of(path, end - path));
    return text_equal(pattern, top) || (*top && fnmatch(pattern, top, FNM_PATHNAME) == 0)
               ? end - path
               : -1;
}

/* If a pattern matches a link, what the link leads to is visited under the link's name. */
static int visit_target(const struct context *context, const struct context_file *link,
                        const char *name, context_visitor visit, void *visitor, struct error *err)
{
    const struct context_file *top = context_find(context, link->entry.path);
    size_t length = top ? strlen(top->entry.path) : 0;

    if (!top)
        return visit(visitor, link, name, link->entry.path, err);
    for (const struct context_file *file = top; file < context->files + context->count &&
                                                text_starts_with(file->entry.path, top->entry.path);
         file++) {
        const char *rest = file->entry.path + length;
        auto_free char *inner = text_format("%s%s", name, rest);
        auto_free char *path = text_format("%s%s", link->entry.path, rest);

        if ((!*rest || *rest == '/') && visit(visitor, file, inner, path, err) < 0)
            return error_pass(err);
    }
    return 0;
}

int context_visit(const struct context *context, const char *pattern, context_visitor visit,
                  void *visitor, struct error *err)
{
    auto_free char *clean = path_simplified(pattern);
    int count = !*clean;

    for (const struct context_file *file = context->files; file < context->files + context->count;
         file++) {
        const char *path = file->entry.path;
        ssize_t length = matched_length(clean, path);

        if (length < 0 || !*path || text_equal(path, CONTEXT_HIDDEN_DOCKERFILE))
            continue;

        const char *slash = memrchr(path, '/', length);
        auto_free char *name = text_format("%s%s", length ? "" : "root/", slash ? slash + 1 : path);
        count++;
        if ((length && !path[length] && file->entry.type == TAR_SYMLINK
                 ? visit_target(context, file, name, visit, visitor, err)
                 : visit(visitor, file, name, path, err)) < 0)
            return error_pass(err);
    }
    return count;
}
