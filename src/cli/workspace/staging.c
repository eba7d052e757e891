#include "cli/workspace/staging.h"

#include "cli/terminal/print.h"

/* How a path differs between two trees, or between a tree and the index. Each side is "MODE OID",
 * or "" for no entry. new is NULL for a path with a conflict. */
struct difference {
    const char *old, *new;
};

static const char *describe_side(const char *mode, const char *id, struct arena *arena)
{
    return *mode == '0' ? "" : arena_format(arena, "%s %s", mode, id);
}

/* Maps each path in the output of `git diff-tree -z` to its struct difference. */
static void parse_differences(struct buffer *output, struct arena *arena, struct hash_map *into)
{
    size_t position = 0;

    for (char *rest; (rest = git_next_field(output, &position, '\0'));) {
        const char *path = git_next_field(output, &position, '\0');
        const char *old_mode = strsep(&rest, " ") + 1, *new_mode = strsep(&rest, " ");
        const char *old_id = strsep(&rest, " "), *new_id = strsep(&rest, " ");
        struct difference *difference = ARENA_NEW(arena, struct difference);

        if (rest)
            difference->old = describe_side(old_mode, old_id, arena);
        if (rest && *rest != 'U')
            difference->new = describe_side(new_mode, new_id, arena);
        (void)hash_map_set(into, path ? path : "", difference);
    }
}

static bool is_of(const struct staged_entry *entry, const struct repository *repository)
{
    auto_free char *place = url_unescaped(entry->escaped_place);

    return text_equal(place, repository->place) &&
           text_equal(entry->head, repository->head ? repository->head : "");
}

/* The state of one repository's index. */
struct staging {
    struct guest_changes *work;
    const struct repository *repository;
    struct staged_list *into;
    struct arena arena;        /* holds the differences */
    struct hash_map staged;    /* the differences from HEAD to the index */
    struct hash_map committed; /* those from HEAD to the sandbox's commit */
    struct hash_map own;       /* the set of paths that are staged as an earlier pull left them */
};

static void staging_free(struct staging *staging)
{
    arena_free(&staging->arena);
    hash_map_free(&staging->staged);
    hash_map_free(&staging->committed);
    hash_map_free(&staging->own);
}

static void add_entry(struct staging *staging, const char *path, const char *old, const char *new)
{
    const struct repository *repository = staging->repository;
    struct arena *arena = &staging->work->workspace->arena;

    if (old && new && !text_equal(old, new))
        LIST_ADD(arena, staging->into,
                 {arena_url_escaped(arena, repository->place),
                  arena_text(arena, repository->head ? repository->head : ""),
                  arena_url_escaped(arena, path), arena_text(arena, old), arena_text(arena, new)});
}

static void take_back_stale_entries(struct staging *staging, const struct pull_journal *journal)
{
    const struct workspace *workspace = staging->work->workspace;
    bool is_same = text_equal(journal->sandbox, workspace->sandbox.id);

    FOR_EACH (entry, journal->staged) {
        auto_free char *path = url_unescaped(entry->escaped_path);
        auto_free char *outer = repository_outer_path(staging->repository, path);
        const struct row *row = path_table_find(&workspace->folder.table, outer);
        const struct difference *now = hash_map_get(&staging->staged, path);

        if (!is_of(entry, staging->repository) || !now || !text_equal(now->new, entry->new))
            continue;
        (void)hash_map_set(&staging->own, path, NULL);
        if (!hash_map_has(&staging->committed, path) && (is_same || (row && row->is_replaced)) &&
            guest_changes_cover(staging->work, outer)) {
            add_entry(staging, path, now->new, now->old);
            (void)hash_map_remove(&staging->staged, path);
        }
    }
}

/* What the user has staged stays, unless the work tree has the same content and the commit does not
 * delete the file. */
static int may_replace(struct staging *staging, const char *path, const char *new, struct row *row,
                       struct error *err)
{
    struct folder *folder = &staging->work->workspace->folder;
    const struct difference *now = hash_map_get(&staging->staged, path);

    if (!now || hash_map_has(&staging->own, path))
        return true;
    if (folder_look(folder, row, err) < 0 || folder_store(folder, row, STORE_IF_SMALL, err) < 0)
        return error_pass(err);
    return *new && now->new &&
           repository_entry_is(staging->repository, now->new, folder->objects, &row->host.version);
}

/* An ignored file is not staged, since it would then be tracked and a push would send it. */
static int stage_committed(struct staging *staging, const char *path,
                           const struct difference *committed, struct error *err)
{
    struct guest_changes *work = staging->work;
    struct folder *folder = &work->workspace->folder;
    auto_free char *outer = repository_outer_path(staging->repository, path);
    const struct difference *now = hash_map_get(&staging->staged, path);
    const char *old = now ? now->new : committed->old, *new = committed->new;

    if (!new || text_equal(old, new) || !workspace_path_is_plain(outer) ||
        !guest_changes_cover(work, outer))
        return 0;

    bool is_submodule = text_starts_with(*new ? new : committed->old, SUBMODULE_MODE);
    struct row *row = path_table_get(&folder->table, outer);
    int is_left_out = selection_leaves_out(&work->workspace->selection, outer, is_submodule, err);
    if (is_left_out)
        return is_left_out < 0 ? is_left_out : 0;

    int is_free = may_replace(staging, path, new, row, err);
    if (is_free == 0)
        print_notice("%s stays as you have staged it, so git will not merge over it", outer);
    if (is_free <= 0)
        return is_free;
    add_entry(staging, path, old, new);
    if (!is_submodule && row->guest.version.size <= MERGE_LIMIT &&
        !repository_entry_is(staging->repository, new, folder->objects, &row->guest.version))
        rows_add(&work->staged_apart, row);
    return 0;
}

static bool has_staged(struct pull_journal_list journals, const struct repository *repository)
{
    FOR_EACH (journal, journals) {
        FOR_EACH (entry, journal->staged) {
            if (is_of(entry, repository))
                return true;
        }
    }
    return false;
}

/* commits is NULL if the sandbox has none. */
static int plan_repository(struct guest_changes *work, const struct repository *repository,
                           const struct commits *commits, struct pull_journal_list journals,
                           struct staged_list *into, struct error *err)
{
    __attribute__((cleanup(staging_free))) struct staging staging = {work, repository, into};
    auto_buffer struct buffer output = {0};
    struct git_call git = commits ? commits->checked : repository->git;
    auto_free char *head = repository->head ? text_copy(repository->head) : NULL;

    git.output = &output;
    if ((!head && git_ask(git, &head, err, "hash-object", "-t", "tree", "--stdin") < 0) ||
        git_run(git, err, "diff-index", "--cached", "-z", "--ignore-submodules=none", head) < 0)
        return error_pass(err);
    parse_differences(&output, &staging.arena, &staging.staged);

    output.len = 0;
    if (commits && git_run(git, err, "diff-tree", "-r", "-z", "--ignore-submodules=none", head,
                           commits->ahead) < 0)
        return error_pass(err);
    parse_differences(&output, &staging.arena, &staging.committed);

    FOR_EACH (journal, journals)
        take_back_stale_entries(&staging, journal);
    HASH_MAP_FOR_EACH (changed, &staging.committed) {
        if (stage_committed(&staging, changed->key, changed->value, err) < 0)
            return error_pass(err);
    }
    return 0;
}

int staging_plan(struct guest_changes *work, struct pull_journal_list journals,
                 struct staged_list *into, struct error *err)
{
    for (const struct repository *repository = work->workspace->repositories.first; repository;
         repository = repository->next) {
        const struct commits *commits = work->commits;

        while (commits && commits->repository != repository)
            commits = commits->next;
        if (repository->is_broken || (commits && commits->has_failed))
            continue;
        commits = commits && commits->ahead ? commits : NULL;
        if ((commits || has_staged(journals, repository)) &&
            plan_repository(work, repository, commits, journals, into, err) < 0)
            return error_pass(err);
    }
    return 0;
}

/* The user's filters are turned off. As git writes the index, it reads the files that are as new as
 * the index, and a .gitattributes from the sandbox could make it run a filter on them. */
static int update_index(const struct repository *repository, struct bytes entries,
                        struct error *err)
{
    auto_buffer struct buffer names = {0}, setting = {0};
    struct git_call git = {repository->path, .output = &names, .answers_by_status = true};
    size_t position = 0;

    if (git_run(git, err, "config", "-z", "--name-only", "--get-regexp", "^filter\\.") < 0)
        return error_pass(err);
    /* This is what -c sets, and it outranks all other settings. */
    buffer_printf(&setting, "GIT_CONFIG_PARAMETERS='berth.filters=off'");
    for (const char *name; (name = git_next_field(&names, &position, '\0'));) {
        buffer_printf(&setting, " '");
        for (; *name; name++)
            buffer_printf(&setting, *name == '\'' ? "'\\%c'" : "%c", *name);
        buffer_printf(&setting, "'=''");
    }
    git = (struct git_call){repository->path, .input = entries,
                            .variables = (const char *[]){buffer_text(&setting), NULL}};
    return git_run(git, err, "update-index", "-z", "--index-info");
}

static int change_index(struct repository *repository, struct staged_list staged, bool undoes,
                        struct error *err)
{
    auto_buffer struct buffer entries = {0};

    FOR_EACH (entry, staged) {
        const char *from = undoes ? entry->new : entry->old, *to = undoes ? entry->old : entry->new;
        auto_free char *path = url_unescaped(entry->escaped_path);
        auto_free char *now = NULL;

        if (!is_of(entry, repository))
            continue;
        if (undoes && repository_find_staged(repository, path, &now, err) < 0)
            return error_pass(err);
        /* A mode of 0 removes the entry, whatever the id. */
        if (!undoes || text_equal(now ? now : "", from))
            buffer_printf(&entries, "%s%s\t%s%c", *to ? "" : "0", *to ? to : strchrnul(from, ' '),
                          path, '\0');
    }
    return entries.len ? update_index(repository, buffer_bytes(&entries), err) : 0;
}

static int change_indexes(struct repositories *repositories, struct staged_list staged, bool undoes,
                          struct error *err)
{
    for (size_t i = 0; i < staged.count; i++) {
        auto_free char *place = url_unescaped(staged.items[i].escaped_place);
        struct repository *repository = NULL;

        /* The entries of one repository lie together, and change_index takes them all. */
        if (i && text_equal(staged.items[i].escaped_place, staged.items[i - 1].escaped_place))
            continue;
        if (repository_at(repositories, place, &repository, err) < 0 ||
            (repository && !repository->is_broken &&
             change_index(repository, staged, undoes, err) < 0))
            return error_pass(err);
    }
    return 0;
}

int staging_apply(struct repositories *repositories, struct staged_list staged, struct error *err)
{
    return change_indexes(repositories, staged, false, err);
}

int staging_undo(struct repositories *repositories, struct staged_list staged, struct error *err)
{
    return change_indexes(repositories, staged, true, err);
}
