#include "cli/workspace/export.h"

#include <libgen.h>

#include "lib/base/copy.h"

#define SETTINGS_SENT                                                                              \
    "^(user\\.(name|email)|core\\.(autocrlf|eol|filemode|symlinks)|remote\\..*\\.(url|fetch|"      \
    "promisor|partialclonefilter)|"                                                                \
    "branch\\..*\\.(remote|merge)|submodule\\.(.*\\.)?(url|active))$"

/* An SSH user's name is no secret, but over HTTP a token often stands in its place. An address for
 * a helper, as in ext::COMMAND, may hold anything. */
char *url_without_credentials(const char *url)
{
    const char *scheme_end = strstr(url, "://"), *helper = strstr(url, "::");
    const char *start = scheme_end ? scheme_end + strlen("://") : url;
    const char *at = *url == '/' ? NULL : strrchr(start, '@');
    bool is_ssh = !scheme_end || text_starts_with(url, "ssh://");

    if (helper && helper < url + strcspn(url, "/["))
        return NULL;

    bool keeps_user = !at || (is_ssh && !memchr(start, ':', at - start));
    const char *rest = keeps_user ? start : at + 1;
    if (at && scheme_end && start + strcspn(start, "?#") < at)
        return NULL;
    return text_format("%.*s%.*s", (int)(start - url), url,
                       (int)(scheme_end ? strcspn(rest, "?#") : strlen(rest)), rest);
}

static int copy_settings(const struct repository *repository, struct git_call copy,
                         struct error *err)
{
    auto_buffer struct buffer settings = {0};
    struct git_call git = {repository->path, .output = &settings, .answers_by_status = true};
    size_t position = 0;

    if (git_run(copy, err, "config", "core.bare", "false") < 0 ||
        git_run(git, err, "config", "-z", "--get-regexp", SETTINGS_SENT) < 0)
        return error_pass(err);
    for (char *value; (value = git_next_field(&settings, &position, '\0'));) {
        const char *key = strsep(&value, "\n"), *name = strrchr(key, '.');
        bool is_url = text_equal(name, ".url") || text_equal(name, ".remote");
        auto_free char *safe = !value   ? text_copy("true")
                               : is_url ? url_without_credentials(value)
                                        : text_copy(value);

        if (safe && git_run(copy, err, "config", "--add", "--", key, safe) < 0)
            return error_pass(err);
    }
    return 0;
}

/* The stash is left out, since it may hold ignored files. */
static int copy_references(const struct repository *repository, struct git_call copy,
                           struct arena *arena, struct text_list *tips, struct error *err)
{
    auto_buffer struct buffer listed = {0}, orders = {0};
    struct git_call git = {repository->path, .output = &listed};
    size_t position = 0;

    if (git_run(git, err, "for-each-ref",
                "--format=%(if)%(symref)%(then)%(else)%(refname) %(objectname)%(end)", "refs/heads",
                "refs/tags", "refs/remotes") < 0)
        return error_pass(err);
    for (const char *line; (line = git_next_field(&listed, &position, '\n'));) {
        if (*line)
            buffer_printf(&orders, "create %s\n", line);
        if (text_starts_with(line, "refs/heads/"))
            text_list_add(arena, tips, strrchr(line, ' ') + 1);
    }
    if (repository->head)
        text_list_add(arena, tips, repository->head);
    copy.input = buffer_bytes(&orders);
    if (git_run(copy, err, "update-ref", "--stdin") < 0 ||
        git_run(copy, err, "pack-refs", "--all") < 0)
        return error_pass(err);
    return repository->branch
               ? git_run(copy, err, "symbolic-ref", "HEAD", repository->branch)
               : git_run(copy, err, "update-ref", "--no-deref", "HEAD", repository->head);
}

/* A tracked file that is not sent must not look deleted, or the next commit would delete it. */
static int copy_index(struct repository *repository, struct git_call copy, struct bytes skipped,
                      struct error *err)
{
    auto_buffer struct buffer entries = {0}, absent = {0};
    ssize_t count = repository_read_index(repository, err);

    buffer_append(&absent, skipped);
    for (ssize_t i = 0; i < count; i++) {
        struct index_entry entry = repository_index_at(repository, i);

        buffer_printf(&entries, "%.*s\t%s%c", (int)entry.staged.len, (const char *)entry.staged.ptr,
                      entry.path, '\0');
        if (entry.tag == 'S')
            buffer_printf(&absent, "%s%c", entry.path, '\0');
    }
    copy.input = buffer_bytes(&entries);
    if (count < 0 || git_run(copy, err, "update-index", "-z", "--index-info") < 0)
        return error_pass(err);
    copy.input = buffer_bytes(&absent);
    return absent.len ? git_run(copy, err, "update-index", "-z", "--skip-worktree", "--stdin") : 0;
}

/* A pack with a .keep file is never repacked in the guest, so it never has to come back. The pack
 * of a partial clone also needs a .promisor file, which says that objects are missing from it. */
static int copy_objects(struct git_call copy, int dir, struct error *err)
{
    auto_free char *stem = text_format("%s/objects/pack/" SENT_PACK, copy.git_dir);
    auto_free char *list = text_format("%s/objects.list", copy.git_dir);
    auto_free char *promisor = NULL;
    auto_buffer struct buffer names = {0};
    struct git_call listing = copy;
    size_t position = 0;

    listing.output_file = list;
    if (git_ask(copy, &promisor, err, "config", "--get-regexp", "\\.promisor$") < 0 ||
        git_run(listing, err, "rev-list", "--objects", "--all", "--indexed-objects",
                "--missing=allow-any") < 0)
        return error_pass(err);
    copy.input_file = list;
    copy.output = &names;
    if (git_run(copy, err, "pack-objects", "--quiet", "--non-empty", "--delta-base-offset", stem) <
        0)
        return error_pass(err);
    for (const char *name; (name = git_next_field(&names, &position, '\n'));) {
        auto_free char *keep = text_format("objects/pack/" SENT_PACK "-%s.keep", name);
        auto_free char *promise = text_format("objects/pack/" SENT_PACK "-%s.promisor", name);

        if (file_replace(dir, keep, bytes_of_text(""), 0644, SURVIVES_CRASH, err) < 0 ||
            (promisor &&
             file_replace(dir, promise, bytes_of_text(""), 0644, SURVIVES_CRASH, err) < 0))
            return error_pass(err);
    }
    return tree_remove(dir, "objects.list", err) < 0
               ? error_pass(err)
               : tree_remove(dir, "objects/info/alternates", err);
}

static int copy_own_ignore_rules(const struct repository *repository, int dir, struct error *err)
{
    auto_free char *path = text_format("%s/info/exclude", repository->common_dir);
    auto_fd int info = folder_make(dir, "info", 0755, err);

    if (info < 0)
        return error_pass(err);
    return access(path, R_OK) == 0 ? file_copy(AT_FDCWD, path, info, "exclude", err) : 0;
}

int export_repository(struct folder *folder, struct repository *repository, const char *path,
                      struct bytes skipped, struct arena *arena, struct text_list *tips,
                      struct error *err)
{
    auto_free char *git_dir = text_format("%s/%s", folder->scratch_path, path);
    auto_free char *work_tree = text_copy(git_dir);
    struct git_call copy = {dirname(work_tree), git_dir, .is_scratch = true};

    if (repository_make(git_dir, repository, err) < 0)
        return error_pass(err);

    auto_fd int dir = folder_open(folder->scratch, path, err);
    if (dir < 0 || copy_references(repository, copy, arena, tips, err) < 0 ||
        copy_settings(repository, copy, err) < 0 ||
        copy_index(repository, copy, skipped, err) < 0 || copy_objects(copy, dir, err) < 0 ||
        copy_own_ignore_rules(repository, dir, err) < 0)
        return error_wrap(err, "copy the history of %s (--exclude .git leaves it out)",
                          repository->path);
    return 0;
}
