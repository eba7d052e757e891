#include "cli/workspace/pull.h"

#include <stdio.h>

#include "cli/terminal/print.h"
#include "cli/terminal/signals.h"
#include "cli/workspace/branches.h"
#include "cli/workspace/journal.h"
#include "cli/workspace/patches.h"
#include "cli/workspace/pull_plan.h"
#include "cli/workspace/remote.h"
#include "cli/workspace/staging.h"
#include "lib/dockerfile/ignore.h"

const struct option_rule pull_options[] = {
    {"dry-run", 'n', NULL, "only list the changes"},
    {"patch", 'p', NULL, "show them as a unified diff; at a terminal, then ask"},
    {"undo", 0, NULL, "take the last pull back"},
    {"instead", 0, NULL, "take back what was pulled from its siblings"},
    {"again", 0, NULL, "also bring what was pulled before and is not in the folder"},
    {"delete", 0, NULL, "also delete files that git could not restore"},
    {"this-branch", 0, NULL, "go on although the folder has changed its branch"},
    CONFLICT_OPTIONS,
    PATTERN_OPTIONS,
    {0},
};

/* A relative path starts at the current folder, if that lies in the working one. */
static int resolve_path(const char *top, const char *given, struct arena *arena,
                        struct text_map *into, struct error *err)
{
    auto_free char *here = realpath(".", NULL);
    auto_free char *joined = text_format("%s/%s",
                                         *given == '/'                       ? ""
                                         : here && path_is_within(here, top) ? here
                                                                             : top,
                                         given);
    auto_free char *simple = path_simplified(joined);
    const char *start = path_is_within(simple, top + 1) ? top + 1 : &WORKSPACE_PATH[1];

    if (!path_is_within(simple, start))
        return error_say(err, EINVAL, "%s lies outside the working folder, %s", given, top);

    const char *inner = simple + strlen(start);
    text_map_set(arena, into, inner + (*inner == '/'), given);
    return 0;
}

static int check_paths_exist(const struct guest_changes *work, struct error *err)
{
    FOR_EACH (named, work->paths) {
        const char *path = named->key;
        const struct row *row = path_table_find(&work->workspace->folder.table, path);

        if (*path && !(row && (row->guest.version.kind || row->base.kind || row->was_pulled)))
            return error_say(err, ENOENT, "the sandbox has no %s to pull", named->value);
    }
    return 0;
}

/* Lists the journals. A pull that was cut short is undone first, so that the next one starts from a
 * folder that the records describe. */
static int clear_unfinished(struct folder *folder, struct arena *arena,
                            struct pull_journal_list *journals, struct error *err)
{
    for (;;) {
        if (journal_list(folder, arena, journals, err) < 0)
            return error_pass(err);

        struct pull_journal *unfinished = journal_find_unfinished(*journals);
        if (!unfinished)
            return 0;
        print_notice("an earlier pull was cut short, and is taken back first");
        if (journal_undo(folder, unfinished, (struct conflict_policy){0}, false, true, err) < 0)
            return error_pass(err);
        path_table_free(&folder->table);
    }
}

static int show_patch(const struct plan *plan, struct error *err)
{
    auto_buffer struct buffer line = {0};

    for (size_t i = 0; i < plan->count; i++) {
        const struct step *step = &plan->steps[i];
        auto_free char *path = text_format("/%s", step->row->path);

        if (step->outcome == OUTCOME_APPLY &&
            (folder_store(plan->folder, step->row, STORE_IF_SMALL, err) < 0 ||
             patch_write(plan->folder, path, &step->target, &step->result, print_patch_piece, &line,
                         err) < 0))
            return error_pass(err);
    }
    return 0;
}

static bool is_confirmed(void)
{
    char answer[16] = "";

    (void)fflush(stdout);
    if (!isatty(STDIN_FILENO) || !isatty(STDERR_FILENO))
        return false;
    fputs("Apply this? [y/N] ", stderr);
    return fgets(answer, sizeof(answer), stdin) && (*answer == 'y' || *answer == 'Y');
}

static void name_rows(const char *what, const struct rows *rows)
{
    auto_free char *names = rows_summary(rows, true);

    if (rows->count)
        print_notice("%s: %s", what, names);
}

static void explain(const struct guest_changes *work)
{
    const char *name = workspace_sandbox_name(work->workspace);

    (void)fflush(stdout);
    name_rows("ignored, and left in the sandbox unless --include names it", &work->left_out);
    name_rows(
        "no repository here can take these commits, but `git fetch` over `berth ssh-config` can",
        &work->unplaceable);
    name_rows("staged as committed, which differs from the file; see `git diff --cached`",
              &work->staged_apart);
    if (plan_count(&work->plan, OUTCOME_KEPT))
        print_notice("kept: deleted in the sandbox, but git could not restore it; `berth pull "
                     "--delete %s` deletes it",
                     name);
    if (plan_count(&work->plan, OUTCOME_LACKING))
        print_notice("lacking: the sandbox has a change that was pulled before, and is not in the "
                     "folder; `berth pull --again %s` brings it",
                     name);
    if (plan_count(&work->plan, OUTCOME_WAITING))
        print_notice("waiting: both sides have commits, so it comes when you merge the sandbox's "
                     "branch; pull again after that");
}

static int retain_ignore_rules(struct guest_changes *work, struct error *err)
{
    struct workspace *workspace = work->workspace;
    const struct repository *last = NULL;

    for (size_t i = 0; i < work->plan.count; i++) {
        const struct step *step = &work->plan.steps[i];
        struct repository *repository = NULL;

        if (step->outcome != OUTCOME_APPLY)
            continue;
        if (repository_of(&workspace->repositories, step->row->path, &repository, err) < 0)
            return error_pass(err);

        auto_free char *path = repository ? repository_path(repository, step->row->path) : NULL;
        if (!path || repository == last || !ignore_rules_are_in(repository, path))
            continue;
        if (ignore_rules_retain(&workspace->folder, repository, err) < 0)
            return error_pass(err);
        last = repository;
    }
    return 0;
}

static bool needs_sync(const struct guest_changes *work, struct staged_list staged)
{
    const struct workspace *workspace = work->workspace;
    auto_buffer struct buffer changes = {0};

    plan_list_changes(&work->plan, &changes);
    return changes.len || staged.count || plan_count(&work->plan, OUTCOME_APPLY) ||
           (workspace->unwritten.count && !workspace->from_disk);
}

static int carry_out(struct guest_changes *work, struct staged_list staged, bool changes_branch,
                     struct error *err)
{
    struct workspace *workspace = work->workspace;
    struct sync_record record = {SYNC_PULL, .unmarked = some_flag(workspace->from_disk)};
    struct uuid sync;

    if (retain_ignore_rules(work, err) < 0 || branches_receive(workspace, work->commits, err) < 0)
        return error_pass(err);
    if (!changes_branch && !needs_sync(work, staged))
        return 0;
    if (history_add(workspace, record, &sync, err) < 0 ||
        sync_set_last_pull(workspace->dir, workspace->sandbox.id, sync, err) < 0 ||
        journal_apply(workspace, &work->plan, staged, sync, err) < 0)
        return error_pass(err);
    if (!workspace->from_disk && remote_set_mark(workspace, sync.text, err) < 0)
        print_notice(
            "the sandbox has not noted this pull, so pull once more before you fork it: %s",
            err->text);
    return 0;
}

static int find_changes(struct guest_changes *work, struct error *err)
{
    if (guest_changes_gather(work, err) < 0 || history_require(work->workspace, err) < 0 ||
        check_paths_exist(work, err) < 0 || pull_plan_make(work, err) < 0)
        return error_pass(err);
    if (work->is_empty && !work->deletes && plan_count(&work->plan, OUTCOME_APPLY))
        return error_say(err, ENOENT,
                         WORKSPACE_PATH " is empty or gone in the sandbox, so nothing was applied; "
                                        "--delete does the same here");
    return 0;
}

static int exit_code_of(const struct guest_changes *work)
{
    const struct commits *commits = work->commits;

    while (commits && !commits->has_failed)
        commits = commits->next;
    return commits ? EXIT_CONFLICT : 0;
}

static void announce_commits(const struct commits *commits)
{
    for (; commits; commits = commits->next) {
        if (commits->has_unpulled)
            print_notice("the sandbox has new commits for %s", commits->repository->path);
    }
}

int workspace_pull(struct workspace *workspace, const struct arguments *arguments,
                   const char *const *paths, struct error *err)
{
    bool shows_patch = option_given(arguments, "patch"),
         only_shows = option_given(arguments, "dry-run");
    struct arena *arena = &workspace->arena;
    struct pull_journal_list journals = {0};
    struct staged_list staged = {0};
    auto_guest_changes struct guest_changes work = {
        workspace, option_given(arguments, "instead") ? HISTORY_WITH_SIBLINGS : HISTORY_OWN,
        .brings_again = option_given(arguments, "again"),
        .deletes = option_given(arguments, "delete")};
    struct folder *folder = &workspace->folder;
    bool may_apply = !only_shows && (!shows_patch || isatty(STDIN_FILENO));

    if (*paths && work.scope == HISTORY_WITH_SIBLINGS)
        return error_say(err, EINVAL, "--instead replaces whole pulls, so it takes no paths");
    workspace->stores_large = may_apply;
    for (; *paths; paths++) {
        if (resolve_path(folder->path, *paths, arena, &work.paths, err) < 0)
            return error_pass(err);
    }
    workspace->selection.weak_patterns = workspace->patterns.count;
    if (conflict_policy_parse(arguments, &work.on_conflict, err) < 0 ||
        folder_require(folder, err) < 0 ||
        workspace_add_patterns(workspace, arguments, false, err) < 0 ||
        (may_apply ? clear_unfinished(folder, arena, &journals, err)
                   : journal_list(folder, arena, &journals, err)) < 0 ||
        find_changes(&work, err) < 0 || staging_plan(&work, journals, &staged, err) < 0)
        return error_pass(err);

    int changes_branch =
        history_check_branch(workspace, option_given(arguments, "this-branch"), err);
    if (changes_branch < 0 || (shows_patch && show_patch(&work.plan, err) < 0))
        return error_pass(err);
    plan_print(&work.plan, shows_patch);
    explain(&work);
    if (plan_count(&work.plan, OUTCOME_CONFLICT)) {
        print_notice("nothing was applied, because of conflicts: %zu. Settle them with "
                     "--keep-local, --keep-sandbox or --markers",
                     plan_count(&work.plan, OUTCOME_CONFLICT));
        return EXIT_CONFLICT;
    }
    if (!may_apply || shows_patch)
        announce_commits(work.commits);
    if (!may_apply || (shows_patch && !is_confirmed())) {
        if (!only_shows)
            print_notice("nothing was applied; without --patch it is");
        return signals_check(err) < 0 ? error_pass(err) : exit_code_of(&work);
    }
    if (carry_out(&work, staged, changes_branch, err) < 0)
        return error_pass(err);
    print_notice("changes applied to %s: %zu", folder->path, plan_count(&work.plan, OUTCOME_APPLY));
    return exit_code_of(&work);
}

static int find_pulled_folder(char **ret, struct error *err)
{
    auto_fd int records = folder_open_records(err);
    auto_free char *path = realpath(".", NULL);

    if (records < 0)
        return error_pass(err);
    for (char *slash; path && (slash = strrchr(path, '/')); *slash = '\0') {
        auto_free char *state = folder_state_name(path);
        auto_free char *pulls = text_format("%s/" PULLS_FOLDER, state);

        if (file_exists(records, pulls)) {
            *ret = take_pointer(path);
            return 0;
        }
    }
    return error_say(err, ENOENT, "nothing has been pulled into this folder, so nothing is undone");
}

int workspace_undo(const char *path, const char *sandbox_id, const struct arguments *arguments,
                   struct error *err)
{
    auto_folder struct folder folder = FOLDER_CLOSED;
    auto_arena struct arena arena = {0};
    struct pull_journal_list journals = {0};
    auto_free char *found = NULL;
    bool only_shows = option_given(arguments, "dry-run");
    struct conflict_policy on_conflict;

    for (size_t i = 0; i < arguments->option_count; i++) {
        const char *name = arguments->options[i].rule->name;

        if (!text_equal(name, "undo") && !text_equal(name, "dry-run") &&
            !text_equal(name, "keep-local") && !text_equal(name, "markers") &&
            !text_equal(name, "this-branch"))
            return error_say(err, EINVAL, "--undo does not go with --%s", name);
    }
    if (conflict_policy_parse(arguments, &on_conflict, err) < 0 ||
        (!path && find_pulled_folder(&found, err) < 0) ||
        folder_attach(&folder, path ? path : found, FOLDER_EXCLUSIVE, err) < 0 ||
        journal_list(&folder, &arena, &journals, err) < 0)
        return error_pass(err);

    struct pull_journal *journal = journal_find_unfinished(journals);
    for (size_t i = journals.count; !journal && i--;) {
        if (!sandbox_id || text_equal(journals.items[i].sandbox, sandbox_id))
            journal = &journals.items[i];
    }
    if (!journal)
        return error_say(err, ENOENT, "no pull%s into %s is left to undo",
                         sandbox_id ? " from that sandbox" : "", folder.path);

    __attribute__((cleanup(repositories_free))) struct repositories repositories = {&folder};
    auto_free char *branch = url_unescaped(journal->escaped_branch ? journal->escaped_branch : "");
    if (repositories_check_branch(&repositories, branch, option_given(arguments, "this-branch"),
                                  err) < 0)
        return error_pass(err);

    int code = journal_undo(&folder, journal, on_conflict, only_shows, false, err);
    if (code == 0 && !only_shows)
        print_notice("the pull from %s is undone", journal->name);
    return code;
}
