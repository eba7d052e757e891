#include "cli/workspace/merge.h"

#include "cli/workspace/git.h"

static bool is_stored_text(const struct folder *folder, const struct version *version)
{
    auto_buffer struct buffer content = {0};
    struct error missing;

    return version_is_file(version) && version->size <= MERGE_LIMIT &&
           objects_read(folder->objects, version, &content, &missing) == 0 &&
           !memchr(buffer_text(&content), '\0', content.len);
}

/* If only one side has changed the text, this returns that side. Otherwise it returns NULL. */
static const struct version *only_change(const struct version *base, const struct version *host,
                                         const struct version *other)
{
    if (text_equal(host->digest, other->digest) || text_equal(other->digest, base->digest))
        return host;
    return text_equal(host->digest, base->digest) ? other : NULL;
}

int merge_versions(struct folder *folder, const struct version *base, const struct version *host,
                   const struct version *other, const char *other_label, struct version *ret,
                   struct error *err)
{
    auto_buffer struct buffer merged = {0};
    struct git_call git = {folder->objects_path, .is_scratch = true, .output = &merged,
                           .answers_by_status = true};
    bool has_base = version_is_file(base);

    if (!version_is_file(host) || !version_is_file(other) || base->kind == KIND_LINK)
        return MERGE_IMPOSSIBLE;

    const struct version *text = only_change(base, host, other);
    *ret = text ? *text : *host;
    ret->kind = host->kind == (has_base ? base->kind : KIND_FILE) ? other->kind : host->kind;
    if (text)
        return MERGE_CLEAN;
    if ((has_base && !is_stored_text(folder, base)) || !is_stored_text(folder, host) ||
        !is_stored_text(folder, other))
        return MERGE_IMPOSSIBLE;

    int conflicts =
        git_run(git, err, "merge-file", "--stdout", "-L", "folder", "-L", "base", "-L", other_label,
                host->digest, has_base ? base->digest : "/dev/null", other->digest);
    if (conflicts < 0 ||
        objects_add(folder->objects, buffer_bytes(&merged), STORE_IF_MISSING, ret, err) < 0)
        return error_pass(err);
    return conflicts || !has_base ? MERGE_WITH_MARKERS : MERGE_CLEAN;
}
