#include "server/store/operations.h"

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
                        const struct operation_arguments *arguments, struct error *err)
{
    if (sql_change(store,
                   "INSERT INTO operations (id, project, sandbox, kind, state, arguments,"
                   " created_at, updated_at, snapshot, place)"
                   " VALUES ($1, $2, $3, $4, 'queued', $5, $6, $6, NULLIF($7, ''),"
                   " (SELECT COALESCE(MAX(place), 0) + 1 FROM operations"
                   "  WHERE sandbox = $3 AND completed_at IS NULL))",
                   VALUES(TEXT(operation->id.text), TEXT(operation->project),
                          TEXT(operation->sandbox.text), TEXT(operation_kind_name(operation->kind)),
                          JSON(operation_arguments_message(arguments)),
                          INTEGER(operation->created_at_ms), TEXT(operation->snapshot.text)),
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
    struct operation_arguments *arguments; /* or NULL */
};

static void read_operation(struct row *row, struct arena *arena, void *context)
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
    if (lookup->arguments &&
        !row_message(row, arena, operation_arguments_target(lookup->arguments)))
        *lookup->arguments = (struct operation_arguments){0};
}

int store_get_operation_and_arguments(struct store *store, const char *id, struct arena *arena,
                                      struct operation_record *ret,
                                      struct operation_arguments *ret_arguments, struct error *err)
{
    return sql_find(store,
                    "SELECT id, sandbox, project, kind, state, result, failure_code,"
                    " failure_reason, failure_text, created_at, started_at, completed_at,"
                    " updated_at, snapshot, arguments FROM operations WHERE id = $1",
                    VALUES(TEXT(id)), read_operation, arena,
                    &(struct operation_lookup){ret, ret_arguments}, err);
}

int store_get_operation(struct store *store, const char *id, struct operation_record *ret,
                        struct error *err)
{
    return store_get_operation_and_arguments(store, id, NULL, ret, NULL, err);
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
    auto_arena struct arena arena = {0};
    struct operation_arguments arguments = {0};

    (void)row_message(row, &arena, operation_arguments_target(&arguments));
    if (!backlog->delete_asked_at_ms)
        backlog->delete_asked_at_ms = asked_at_ms;
    backlog->delete_is_forced |= arguments.request.lifecycle.force;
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

int store_count_waiting(struct store *store, struct error *err)
{
    return sql_query(store, "SELECT 1 FROM operations WHERE waits = 1 AND completed_at IS NULL",
                     NO_VALUES, NULL, NULL, err);
}

static void add_event_to(struct row *row, struct arena *arena, void *list)
{
    struct operation_event *event = LIST_ADD(arena, (struct operation_event_list *)list, {0});

    event->sequence = row_integer(row);
    row_id(row, &event->operation);
    row_expect(row, operation_kind_parse(row_text(row), &event->kind));
    event->type = row_text_copy(row, arena);
    event->state = row_text_copy(row, arena);
    event->created_at_ms = row_integer(row);
}

#define EVENT_COLUMNS                                                                              \
    " operation, kind, type, e.state, e.created_at"                                                \
    " FROM operation_events e JOIN operations ON id = operation"

int store_list_events(struct store *store, const char *operation, int64_t after,
                      struct arena *arena, struct operation_event_list *ret, struct error *err)
{
    *ret = (struct operation_event_list){0};
    return sql_gather(store,
                      "SELECT sequence," EVENT_COLUMNS
                      " WHERE operation = $1 AND sequence > $2 ORDER BY sequence",
                      VALUES(TEXT(operation), INTEGER(after)), add_event_to, arena, ret, err);
}

int store_list_sandbox_events(struct store *store, const char *sandbox, int64_t after,
                              struct arena *arena, struct operation_event_list *ret,
                              struct error *err)
{
    *ret = (struct operation_event_list){0};
    return sql_gather(store,
                      "SELECT position," EVENT_COLUMNS
                      " WHERE e.sandbox = $1 AND position > $2 ORDER BY position LIMIT 1000",
                      VALUES(TEXT(sandbox), INTEGER(after)), add_event_to, arena, ret, err);
}

int store_list_awaiting(struct store *store, const char *snapshot, struct arena *arena,
                        struct uuid_list *ret, struct error *err)
{
    return sql_list_ids(
        store, "SELECT sandbox FROM operations WHERE snapshot = $1 AND completed_at IS NULL",
        VALUES(TEXT(snapshot)), arena, ret, err);
}

#define VOLUME_WORK                                                                                \
    " FROM operations WHERE completed_at IS NULL AND kind IN ('create_volume', 'delete_volume')"

int store_list_volume_work(struct store *store, const char *volume, struct arena *arena,
                           struct uuid_list *ret, struct error *err)
{
    return sql_list_ids(store, "SELECT id" VOLUME_WORK " AND sandbox = $1 ORDER BY place",
                        VALUES(TEXT(volume)), arena, ret, err);
}

int store_list_volumes_with_work(struct store *store, struct arena *arena, struct uuid_list *ret,
                                 struct error *err)
{
    return sql_list_ids(store, "SELECT DISTINCT sandbox" VOLUME_WORK, NO_VALUES, arena, ret, err);
}
