#include "cli/workspace/patches.h"

#include "lib/patch/patch.h"

/* Gives the file from which the patch reads the version. The caller frees it. */
static char *lay_out(struct folder *folder, const struct version *version, const char *name,
                     struct stat *ret)
{
    auto_buffer struct buffer content = {0};
    struct error missing;
    bool is_stored = version_has_content(version) && version->size <= MERGE_LIMIT &&
                     objects_read(folder->objects, version, &content, &missing) == 0;

    *ret = (struct stat){.st_mode = !version_has_content(version)      ? S_IFDIR
                                    : version->kind == KIND_EXECUTABLE ? S_IFREG | S_IXUSR
                                                                       : S_IFREG,
                         .st_size = is_stored ? (off_t)content.len : INT64_MAX};
    (void)unlinkat(folder->scratch, name, 0);
    if (version->kind != KIND_LINK || !is_stored ||
        symlinkat(buffer_text(&content), folder->scratch, name) < 0)
        return text_format("%s/%s", folder->objects_path, version->digest);
    ret->st_mode = S_IFLNK;
    return text_format("%s/%s", folder->scratch_path, name);
}

int patch_write(struct folder *folder, const char *path, const struct version *old,
                const struct version *new, patch_writer *write, void *context, struct error *err)
{
    struct stat before, after;
    auto_free char *before_file = lay_out(folder, old, "old-link", &before);
    auto_free char *after_file = lay_out(folder, new, "new-link", &after);
    auto_buffer struct buffer patch = {0};

    if (patch_append(&patch, &(struct change){path, &before, &after, before_file, after_file},
                     err) < 0)
        return error_pass(err);
    return patch.len ? write(context, buffer_bytes(&patch), err) : 0;
}
