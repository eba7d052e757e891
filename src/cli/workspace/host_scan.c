#include "cli/workspace/host_scan.h"

#include "cli/terminal/print.h"
#include "cli/terminal/signals.h"

#define SHORTEST_PAUSE_MS 200
/* The pause grows by this much for each millisecond of a scan, so that watching takes at most a
 * tenth of a CPU. */
#define PAUSE_FOR_EACH_MS 10
#define SETTLED_S 3

/* A second write within one tick of the clock leaves a file's times as they were. So the
 * fingerprint changes once more when the file has been left alone for SETTLED_S. */
static void add_to_fingerprint(struct digester *digester, const char *path,
                               const struct stat *status)
{
    const int64_t facts[] = {status->st_mode, status->st_size, status->st_ctim.tv_sec,
                             status->st_ctim.tv_nsec,
                             status->st_ctim.tv_sec + SETTLED_S < clock_wall_ms() / 1000};

    digester_add(digester, bytes_of(path, strlen(path) + 1));
    digester_add(digester,
                 bytes_of(facts, S_ISDIR(status->st_mode) ? sizeof(*facts) : sizeof(facts)));
}

static int leave_out(struct host_scan *scan, struct row *row, bool is_folder, struct error *err)
{
    int verdict = selection_leaves_out(&scan->workspace->selection, row->path, is_folder, err);

    if (verdict > 0) {
        row->host = (struct side){{is_folder ? KIND_FOLDER : KIND_FILE}};
        rows_add(&scan->left_out, row);
    }
    if (verdict == IGNORED_EARLIER)
        rows_add(&scan->withheld, row);
    return verdict;
}

/* git is asked only about what is new or has changed. */
static int visit(void *context, const char *path, int parent, const struct stat *status,
                 struct error *err)
{
    struct host_scan *scan = context;
    struct folder *folder = &scan->workspace->folder;
    struct row *row = path_table_get(&folder->table, path);
    bool is_folder = S_ISDIR(status->st_mode);

    if (text_equal(path_last_name(path), ".git"))
        rows_add(&scan->repositories, row);
    if (path_is_reserved(path_last_name(path)))
        return 0;

    bool asks_first = !row->base.kind || (is_folder && scan->workspace->patterns.count);
    int is_left_out = asks_first ? leave_out(scan, row, is_folder, err) : 0;
    if (is_left_out)
        return is_left_out < 0 ? is_left_out : 0;
    if (++scan->count > WORKSPACE_ENTRY_LIMIT)
        return error_say(err, EFBIG,
                         "a working folder holds at most %d entries; leave some out with --exclude",
                         WORKSPACE_ENTRY_LIMIT);
    if (folder_observe(folder, row, parent, status, err) < 0)
        return error_pass(err);
    if (row->host.version.kind == KIND_SPECIAL && !scan->workspace->last_sync)
        print_notice("skipped %s: it is no file, folder or link", path);
    if (row->host.version.kind != KIND_SPECIAL && !version_equal(&row->host.version, &row->base)) {
        is_left_out = asks_first ? 0 : leave_out(scan, row, is_folder, err);
        if (is_left_out)
            return is_left_out < 0 ? is_left_out : 0;
        rows_add(&scan->changed, row);
    }
    add_to_fingerprint(scan->digester, path, status);
    return 1;
}

static int find_deleted(struct host_scan *scan, struct error *err)
{
    struct workspace *workspace = scan->workspace;
    const struct rows *all = &workspace->folder.table.all;
    size_t count = all->count;

    for (size_t i = 0; i < count; i++) {
        struct row *row = all->items[i];

        if (row->host.is_current)
            continue;
        if (!row->base.kind) {
            /* The file is gone, so its stamp need not be saved. */
            row->host.is_volatile = true;
            continue;
        }
        int is_left_out = selection_leaves_out(&workspace->selection, row->path,
                                               row->base.kind == KIND_FOLDER, err);
        if (is_left_out < 0 || (!is_left_out && folder_look(&workspace->folder, row, err) < 0))
            return error_pass(err);
        if (!is_left_out && !row->host.version.kind)
            rows_add(&scan->changed, row);
    }
    return 0;
}

int host_scan_run(struct host_scan *scan, struct error *err)
{
    struct folder *folder = &scan->workspace->folder;

    folder_load_stamps(folder);
    scan->digester = digester_new();
    int result = folder_walk(folder->top, "", visit, scan, err);
    digester_end(scan->digester, scan->fingerprint);
    return result < 0 ? result : find_deleted(scan, err);
}

void host_scan_free(struct host_scan *scan)
{
    rows_free(&scan->changed);
    rows_free(&scan->left_out);
    rows_free(&scan->withheld);
    rows_free(&scan->repositories);
}

void watch_start(struct watch *watch, const struct host_scan *scan)
{
    watch_free(watch);
    watch->path = text_copy(scan->workspace->folder.path);
    memcpy(watch->fingerprint, scan->fingerprint, DIGEST_SIZE);
    for (size_t i = 0; i < scan->left_out.count; i++)
        (void)hash_map_set(&watch->left_out, scan->left_out.items[i]->path, NULL);
}

static int visit_watched(void *context, const char *path, int parent, const struct stat *status,
                         struct error *err)
{
    struct watch *watch = context;

    if (path_is_reserved(path_last_name(path)) || hash_map_has(&watch->left_out, path))
        return 0;
    add_to_fingerprint(watch->digester, path, status);
    return 1;
}

int watch_await(struct watch *watch, struct error *err)
{
    char found[DIGEST_SIZE];
    int64_t spent_ms = 0;

    do {
        if (signals_sleep((int)(SHORTEST_PAUSE_MS + PAUSE_FOR_EACH_MS * spent_ms), err) < 0)
            return error_pass(err);

        int64_t start = clock_steady_ms();
        auto_fd int top = folder_open(AT_FDCWD, watch->path, err);
        watch->digester = digester_new();
        int result = top < 0 ? top : folder_walk(top, "", visit_watched, watch, err);
        digester_end(watch->digester, found);
        spent_ms = clock_steady_ms() - start;
        /* The walk may have failed in a folder that is ignored. The push will find that out. */
        if (result < 0)
            return signals_check(err);
    } while (text_equal(found, watch->fingerprint));
    return 0;
}

void watch_free(struct watch *watch)
{
    free(take_pointer(watch->path));
    hash_map_free(&watch->left_out);
}
