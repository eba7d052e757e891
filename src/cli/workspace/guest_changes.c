#include "cli/workspace/guest_changes.h"

#include "cli/workspace/remote.h"

#define SKIPPED "skipped"
#define SKIPPED_LIMIT (16 * MIB)
#define NAMED_IN_SUMMARY 5

void guest_changes_free(struct guest_changes *work)
{
    plan_free(&work->plan);
    commits_free(&work->commits);
    rows_free(&work->changed);
    rows_free(&work->left_out);
    rows_free(&work->unplaceable);
    rows_free(&work->staged_apart);
    hash_map_free(&work->overwritten);
}

bool guest_changes_cover(const struct guest_changes *work, const char *path)
{
    FOR_EACH (named, work->paths) {
        if (path_is_within(path, named->key))
            return true;
    }
    return !work->paths.count;
}

static bool is_folder(const struct row *row, bool of_guest)
{
    return (of_guest ? &row->guest : &row->host)->version.kind == KIND_FOLDER;
}

char *rows_summary(const struct rows *rows, bool of_guest)
{
    auto_buffer struct buffer text = {0};

    for (size_t i = 0; i < rows->count && i < NAMED_IN_SUMMARY; i++)
        buffer_printf(&text, "%s%.100s%s", i ? ", " : "", rows->items[i]->path,
                      is_folder(rows->items[i], of_guest) ? "/" : "");
    if (rows->count > NAMED_IN_SUMMARY)
        buffer_printf(&text, " and %zu more", rows->count - NAMED_IN_SUMMARY);
    return text_copy(buffer_text(&text));
}

static void list_folders(const struct rows *rows, bool of_guest, struct buffer *into)
{
    for (size_t i = 0; i < rows->count && into->len < SKIPPED_LIMIT / 2; i++) {
        if (is_folder(rows->items[i], of_guest))
            buffer_printf(into, "%s%c", rows->items[i]->path, '\0');
    }
}

void skipped_save(const struct workspace *workspace, const struct rows *left_out, bool of_guest)
{
    auto_buffer struct buffer folders = {0};
    struct error ignored;

    list_folders(left_out, of_guest, &folders);
    (void)file_replace(workspace->dir, SKIPPED, buffer_bytes(&folders), 0600, SURVIVES_CRASH,
                       &ignored);
}

/* Each folder is checked again, since the rules may have changed since the list was written. */
static int load_skipped(struct workspace *workspace, struct buffer *into, struct error *err)
{
    auto_buffer struct buffer folders = {0};
    size_t position = 0;

    (void)file_read(workspace->dir, SKIPPED, SKIPPED_LIMIT, &folders, err);
    for (const char *path; (path = git_next_field(&folders, &position, '\0'));) {
        int is_left_out = workspace_path_is_plain(path)
                              ? selection_leaves_out(&workspace->selection, path, true, err)
                              : 0;
        if (is_left_out < 0)
            return is_left_out;
        if (is_left_out)
            buffer_printf(into, "%s%c", path, '\0');
    }
    return 0;
}

/* Keeps only the rows that are to be copied. Of the others, it adds to left_out those whose parent
 * folder is copied. */
static int choose(struct guest_changes *work, struct rows *rows, struct error *err)
{
    struct workspace *workspace = work->workspace;
    size_t kept = 0;

    for (size_t i = 0; i < rows->count; i++) {
        struct row *row = rows->items[i];
        bool is_a_folder =
            (row->guest.version.kind ? row->guest.version : row->base).kind == KIND_FOLDER;
        int is_left_out = selection_leaves_out(&workspace->selection, row->path, is_a_folder, err);
        const struct row *parent =
            is_left_out ? path_table_parent(&workspace->folder.table, row) : NULL;
        int is_inside =
            parent ? selection_leaves_out(&workspace->selection, parent->path, true, err) : 0;

        if (is_left_out < 0 || is_inside < 0)
            return error_pass(err);
        if (!is_left_out)
            rows->items[kept++] = row;
        else if (!is_inside && row->guest.version.kind)
            rows_add(&work->left_out, row);
    }
    rows->count = kept;
    return 0;
}

/* A listing that was cut at its limit still shows some ignored folders, which the next scan can
 * skip. */
static int skip_more(struct guest_changes *work, struct buffer *skipped, struct error *err)
{
    const struct rows *all = &work->workspace->folder.table.all;
    auto_rows struct rows folders = {0};
    size_t before = skipped->len;

    for (size_t i = 0; i < all->count; i++) {
        if (all->items[i]->guest.has_children && !path_is_reserved(all->items[i]->path))
            rows_add(&folders, all->items[i]);
    }
    if (choose(work, &folders, err) < 0)
        return error_pass(err);
    list_folders(&work->left_out, true, skipped);
    rows_free(&work->left_out);
    return skipped->len > before && all->count < 2 * WORKSPACE_ENTRY_LIMIT
               ? 0
               : error_say(err, EFBIG,
                           "the sandbox's working folder has over %d entries; leave a folder out "
                           "with --exclude",
                           WORKSPACE_ENTRY_LIMIT);
}

static int scan(struct guest_changes *work, struct error *err)
{
    struct workspace *workspace = work->workspace;
    const struct rows *all = &workspace->folder.table.all;
    auto_buffer struct buffer skipped = {0};
    int is_cut;

    if (load_skipped(workspace, &skipped, err) < 0)
        return error_pass(err);
    while ((is_cut = remote_scan(workspace, buffer_bytes(&skipped), err)) > 0) {
        if (skip_more(work, &skipped, err) < 0)
            return error_pass(err);
    }
    work->is_empty = !all->count;
    if (is_cut < 0 || history_load(workspace, work->scope, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < all->count; i++) {
        if (!all->items[i]->guest.is_current)
            side_observe(&all->items[i]->guest, 0, (struct stamp){0});
    }
    return 0;
}

/* A large content is stored only while a pull needs it. */
static bool needs_reading(const struct guest_changes *work, const struct row *row)
{
    const struct version *version = &row->guest.version;
    bool may_be_copied =
        work->workspace->stores_large &&
        (work->brings_again || work->paths.count || !version_equal(version, &row->base));

    if (!version_has_content(version) || work->reads_all || version_is_unread(version))
        return version_has_content(version);
    return (version->size <= MERGE_LIMIT || may_be_copied) &&
           !objects_has(work->workspace->folder.objects, version);
}

static int confirm_cut_push(struct workspace *workspace, struct error *err)
{
    auto_rows struct rows unconfirmed = {0}, unread = {0};

    if (history_list_unconfirmed(workspace, &unconfirmed, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < unconfirmed.count; i++) {
        if (version_is_unread(&unconfirmed.items[i]->guest.version))
            rows_add(&unread, unconfirmed.items[i]);
    }
    return remote_read(workspace, &unread, err) < 0 ? error_pass(err)
                                                    : history_confirm_push(workspace, err);
}

/* What the sandbox's own .gitignore files newly ignore, such as its node_modules, is not pulled
 * either. */
static int obey_guests_rules(struct guest_changes *work, struct error *err)
{
    auto_rows struct rows unread = {0};
    bool has_rules = false;

    for (size_t i = 0; i < work->changed.count; i++) {
        struct row *row = work->changed.items[i];

        if (!path_is_ignore_file(row->path) || !version_is_file(&row->guest.version))
            continue;
        has_rules = true;
        if (!objects_has(work->workspace->folder.objects, &row->guest.version))
            rows_add(&unread, row);
    }
    if (!has_rules)
        return 0;
    selection_obey_guest(&work->workspace->selection, true);
    return remote_read(work->workspace, &unread, err) < 0 ? error_pass(err)
                                                          : choose(work, &work->changed, err);
}

int guest_changes_gather(struct guest_changes *work, struct error *err)
{
    struct workspace *workspace = work->workspace;
    const struct rows *all = &workspace->folder.table.all;
    auto_rows struct rows unread = {0};

    if (scan(work, err) < 0 || confirm_cut_push(workspace, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < all->count; i++) {
        struct row *row = all->items[i];

        if ((work->reads_all || row->was_pulled ||
             !version_equal(&row->guest.version, &row->base)) &&
            row->guest.version.kind != KIND_SPECIAL && !path_is_reserved(row->path) &&
            (guest_changes_cover(work, row->path) || path_is_ignore_file(row->path)))
            rows_add(&work->changed, row);
    }
    if (choose(work, &work->changed, err) < 0)
        return error_pass(err);
    if (!work->paths.count)
        skipped_save(workspace, &work->left_out, true);
    if (obey_guests_rules(work, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < work->changed.count; i++) {
        if (needs_reading(work, work->changed.items[i]))
            rows_add(&unread, work->changed.items[i]);
    }
    if (!work->reads_all &&
        commits_find(workspace, &work->commits, &unread, &work->unplaceable, err) < 0)
        return error_pass(err);
    return remote_read(workspace, &unread, err);
}
