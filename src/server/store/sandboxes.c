#include "server/store/sandboxes.h"

#include "protocol/eviction.h"
#include "server/store/settings_columns.h"
#include "server/store/state_changes.h"

#define PAGE_SIZE_LIMIT (8 * MIB)
/* What a sandbox adds to a page besides its metadata and policy, at most. */
#define BARE_SANDBOX_SIZE (2 * KIB)

#define SELECT_SANDBOX                                                                             \
    "SELECT id, project, name, state, reason, message, template, template_digest,"                 \
    " requested_vcpus, requested_memory_mib, requested_disk_mib, vcpus, memory_mib, disk_mib,"     \
    " vmm, accel, @names, schedule, created_at, updated_at, accessed_at, command_at, guest_at,"    \
    " NULLIF(node, ''), custody, copied_at, origin,"                                               \
    " (SELECT sandbox FROM snapshots WHERE snapshots.id = origin),"                                \
    " COALESCE(LENGTH(metadata), 0) + COALESCE(LENGTH(policy), 0) FROM sandboxes"

int store_add_sandbox(struct store *store, const struct sandbox_record *sandbox,
                      struct text_map env, struct rule_list rules, struct error *err)
{
    static struct settings_statement insert = {
        "INSERT INTO sandboxes (id, project, short_id, name, template, template_digest,"
        " requested_vcpus, requested_memory_mib, requested_disk_mib, vcpus, memory_mib, disk_mib,"
        " created_at, updated_at, accessed_at, command_at, guest_at, env, rules, origin, ends_at,"
        " node, state, desired, observed, activity, holds_vm, @names)"
        " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $13, $13, $13, $13, $14,"
        " $15, NULLIF($16, ''), NULLIF($17, 0), $18, 'creating', 'running', 'creating', 'create', "
        "1,"
        " @values)",
        .first_value = 19};
    int64_t lifetime_ms = sandbox->settings.lifetime_ms;
    auto_arena struct arena arena = {0};
    struct sql_values values = settings_values(
        VALUES(TEXT(sandbox->id.text), TEXT(sandbox->project), TEXT(uuid_short(sandbox->id.text)),
               TEXT(sandbox->name), TEXT(sandbox->template), TEXT(sandbox->template_digest),
               INTEGER(sandbox->requested.vcpus), INTEGER(sandbox->requested.memory_mib),
               INTEGER(sandbox->requested.disk_mib), INTEGER(sandbox->effective.vcpus),
               INTEGER(sandbox->effective.memory_mib), INTEGER(sandbox->effective.disk_mib),
               INTEGER(sandbox->created_at_ms), JSON(text_map_message(env.items ? &env : NULL)),
               JSON(rule_list_message(rules.items ? &rules : NULL)), TEXT(sandbox->origin.text),
               INTEGER(lifetime_ms ? sandbox->created_at_ms + lifetime_ms : 0),
               TEXT(sandbox->node.text)),
        &sandbox->settings, &arena);

    if (sql_change(store, settings_statement_text(&insert), values, err) < 0)
        return error_pass(err);
    return store_note_creation(store, sandbox, err);
}

static bool read_sandbox(struct row *row, void *context)
{
    struct sandbox_record *sandbox = context;
    struct arena *arena = &sandbox->arena;

    row_expect(row, uuid_parse(row_text(row), &sandbox->id));
    row_text_into(row, sandbox->project, sizeof(sandbox->project));
    sandbox->name = row_text_copy(row, arena);
    row_expect(row, sandbox_state_parse(row_text(row), &sandbox->state));
    row_text_into(row, sandbox->reason, sizeof(sandbox->reason));
    sandbox->message = row_text_copy(row, arena);
    sandbox->template = row_text_copy(row, arena);
    sandbox->template_digest = row_text_copy(row, arena);
    row_size(row, &sandbox->requested);
    row_size(row, &sandbox->effective);
    row_text_into(row, sandbox->vmm, sizeof(sandbox->vmm));
    row_text_into(row, sandbox->accel, sizeof(sandbox->accel));
    row_settings(row, arena, &sandbox->settings);
    if (!sandbox->settings.metadata.json)
        sandbox->settings.metadata.json = "{}";
    (void)row_message(row, arena, snapshot_schedule_target(&sandbox->snapshot_schedule));
    sandbox->created_at_ms = row_integer(row);
    sandbox->updated_at_ms = row_integer(row);
    for (size_t i = 0; i < ACTIVITY_COUNT; i++)
        sandbox->active_at_ms[i] = row_integer(row);
    row_id(row, &sandbox->node);
    sandbox->location = (enum state_location)row_integer(row);
    sandbox->copied_at_ms = row_integer(row);
    row_id(row, &sandbox->origin);
    row_id(row, &sandbox->origin_sandbox);
    return false;
}

int store_get_sandbox(struct store *store, const char *project, const char *id,
                      struct sandbox_record *ret, struct error *err)
{
    static struct settings_statement select = {
        SELECT_SANDBOX " WHERE id = $1 AND project = $2 AND deleted_at IS NULL"};
    struct sandbox_record sandbox = {0};
    int found = sql_query(store, settings_statement_text(&select), VALUES(TEXT(id), TEXT(project)),
                          read_sandbox, &sandbox, err);

    if (found > 0)
        *ret = sandbox;
    else
        sandbox_record_free(&sandbox);
    return found;
}

struct listing {
    struct sandbox_page page;
    size_t limit;
    int64_t size;
};

static bool add_to_page(struct row *row, void *context)
{
    struct listing *listing = context;
    struct sandbox_page *page = &listing->page;

    page->more = page->count == listing->limit || listing->size >= PAGE_SIZE_LIMIT;
    if (page->more)
        return false;
    page->items = alloc_resize(page->items, page->count + 1, sizeof(*page->items));
    page->items[page->count] = (struct sandbox_record){0};
    read_sandbox(row, &page->items[page->count++]);
    listing->size += BARE_SANDBOX_SIZE + row_integer(row);
    return true;
}

int store_list_sandboxes(struct store *store, const struct list_filter *filter,
                         struct sandbox_page *ret, struct error *err)
{
    static struct settings_statement all = {
        SELECT_SANDBOX
        " WHERE project = $1 AND deleted_at IS NULL AND id < $2 ORDER BY id DESC LIMIT $3"};
    /* The project is tested inside only, which keeps the planner from walking all of it. */
    static struct settings_statement matching = {
        SELECT_SANDBOX " WHERE id IN ("
                       "  SELECT id FROM sandboxes WHERE project = $1 AND name = $4"
                       "  UNION ALL SELECT id FROM sandboxes WHERE project = $1 AND id = $5"
                       "  UNION ALL SELECT id FROM sandboxes WHERE project = $1"
                       "   AND short_id >= $6 AND short_id < $6 || '" PAST_ANY_ID "')"
                       " AND deleted_at IS NULL AND id < $2 ORDER BY id DESC LIMIT $3"};
    struct listing listing = {.limit = filter->limit};

    if (sql_query(store, settings_statement_text(filter->name ? &matching : &all),
                  FILTER_VALUES(filter), add_to_page, &listing, err) < 0) {
        sandbox_page_free(&listing.page);
        return error_pass(err);
    }
    *ret = listing.page;
    return 0;
}

static bool read_sandbox_status(struct row *row, void *context)
{
    struct sandbox_status *status = context;

    *status = (struct sandbox_status){0};
    row_expect(row, uuid_parse(row_text(row), &status->id));
    row_text_into(row, status->project, sizeof(status->project));
    row_expect(row, sandbox_state_parse(row_text(row), &status->state));
    row_expect(row, sandbox_state_parse(row_text(row), &status->desired));
    row_expect(row, sandbox_state_parse(row_text(row), &status->observed));
    status->revision = row_integer(row);
    status->busy = operation_kind_parse(row_text(row), &status->activity);
    status->holds_vm = row_integer(row);
    row_text_into(row, status->reason, sizeof(status->reason));
    row_text_into(row, status->message, sizeof(status->message));
    row_text_into(row, status->vmm, sizeof(status->vmm));
    row_text_into(row, status->accel, sizeof(status->accel));
    row_id(row, &status->node);
    row_id(row, &status->worker);
    status->location = (enum state_location)row_integer(row);
    return false;
}

int store_get_sandbox_status(struct store *store, const char *id, struct sandbox_status *ret,
                             struct error *err)
{
    return sql_query(store,
                     "SELECT id, project, state, desired, observed, revision, activity, holds_vm,"
                     " reason, message, vmm, accel, NULLIF(node, ''), NULLIF(worker, ''), custody"
                     " FROM sandboxes WHERE id = $1",
                     VALUES(TEXT(id)), read_sandbox_status, ret, err);
}

static int strip_deleted(struct store *store, const char *id, struct error *err)
{
    static struct settings_statement strip = {
        "UPDATE sandboxes SET deleted_at = updated_at, name = NULL, @nulls, rules = NULL, env = "
        "NULL,"
        " schedule = NULL, idle_due_at = NULL, snapshot_due_at = NULL, ends_at = NULL WHERE id = "
        "$1"};

    if (sql_change(store, settings_statement_text(&strip), VALUES(TEXT(id)), err) < 0 ||
        sql_change(store, "DELETE FROM secrets WHERE sandbox = $1", VALUES(TEXT(id)), err) < 0 ||
        sql_change(store, "DELETE FROM ports WHERE sandbox = $1", VALUES(TEXT(id)), err) < 0 ||
        sql_change(store,
                   "DELETE FROM attach_tokens WHERE session IN"
                   " (SELECT id FROM sessions WHERE sandbox = $1 AND port > 0)",
                   VALUES(TEXT(id)), err) < 0 ||
        sql_change(store, "DELETE FROM mounts WHERE sandbox = $1", VALUES(TEXT(id)), err) < 0)
        return error_pass(err);
    return sql_change(store,
                      "DELETE FROM sessions WHERE sandbox = $1 AND (start IS NOT NULL OR port > 0)",
                      VALUES(TEXT(id)), err);
}

int store_put_sandbox_status(struct store *store, const struct sandbox_status *status,
                             struct error *err)
{
    if (store_note_state(store, status, err) < 0 ||
        sql_change(store,
                   "UPDATE sandboxes SET state = $2, desired = $3, observed = $4, revision = $5,"
                   " activity = $6, holds_vm = $7, reason = $8, message = NULLIF($9, ''),"
                   " vmm = $10, accel = $11, updated_at = $12, node = $13, worker = $14,"
                   " custody = $15 WHERE id = $1",
                   VALUES(TEXT(status->id.text), TEXT(sandbox_state_name(status->state)),
                          TEXT(sandbox_state_name(status->desired)),
                          TEXT(sandbox_state_name(status->observed)), INTEGER(status->revision),
                          TEXT(status->busy ? operation_kind_name(status->activity) : NULL),
                          INTEGER(status->holds_vm), TEXT(status->reason), TEXT(status->message),
                          TEXT(status->vmm), TEXT(status->accel), INTEGER(clock_wall_ms()),
                          TEXT(status->node.text), TEXT(status->worker.text),
                          INTEGER(status->location)),
                   err) < 0)
        return error_pass(err);
    return status->state == SANDBOX_DELETED ? strip_deleted(store, status->id.text, err) : 0;
}

static bool read_usage(struct row *row, void *context)
{
    struct usage *usage = context;

    usage->sandboxes = row_integer(row);
    usage->memory_mib = row_integer(row);
    return false;
}

int store_get_usage(struct store *store, struct usage *ret, struct error *err)
{
    return sql_query(store,
                     "SELECT COUNT(*), COALESCE(SUM(memory_mib), 0) FROM sandboxes"
                     " WHERE holds_vm = 1",
                     NO_VALUES, read_usage, ret, err);
}

static void add_owner(struct row *row, struct arena *arena, void *list)
{
    struct sandbox_owner *owner = LIST_ADD(arena, (struct sandbox_owner_list *)list, {0});

    row_id(row, &owner->sandbox);
    row_text_into(row, owner->project, sizeof(owner->project));
}

int store_list_owners(struct store *store, const char *id, struct arena *arena,
                      struct sandbox_owner_list *ret, struct error *err)
{
    *ret = (struct sandbox_owner_list){0};
    return sql_gather(store,
                      id ? "SELECT id, project FROM sandboxes WHERE id = $1"
                         : "SELECT id, project FROM sandboxes WHERE holds_vm = 1",
                      VALUES(TEXT(id)), add_owner, arena, ret, err);
}

static void add_revision(struct row *row, struct arena *arena, void *list)
{
    struct sandbox_revision *item = LIST_ADD(arena, (struct sandbox_revision_list *)list, {0});

    row_id(row, &item->id);
    item->revision = row_integer(row);
}

int store_survey_node(struct store *store, const char *node, struct arena *arena,
                      struct sandbox_revision_list *ret, struct error *err)
{
    *ret = (struct sandbox_revision_list){0};
    return sql_gather(store,
                      "SELECT id, revision FROM sandboxes WHERE node <> '' AND deleted_at IS NULL"
                      " AND node = $1 AND observed <> 'creating' AND custody < 2",
                      VALUES(TEXT(node)), add_revision, arena, ret, err);
}

int store_survey(struct store *store, enum sandbox_set set, struct arena *arena,
                 struct sandbox_revision_list *ret, struct error *err)
{
    static const char *const statements[] = {
        [SANDBOXES_CREATED] = "SELECT id, revision FROM sandboxes"
                              " WHERE deleted_at IS NULL AND observed <> 'creating'",
        [SANDBOXES_HOLDING_VM] = "SELECT id, revision FROM sandboxes WHERE holds_vm = 1",
        [SANDBOXES_UNSETTLED] =
            "SELECT id, revision FROM sandboxes"
            " WHERE id IN (SELECT sandbox FROM operations WHERE completed_at IS NULL)"
            " OR (desired = 'running' AND observed = 'stopped')",
        [SANDBOXES_IDLE_DUE] = "SELECT id, revision FROM sandboxes WHERE idle_due_at <= $1",
        [SANDBOXES_SNAPSHOT_DUE] = "SELECT id, revision FROM sandboxes WHERE snapshot_due_at <= $1",
        [SANDBOXES_WITH_WORK] =
            "SELECT id, revision FROM sandboxes"
            " WHERE id IN (SELECT sandbox FROM operations WHERE completed_at IS NULL)"
            " UNION SELECT id, revision FROM sandboxes WHERE desired = 'running' AND reason <> ''"
            " AND reason = 'vm_lost' AND observed = 'stopped'",
        [SANDBOXES_OUTLIVED] =
            "SELECT id, revision FROM sandboxes WHERE ends_at <= $1 AND desired <> 'deleted'",
        [SANDBOXES_EVICTED] =
            "SELECT id, revision FROM sandboxes WHERE desired = 'running' AND reason <> ''"
            " AND reason IN ('" EVICTED_BY_PRESSURE "', '" EVICTED_BY_SHUTDOWN
            "', '" EVICTED_BY_DRAIN "')"
            " AND state IN ('suspended', 'paused') ORDER BY updated_at",
    };

    *ret = (struct sandbox_revision_list){0};
    return sql_gather(store, statements[set], VALUES(INTEGER(clock_wall_ms())), add_revision, arena,
                      ret, err);
}
