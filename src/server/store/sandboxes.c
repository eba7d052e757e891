#include "protocol/eviction.h"
#include "server/store/sql.h"
#include "server/store/state_changes.h"

#define PAGE_SIZE_LIMIT (8 * MIB)
/* What a sandbox adds to a page besides its metadata and policy, at most. */
#define BARE_SANDBOX_SIZE (2 * KIB)

#define SELECT_SANDBOX                                                                             \
    "SELECT id, project, name, state, reason, message, template, template_digest,"                 \
    " requested_vcpus, requested_memory_mib, requested_disk_mib, vcpus, memory_mib, disk_mib,"     \
    " vmm, accel, metadata, policy, created_at, updated_at, volumes, schedule, idle, secrets,"     \
    " accessed_at, command_at, guest_at, lifetime, NULLIF(node, ''), custody, copied_at,"          \
    " origin,"                                                                                     \
    " (SELECT sandbox FROM snapshots WHERE snapshots.id = origin),"                                \
    " COALESCE(LENGTH(metadata), 0) + COALESCE(LENGTH(policy), 0) FROM sandboxes"

int store_add_sandbox(struct store *store, const struct sandbox_record *sandbox,
                      const json_t *rules, const json_t *env, struct error *err)
{
    int64_t ends_at_ms = sandbox->lifetime_ms ? sandbox->created_at_ms + sandbox->lifetime_ms : 0;
    int result = sql_change(
        store,
        "INSERT INTO sandboxes (id, project, short_id, name, template, template_digest,"
        " requested_vcpus, requested_memory_mib, requested_disk_mib, vcpus, memory_mib, disk_mib,"
        " metadata, policy, rules, created_at, updated_at, accessed_at, command_at, guest_at,"
        " env, volumes, idle, origin, secrets, lifetime, ends_at, node,"
        " state, desired, observed, activity, holds_vm)"
        " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $16,"
        " $16, $16, $16, $17, $18, $19, NULLIF($20, ''), $21, NULLIF($22, 0), NULLIF($23, 0), $24,"
        " 'creating', 'running', 'creating', 'create', 1)",
        VALUES(TEXT(sandbox->id.text), TEXT(sandbox->project), TEXT(uuid_short(sandbox->id.text)),
               TEXT(sandbox->name), TEXT(sandbox->template), TEXT(sandbox->template_digest),
               INTEGER(sandbox->requested.vcpus), INTEGER(sandbox->requested.memory_mib),
               INTEGER(sandbox->requested.disk_mib), INTEGER(sandbox->effective.vcpus),
               INTEGER(sandbox->effective.memory_mib), INTEGER(sandbox->effective.disk_mib),
               JSON(sandbox->metadata), JSON(sandbox->policy), JSON(rules),
               INTEGER(sandbox->created_at_ms), JSON(env), JSON(sandbox->volumes),
               JSON(sandbox->idle), TEXT(sandbox->origin.text), JSON(sandbox->secrets),
               INTEGER(sandbox->lifetime_ms), INTEGER(ends_at_ms), TEXT(sandbox->node.text)),
        err);

    return result < 0 ? result : store_note_creation(store, sandbox, err);
}

static bool read_sandbox(struct row *row, void *context)
{
    struct sandbox_record *sandbox = context;

    row_expect(row, uuid_parse(row_text(row), &sandbox->id));
    row_text_into(row, sandbox->project, sizeof(sandbox->project));
    sandbox->name = row_text_copy(row);
    row_expect(row, sandbox_state_parse(row_text(row), &sandbox->state));
    row_text_into(row, sandbox->reason, sizeof(sandbox->reason));
    sandbox->message = row_text_copy(row);
    sandbox->template = row_text_copy(row);
    sandbox->template_digest = row_text_copy(row);
    row_size(row, &sandbox->requested);
    row_size(row, &sandbox->effective);
    row_text_into(row, sandbox->vmm, sizeof(sandbox->vmm));
    row_text_into(row, sandbox->accel, sizeof(sandbox->accel));
    sandbox->metadata = row_json(row);
    if (!sandbox->metadata)
        sandbox->metadata = json_object();
    sandbox->policy = row_json(row);
    sandbox->created_at_ms = row_integer(row);
    sandbox->updated_at_ms = row_integer(row);
    sandbox->volumes = row_json(row);
    sandbox->schedule = row_json(row);
    sandbox->idle = row_json(row);
    sandbox->secrets = row_json(row);
    for (size_t i = 0; i < ACTIVITY_COUNT; i++)
        sandbox->active_at_ms[i] = row_integer(row);
    sandbox->lifetime_ms = row_integer(row);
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
    struct sandbox_record sandbox = {0};
    int found =
        sql_query(store, SELECT_SANDBOX " WHERE id = $1 AND project = $2 AND deleted_at IS NULL",
                  VALUES(TEXT(id), TEXT(project)), read_sandbox, &sandbox, err);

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
    static const char all[] = SELECT_SANDBOX
        " WHERE project = $1 AND deleted_at IS NULL AND id < $2 ORDER BY id DESC LIMIT $3";
    /* The project is tested inside only, which keeps the planner from walking all of it. */
    static const char matching[] =
        SELECT_SANDBOX " WHERE id IN ("
                       "  SELECT id FROM sandboxes WHERE project = $1 AND name = $4"
                       "  UNION ALL SELECT id FROM sandboxes WHERE project = $1 AND id = $5"
                       "  UNION ALL SELECT id FROM sandboxes WHERE project = $1"
                       "   AND short_id >= $6 AND short_id < $6 || '" PAST_ANY_ID "')"
                       " AND deleted_at IS NULL AND id < $2 ORDER BY id DESC LIMIT $3";
    struct listing listing = {.limit = filter->limit};

    if (sql_query(store, filter->name ? matching : all, FILTER_VALUES(filter), add_to_page,
                  &listing, err) < 0) {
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
    if (sql_change(store,
                   "UPDATE sandboxes SET deleted_at = updated_at, name = NULL, metadata = NULL,"
                   " policy = NULL, rules = NULL, env = NULL, idle = NULL, volumes = NULL,"
                   " schedule = NULL, secrets = NULL, idle_due_at = NULL, snapshot_due_at = NULL, "
                   "ends_at = NULL "
                   "WHERE id = $1",
                   VALUES(TEXT(id)), err) < 0 ||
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

static bool add_revision(struct row *row, void *revisions)
{
    const char *id = row_text(row);

    json_object_set_new(revisions, id, json_integer(row_integer(row)));
    return true;
}

static bool add_owner(struct row *row, void *owners)
{
    const char *id = row_text(row);

    json_object_set_new(owners, id, json_string(row_text(row)));
    return true;
}

int store_list_owners(struct store *store, const char *id, json_t **ret, struct error *err)
{
    auto_json json_t *owners = json_object();

    if (sql_query(store,
                  id ? "SELECT id, project FROM sandboxes WHERE id = $1"
                     : "SELECT id, project FROM sandboxes WHERE holds_vm = 1",
                  VALUES(TEXT(id)), add_owner, owners, err) < 0)
        return error_pass(err);
    *ret = take_pointer(owners);
    return 0;
}

int store_survey(struct store *store, enum sandbox_set set, json_t **ret, struct error *err)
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
    auto_json json_t *revisions = json_object();

    if (sql_query(store, statements[set], VALUES(INTEGER(clock_wall_ms())), add_revision, revisions,
                  err) < 0)
        return error_pass(err);
    *ret = take_pointer(revisions);
    return 0;
}
