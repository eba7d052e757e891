#include "cli/workspace/commit_paths.h"

#include <stdio.h>

#include "protocol/reasons.h"

static bool is_submodule(const char *entry)
{
    return text_starts_with(entry, SUBMODULE_MODE);
}

/* Of several entries for one path, the one that would replace the most is kept. */
static int list_paths(struct git_call git, const char *const *words, struct arena *arena,
                      struct hash_map *into, struct error *err)
{
    auto_buffer struct buffer output = {0};
    size_t position = 0;

    git.output = &output;
    if (git_run_words(&git, words, err) < 0)
        return error_pass(err);
    for (const char *change; (change = git_next_field(&output, &position, '\0'));) {
        const char *path = git_next_field(&output, &position, '\0');
        char mode[8], id[65];

        if (!path || sscanf(change, "%*s %7s %*s %64s", mode, id) != 2 ||
            into->count >= WORKSPACE_ENTRY_LIMIT || !workspace_path_is_plain(path))
            return error_refuse(err, EFBIG, REASON_GIT_FAILED,
                                "they change over %d paths, or one that is too long",
                                WORKSPACE_ENTRY_LIMIT);

        const char *known = hash_map_get(into, path);
        bool is_deleted = *mode == '0';
        if (!known || (!is_deleted && (!*known || is_submodule(known))))
            (void)hash_map_set(into, path,
                               is_deleted ? "" : arena_format(arena, "%s %s", mode, id));
    }
    return 0;
}

#define DIFF_TREE "diff-tree", "-r", "-z", "--ignore-submodules=none"

int commit_paths_between(struct git_call git, const char *from, const char *to, struct arena *arena,
                         struct hash_map *into, struct error *err)
{
    return list_paths(git, (const char *[]){DIFF_TREE, from, to, NULL}, arena, into, err);
}

struct search {
    struct workspace *workspace;
    struct repository *repository;
};

/* Only ignored files need this check. git itself refuses to overwrite any other file that it could
 * not restore. */
static int refuse_ignored(void *context, const char *path, int parent, const struct stat *status,
                          struct error *err)
{
    struct search *search = context;
    auto_free char *inner = repository_path(search->repository, path);
    bool is_folder = S_ISDIR(status->st_mode);
    int is_left_out = path_is_reserved(path) ? true
                                             : selection_leaves_out(&search->workspace->selection,
                                                                    path, is_folder, err);
    int is_tracked =
        is_left_out > 0 ? repository_tracks(search->repository, inner, is_folder, err) : 0;

    if (is_left_out < 0 || is_tracked < 0)
        return error_pass(err);
    if (is_left_out && !is_tracked)
        return error_refuse(err, EEXIST, REASON_GIT_FAILED,
                            "merging them would overwrite %.300s, which is ignored here. Drop it "
                            "from them, move yours away, or give --include",
                            path);
    return 1;
}

/* A commit's file replaces whatever is at its path, and any file where it needs a folder. This
 * checks all of those. */
static int check_path(struct search *search, const char *path, const char *entry, struct error *err)
{
    int top = search->workspace->folder.top;
    auto_free char *steps = repository_outer_path(search->repository, path);
    struct stat status;

    for (char *end = steps;; *end++ = '/') {
        end = strchrnul(end, '/');
        bool is_last = !*end;

        *end = '\0';
        if (fstatat(top, steps, &status, AT_SYMLINK_NOFOLLOW) < 0)
            return 0;
        if (!S_ISDIR(status.st_mode))
            return refuse_ignored(search, steps, -1, &status, err);
        if (!is_last)
            continue;
        if (refuse_ignored(search, steps, -1, &status, err) < 0)
            return error_pass(err);
        /* For a submodule, git leaves the folder as it is. */
        return is_submodule(entry) ? 0 : folder_walk(top, steps, refuse_ignored, search, err);
    }
}

/* The user may check out any of the commits, so each one's paths count. A tip may also be based on
 * another branch, so its differences from HEAD count too. */
int commit_paths_check(struct workspace *workspace, struct commits *commits, struct bytes new,
                       struct error *err)
{
    struct search search = {workspace, commits->repository};
    const char *head = commits->repository->head;
    auto_hash_map struct hash_map paths = {0};
    auto_arena struct arena arena = {0};
    struct git_call each = commits->checked;

    each.input = new;
    if (list_paths(each,
                   (const char *[]){DIFF_TREE, "--stdin", "-m", "--root", "--no-commit-id", NULL},
                   &arena, &paths, err) < 0)
        return error_pass(err);
    for (size_t i = 0; head && i < commits->tips.count; i++) {
        const char *tip = commits->tips.items[i].value;
        auto_free char *base = NULL;

        if (git_ask(commits->checked, &base, err, "merge-base", head, tip) < 0 ||
            commit_paths_between(commits->checked, base ? base : head, tip, &arena, &paths, err) <
                0)
            return error_pass(err);
    }
    HASH_MAP_FOR_EACH (changed, &paths) {
        const char *path = changed->key, *entry = changed->value;

        commits->changes_ignore_files |= ignore_rules_are_in(commits->repository, path);
        if (*entry && check_path(&search, path, entry, err) < 0)
            return error_pass(err);
    }
    return 0;
}
