#include "server/store/state_changes.h"

#include "server/store/sql.h"

static int note(struct store *store, const struct sandbox_status *status, bool is_new,
                struct error *err)
{
    int64_t now = clock_wall_ms();

    return sql_change(
        store,
        "INSERT INTO state_changes (sequence, project, sandbox, name, state, reason, message,"
        " created_at) SELECT"
        " (SELECT COALESCE(MAX(sequence) + 1, $5) FROM state_changes WHERE sequence >= $5),"
        " project, id, name, $2, $3, NULLIF($4, ''), $6 FROM sandboxes"
        " WHERE id = $1 AND ($7 = 1 OR state <> $2 OR reason <> $3)",
        VALUES(TEXT(status->id.text), TEXT(sandbox_state_name(status->state)), TEXT(status->reason),
               TEXT(status->message), INTEGER(now * 1000), INTEGER(now), INTEGER(is_new)),
        err);
}

int store_note_state(struct store *store, const struct sandbox_status *status, struct error *err)
{
    return note(store, status, false, err);
}

int store_note_creation(struct store *store, const struct sandbox_record *sandbox,
                        struct error *err)
{
    return note(store, &(struct sandbox_status){sandbox->id, .state = SANDBOX_CREATING}, true, err);
}

static void add_change(struct row *row, struct arena *arena, void *list)
{
    struct state_change *change = LIST_ADD(arena, (struct state_change_list *)list, {0});

    change->sequence = row_integer(row);
    row_id(row, &change->sandbox);
    change->name = row_text_copy(row, arena);
    row_expect(row, sandbox_state_parse(row_text(row), &change->state));
    change->reason = row_text_copy(row, arena);
    change->message = row_text_copy(row, arena);
    change->created_at_ms = row_integer(row);
}

int store_list_state_changes(struct store *store, const char *project, const char *sandbox,
                             int64_t after, size_t limit, struct arena *arena,
                             struct state_change_list *ret, struct error *err)
{
    *ret = (struct state_change_list){0};
    return sql_gather(store,
                      "SELECT sequence, sandbox, name, state, reason, message, created_at"
                      " FROM state_changes WHERE sequence > $2 AND project = $1"
                      " AND (sandbox = $3 OR $3 = '') ORDER BY sequence LIMIT $4",
                      VALUES(TEXT(project), INTEGER(after), TEXT(sandbox ? sandbox : ""),
                             INTEGER((int64_t)limit)),
                      add_change, arena, ret, err);
}
