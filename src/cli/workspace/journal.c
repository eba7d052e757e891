#include "cli/workspace/journal.h"

#include "cli/terminal/print.h"
#include "cli/workspace/apply.h"
#include "cli/workspace/history.h"
#include "cli/workspace/listing.h"
#include "cli/workspace/staging.h"

#define JOURNAL_FORMAT 1
#define JOURNAL_FILE "pull.json"

static char *path_in(int64_t number, const char *name)
{
    return text_format(PULLS_FOLDER "/%lld/%s", (long long)number, name);
}

static int64_t number_of(const json_t *journal)
{
    return json_get_integer(journal, "number", 0);
}

static int set_state(const struct folder *folder, json_t *journal, const char *state,
                     struct error *err)
{
    auto_free char *path = path_in(number_of(journal), JOURNAL_FILE);

    json_object_set_new(journal, "state", json_string(state));
    return json_write_file(folder->state, path, journal, SURVIVES_POWER_CUT, err);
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

int journal_list(const struct folder *folder, json_t **ret, struct error *err)
{
    auto_json json_t *journals = json_array();
    int64_t number, last;

    for (find_numbers(folder, &number, &last); number <= last; number++) {
        auto_free char *path = path_in(number, JOURNAL_FILE);
        auto_buffer struct buffer text = {0};
        auto_json json_t *journal = NULL;

        if (file_read(folder->state, path, GIB, &text, err) == -ENOENT)
            continue;
        if (!text.ptr || json_parse(buffer_bytes(&text), &journal, err) < 0)
            return error_wrap(err, "%s", path);
        if (json_get_integer(journal, "format", 0) > JOURNAL_FORMAT)
            return error_say(err, EPROTONOSUPPORT, "a newer berth has pulled here; upgrade berth");
        if (!text_equal(json_get_text(journal, "state", NULL), "undone"))
            json_array_append(journals, journal);
    }
    *ret = take_pointer(journals);
    return 0;
}

json_t *journal_find_unfinished(const json_t *journals)
{
    for (size_t i = json_array_size(journals); i--;) {
        if (text_equal(json_get_text(json_array_get(journals, i), "state", NULL), "begun"))
            return json_array_get(journals, i);
    }
    return NULL;
}

int journal_list_overwritten(const struct workspace *workspace, json_t *into, struct error *err)
{
    const struct folder *folder = &workspace->folder;
    auto_json json_t *journals = NULL;
    struct entry entry;

    if (journal_list(folder, &journals, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < json_array_size(journals); i++) {
        const json_t *journal = json_array_get(journals, i);
        bool is_own = text_equal(json_get_text(journal, "sandbox", NULL), workspace->sandbox_id);
        auto_free char *path = path_in(number_of(journal), JOURNAL_STEPS);
        auto_buffer struct buffer steps = {0};

        if (listing_read(folder->state, path, &steps, err) < 0)
            return error_pass(err);
        for (struct bytes rest = buffer_bytes(&steps); listing_next(&rest, &entry) > 0;) {
            const struct row *row = path_table_find(&folder->table, entry.path);

            if (row && row->was_pulled)
                json_object_set_new_nocheck(
                    into, entry.path,
                    json_boolean(!is_own && !version_equal(&entry.new, &row->base)));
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

static int write_journal(struct folder *folder, const struct plan *plan, json_t *journal,
                         struct error *err)
{
    auto_free char *path = path_in(number_of(journal), "");
    auto_free char *kept_path = path_in(number_of(journal), "kept");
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
    return set_state(folder, journal, "begun", err);
}

static bool changes_folder(const struct plan *plan)
{
    for (size_t i = 0; i < plan->count; i++) {
        if (plan->steps[i].outcome == OUTCOME_APPLY)
            return true;
    }
    return false;
}

int journal_apply(struct workspace *workspace, const struct plan *plan, json_t *staged,
                  const char *sync, struct error *err)
{
    struct folder *folder = &workspace->folder;
    auto_buffer struct buffer changes = {0};
    int64_t first, last;

    plan_list_changes(plan, &changes);
    if (!changes_folder(plan) && !json_array_size(staged))
        return history_write_changes(workspace->dir, sync, buffer_bytes(&changes), err);

    find_numbers(folder, &first, &last);
    auto_json json_t *journal = json_pack(
        "{si sI ss ss ss ss sO}", "format", JOURNAL_FORMAT, "number", (json_int_t)last + 1,
        "workspace", workspace->id.text, "sync", sync, "sandbox", workspace->sandbox_id, "name",
        workspace_sandbox_name(workspace), "staged", staged);
    json_object_set(journal, "branch", json_object_get(workspace->last_sync, "branch"));
    if (write_journal(folder, plan, journal, err) < 0)
        return error_wrap(err, "nothing was applied");
    if (staging_apply(&workspace->repositories, staged, err) < 0 || plan_apply(plan, err) < 0 ||
        history_write_changes(workspace->dir, sync, buffer_bytes(&changes), err) < 0)
        return error_wrap(err, "only a part was applied; pull again, or use `berth pull --undo`");
    return set_state(folder, journal, "done", err);
}

static void remove_draft(const struct folder *folder, const char *path)
{
    const char *name;
    auto_fd int parent = workspace_open_parent(folder->top, path, &name);

    if (parent >= 0)
        (void)unlinkat(parent, PULL_DRAFT, 0);
}

static int plan_undo(struct plan *plan, const json_t *journal, struct error *err)
{
    struct folder *folder = plan->folder;
    auto_free char *path = path_in(number_of(journal), JOURNAL_STEPS);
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

/* The sandbox that the files came from may be gone by now. */
static int keep_undone(const struct plan *plan, const json_t *journal, struct error *err)
{
    auto_free char *kept_path = path_in(number_of(journal), "undone");

    for (size_t i = 0; i < plan->count; i++) {
        if (plan->steps[i].outcome == OUTCOME_APPLY &&
            keep_old(plan->folder, &plan->steps[i], kept_path, err) < 0)
            return error_pass(err);
    }
    return syncfs(plan->folder->state) < 0
               ? error_set(err, errno, "keep the files that the undo would replace")
               : 0;
}

static void point_to_kept(const struct folder *folder, const json_t *journal, const char *opening)
{
    auto_free char *inner = path_in(number_of(journal), "");
    auto_free char *link = text_format("/proc/self/fd/%d/%s", folder->state, inner);
    auto_free char *path = realpath(link, NULL);

    print_notice("%s; what the pull replaced is in %s/kept", opening, path ? path : inner);
}

int journal_undo(struct folder *folder, json_t *journal, struct conflict_policy on_conflict,
                 bool only_shows, bool is_quiet, struct error *err)
{
    bool is_unfinished = text_equal(json_get_text(journal, "state", NULL), "begun");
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
    if (set_state(folder, journal, "begun", err) < 0 ||
        history_revoke(folder->records, json_get_text(journal, "workspace", ""),
                       json_get_text(journal, "sync", ""), err) < 0 ||
        plan_apply(&plan, err) < 0 ||
        staging_undo(&repositories, json_object_get(journal, "staged"), err) < 0 ||
        set_state(folder, journal, "undone", err) < 0)
        return error_wrap(err, "only a part was undone; `berth pull --undo` goes on");
    if (plan_count(&plan, OUTCOME_DECLINED))
        point_to_kept(folder, journal, "files that were edited after the pull stay as they are");
    return 0;
}
