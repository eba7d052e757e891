#include "server/store/sql.h"

static int add_event(struct store *store, const struct operation_record *operation,
                     const char *type, struct error *err)
{
    /* A position is at least the time, so it still rises after old events were collected. */
    return sql_change(
        store,
        "INSERT INTO operation_events (operation, sequence, project, type, created_at, sandbox,"
        " position, state) VALUES ($1,"
        " (SELECT COALESCE(MAX(sequence), 0) + 1 FROM operation_events WHERE operation = $1),"
        " $2, $3, $4, $5, (SELECT COALESCE(MAX(position) + 1, $4) FROM operation_events"
        "  WHERE sandbox = $5 AND position >= $4), (SELECT state FROM sandboxes WHERE id = $5))",
        VALUES(TEXT(operation->id.text), TEXT(operation->project), TEXT(type),
               INTEGER(operation->updated_at_ms), TEXT(operation->sandbox.text)),
        err);
}

int store_add_operation(struct store *store, const struct operation_record *operation,
                        const json_t *arguments, struct error *err)
{
    if (sql_change(store,
                   "INSERT INTO operations (id, project, sandbox, kind, state, arguments,"
                   " created_at, updated_at, snapshot, place)"
                   " VALUES ($1, $2, $3, $4, 'queued', $5, $6, $6, NULLIF($7, ''),"
                   " (SELECT COALESCE(MAX(place), 0) + 1 FROM operations"
                   "  WHERE sandbox = $3 AND completed_at IS NULL))",
                   VALUES(TEXT(operation->id.text), TEXT(operation->project),
                          TEXT(operation->sandbox.text), TEXT(operation_kind_name(operation->kind)),
                          JSON(arguments), INTEGER(operation->created_at_ms),
                          TEXT(operation->snapshot.text)),
                   err) < 0)
        return error_pass(err);
    return add_event(store, operation, "created", err);
}

int store_put_operation(struct store *store, const struct operation_record *operation,
                        const char *event, struct error *err)
{
    bool ended = operation_has_ended(operation);

    if (sql_change(store,
                   "UPDATE operations SET state = $2, result = $3, failure_code = $4,"
                   " failure_reason = $5, failure_text = $6, started_at = NULLIF($7, 0),"
                   " completed_at = NULLIF($8, 0), updated_at = $9,"
                   " arguments = CASE WHEN $8 = 0 THEN arguments END WHERE id = $1",
                   VALUES(TEXT(operation->id.text), TEXT(operation_state_name(operation->state)),
                          TEXT(ended ? sandbox_state_name(operation->result) : NULL),
                          INTEGER(operation->failure.code), TEXT(operation->failure.reason),
                          TEXT(operation->failure.text), INTEGER(operation->started_at_ms),
                          INTEGER(operation->completed_at_ms), INTEGER(operation->updated_at_ms)),
                   err) < 0)
        return error_pass(err);
    return add_event(store, operation, event, err);
}

struct operation_lookup {
    struct operation_record *operation;
    json_t **arguments;
};

static bool read_operation(struct row *row, void *context)
{
    const struct operation_lookup *lookup = context;
    struct operation_record *operation = lookup->operation;

    *operation = (struct operation_record){0};
    row_expect(row, uuid_parse(row_text(row), &operation->id));
    row_expect(row, uuid_parse(row_text(row), &operation->sandbox));
    row_text_into(row, operation->project, sizeof(operation->project));
    row_expect(row, operation_kind_parse(row_text(row), &operation->kind));
    row_expect(row, operation_state_parse(row_text(row), &operation->state));
    row_expect(row, sandbox_state_parse(row_text(row), &operation->result) ||
                        !operation_has_ended(operation));
    operation->failure.code = (int)row_integer(row);
    row_text_into(row, operation->failure.reason, sizeof(operation->failure.reason));
    row_text_into(row, operation->failure.text, sizeof(operation->failure.text));
    operation->created_at_ms = row_integer(row);
    operation->started_at_ms = row_integer(row);
    operation->completed_at_ms = row_integer(row);
    operation->updated_at_ms = row_integer(row);
    row_id(row, &operation->snapshot);
    if (lookup->arguments)
        *lookup->arguments = row_json(row);
    return false;
}

int store_get_operation(struct store *store, const char *id, struct operation_record *ret,
                        json_t **ret_arguments, struct error *err)
{
    struct operation_lookup lookup = {ret, ret_arguments};

    return sql_query(store,
                     "SELECT id, sandbox, project, kind, state, result, failure_code,"
                     " failure_reason, failure_text, created_at, started_at, completed_at,"
                     " updated_at, snapshot, arguments FROM operations WHERE id = $1",
                     VALUES(TEXT(id)), read_operation, &lookup, err);
}

static bool add_to_backlog(struct row *row, void *context)
{
    struct backlog *backlog = context;
    const char *id = row_text(row);
    enum operation_kind kind = OPERATION_UPDATE;

    if (backlog->count++ == 0)
        row_expect(row, uuid_parse(id, &backlog->first));
    row_expect(row, operation_kind_parse(row_text(row), &kind));
    if (operation_moves(kind)) {
        backlog->moves = true;
        backlog->last_kind = kind;
    }
    if (kind != OPERATION_DELETE)
        return true;

    int64_t asked_at_ms = row_integer(row);
    auto_json json_t *arguments = row_json(row);
    if (!backlog->delete_asked_at_ms)
        backlog->delete_asked_at_ms = asked_at_ms;
    backlog->delete_is_forced |= json_get_flag(arguments, "force", false);
    return true;
}

int store_get_backlog(struct store *store, const char *sandbox, struct backlog *ret,
                      struct error *err)
{
    *ret = (struct backlog){0};
    return sql_query(store,
                     "SELECT id, kind, created_at, arguments FROM operations"
                     " WHERE sandbox = $1 AND completed_at IS NULL ORDER BY place",
                     VALUES(TEXT(sandbox)), add_to_backlog, ret, err);
}

int store_put_waiting(struct store *store, const char *operation, bool waits, struct error *err)
{
    return sql_change(store, "UPDATE operations SET waits = $2 WHERE id = $1",
                      VALUES(TEXT(operation), INTEGER(waits)), err);
}

static bool read_two_ids(struct row *row, void *context)
{
    struct uuid **ids = context;

    row_id(row, ids[0]);
    row_id(row, ids[1]);
    return false;
}

int store_get_first_waiting(struct store *store, struct uuid *ret_operation,
                            struct uuid *ret_sandbox, struct error *err)
{
    return sql_query(store,
                     "SELECT id, sandbox FROM operations WHERE waits = 1 AND completed_at IS NULL"
                     " ORDER BY id LIMIT 1",
                     NO_VALUES, read_two_ids, (void *)(struct uuid *[]){ret_operation, ret_sandbox},
                     err);
}

static bool add_event_to(struct row *row, void *events)
{
    json_t *event = json_pack("{s:I}", "sequence", (json_int_t)row_integer(row));

    row_text_to(row, event, "operation");
    row_text_to(row, event, "kind");
    row_text_to(row, event, "type");
    row_text_to(row, event, "state");
    json_object_set_new(event, "created_at_ms", json_integer(row_integer(row)));
    json_array_append_new(events, event);
    return true;
}

static int list_events(struct store *store, const char *statement, const char *id, int64_t after,
                       json_t **ret, struct error *err)
{
    auto_json json_t *events = json_array();

    if (sql_query(store, statement, VALUES(TEXT(id), INTEGER(after)), add_event_to, events, err) <
        0)
        return error_pass(err);
    *ret = take_pointer(events);
    return 0;
}

#define EVENT_COLUMNS                                                                              \
    " operation, kind, type, e.state, e.created_at"                                                \
    " FROM operation_events e JOIN operations ON id = operation"

int store_list_events(struct store *store, const char *operation, int64_t after, json_t **ret,
                      struct error *err)
{
    return list_events(store,
                       "SELECT sequence," EVENT_COLUMNS
                       " WHERE operation = $1 AND sequence > $2 ORDER BY sequence",
                       operation, after, ret, err);
}

int store_list_sandbox_events(struct store *store, const char *sandbox, int64_t after, json_t **ret,
                              struct error *err)
{
    return list_events(store,
                       "SELECT position," EVENT_COLUMNS
                       " WHERE e.sandbox = $1 AND position > $2 ORDER BY position LIMIT 1000",
                       sandbox, after, ret, err);
}

int store_list_awaiting(struct store *store, const char *snapshot, json_t **ret, struct error *err)
{
    return sql_list(store,
                    "SELECT sandbox FROM operations WHERE snapshot = $1 AND completed_at IS NULL",
                    VALUES(TEXT(snapshot)), ret, err);
}

#define VOLUME_WORK                                                                                \
    " FROM operations WHERE completed_at IS NULL AND kind IN ('create_volume', 'delete_volume')"

int store_list_volume_work(struct store *store, const char *volume, json_t **ret, struct error *err)
{
    return sql_list(store, "SELECT id" VOLUME_WORK " AND sandbox = $1 ORDER BY place",
                    VALUES(TEXT(volume)), ret, err);
}

int store_list_volumes_with_work(struct store *store, json_t **ret, struct error *err)
{
    return sql_list(store, "SELECT DISTINCT sandbox" VOLUME_WORK, NO_VALUES, ret, err);
}
