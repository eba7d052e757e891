#include "cli/workspace/push.h"

#include <stdio.h>

#include "cli/terminal/print.h"
#include "cli/workspace/expiry.h"
#include "cli/workspace/export.h"
#include "cli/workspace/guest_changes.h"
#include "cli/workspace/host_scan.h"
#include "cli/workspace/journal.h"
#include "cli/workspace/remote.h"

/* The folder, within the scratch folder, in which each .git to send is made. */
#define EXPORTS "exports"

const struct option_rule push_options[] = {
    {"watch", 0, NULL, "go on, and push each later edit"},
    {"dry-run", 'n', NULL, "only list the changes"},
    {"this-branch", 0, NULL, "go on although the folder has changed its branch"},
    CONFLICT_OPTIONS,
    PATTERN_OPTIONS,
    {0},
};

struct push {
    struct workspace *workspace;
    bool is_new; /* the sandbox was made just now, so nothing in it is anybody's work */
    bool is_first;
    struct host_scan scan;
    struct plan plan;
    struct buffer puts;
    struct repository_tips_list tips;
    int64_t history_bytes;
};

#define auto_push __attribute__((cleanup(push_free)))

static void push_free(struct push *push)
{
    plan_free(&push->plan);
    host_scan_free(&push->scan);
    buffer_free(&push->puts);
}

static void add_with_folders(struct path_table *table, struct row *row, struct rows *into)
{
    for (; row && !row->guest.is_current; row = path_table_parent(table, row)) {
        row->guest.is_current = true;
        rows_add(into, row);
    }
}

/* Looks at the rows and their folders, and reads the files whose stamps are new. */
static int look_at_guest(struct workspace *workspace, const struct rows *rows, struct error *err)
{
    auto_rows struct rows wanted = {0}, unread = {0};

    for (size_t i = 0; i < rows->count; i++)
        add_with_folders(&workspace->folder.table, rows->items[i], &wanted);
    if (remote_stat(workspace, &wanted, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < rows->count; i++) {
        if (version_is_unread(&rows->items[i]->guest.version))
            rows_add(&unread, rows->items[i]);
    }
    return remote_read(workspace, &unread, err);
}

static int make_plan(struct push *push, struct error *err)
{
    const struct rows *changed = &push->scan.changed;

    if (host_scan_run(&push->scan, err) < 0 ||
        (!push->is_new && look_at_guest(push->workspace, changed, err) < 0))
        return error_pass(err);
    for (size_t i = 0; i < changed->count; i++) {
        struct row *row = changed->items[i];
        struct step step = {row, row->base, row->host.version};

        /* A first copy that was cut short may have left it empty. */
        if (push->is_first && version_is_file(&row->guest.version) && !row->guest.version.size)
            step.base = row->guest.version;
        if (plan_decide(&push->plan, &step, err) < 0)
            return error_pass(err);
        (void)plan_add(&push->plan, &step);
    }
    return plan_complete(&push->plan, false, err);
}

static mode_t mode_of(const struct step *step)
{
    mode_t mode = step->row->host.mode & 0777;

    if (step->result.kind == KIND_FOLDER)
        return S_IFDIR | (S_ISDIR(step->row->host.mode) ? mode : 0755);
    if (step->result.kind == KIND_LINK)
        return S_IFLNK | 0777;
    if (step->result.kind == step->source.kind)
        return S_IFREG | mode;
    return S_IFREG | (step->result.kind == KIND_EXECUTABLE ? mode | 0111 : mode & ~0111);
}

/* A later edit gets the guest's time, so that build tools there see that it is new. */
static int add_step(struct push *push, const struct step *step, struct error *err)
{
    struct row *row = step->row;
    struct put put = {{step->result.kind ? RECORD_PUT : RECORD_REMOVE, row->path, mode_of(step),
                       version_has_content(&step->result) ? step->result.size : 0,
                       push->is_first ? row->host.stamp.modified_ns : 0,
                       push->is_new ? WORKSPACE_ANY_TIME : row->guest.stamp.changed_ns},
                      .row = row,
                      .version = step->result};

    buffer_append(&push->puts, bytes_of(&put, sizeof(put)));
    return folder_store(push->plan.folder, row, STORE_IF_SMALL, err);
}

/* Removals go first, children before parents. */
static int add_steps(struct push *push, struct error *err)
{
    size_t count = push->plan.count;

    for (size_t turn = 0; turn < 2 * count; turn++) {
        bool removes = turn < count;
        const struct step *step = &push->plan.steps[removes ? count - 1 - turn : turn - count];

        if (step->outcome == OUTCOME_APPLY && removes == (step->result.kind == KIND_NONE) &&
            add_step(push, step, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static void add_exported(struct push *push, const char *path, const struct stat *status)
{
    bool is_folder = S_ISDIR(status->st_mode);
    const char *file = arena_text(&push->workspace->arena, path);
    struct put put = {{RECORD_PUT, file + strlen(EXPORTS "/"),
                       is_folder ? S_IFDIR | 0755 : S_IFREG | 0644, is_folder ? 0 : status->st_size,
                       .changed_ns = WORKSPACE_ANY_TIME},
                      file};

    push->history_bytes += put.record.size;
    buffer_append(&push->puts, bytes_of(&put, sizeof(put)));
}

static int visit_exported(void *push, const char *path, int parent, const struct stat *status,
                          struct error *err)
{
    add_exported(push, path, status);
    return 1;
}

static int list_unsent(struct push *push, struct repository *repository, struct buffer *into,
                       struct error *err)
{
    ssize_t count = push->workspace->patterns.count ? repository_read_index(repository, err) : 0;

    for (ssize_t i = 0; i < count; i++) {
        struct index_entry entry = repository_index_at(repository, i);
        auto_free char *path = repository_outer_path(repository, entry.path);
        const struct row *row = path_table_find(&push->workspace->folder.table, path);
        int is_left_out = entry.tag == 'M' || (row && row->host.is_current)
                              ? 0
                              : selection_leaves_out(&push->workspace->selection, path, false, err);

        if (is_left_out < 0)
            return is_left_out;
        if (is_left_out)
            buffer_printf(into, "%s%c", entry.path, '\0');
    }
    return count < 0 ? error_pass(err) : 0;
}

static int add_history(struct push *push, const struct row *git, struct error *err)
{
    struct workspace *workspace = push->workspace;
    const struct row *parent = path_table_parent(&workspace->folder.table, git);
    auto_free char *path = text_format(EXPORTS "/%s", git->path);
    const char *place = parent ? parent->path : "";
    struct arena *arena = &workspace->arena;
    auto_buffer struct buffer unsent = {0};
    struct repository *repository = NULL;

    if (selection_excludes(&workspace->selection, git->path))
        return 0;
    if (repository_at(&workspace->repositories, place, &repository, err) < 0)
        return error_pass(err);
    if (!repository || repository->is_broken)
        return 0;

    struct repository_tips *tips = LIST_ADD(arena, &push->tips, {arena_url_escaped(arena, place)});
    if (list_unsent(push, repository, &unsent, err) < 0 ||
        export_repository(&workspace->folder, repository, path, buffer_bytes(&unsent), arena,
                          &tips->commits, err) < 0)
        return error_pass(err);
    add_exported(push, path, &(struct stat){.st_mode = S_IFDIR});
    return folder_walk(workspace->folder.scratch, path, visit_exported, push, err);
}

/* Returns the exit code. */
static int report_refusals(const struct put *puts, size_t count, struct error *err)
{
    int code = 0;

    for (size_t i = 0; i < count; i++) {
        int refusal = puts[i].refusal;

        if (refusal && refusal != ESTALE && refusal != ENOTEMPTY)
            return error_set(err, refusal, "only a part was sent: write %.300s in the sandbox",
                             puts[i].record.path);
        if (refusal) {
            print_notice("%s was not sent: %s", puts[i].record.path,
                         refusal == ESTALE ? "it has just changed in the sandbox; push again"
                                           : "the sandbox has a folder with files there");
            code = EXIT_CONFLICT;
        }
    }
    return code;
}

static int send_all(struct push *push, bool changes_branch, struct error *err)
{
    struct workspace *workspace = push->workspace;
    auto_buffer struct buffer changes = {0};
    struct uuid sync;

    plan_list_changes(&push->plan, &changes);
    if (!push->is_first && !changes.len && !changes_branch && !workspace->unwritten.count)
        return 0;
    /* An empty list records that no repository was sent, and a missing one that this is not known.
     */
    if (push->is_first)
        push->tips.items = arena_alloc(&workspace->arena, 0);
    if (add_steps(push, err) < 0)
        return error_pass(err);
    for (size_t i = 0; push->is_first && i < push->scan.repositories.count; i++) {
        if (add_history(push, push->scan.repositories.items[i], err) < 0)
            return error_pass(err);
    }

    (void)buffer_reserve(&push->puts, 0);
    struct put *puts = (struct put *)push->puts.ptr;
    if (history_add(workspace, (struct sync_record){SYNC_PUSH, .tips = push->tips}, &sync, err) <
            0 ||
        sync_write_changes(workspace->dir, sync, buffer_bytes(&changes), err) < 0 ||
        remote_write(workspace, sync.text, puts, push->puts.len / sizeof(*puts), err) < 0)
        return error_pass(err);
    return report_refusals(puts, push->puts.len / sizeof(*puts), err);
}

static void report_withheld(const struct push *push)
{
    auto_free char *names = rows_summary(&push->scan.withheld, false);

    if (*names)
        print_notice("not sent, since it was ignored before a sandbox changed the rules; --include "
                     "sends it: %s",
                     names);
}

static void report_first(struct push *push)
{
    auto_free char *names = rows_summary(&push->scan.left_out, false);
    char size[SIZE_TEXT_SIZE], history[SIZE_TEXT_SIZE];
    struct repository *repository = NULL;
    struct error ignored;
    int64_t bytes = 0;

    for (size_t i = 0; i < push->plan.count; i++) {
        const struct step *step = &push->plan.steps[i];
        bytes += step->outcome == OUTCOME_APPLY && version_has_content(&step->result)
                     ? step->result.size
                     : 0;
    }
    size_t count = plan_count(&push->plan, OUTCOME_APPLY);
    print_notice("sent %zu file%s (%s)%s%s%s to " WORKSPACE_PATH "%s%s", count,
                 count == 1 ? "" : "s", format_size(bytes, size),
                 push->history_bytes ? " and the history (" : "",
                 push->history_bytes ? format_size(push->history_bytes, history) : "",
                 push->history_bytes ? ")" : "", *names ? "; left out " : "", names);
    if (repository_at(&push->workspace->repositories, "", &repository, &ignored) == 0 &&
        repository && *repository->inner)
        print_notice("the history was not sent, since it is that of all of %s", repository->path);
    skipped_save(push->workspace, &push->scan.left_out, false);
}

int workspace_send(struct client *client, struct uuid id, const char *sandbox_id,
                   const struct arguments *arguments, struct error *err)
{
    auto_workspace struct workspace workspace = WORKSPACE_CLOSED;
    auto_push struct push push = {&workspace, true, true, {&workspace}, {&workspace.folder, true}};

    workspaces_expire(client);
    workspace.is_pushing = true;
    if (workspace_create(&workspace, client, id, sandbox_id, arguments, err) < 0 ||
        folder_require(&workspace.folder, err) < 0 || make_plan(&push, err) < 0)
        return error_pass(err);

    int code = send_all(&push, false, err);
    if (code)
        return code < 0 ? code
                        : error_say(err, EEXIST, "the template has other files in " WORKSPACE_PATH);
    report_first(&push);
    report_withheld(&push);
    return 0;
}

static int load_base(struct workspace *workspace, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct pull_journal_list journals = {0};
    auto_rows struct rows unconfirmed = {0};

    if (folder_require(&workspace->folder, err) < 0 ||
        journal_list(&workspace->folder, &arena, &journals, err) < 0)
        return error_pass(err);
    if (journal_find_unfinished(journals))
        return error_say(err, EBUSY,
                         "a pull into this folder was cut short; pull again, or use `berth pull "
                         "--undo`");
    if (remote_ask_mark(workspace, err) < 0 || history_load(workspace, HISTORY_OWN, err) < 0 ||
        history_list_unconfirmed(workspace, &unconfirmed, err) < 0 ||
        look_at_guest(workspace, &unconfirmed, err) < 0)
        return error_pass(err);
    return history_confirm_push(workspace, err);
}

/* Under --watch, only the first round takes the options that are meant for one push. */
static int push_once(struct client *client, const char *sandbox_id,
                     const struct arguments *arguments, struct watch *watch, struct error *err)
{
    auto_workspace struct workspace workspace = WORKSPACE_CLOSED;
    auto_push struct push push = {&workspace, .scan = {&workspace},
                                  .plan = {&workspace.folder, true, .other_label = "sandbox"}};
    bool is_later = watch->path != NULL, only_shows = option_given(arguments, "dry-run");

    if (conflict_policy_parse(arguments, &push.plan.on_conflict, err) < 0 ||
        workspace_open(&workspace, client, sandbox_id, err) < 0 ||
        (!is_later && workspace_add_patterns(&workspace, arguments, !only_shows, err) < 0))
        return error_pass(err);
    workspace.is_pushing = true;
    workspace.from_disk = false;
    if (load_base(&workspace, err) < 0)
        return error_pass(err);
    push.is_first = !workspace.last_sync;

    int changes_branch =
        history_check_branch(&workspace, !is_later && option_given(arguments, "this-branch"), err);
    if (changes_branch < 0 || make_plan(&push, err) < 0)
        return error_pass(err);
    watch_start(watch, &push.scan);
    plan_print(&push.plan, push.is_first && !only_shows);
    (void)fflush(stdout);
    if (!is_later)
        report_withheld(&push);
    if (plan_count(&push.plan, OUTCOME_CONFLICT)) {
        print_notice("nothing was sent, because of conflicts: %zu. Settle them with --keep-local, "
                     "--keep-sandbox or --markers",
                     plan_count(&push.plan, OUTCOME_CONFLICT));
        return EXIT_CONFLICT;
    }

    int code = only_shows ? 0 : send_all(&push, changes_branch, err);
    if (code == 0 && push.is_first && !only_shows)
        report_first(&push);
    else if (code == 0 && !only_shows && !is_later)
        print_notice("changes sent to %s: %zu", workspace_sandbox_name(&workspace),
                     plan_count(&push.plan, OUTCOME_APPLY));
    return code;
}

int workspace_push(struct client *client, const char *sandbox_id, const struct arguments *arguments,
                   struct error *err)
{
    auto_watch struct watch watch = {0};

    for (;;) {
        int code = push_once(client, sandbox_id, arguments, &watch, err);

        if (!option_given(arguments, "watch") || !watch.path ||
            (code < 0 && code != -ESTALE && code != -ECONNRESET && code != -ECONNREFUSED))
            return code;
        /* The cause of the failure may pass with no further edit here, so the push is tried again
         * anyway. */
        if (code < 0)
            *watch.fingerprint = '\0';
        if (watch_await(&watch, err) < 0)
            return error_pass(err);
    }
}
