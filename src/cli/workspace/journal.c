#include "cli/workspace/journal.h"

#include "cli/terminal/print.h"
#include "cli/workspace/apply.h"
#include "cli/workspace/listing.h"
#include "cli/workspace/staging.h"

#define JOURNAL_FILE "pull.json"

static char *path_in(int64_t number, const char *name)
{
    return text_format(PULLS_FOLDER "/%lld/%s", (long long)number, name);
}

static int set_state(const struct folder *folder, struct pull_journal *journal,
                     enum pull_state state, struct error *err)
{
    auto_free char *path = path_in(journal->number, JOURNAL_FILE);

    journal->state = state;
    return document_write(folder->state, path, pull_journal_message(journal), SURVIVES_POWER_CUT,
                          err);
}

static void find_numbers(const struct folder *folder, int64_t *ret_first, int64_t *ret_last)
{
    auto_dir DIR *listing = folder_list(folder->state, PULLS_FOLDER);
    int64_t number;

    *ret_first = INT32_MAX;
    *ret_last = 0;
    for (const char *name; (name = folder_next(listing));) {
        if (!text_to_integer(name, 1, INT32_MAX, &number))
            continue;
        *ret_first = number < *ret_first ? number : *ret_first;
        *ret_last = number > *ret_last ? number : *ret_last;
    }
}

int journal_list(const struct folder *folder, struct arena *arena, struct pull_journal_list *ret,
                 struct error *err)
{
    int64_t number, last;

    *ret = (struct pull_journal_list){0};
    for (find_numbers(folder, &number, &last); number <= last; number++) {
        auto_free char *path = path_in(number, JOURNAL_FILE);
        auto_buffer struct buffer text = {0};
        auto_arena struct arena own = {0};
        struct pull_journal journal = {0};
        int found = file_read(folder->state, path, GIB, &text, err);

        if (found == -ENOENT)
            continue;
        if (found < 0)
            return error_wrap(err, "%s", path);
        if (pull_journal_parse(buffer_bytes(&text), path, &own, &journal, err) < 0)
            return error_pass(err);
        if (journal.state != PULL_UNDONE) {
            arena_take(arena, &own);
            LIST_ADD(arena, ret, journal);
        }
    }
    return 0;
}

struct pull_journal *journal_find_unfinished(struct pull_journal_list journals)
{
    for (size_t i = journals.count; i--;) {
        if (journals.items[i].state == PULL_BEGUN)
            return &journals.items[i];
    }
    return NULL;
}

int journal_list_overwritten(const struct workspace *workspace, struct hash_map *into,
                             struct error *err)
{
    const struct folder *folder = &workspace->folder;
    auto_arena struct arena arena = {0};
    struct pull_journal_list journals;
    struct entry entry;

    if (journal_list(folder, &arena, &journals, err) < 0)
        return error_pass(err);
    FOR_EACH (journal, journals) {
        bool is_own = text_equal(journal->sandbox, workspace->sandbox.id);
        auto_free char *path = path_in(journal->number, JOURNAL_STEPS);
        auto_buffer struct buffer steps = {0};

        if (listing_read(folder->state, path, &steps, err) < 0)
            return error_pass(err);
        for (struct bytes rest = buffer_bytes(&steps); listing_next(&rest, &entry) > 0;) {
            const struct row *row = path_table_find(&folder->table, entry.path);

            if (row && row->was_pulled && !is_own && !version_equal(&entry.new, &row->base))
                (void)hash_map_set(into, entry.path, NULL);
            else
                (void)hash_map_remove(into, entry.path);
        }
    }
    return 0;
}

static int keep_old(struct folder *folder, const struct step *step, const char *kept_path,
                    struct error *err)
{
    if (!version_has_content(&step->target))
        return 0;
    auto_fd int kept = folder_make(folder->state, kept_path, 0700, err);
    if (kept < 0 || folder_store(folder, step->row, STORE_AFRESH, err) < 0)
        return error_pass(err);
    return objects_link(folder->objects, step->target.digest, kept, step->row->path, err);
}

static int write_journal(struct folder *folder, const struct plan *plan,
                         struct pull_journal *journal, struct error *err)
{
    auto_free char *path = path_in(journal->number, "");
    auto_free char *kept_path = path_in(journal->number, "kept");
    auto_buffer struct buffer steps = {0};
    auto_fd int dir = folder_make(folder->state, path, 0700, err);

    if (dir < 0)
        return error_pass(err);
    for (size_t i = 0; i < plan->count; i++) {
        const struct step *step = &plan->steps[i];

        if (step->outcome != OUTCOME_APPLY)
            continue;
        if (keep_old(folder, step, kept_path, err) < 0)
            return error_pass(err);
        listing_append(&steps, &(struct entry){step->row->path, step->target, step->result,
                                               .mode = step->row->host.mode});
    }
    if (file_replace(dir, JOURNAL_STEPS, buffer_bytes(&steps), 0600, SURVIVES_CRASH, err) < 0)
        return error_pass(err);
    if (syncfs(dir) < 0)
        return error_set(err, errno, "keep the files that the pull would replace");
    return set_state(folder, journal, PULL_BEGUN, err);
}

static bool changes_folder(const struct plan *plan)
{
    for (size_t i = 0; i < plan->count; i++) {
        if (plan->steps[i].outcome == OUTCOME_APPLY)
            return true;
    }
    return false;
}

int journal_apply(struct workspace *workspace, const struct plan *plan, struct staged_list staged,
                  struct uuid sync, struct error *err)
{
    struct folder *folder = &workspace->folder;
    auto_buffer struct buffer changes = {0};
    int64_t first, last;

    plan_list_changes(plan, &changes);
    if (!changes_folder(plan) && !staged.count)
        return sync_write_changes(workspace->dir, sync, buffer_bytes(&changes), err);

    find_numbers(folder, &first, &last);
    struct pull_journal journal = {.number = last + 1,
                                   .workspace = workspace->id,
                                   .sync = sync,
                                   .sandbox = workspace->sandbox.id,
                                   .name = workspace_sandbox_name(workspace),
                                   .staged = staged,
                                   .escaped_branch = workspace->last_sync->record.escaped_branch};
    if (write_journal(folder, plan, &journal, err) < 0)
        return error_wrap(err, "nothing was applied");
    if (staging_apply(&workspace->repositories, staged, err) < 0 || plan_apply(plan, err) < 0 ||
        sync_write_changes(workspace->dir, sync, buffer_bytes(&changes), err) < 0)
        return error_wrap(err, "only a part was applied; pull again, or use `berth pull --undo`");
    return set_state(folder, &journal, PULL_DONE, err);
}

static void remove_draft(const struct folder *folder, const char *path)
{
    const char *name;
    auto_fd int parent = workspace_open_parent(folder->top, path, &name);

    if (parent >= 0)
        (void)unlinkat(parent, PULL_DRAFT, 0);
}

static int plan_undo(struct plan *plan, const struct pull_journal *journal, struct error *err)
{
    struct folder *folder = plan->folder;
    auto_free char *path = path_in(journal->number, JOURNAL_STEPS);
    auto_buffer struct buffer steps = {0};
    struct entry entry;

    if (listing_read(folder->state, path, &steps, err) < 0)
        return error_pass(err);
    for (struct bytes rest = buffer_bytes(&steps); listing_next(&rest, &entry) > 0;) {
        struct step step = {path_table_get(&folder->table, entry.path), entry.new, entry.old,
                            .mode = entry.mode};

        remove_draft(folder, entry.path);
        if (plan_decide(plan, &step, err) < 0)
            return error_pass(err);
        (void)plan_add(plan, &step);
    }
    return plan_complete(plan, false, err);
}

/* Keeps the files that the undo replaces, since the sandbox that they came from may be gone by
 * now. */
static int keep_undone(const struct plan *plan, const struct pull_journal *journal,
                       struct error *err)
{
    auto_free char *kept_path = path_in(journal->number, "undone");

    for (size_t i = 0; i < plan->count; i++) {
        if (plan->steps[i].outcome == OUTCOME_APPLY &&
            keep_old(plan->folder, &plan->steps[i], kept_path, err) < 0)
            return error_pass(err);
    }
    return syncfs(plan->folder->state) < 0
               ? error_set(err, errno, "keep the files that the undo would replace")
               : 0;
}

static void point_to_kept(const struct folder *folder, const struct pull_journal *journal,
                          const char *opening)
{
    auto_free char *inner = path_in(journal->number, "");
    auto_free char *link = text_format("/proc/self/fd/%d/%s", folder->state, inner);
    auto_free char *path = realpath(link, NULL);

    print_notice("%s; what the pull replaced is in %s/kept", opening, path ? path : inner);
}

int journal_undo(struct folder *folder, struct pull_journal *journal,
                 struct conflict_policy on_conflict, bool only_shows, bool is_quiet,
                 struct error *err)
{
    bool is_unfinished = journal->state == PULL_BEGUN;
    auto_plan struct plan plan = {folder, .on_conflict = on_conflict, "before the pull"};
    __attribute__((cleanup(repositories_free))) struct repositories repositories = {folder};

    plan.on_conflict.for_host |= is_unfinished;
    if (folder_require(folder, err) < 0 || plan_undo(&plan, journal, err) < 0)
        return error_pass(err);
    if (!is_quiet)
        plan_print(&plan, false);
    if (plan_count(&plan, OUTCOME_CONFLICT)) {
        point_to_kept(folder, journal,
                      "nothing was undone, since those were edited after the pull. Use "
                      "--keep-local or --markers");
        return EXIT_CONFLICT;
    }
    if (only_shows)
        return 0;
    if (keep_undone(&plan, journal, err) < 0)
        return error_wrap(err, "nothing was undone");
    if (set_state(folder, journal, PULL_BEGUN, err) < 0 ||
        sync_revoke(folder->records, journal->workspace, journal->sync, err) < 0 ||
        plan_apply(&plan, err) < 0 || staging_undo(&repositories, journal->staged, err) < 0 ||
        set_state(folder, journal, PULL_UNDONE, err) < 0)
        return error_wrap(err, "only a part was undone; `berth pull --undo` goes on");
    if (plan_count(&plan, OUTCOME_DECLINED))
        point_to_kept(folder, journal, "files that were edited after the pull stay as they are");
    return 0;
}
