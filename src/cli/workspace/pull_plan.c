#include "cli/workspace/pull_plan.h"

#include "cli/workspace/journal.h"

/* A filesystem writes whole pages of a file, in their order. */
#define PAGE_SIZE 4096

/* A VM that ends before it has synced a file can leave that empty, or cut at the end of a page. */
static bool may_be_cut(const struct guest_changes *work, const struct step *step)
{
    return version_is_file(&step->source) && version_is_file(&step->target) &&
           step->source.size % PAGE_SIZE == 0 && !version_equal(&step->source, &step->row->base) &&
           step->row->guest.stamp.changed_ns < work->workspace->booted_ns;
}

/* Once the user has merged a commit of the sandbox's, that commit is a better base for both
 * sides. */
static int decide_from_merged(struct guest_changes *work, struct step *step, struct error *err)
{
    struct plan plain = {work->plan.folder, .other_label = work->plan.other_label};
    struct step other = {step->row, {step->source.kind}, step->source};
    int found =
        version_is_file(&step->source)
            ? commits_find_merged(work->workspace, work->commits, step->row->path, &other.base, err)
            : 0;

    if (found < 0 || (found && plan_decide(&plain, &other, err) < 0))
        return error_pass(err);
    if (found && other.outcome != OUTCOME_CONFLICT)
        *step = other;
    return 0;
}

/* A file that the sandbox added, and that the user has edited since, is not lacking. */
static int was_only_edited(struct guest_changes *work, const struct step *step, struct error *err)
{
    if (step->row->sent.kind || !version_has_content(&step->target) || step->row->was_declined)
        return false;
    if (!work->knows_overwritten &&
        journal_list_overwritten(work->workspace, &work->overwritten, err) < 0)
        return error_pass(err);
    work->knows_overwritten = true;
    return !hash_map_has(&work->overwritten, step->row->path);
}

static int plan_row(struct guest_changes *work, struct row *row, struct error *err)
{
    struct plan *plan = &work->plan;
    struct plan plain = {plan->folder, .other_label = plan->other_label};
    bool is_named = text_map_get(work->paths, row->path) != NULL;
    bool brings_again = work->brings_again || is_named;
    bool is_old = version_equal(&row->guest.version, &row->base);
    struct step step = {row, row->was_pulled && (is_old || brings_again) ? row->sent : row->base,
                        row->guest.version};

    if (version_equal(&step.base, &step.source)) {
        if (is_old)
            return 0;
        step.base = row->base;
    }
    if (plan_decide(&plain, &step, err) < 0 ||
        (step.outcome == OUTCOME_CONFLICT && decide_from_merged(work, &step, err) < 0))
        return error_pass(err);
    if (step.outcome == OUTCOME_AGREED) {
        /* There is nothing more to decide. */
    } else if (is_old && !brings_again) {
        int is_there = was_only_edited(work, &step, err);

        if (is_there < 0)
            return is_there;
        step.outcome = is_there ? OUTCOME_NOTHING : OUTCOME_LACKING;
    } else if (!brings_again && commits_bring(work->commits, row->path)) {
        step.outcome = OUTCOME_WAITING;
    } else if (may_be_cut(work, &step)) {
        plan_dispute(plan, &step, "may have been cut short when the sandbox's VM ended");
    } else if (step.outcome == OUTCOME_CONFLICT && plan_decide(plan, &step, err) < 0) {
        return error_pass(err);
    }
    /* A new folder with files in it is made only if one of them is copied. */
    if (step.outcome == OUTCOME_APPLY && step.target.kind == KIND_NONE && row->guest.has_children)
        step.outcome = OUTCOME_NOTHING;
    (void)plan_add(plan, &step);
    return 0;
}

static bool deletes_file(const struct step *step)
{
    return step->outcome == OUTCOME_APPLY && version_has_content(&step->target) &&
           !version_has_content(&step->result) &&
           !(step->row->is_replaced && version_equal(&step->target, &step->row->base) &&
             !version_has_content(&step->row->sent));
}

/* git can restore a file whose bytes are those in its index. */
static int is_restorable(struct workspace *workspace, const struct row *row, struct error *err)
{
    struct repository *repository = NULL;
    auto_free char *staged = NULL;

    if (repository_of(&workspace->repositories, row->path, &repository, err) < 0)
        return error_pass(err);
    if (!repository)
        return false;

    auto_free char *path = repository_path(repository, row->path);
    if (repository_find_staged(repository, path, &staged, err) < 0 ||
        (staged && folder_store(&workspace->folder, row, STORE_IF_MISSING, err) < 0))
        return error_pass(err);
    return staged &&
           repository_entry_is(repository, staged, workspace->folder.objects, &row->host.version);
}

static int keep_unrestorable(struct guest_changes *work, struct error *err)
{
    for (size_t i = 0; i < work->plan.count; i++) {
        struct step *step = &work->plan.steps[i];
        int may_go = deletes_file(step) ? is_restorable(work->workspace, step->row, err) : true;

        if (may_go < 0)
            return may_go;
        if (!may_go)
            step->outcome = OUTCOME_KEPT;
    }
    return 0;
}

int pull_plan_make(struct guest_changes *work, struct error *err)
{
    struct workspace *workspace = work->workspace;

    work->plan = (struct plan){&workspace->folder, false, work->on_conflict, "sandbox"};
    if (commits_examine(workspace, work->commits, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < work->changed.count; i++) {
        struct row *row = work->changed.items[i];

        if (guest_changes_cover(work, row->path) && row->guest.version.kind != KIND_SPECIAL &&
            plan_row(work, row, err) < 0)
            return error_pass(err);
    }
    if (!work->deletes && keep_unrestorable(work, err) < 0)
        return error_pass(err);
    return plan_complete(&work->plan, !work->deletes, err);
}
