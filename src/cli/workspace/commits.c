/* Finds out what a sandbox has committed. */
#include "cli/workspace/commits.h"

#include <fnmatch.h>

#include "cli/terminal/print.h"
#include "cli/workspace/branches.h"
#include "cli/workspace/commit_paths.h"
#include "cli/workspace/export.h"
#include "protocol/reasons.h"

#define BRANCH_LIMIT 100
/* The CPU time of each git that reads the guest's objects. It gets a second more for each MiB of
 * them. */
#define CPU_LIMIT_S 30
#define MODULES ".git/modules/"

void commits_free(struct commits **list)
{
    while (*list) {
        auto_free struct commits *commits = *list;

        *list = commits->next;
        rows_free(&commits->files);
        free(commits->scratch);
        free(commits->variables[0]);
        free(commits->ahead);
        free(commits->merged);
        hash_map_free(&commits->waiting);
        arena_free(&commits->arena);
    }
}

static bool matches(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, FNM_PATHNAME) == 0;
}

static bool is_pack(const char *name)
{
    return matches("objects/pack/*.pack", name) && !matches("objects/pack/" SENT_PACK "-*", name);
}

static bool is_object(const char *name)
{
    return is_pack(name) || matches("objects/[0-9a-f][0-9a-f]/[0-9a-f]*", name);
}

static bool is_reference(const char *name)
{
    return text_equal(name, "HEAD") || text_equal(name, "packed-refs") ||
           text_equal(name, "refs/stash") || text_starts_with(name, "refs/heads/");
}

/* NULL if that repository was not sent. */
static const struct text_list *sent_tips_of(const struct workspace *workspace, const char *place)
{
    auto_free char *key = url_escaped(place);

    FOR_EACH (sent, workspace->sent_tips) {
        if (text_equal(sent->escaped_place, key))
            return &sent->commits;
    }
    return NULL;
}

/* Returns the folder whose repository lies at this path. git may have moved a submodule's
 * repository into its parent's .git/modules/. */
static char *place_of(const char *git)
{
    auto_buffer struct buffer place = {0};

    for (const char *rest = git, *mark; *rest; rest = mark) {
        mark = strstr(rest, MODULES) ? strstr(rest, MODULES) : strstr(rest, ".git/");
        buffer_append(&place, bytes_of(rest, mark ? (size_t)(mark - rest) : strlen(rest)));
        mark = !mark ? "" : mark + strlen(text_starts_with(mark, MODULES) ? MODULES : ".git/");
    }
    return bytes_to_text(bytes_of(place.ptr, place.len - (place.len > 0)));
}

/* Returns the length of the path before its last step that begins with name, or 0. */
static size_t find_prefix(const char *path, const char *name)
{
    const char *found = NULL;

    for (const char *at = path; (at = strstr(at, name)); at++)
        found = at > path && at[-1] == '/' ? at : found;
    return found ? (size_t)(found - path) : 0;
}

static int add_repository(struct workspace *workspace, const char *git, struct commits **list,
                          struct rows *unplaceable, struct error *err)
{
    auto_free char *place = place_of(git);
    auto_free char *git_folder = bytes_to_text(bytes_of(git, strlen(git) - 1));
    const struct rows *all = &workspace->folder.table.all;
    struct repository *repository = NULL;
    int is_left_out = *place ? selection_leaves_out(&workspace->selection, place, true, err) : 0;

    if (is_left_out)
        return is_left_out < 0 ? is_left_out : 0;
    if (repository_at(&workspace->repositories, place, &repository, err) < 0)
        return error_pass(err);
    for (const struct commits *other = *list; other; other = other->next)
        repository = other->repository == repository ? NULL : repository;
    if (!repository || repository->is_broken || *repository->inner ||
        (workspace->sent_tips.items && !sent_tips_of(workspace, place))) {
        rows_add(unplaceable, path_table_get(&workspace->folder.table, git_folder));
        return 0;
    }

    struct commits *commits = alloc_zeroed(sizeof(*commits));
    *commits = (struct commits){
        *list, repository, .prefix_length = strlen(git),
        .scratch = text_format("%s/%s", workspace->folder.scratch_path, uuid_new().text)};
    commits->variables[0] = text_format("GIT_OBJECT_DIRECTORY=%s/checked", commits->scratch);
    commits->checked =
        (struct git_call){repository->path, .variables = (const char *const *)commits->variables,
                          .cpu_limit_s = CPU_LIMIT_S};
    *list = commits;
    for (size_t i = 0; i < all->count; i++) {
        struct row *row = all->items[i];

        if (version_is_file(&row->guest.version) && text_starts_with(row->path, git) &&
            (is_object(row->path + strlen(git)) || is_reference(row->path + strlen(git))))
            rows_add(&commits->files, row);
    }
    return 0;
}

/* A repository with no object of its own has no new commit. */
int commits_find(struct workspace *workspace, struct commits **ret, struct rows *unread,
                 struct rows *unplaceable, struct error *err)
{
    const struct rows *all = &workspace->folder.table.all;
    auto_hash_map struct hash_map seen = {0};

    for (size_t i = 0; i < all->count; i++) {
        const char *path = all->items[i]->path;
        size_t length = strstr(path, ".git/") ? find_prefix(path, "objects/") : 0;
        auto_free char *git = length ? bytes_to_text(bytes_of(path, length)) : NULL;

        if (!git || !version_is_file(&all->items[i]->guest.version) || !is_object(path + length) ||
            hash_map_has(&seen, git) || !(text_starts_with(git, ".git/") || strstr(git, "/.git/")))
            continue;
        (void)hash_map_set(&seen, git, NULL);
        if (add_repository(workspace, git, ret, unplaceable, err) < 0)
            return error_pass(err);
    }
    for (const struct commits *commits = *ret; commits; commits = commits->next) {
        for (size_t i = 0; i < commits->files.count; i++) {
            if (!objects_has(workspace->folder.objects, &commits->files.items[i]->guest.version))
                rows_add(unread, commits->files.items[i]);
        }
    }
    return 0;
}

/* The guest's own index of a pack cannot be trusted, so git makes a new one. */
static int add_pack(struct folder *folder, struct git_call git, int dir, const char *digest,
                    struct error *err)
{
    auto_free char *pack = text_format("objects/pack/pack-%s.pack", digest);

    if (objects_link(folder->objects, digest, dir, pack, err) < 0)
        return error_pass(err);
    return git_run(git, err, "index-pack", pack);
}

static int copy_guests(struct folder *folder, const struct commits *commits, struct git_call git,
                       struct error *err)
{
    if (repository_make(git.git_dir, commits->repository, err) < 0)
        return error_pass(err);

    auto_fd int dir = folder_open(AT_FDCWD, git.git_dir, err);
    for (size_t i = 0; dir >= 0 && i < commits->files.count; i++) {
        const struct version *version = &commits->files.items[i]->guest.version;
        const char *name = commits->files.items[i]->path + commits->prefix_length;

        if (!version_is_file(version))
            continue;
        if (text_equal(name, "HEAD"))
            (void)unlinkat(dir, name, 0);
        if ((is_pack(name) ? add_pack(folder, git, dir, version->digest, err)
                           : objects_link(folder->objects, version->digest, dir, name, err)) < 0)
            return error_pass(err);
    }
    return dir < 0 ? dir : 0;
}

static bool was_sent(const struct workspace *workspace, const struct commits *commits,
                     const char *tip)
{
    const struct text_list *tips = sent_tips_of(workspace, commits->repository->place);

    return tips && text_list_has(*tips, tip);
}

/* Lists the new commit of HEAD, under the name "", and of each branch that HEAD does not contain.
 */
static int list_tips(const struct workspace *workspace, const struct commits *commits,
                     struct git_call git, struct arena *arena, struct text_map *into,
                     struct error *err)
{
    auto_buffer struct buffer listed = {0};
    auto_free char *head = NULL;
    size_t position = 0;

    if (git_ask(git, &head, err, "rev-parse", "--verify", "-q", "HEAD") < 0)
        return error_pass(err);
    if (head && !was_sent(workspace, commits, head))
        text_map_set(arena, into, "", head);

    auto_free char *filter =
        head ? text_format("--no-merged=%s", head) : text_copy("--sort=refname");
    git.output = &listed;
    if (git_run(git, err, "for-each-ref", "--format=%(objectname) %(refname)", filter, "refs/heads",
                "refs/stash") < 0)
        return error_pass(err);
    for (char *name; (name = git_next_field(&listed, &position, '\n'));) {
        const char *tip = strsep(&name, " ");

        if (!name || was_sent(workspace, commits, tip))
            continue;
        name += strlen(text_starts_with(name, "refs/heads/") ? "refs/heads/" : "refs/");
        text_map_set(arena, into, name, tip);
        if (into->count > BRANCH_LIMIT)
            return error_refuse(err, EFBIG, REASON_GIT_FAILED, "it has over %d new branches",
                                BRANCH_LIMIT);
    }
    return 0;
}

/* Lists the range of new commits as rev-list takes it: the tips, without all that the user's
 * references lead to. */
static int list_range(const struct repository *repository, struct text_map tips,
                      struct buffer *into, struct error *err)
{
    struct git_call git = {repository->path, .output = into};

    if (git_run(git, err, "for-each-ref", "--format=^%(objectname)", "refs/heads", "refs/tags",
                "refs/remotes") < 0)
        return error_pass(err);
    if (repository->head)
        buffer_printf(into, "^%s\n", repository->head);
    FOR_EACH (tip, tips)
        buffer_printf(into, "%s\n", tip->value);
    return 0;
}

/* Packs the new commits and has git check the pack. The pack stays in the scratch folder, and its
 * objects where commits->checked finds them. */
static int pack_and_check(struct commits *commits, struct git_call guests, struct buffer *ret_new,
                          struct error *err)
{
    struct git_call checked = commits->checked;
    auto_free char *pack = text_format("%s/new.pack", commits->scratch);
    auto_free char *objects = text_format("%s/checked", commits->scratch);
    struct git_call listing = checked;

    guests.output_file = checked.input_file = pack;
    listing.input = guests.input;
    listing.output = ret_new;
    if (repository_add_alternate(commits->repository, objects, err) < 0 ||
        git_run(guests, err, "pack-objects", "--quiet", "--revs", "--stdout") < 0 ||
        git_run(checked, err, "index-pack", "--fsck-objects", "--stdin") < 0 ||
        git_run(listing, err, "rev-list", "--objects", "--quiet", "--stdin") < 0 ||
        git_run(listing, err, "rev-list", "--stdin") < 0)
        return error_pass(err);
    commits->has_pack = ret_new->len > 0;
    return 0;
}

/* Finds how the guest's HEAD relates to the user's, and sets ahead, waiting and merged. This
 * matters because git merges only into files that are unchanged or, in a fast-forward, staged as it
 * wants them. */
static int relate(struct commits *commits, struct git_call git, const char *tip,
                  const struct commits_record *record, struct error *err)
{
    const char *head = commits->repository->head;
    auto_hash_map struct hash_map theirs = {0}, different = {0};
    auto_free char *base = NULL;

    if (head && git_ask(git, &base, err, "merge-base", head, tip) < 0)
        return error_pass(err);
    if (base && branches_have_received(record, base))
        commits->merged = text_copy(base);
    if (text_equal(base, tip) || (head && !base))
        return 0;
    if (!head || text_equal(base, head)) {
        commits->ahead = text_copy(tip);
        return 0;
    }
    if (commit_paths_between(git, base, tip, &commits->arena, &theirs, err) < 0 ||
        commit_paths_between(git, head, tip, &commits->arena, &different, err) < 0)
        return error_pass(err);
    HASH_MAP_FOR_EACH (changed, &theirs) {
        auto_free char *path = repository_outer_path(commits->repository, changed->key);

        if (hash_map_has(&different, changed->key))
            (void)hash_map_set(&commits->waiting, path, changed->value);
    }
    return 0;
}

/* Adds the tip to commits->tips if it needs a branch. Returns whether it is on a branch here, or is
 * about to be. A tip that came back before and is on no branch now was deleted by the user. */
static bool sort_tip(const struct workspace *workspace, struct commits *commits, const char *name,
                     const char *tip, bool is_new, const struct commits_record *record)
{
    bool was_pulled = branches_have_received(record, tip);

    if (text_equal(branches_last_tip(record, workspace, commits, name), tip))
        return !is_new;
    if (!is_new && !(was_pulled && !*name))
        return false;
    commits->has_unpulled |= !was_pulled;
    text_map_set(&commits->arena, &commits->tips, name, tip);
    return true;
}

static int examine(struct workspace *workspace, struct commits *commits,
                   const struct commits_record *record, struct error *err)
{
    auto_free char *git_dir = text_format("%s/guests.git", commits->scratch);
    struct git_call guests = {git_dir, git_dir, true};
    auto_buffer struct buffer range = {0}, new = {0};
    struct text_map tips = {0};

    for (size_t i = 0; i < commits->files.count; i++)
        commits->checked.cpu_limit_s += (int)(commits->files.items[i]->guest.version.size / MIB);
    guests.cpu_limit_s = commits->checked.cpu_limit_s;
    if (copy_guests(&workspace->folder, commits, guests, err) < 0 ||
        list_tips(workspace, commits, guests, &commits->arena, &tips, err) < 0)
        return error_pass(err);
    if (!tips.count)
        return 0;
    if (list_range(commits->repository, tips, &range, err) < 0)
        return error_pass(err);
    guests.input = buffer_bytes(&range);
    if (pack_and_check(commits, guests, &new, err) < 0)
        return error_pass(err);
    FOR_EACH (named, tips) {
        const char *name = named->key, *tip = named->value;

        if (sort_tip(workspace, commits, name, tip, strstr(buffer_text(&new), tip), record) &&
            !*name && relate(commits, commits->checked, tip, record, err) < 0)
            return error_pass(err);
    }
    return commits->tips.count ? commit_paths_check(workspace, commits, buffer_bytes(&new), err)
                               : 0;
}

int commits_examine(struct workspace *workspace, struct commits *list, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct commits_record record;

    if (branches_read_record(workspace, &arena, &record, err) < 0)
        return error_pass(err);
    selection_obey_guest(&workspace->selection, false);
    for (struct commits *commits = list; commits; commits = commits->next) {
        if (examine(workspace, commits, &record, err) == 0)
            continue;
        if (!error_is(err, REASON_GIT_FAILED))
            return error_pass(err);
        print_notice("the sandbox's commits in %s are refused: %s", commits->repository->path,
                     err->text);
        commits->has_failed = true;
        commits->tips.count = 0;
        hash_map_free(&commits->waiting);
        free(take_pointer(commits->ahead));
    }
    return 0;
}

static const struct commits *find_commits_of(const struct commits *list, const char *path)
{
    while (list && !hash_map_has(&list->waiting, path))
        list = list->next;
    return list;
}

bool commits_bring(const struct commits *list, const char *path)
{
    return find_commits_of(list, path) != NULL;
}

bool commits_bring_whole(const struct commits *list, const struct row *row, int objects)
{
    list = find_commits_of(list, row->path);
    return list && repository_entry_is(list->repository, hash_map_get(&list->waiting, row->path),
                                       objects, &row->guest.version);
}

int commits_find_merged(struct workspace *workspace, const struct commits *list, const char *path,
                        struct version *ret, struct error *err)
{
    struct repository *repository = NULL;
    auto_buffer struct buffer content = {0};

    if (repository_of(&workspace->repositories, path, &repository, err) < 0)
        return error_pass(err);
    while (list && list->repository != repository)
        list = list->next;
    if (!list || !list->merged)
        return 0;

    auto_free char *inner = repository_path(list->repository, path);
    auto_free char *name = text_format("%s:%s", list->merged, inner);
    struct git_call git = {list->repository->path, .output = &content};
    if (git_run(git, err, "cat-file", "blob", name) < 0)
        return error_is(err, REASON_GIT_FAILED) ? 0 : error_pass(err);
    return objects_add(workspace->folder.objects, buffer_bytes(&content), STORE_IF_SMALL, ret,
                       err) < 0
               ? error_pass(err)
               : 1;
}
