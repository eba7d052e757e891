#include "cli/workspace/work.h"

#include <sys/file.h>

#include "cli/workspace/pull_plan.h"
#include "lib/dockerfile/ignore.h"
#include "protocol/reasons.h"

#define ANSWER_TIME_LIMIT_S 15
#define LOCK_TIME_LIMIT_MS 60000
/* The server gets this long to hear from its node that a sandbox has failed. */
#define REPORT_WAIT_MS 1000

static int describe_unpulled(struct workspace *workspace, struct buffer *into, struct error *err)
{
    auto_guest_changes struct guest_changes work = {workspace};
    auto_rows struct rows rows = {0};

    workspace->time_limit_s = ANSWER_TIME_LIMIT_S;
    workspace->selection.weak_patterns = workspace->patterns.count;
    if (guest_changes_gather(&work, err) < 0 || pull_plan_make(&work, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < work.plan.count; i++) {
        const struct step *step = &work.plan.steps[i];

        if ((step->outcome == OUTCOME_APPLY || step->outcome == OUTCOME_CONFLICT) &&
            (version_has_content(&step->source) || version_has_content(&step->target)))
            rows_add(&rows, step->row);
        /* Committed work is safe on its branch, but later edits to the same file are not. */
        if (step->outcome == OUTCOME_WAITING && version_has_content(&step->source) &&
            !commits_bring_whole(work.commits, step->row, workspace->folder.objects))
            rows_add(&rows, step->row);
    }
    bool has_commits = work.unplaceable.count > 0;
    for (const struct commits *commits = work.commits; commits; commits = commits->next)
        has_commits |= commits->has_unpulled || commits->has_failed;

    auto_free char *names = rows_summary(&rows, true);
    buffer_printf(into, "%s%s%s", has_commits ? "commits" : "", has_commits && *names ? "; " : "",
                  names);
    return 0;
}

/* Says in ret_was_live whether the guest itself was asked. */
static int check(struct client *client, const char *sandbox_id, struct buffer *unpulled,
                 bool *ret_was_live, struct error *err)
{
    auto_workspace struct workspace workspace = WORKSPACE_CLOSED;

    workspace.folder.lock_timeout_ms = LOCK_TIME_LIMIT_MS;
    int result = workspace_open(&workspace, client, sandbox_id, err);
    const char *state = workspace.sandbox.state;

    if (!workspace.sandbox.id)
        return result;
    if (!workspace_of(&workspace.sandbox.settings, NULL) || text_equal(state, "creating") ||
        text_starts_with(state, "delet"))
        return 0;
    *ret_was_live = result == 0 && !workspace.from_disk;
    if (result == 0)
        result = describe_unpulled(&workspace, unpulled, err);
    /* A sandbox that its node has never had holds no work. */
    if (result >= 0 || error_is(err, REASON_SANDBOX_NOT_FOUND))
        return 0;
    return err->code == EINTR ? result
                              : error_refuse(err, EBUSY, REASON_UNPULLED_WORK,
                                             "it may have work that was never pulled, which could "
                                             "not be checked (%.500s)",
                                             err->text);
}

static bool has_failed(struct client *client, const char *sandbox_id)
{
    auto_arena struct arena arena = {0};
    struct sandbox_view sandbox = {0};
    struct error ignored;

    clock_sleep_ms(REPORT_WAIT_MS);
    return client_get(client, &arena, sandbox_view_target(&sandbox), &ignored, "/v1/sandboxes/%s",
                      sandbox_id) == 0 &&
           text_equal(sandbox.state, "failed");
}

/* A guest that still does not answer after its disk was copied is ended, and the check fails. A
 * second check then works, since it needs nothing of the guest. */
int workspace_check_pulled(struct client *client, const char *sandbox_id, struct error *err)
{
    auto_buffer struct buffer unpulled = {0};
    bool was_live = false;
    int result = check(client, sandbox_id, &unpulled, &was_live, err);

    if (result < 0 && was_live && err->code != EINTR && has_failed(client, sandbox_id))
        result = check(client, sandbox_id, &unpulled, &was_live, err);
    return unpulled.len
               ? error_refuse(err, EBUSY, REASON_UNPULLED_WORK,
                              "it has work that was never pulled (%s)", buffer_text(&unpulled))
               : result;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp((*(struct row *const *)a)->path, (*(struct row *const *)b)->path);
}

static struct change_view describe_change(const char *path, const struct version *old,
                                          const struct side *new)
{
    const struct version *shown = new->version.kind ? &new->version : old;
    mode_t usual = shown->kind == KIND_FILE ? 0644 : shown->kind == KIND_LINK ? 0777 : 0755;

    return (struct change_view){.path = path,
                                .change = !old->kind          ? "added"
                                          : new->version.kind ? "changed"
                                                              : "deleted",
                                .file_type = shown->kind == KIND_FOLDER ? "directory"
                                             : shown->kind == KIND_LINK ? "symlink"
                                                                        : "file",
                                .size_bytes =
                                    version_has_content(shown) && shown->size > 0 ? shown->size : 0,
                                .mode = new->mode ? new->mode & 07777 : usual};
}

/* If the version was never stored, the working folder may still have it, and looking stores it. */
static int store_if_here(struct folder *folder, struct row *row, const struct version *version,
                         struct error *err)
{
    if (!version_has_content(version) || objects_has(folder->objects, version))
        return 0;
    return folder_look(folder, row, err);
}

int workspace_diff(struct workspace *workspace, const char *within, struct diff_sink sink,
                   struct error *err)
{
    auto_free char *simple = path_simplified(within);
    const char *inner = *simple ? simple + strlen(&WORKSPACE_PATH[1]) : "";
    auto_guest_changes struct guest_changes work = {workspace, .reads_all = true};

    workspace->from_disk = true;
    workspace->selection.weak_patterns = workspace->patterns.count;
    if (*inner)
        text_map_set(&workspace->arena, &work.paths, inner + 1, within);
    if (guest_changes_gather(&work, err) < 0)
        return error_pass(err);
    /* The lock is released, since whoever reads the patch may take long. */
    (void)flock(workspace->folder.state, LOCK_UN);
    if (work.changed.count)
        qsort((void *)work.changed.items, work.changed.count, sizeof(struct row *), compare_paths);
    for (size_t i = 0; i < work.changed.count; i++) {
        struct row *row = work.changed.items[i];
        const struct version *old = row->was_pulled ? &row->sent : &row->base;
        auto_free char *path = text_format(WORKSPACE_PATH "/%s", row->path);

        if (version_equal(old, &row->guest.version) || !guest_changes_cover(&work, row->path))
            continue;
        if (sink.list)
            LIST_ADD(sink.arena, &sink.list->changes,
                     describe_change(arena_text(sink.arena, path), old, &row->guest));
        else if (store_if_here(&workspace->folder, row, old, err) < 0 ||
                 patch_write(&workspace->folder, path, old, &row->guest.version, sink.write,
                             sink.context, err) < 0)
            return error_pass(err);
    }
    return 0;
}
