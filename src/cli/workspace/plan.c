#include "cli/workspace/plan.h"

#include "cli/terminal/print.h"
#include "cli/workspace/bases.h"
#include "cli/workspace/merge.h"

int conflict_policy_parse(const struct arguments *arguments, struct conflict_policy *ret,
                          struct error *err)
{
    *ret = (struct conflict_policy){option_given(arguments, "keep-local"),
                                    option_given(arguments, "keep-sandbox"),
                                    option_given(arguments, "markers")};
    return ret->for_host && ret->for_guest
               ? error_say(err, EINVAL, "give --keep-local or --keep-sandbox, not both")
               : 0;
}

void plan_free(struct plan *plan)
{
    for (size_t i = 0; i < plan->count; i++)
        plan->steps[i].row->step = 0;
    free(plan->steps);
}

static int find_target(struct plan *plan, struct row *row, struct version *ret, struct error *err)
{
    if (!plan->is_push && folder_look(plan->folder, row, err) < 0)
        return error_pass(err);
    *ret = plan->is_push ? row->guest.version : row->host.version;
    return 0;
}

/* Folders come and go with their files, so the difference between a folder and nothing is no
 * edit. */
static bool is_fileless(const struct version *version)
{
    return version->kind == KIND_NONE || version->kind == KIND_FOLDER;
}

static void set_result(struct step *step, const struct version *result)
{
    step->result = *result;
    step->outcome = version_equal(result, &step->target) ? OUTCOME_AGREED : OUTCOME_APPLY;
}

static bool settles_for_target(const struct plan *plan)
{
    return plan->is_push ? plan->on_conflict.for_guest : plan->on_conflict.for_host;
}

static void block(const struct plan *plan, struct step *step, const char *cause)
{
    step->outcome = settles_for_target(plan) ? OUTCOME_DECLINED : OUTCOME_CONFLICT;
    step->has_markers = false;
    step->cause = cause;
}

void plan_dispute(const struct plan *plan, struct step *step, const char *cause)
{
    if (plan->is_push ? plan->on_conflict.for_host : plan->on_conflict.for_guest)
        set_result(step, &step->source);
    else
        block(plan, step, cause);
}

int plan_decide(struct plan *plan, struct step *step, struct error *err)
{
    const struct version *base = &step->base, *source = &step->source, *target = &step->target;
    struct version merged;

    if (find_target(plan, step->row, &step->target, err) < 0)
        return error_pass(err);
    if (version_equal(target, source) || version_equal(target, base) ||
        (is_fileless(target) && (is_fileless(base) || source->kind == KIND_FOLDER))) {
        set_result(step, source);
        return 0;
    }
    if (target->kind == KIND_SPECIAL) {
        block(plan, step, "is no file, folder or link on the other side");
        return 0;
    }
    if (source->kind == KIND_NONE && (is_fileless(base) || is_fileless(target))) {
        set_result(step, target);
        return 0;
    }
    if (folder_store(plan->folder, step->row, STORE_IF_SMALL, err) < 0)
        return error_pass(err);

    int result = merge_versions(plan->folder, base, plan->is_push ? source : target,
                                plan->is_push ? target : source, plan->other_label, &merged, err);
    if (result < 0)
        return error_wrap(err, "merge %.300s", step->row->path);
    step->has_markers = result == MERGE_WITH_MARKERS && plan->on_conflict.with_markers;
    if (result == MERGE_CLEAN || step->has_markers)
        set_result(step, &merged);
    else
        plan_dispute(plan, step, NULL);
    return 0;
}

struct step *plan_add(struct plan *plan, const struct step *step)
{
    if (!plan->steps || (plan->count & (plan->count - 1)) == 0)
        plan->steps = alloc_resize(plan->steps, plan->count ? 2 * plan->count : 1, sizeof(*step));
    plan->steps[plan->count++] = *step;
    step->row->step = plan->count;
    return &plan->steps[plan->count - 1];
}

struct step *plan_step_of(const struct plan *plan, const struct row *row)
{
    return row && row->step ? &plan->steps[row->step - 1] : NULL;
}

static int compare_steps(const void *a, const void *b)
{
    return strcmp(((const struct step *)a)->row->path, ((const struct step *)b)->row->path);
}

static void sort(struct plan *plan)
{
    if (plan->count)
        qsort(plan->steps, plan->count, sizeof(*plan->steps), compare_steps);
    for (size_t i = 0; i < plan->count; i++)
        plan->steps[i].row->step = i + 1;
}

static bool removes(const struct step *step)
{
    return step && step->outcome == OUTCOME_APPLY && step->result.kind == KIND_NONE;
}

static void spare_folders(struct plan *plan)
{
    auto_free bool *is_emptied = alloc_zeroed(plan->count + 1);

    for (size_t i = plan->count; i--;) {
        struct step *step = &plan->steps[i];

        if (removes(step) && step->target.kind == KIND_FOLDER && !is_emptied[i + 1])
            step->outcome = OUTCOME_NOTHING;

        const struct row *parent =
            removes(step) ? path_table_parent(&plan->folder->table, step->row) : NULL;
        if (parent)
            is_emptied[parent->step] = true;
    }
}

static int refuse_leftover(void *context, const char *path, int parent, const struct stat *status,
                           struct error *err)
{
    const struct plan *plan = context;

    return removes(plan_step_of(plan, path_table_find(&plan->folder->table, path)))
               ? 1
               : error_say(err, ENOTEMPTY, "%s stays", path);
}

/* Returns 1 if the row will be a folder on the target's side. It adds a step to make one if need
 * be. */
static int provide_folder(struct plan *plan, struct row *row, struct error *err)
{
    struct version folder = {KIND_FOLDER}, target = {0};

    if (!row)
        return 1;
    int has_parent = provide_folder(plan, path_table_parent(&plan->folder->table, row), err);
    if (has_parent <= 0 || find_target(plan, row, &target, err) < 0)
        return has_parent == 0 ? 0 : error_pass(err);

    struct step *step = plan_step_of(plan, row);
    bool is_changed = step && step->outcome == OUTCOME_APPLY;
    char kind = is_changed ? step->result.kind : target.kind;
    if (kind != KIND_NONE || (is_changed && target.kind != KIND_FOLDER))
        return kind == KIND_FOLDER;
    if (!step)
        step = plan_add(plan, &(struct step){row, row->base, folder, target});
    set_result(step, &folder);
    return 1;
}

int plan_complete(struct plan *plan, bool spares_folders, struct error *err)
{
    sort(plan);
    if (spares_folders)
        spare_folders(plan);
    for (size_t i = 0, count = plan->count; i < count; i++) {
        struct step step = plan->steps[i];

        if (step.outcome != OUTCOME_APPLY || step.result.kind == KIND_NONE)
            continue;
        /* A file may replace a folder only if the plan empties that. In a push, the guest checks
         * this itself. */
        if (!plan->is_push && step.target.kind == KIND_FOLDER &&
            folder_walk(plan->folder->top, step.row->path, refuse_leftover, plan, err) < 0) {
            if (err->code != ENOTEMPTY)
                return error_pass(err);
            block(plan, &plan->steps[i], "would replace a folder with files that must stay");
            continue;
        }
        int has_folder =
            provide_folder(plan, path_table_parent(&plan->folder->table, step.row), err);
        if (has_folder < 0)
            return has_folder;
        if (!has_folder)
            block(plan, &plan->steps[i], "lies in what is no folder on the other side");
    }
    sort(plan);
    return 0;
}

static bool is_about_folder(const struct step *step)
{
    return is_fileless(&step->source) && is_fileless(&step->target);
}

size_t plan_count(const struct plan *plan, enum outcome outcome)
{
    size_t count = 0;

    for (size_t i = 0; i < plan->count; i++)
        count += plan->steps[i].outcome == outcome && !is_about_folder(&plan->steps[i]);
    return count;
}

static const char *word_for(const struct step *step)
{
    static const char *const words[] = {
        [OUTCOME_DECLINED] = "conflict", [OUTCOME_CONFLICT] = "conflict", [OUTCOME_KEPT] = "kept",
        [OUTCOME_WAITING] = "waiting",   [OUTCOME_LACKING] = "lacking",   [OUTCOME_NOTHING] = NULL};

    if (step->outcome != OUTCOME_APPLY)
        return words[step->outcome];
    return step->has_markers                              ? "marked"
           : !version_equal(&step->result, &step->source) ? "merged"
           : step->target.kind == KIND_NONE               ? "added"
           : step->result.kind == KIND_NONE               ? "deleted"
                                                          : "changed";
}

void plan_print(const struct plan *plan, bool only_exceptions)
{
    for (size_t i = 0; i < plan->count; i++) {
        const struct step *step = &plan->steps[i];

        if (is_about_folder(step) || !word_for(step))
            continue;
        if (!only_exceptions)
            print_change(word_for(step), step->row->path);
        else if (step->outcome != OUTCOME_APPLY)
            print_notice("%-8s %s", word_for(step), step->row->path);
        if (step->cause && step->outcome == OUTCOME_CONFLICT)
            print_notice("%s %s", step->row->path, step->cause);
    }
}

void plan_list_changes(const struct plan *plan, struct buffer *into)
{
    for (size_t i = 0; i < plan->count; i++) {
        const struct step *step = &plan->steps[i];

        if (step->outcome <= OUTCOME_DECLINED && !version_equal(&step->row->base, &step->source))
            listing_append(
                into,
                &(struct entry){step->row->path, step->row->base, step->source,
                                step->outcome == OUTCOME_APPLY ? step->result : step->target,
                                .mode = step->outcome == OUTCOME_DECLINED ? ENTRY_DECLINED : 0});
    }
}
