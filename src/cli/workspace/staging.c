#include "cli/workspace/staging.h"

#include "cli/terminal/print.h"

/* Gives {PATH: [OLD, NEW]} from the output of `git diff-tree -z`. A conflict has no NEW. */
static json_t *parse_differences(struct buffer *output)
{
    json_t *differences = json_object();
    size_t position = 0;

    for (char *rest; (rest = git_next_field(output, &position, '\0'));) {
        const char *path = git_next_field(output, &position, '\0');
        const char *modes[] = {strsep(&rest, " ") + 1, strsep(&rest, " ")};
        const char *ids[] = {strsep(&rest, " "), strsep(&rest, " ")};
        json_t *pair = json_array();

        for (size_t i = 0; rest && i < (*rest == 'U' ? 1 : 2); i++)
            json_array_append_new(pair, *modes[i] == '0' ? json_string("")
                                                         : json_sprintf("%s %s", modes[i], ids[i]));
        json_object_set_new_nocheck(differences, path ? path : "", pair);
    }
    return differences;
}

static const char *side_of(const json_t *pair, size_t index)
{
    return json_string_value(json_array_get(pair, index));
}

static void add_entry(json_t *into, const struct repository *repository, const char *path,
                      const char *old, const char *new)
{
    if (old && new && !text_equal(old, new))
        json_array_append_new(into, json_pack("{so ss so ss ss}", "place",
                                              path_to_json(repository->place), "head",
                                              repository->head ? repository->head : "", "path",
                                              path_to_json(path), "old", old, "new", new));
}

static bool is_of(const json_t *entry, const struct repository *repository)
{
    auto_free char *place = path_from_json(entry, "place");

    return text_equal(place, repository->place) &&
           text_equal(json_get_text(entry, "head", NULL), repository->head ? repository->head : "");
}

/* The state of one repository's index. The first two are as parse_differences gives them. */
struct staging {
    struct guest_changes *work;
    const struct repository *repository;
    json_t *staged;    /* from HEAD to the index */
    json_t *committed; /* from HEAD to the sandbox's commit */
    json_t *own;       /* the paths whose entries an earlier pull has staged, as keys */
    json_t *into;
};

static void take_back_stale_entries(struct staging *staging, const json_t *journal)
{
    const struct workspace *workspace = staging->work->workspace;
    const json_t *entries = json_object_get(journal, "staged");
    bool is_same = text_equal(json_get_text(journal, "sandbox", NULL), workspace->sandbox_id);

    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        auto_free char *path = path_from_json(entry, "path");
        auto_free char *outer = repository_outer_path(staging->repository, path);
        const struct row *row = path_table_find(&workspace->folder.table, outer);
        const json_t *now = json_object_get(staging->staged, path);

        if (!is_of(entry, staging->repository) ||
            !text_equal(side_of(now, 1), json_get_text(entry, "new", NULL)))
            continue;
        json_object_set_new_nocheck(staging->own, path, json_true());
        if (!json_object_get(staging->committed, path) && (is_same || (row && row->is_replaced)) &&
            guest_changes_cover(staging->work, outer)) {
            add_entry(staging->into, staging->repository, path, side_of(now, 1), side_of(now, 0));
            json_object_del(staging->staged, path);
        }
    }
}

/* What the user has staged stays, unless the folder has the same and keeps the file. */
static int may_replace(struct staging *staging, const char *path, const char *new, struct row *row,
                       struct error *err)
{
    struct folder *folder = &staging->work->workspace->folder;
    const json_t *now = json_object_get(staging->staged, path);

    if (!now || json_object_get(staging->own, path))
        return true;
    if (folder_look(folder, row, err) < 0 || folder_store(folder, row, STORE_IF_SMALL, err) < 0)
        return error_pass(err);
    return *new && side_of(now, 1) &&
           repository_entry_is(staging->repository, side_of(now, 1), folder->objects,
                               &row->host.version);
}

/* An ignored file must not become tracked, which would have it sent. */
static int stage_committed(struct staging *staging, const char *path, const json_t *pair,
                           struct error *err)
{
    struct guest_changes *work = staging->work;
    struct folder *folder = &work->workspace->folder;
    auto_free char *outer = repository_outer_path(staging->repository, path);
    const json_t *now = json_object_get(staging->staged, path);
    const char *old = now ? side_of(now, 1) : side_of(pair, 0), *new = side_of(pair, 1);

    if (!new || text_equal(old, new) || !workspace_path_is_plain(outer) ||
        !guest_changes_cover(work, outer))
        return 0;

    bool is_submodule = text_starts_with(*new ? new : side_of(pair, 0), SUBMODULE_MODE);
    struct row *row = path_table_get(&folder->table, outer);
    int is_left_out = selection_leaves_out(&work->workspace->selection, outer, is_submodule, err);
    if (is_left_out)
        return is_left_out < 0 ? is_left_out : 0;

    int is_free = may_replace(staging, path, new, row, err);
    if (is_free == 0)
        print_notice("%s stays as you have staged it, so git will not merge over it", outer);
    if (is_free <= 0)
        return is_free;
    add_entry(staging->into, staging->repository, path, old, new);
    if (!is_submodule && row->guest.version.size <= MERGE_LIMIT &&
        !repository_entry_is(staging->repository, new, folder->objects, &row->guest.version))
        rows_add(&work->staged_apart, row);
    return 0;
}

static bool has_staged(const json_t *journals, const struct repository *repository)
{
    for (size_t i = 0; i < json_array_size(journals); i++) {
        const json_t *entries = json_object_get(json_array_get(journals, i), "staged");

        for (size_t j = 0; j < json_array_size(entries); j++) {
            if (is_of(json_array_get(entries, j), repository))
                return true;
        }
    }
    return false;
}

/* commits is NULL if the sandbox has none. */
static int plan_repository(struct guest_changes *work, const struct repository *repository,
                           const struct commits *commits, const json_t *journals, json_t *into,
                           struct error *err)
{
    auto_buffer struct buffer output = {0};
    struct git_call git = commits ? commits->checked : repository->git;
    auto_free char *head = repository->head ? text_copy(repository->head) : NULL;

    git.output = &output;
    if ((!head && git_ask(git, &head, err, "hash-object", "-t", "tree", "--stdin") < 0) ||
        git_run(git, err, "diff-index", "--cached", "-z", "--ignore-submodules=none", head) < 0)
        return error_pass(err);
    auto_json json_t *staged = parse_differences(&output);

    output.len = 0;
    if (commits && git_run(git, err, "diff-tree", "-r", "-z", "--ignore-submodules=none", head,
                           commits->ahead) < 0)
        return error_pass(err);
    auto_json json_t *committed = parse_differences(&output), *own = json_object();
    struct staging staging = {work, repository, staged, committed, own, into};

    for (size_t i = 0; i < json_array_size(journals); i++)
        take_back_stale_entries(&staging, json_array_get(journals, i));
    for (void *at = json_object_iter(committed); at; at = json_object_iter_next(committed, at)) {
        if (stage_committed(&staging, json_object_iter_key(at), json_object_iter_value(at), err) <
            0)
            return error_pass(err);
    }
    return 0;
}

int staging_plan(struct guest_changes *work, const json_t *journals, json_t *into,
                 struct error *err)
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

/* git reads the files that are as new as the index when it writes that. A .gitattributes from the
 * sandbox could then have it run one of the user's filters. */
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

static int change_index(struct repository *repository, const json_t *staged, bool undoes,
                        struct error *err)
{
    auto_buffer struct buffer entries = {0};

    for (size_t i = 0; i < json_array_size(staged); i++) {
        const json_t *entry = json_array_get(staged, i);
        const char *from = json_get_text(entry, undoes ? "new" : "old", "");
        const char *to = json_get_text(entry, undoes ? "old" : "new", "");
        auto_free char *path = path_from_json(entry, "path");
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

static int change_indexes(struct repositories *repositories, const json_t *staged, bool undoes,
                          struct error *err)
{
    for (size_t i = 0; i < json_array_size(staged); i++) {
        const json_t *entry = json_array_get(staged, i);
        auto_free char *place = path_from_json(entry, "place");
        struct repository *repository = NULL;

        if (i && json_equal(json_object_get(entry, "place"),
                            json_object_get(json_array_get(staged, i - 1), "place")))
            continue;
        if (repository_at(repositories, place, &repository, err) < 0 ||
            (repository && !repository->is_broken &&
             change_index(repository, staged, undoes, err) < 0))
            return error_pass(err);
    }
    return 0;
}

int staging_apply(struct repositories *repositories, const json_t *staged, struct error *err)
{
    return change_indexes(repositories, staged, false, err);
}

int staging_undo(struct repositories *repositories, const json_t *staged, struct error *err)
{
    return change_indexes(repositories, staged, true, err);
}
