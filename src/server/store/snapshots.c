#include "server/store/snapshots.h"

#include "server/store/cluster.h"
#include "server/store/settings.h"
#include "server/store/sql.h"

#define SNAPSHOT_COLUMNS                                                                           \
    "SELECT s.id, s.project, s.name, s.sandbox, b.origin, s.kind, s.state, s.failure,"             \
    " s.deleted_at, s.size_bytes, b.template, b.template_digest, b.requested_vcpus,"               \
    " b.requested_memory_mib, b.requested_disk_mib, b.vcpus, b.memory_mib, b.disk_mib,"            \
    " s.created_at, NULLIF(s.node, ''), s.copied_at, s.copy_class"
#define SNAPSHOT_TABLES " FROM snapshots s JOIN sandboxes b ON b.id = s.sandbox"

int store_add_snapshot(struct store *store, const struct snapshot_record *snapshot,
                       struct error *err)
{
    auto_arena struct arena arena = {0};
    struct inherited_settings inherited = {0};

    if (store_get_inherited(store, snapshot->sandbox.text, &arena, &inherited, err) < 0)
        return error_pass(err);
    return sql_change(store,
                      "INSERT INTO snapshots (id, project, short_id, name, sandbox, kind, state,"
                      " created_at, heritage) VALUES ($1, $2, $3, $4, $5, $6, 'creating', $7, $8)",
                      VALUES(TEXT(snapshot->id.text), TEXT(snapshot->project),
                             TEXT(uuid_short(snapshot->id.text)), TEXT(snapshot->name),
                             TEXT(snapshot->sandbox.text), TEXT(snapshot_kind_name(snapshot->kind)),
                             INTEGER(snapshot->created_at_ms),
                             JSON(inherited_settings_message(&inherited))),
                      err);
}

static void read_snapshot(struct row *row, struct snapshot_record *snapshot)
{
    row_id(row, &snapshot->id);
    row_text_into(row, snapshot->project, sizeof(snapshot->project));
    snapshot->name = row_text_copy(row, &snapshot->arena);
    row_id(row, &snapshot->sandbox);
    row_id(row, &snapshot->origin);
    row_expect(row, snapshot_kind_parse(row_text(row), &snapshot->kind));
    row_expect(row, snapshot_state_parse(row_text(row), &snapshot->state));
    snapshot->failure = row_text_copy(row, &snapshot->arena);
    snapshot->deleted = row_integer(row) != 0;
    snapshot->size_bytes = row_integer(row);
    snapshot->template = row_text_copy(row, &snapshot->arena);
    snapshot->template_digest = row_text_copy(row, &snapshot->arena);
    row_size(row, &snapshot->requested);
    row_size(row, &snapshot->effective);
    snapshot->created_at_ms = row_integer(row);
    row_id(row, &snapshot->node);
    snapshot->copied_at_ms = row_integer(row);
    row_text_into(row, snapshot->host_class, sizeof(snapshot->host_class));
}

struct lookup {
    struct snapshot_record *snapshot;
    struct inherited_settings *inherited; /* or NULL */
};

static bool read_lookup(struct row *row, void *context)
{
    const struct lookup *lookup = context;

    read_snapshot(row, lookup->snapshot);
    if (lookup->inherited &&
        !row_message(row, &lookup->snapshot->arena, inherited_settings_target(lookup->inherited)))
        *lookup->inherited = (struct inherited_settings){0};
    return false;
}

int store_get_snapshot(struct store *store, const char *id, struct snapshot_record *ret,
                       struct inherited_settings *ret_inherited, struct error *err)
{
    return sql_query(store, SNAPSHOT_COLUMNS ", s.heritage" SNAPSHOT_TABLES " WHERE s.id = $1",
                     VALUES(TEXT(id)), read_lookup, &(struct lookup){ret, ret_inherited}, err);
}

static bool add_to_page(struct row *row, void *context)
{
    struct snapshot_page *page = context;

    page->items = alloc_resize(page->items, page->count + 1, sizeof(*page->items));
    page->items[page->count] = (struct snapshot_record){0};
    read_snapshot(row, &page->items[page->count++]);
    return true;
}

int store_list_snapshots(struct store *store, const struct list_filter *filter,
                         struct snapshot_page *ret, struct error *err)
{
    static const char of_project[] = SNAPSHOT_COLUMNS SNAPSHOT_TABLES
        " WHERE s.deleted_at IS NULL AND" MATCHES_FILTER("s") " ORDER BY s.id DESC LIMIT $3";
    static const char of_sandbox[] =
        SNAPSHOT_COLUMNS SNAPSHOT_TABLES " WHERE s.deleted_at IS NULL AND s.sandbox = $7"
                                         " AND" MATCHES_FILTER("s") " ORDER BY s.id DESC LIMIT $3";

    if (sql_query(store, filter->sandbox ? of_sandbox : of_project, FILTER_VALUES(filter),
                  add_to_page, ret, err) < 0)
        return error_pass(err);
    ret->more = ret->count > filter->limit;
    if (ret->more)
        snapshot_record_free(&ret->items[--ret->count]);
    return 0;
}

int store_count_snapshots(struct store *store, const char *sandbox, enum snapshot_kind kind,
                          struct error *err)
{
    return sql_query(
        store, "SELECT 1 FROM snapshots WHERE sandbox = $1 AND kind = $2 AND deleted_at IS NULL",
        VALUES(TEXT(sandbox), TEXT(snapshot_kind_name(kind))), NULL, NULL, err);
}

int store_finish_snapshot(struct store *store, const char *id, int64_t size_bytes,
                          const char *failure, struct error *err)
{
    /* A failure frees the name, so that the same request can be made again. */
    return sql_change(store,
                      "UPDATE snapshots SET state = $2, size_bytes = $3, failure = $4,"
                      " name = CASE WHEN $4 IS NULL THEN name END WHERE id = $1",
                      VALUES(TEXT(id),
                             TEXT(snapshot_state_name(failure ? SNAPSHOT_FAILED : SNAPSHOT_READY)),
                             INTEGER(size_bytes), TEXT(failure)),
                      err);
}

#define DELETE_SNAPSHOTS "UPDATE snapshots SET deleted_at = $1, name = NULL, heritage = NULL WHERE"

int store_delete_snapshot(struct store *store, const char *id, struct error *err)
{
    return sql_change(store, DELETE_SNAPSHOTS " id = $2",
                      VALUES(INTEGER(clock_wall_ms()), TEXT(id)), err);
}

struct retention {
    struct uuid_list expired;
    /* The rest is about the rows of one sandbox. */
    struct uuid sandbox;
    int64_t seen;
    bool has_stored;
};

/* Rows come by sandbox, newest first. A sandbox's newest snapshot in the bucket is always kept,
 * since it is all that would outlast the node. */
static void apply_retention(struct row *row, struct arena *arena, void *context)
{
    struct retention *retention = context;
    struct snapshot_schedule schedule = {.keep = INT64_MAX};
    struct uuid id, sandbox;
    struct error ignored;

    row_id(row, &id);
    row_id(row, &sandbox);
    /* A schedule that does not decode keeps all its snapshots, and holds up no other sandbox's. */
    const char *stored = row_text(row);
    if (stored)
        (void)snapshot_schedule_decode(bytes_of_text(stored), arena, &schedule, &ignored);
    bool is_stored = row_integer(row);
    bool is_origin = row_integer(row);

    if (!text_equal(sandbox.text, retention->sandbox.text))
        *retention = (struct retention){retention->expired, sandbox};

    bool is_safest = is_stored && !retention->has_stored;
    retention->has_stored |= is_stored;
    if (++retention->seen > schedule.keep && !is_origin && !is_safest)
        LIST_ADD(arena, &retention->expired, id);
}

#define IS_ORIGIN(snapshot)                                                                        \
    " EXISTS (SELECT 1 FROM sandboxes WHERE origin = " snapshot " AND deleted_at IS NULL)"

static int delete_expired(struct store *store, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct retention retention = {0};

    if (sql_gather(store,
                   "SELECT s.id, s.sandbox, b.schedule, s.copied_at," IS_ORIGIN("s.id")
                       SNAPSHOT_TABLES
                   " WHERE s.has_files = 1 AND s.kind = 'periodic' AND s.state = 'ready'"
                   " AND s.deleted_at IS NULL ORDER BY s.sandbox, s.id DESC",
                   NO_VALUES, apply_retention, &arena, &retention, err) < 0)
        return error_pass(err);
    FOR_EACH (id, retention.expired) {
        if (store_delete_snapshot(store, id->text, err) < 0)
            return error_pass(err);
    }
    return 0;
}

int store_retire_snapshots(struct store *store, struct arena *arena, struct uuid_list *ret,
                           struct error *err)
{
    static const char delete_unneeded[] = DELETE_SNAPSHOTS
        " has_files = 1 AND kind IN ('fork', 'periodic') AND deleted_at IS NULL"
        " AND state <> 'creating' AND (state = 'failed' OR (NOT" IS_ORIGIN(
            "snapshots.id") "  AND (kind = 'fork' OR EXISTS (SELECT 1 FROM sandboxes"
                            "   WHERE id = snapshots.sandbox AND deleted_at IS NOT NULL))))";
    /* The node may still be writing a snapshot whose operation was canceled, until its sandbox is
     * gone. And a snapshot may be all that is left of a sandbox, until a node has fetched it. */
    static const char list_free[] =
        "SELECT id FROM snapshots WHERE has_files = 1"
        " AND (deleted_at IS NOT NULL OR state = 'failed')"
        " AND NOT EXISTS (SELECT 1 FROM operations WHERE completed_at IS NULL"
        "  AND (snapshot = snapshots.id"
        "   OR (snapshots.state = 'failed' AND sandbox = snapshots.sandbox)))"
        " AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE custody = 2 AND deleted_at IS NULL"
        "  AND copy_key = '" SNAPSHOT_KEY_PREFIX "' || snapshots.id)";

    if (delete_expired(store, err) < 0 ||
        sql_change(store, delete_unneeded, VALUES(INTEGER(clock_wall_ms())), err) < 0)
        return error_pass(err);
    return sql_list_ids(store, list_free, NO_VALUES, arena, ret, err);
}

int store_note_files_gone(struct store *store, const char *snapshot, struct error *err)
{
    return sql_change(store, "UPDATE snapshots SET has_files = 0 WHERE id = $1",
                      VALUES(TEXT(snapshot)), err);
}

int store_are_files_gone(struct store *store, const char *snapshot, struct error *err)
{
    return sql_query(store, "SELECT 1 FROM snapshots WHERE id = $1 AND has_files = 0",
                     VALUES(TEXT(snapshot)), NULL, NULL, err);
}

static void add_relative(struct row *row, struct arena *arena, void *list)
{
    struct relative *relative = LIST_ADD(arena, (struct relative_list *)list, {0});

    row_id(row, &relative->id);
    relative->is_snapshot = text_equal(row_text(row), "snapshot");
    relative->name = row_text_copy(row, arena);
    relative->kind = row_text_copy(row, arena);
    relative->state = row_text_copy(row, arena);
    row_id(row, &relative->parent);
    relative->deleted = row_integer(row) != 0;
    relative->created_at_ms = row_integer(row);
}

int store_list_family(struct store *store, const char *project, int64_t limit, struct arena *arena,
                      struct relative_list *ret, struct error *err)
{
    *ret = (struct relative_list){0};
    return sql_gather(store,
                      "SELECT id, 'sandbox', name, NULL, state, origin, deleted_at, created_at"
                      " FROM sandboxes WHERE project = $1 AND (deleted_at IS NULL"
                      "  OR EXISTS (SELECT 1 FROM snapshots WHERE sandbox = sandboxes.id))"
                      " UNION ALL SELECT id, 'snapshot', name, kind, state, sandbox, deleted_at,"
                      "  created_at FROM snapshots WHERE project = $1 AND (deleted_at IS NULL"
                      "  OR EXISTS (SELECT 1 FROM sandboxes WHERE origin = snapshots.id))"
                      " ORDER BY 1 LIMIT $2",
                      VALUES(TEXT(project), INTEGER(limit)), add_relative, arena, ret, err);
}
