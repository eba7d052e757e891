#include "server/store/sessions.h"

#include "server/store/sql.h"

int store_add_session(struct store *store, const struct session_record *session, struct error *err)
{
    return sql_change(
        store,
        "INSERT INTO sessions (id, project, sandbox, process, pty, has_stdin, start,"
        " created_at, expires_at, port, protocol, token)"
        " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
        VALUES(TEXT(session->id.text), TEXT(session->project), TEXT(session->sandbox.text),
               TEXT(session->process.text), INTEGER(session->pty), INTEGER(session->has_stdin),
               JSON(process_spec_message(session->start)), INTEGER(session->created_at_ms),
               INTEGER(session->expires_at_ms), INTEGER(session->port), TEXT(session->protocol),
               TEXT(session->token.text)),
        err);
}

static bool read_session(struct row *row, void *context)
{
    struct session_record *session = context;
    struct process_spec *start = ARENA_NEW(&session->arena, struct process_spec);

    row_expect(row, uuid_parse(row_text(row), &session->id));
    row_text_into(row, session->project, sizeof(session->project));
    row_expect(row, uuid_parse(row_text(row), &session->sandbox));
    row_expect(row, uuid_parse(row_text(row), &session->process));
    session->pty = row_integer(row);
    session->has_stdin = row_integer(row);
    session->start = row_message(row, &session->arena, process_spec_target(start)) ? start : NULL;
    session->started = !session->start;
    session->created_at_ms = row_integer(row);
    session->expires_at_ms = row_integer(row);
    session->port = (int)row_integer(row);
    row_text_into(row, session->protocol, sizeof(session->protocol));
    row_text_into(row, session->token.text, sizeof(session->token.text));
    return false;
}

int store_get_session(struct store *store, const char *id, struct session_record *ret,
                      struct error *err)
{
    struct session_record session = {0};
    int found = sql_query(store,
                          "SELECT id, project, sandbox, process, pty, has_stdin, start, created_at,"
                          " expires_at, port, protocol, token FROM sessions"
                          " WHERE id = $1 AND expires_at > $2",
                          VALUES(TEXT(id), INTEGER(clock_wall_ms())), read_session, &session, err);

    /* A transaction that runs again reads into the same record. */
    session_record_free(found > 0 ? ret : &session);
    if (found > 0)
        *ret = session;
    return found;
}

int store_list_sessions(struct store *store, const char *sandbox, const char *after, bool of_ports,
                        size_t limit, struct arena *arena, struct uuid_list *ret, struct error *err)
{
    return sql_list_ids(store,
                        "SELECT id FROM sessions WHERE sandbox = $1 AND id > $2 AND expires_at > $3"
                        " AND port >= $4 ORDER BY id LIMIT $5",
                        VALUES(TEXT(sandbox), TEXT(after ? after : ""), INTEGER(clock_wall_ms()),
                               INTEGER(of_ports), INTEGER((int64_t)limit)),
                        arena, ret, err);
}

int store_mark_started(struct store *store, const char *id, struct error *err)
{
    return sql_change(store, "UPDATE sessions SET start = NULL WHERE id = $1", VALUES(TEXT(id)),
                      err);
}

int store_remove_session(struct store *store, const char *id, struct error *err)
{
    if (sql_change(store, "DELETE FROM attach_tokens WHERE session = $1", VALUES(TEXT(id)), err) <
        0)
        return error_pass(err);
    return sql_change(store, "DELETE FROM sessions WHERE id = $1", VALUES(TEXT(id)), err);
}

int store_add_token(struct store *store, const char *project, const char *hash,
                    const struct attach_record *token, struct error *err)
{
    return sql_change(store,
                      "INSERT INTO attach_tokens (hash, project, session, token, expires_at)"
                      " VALUES ($1, $2, $3, $4, $5)",
                      VALUES(TEXT(hash), TEXT(project), TEXT(token->session.text),
                             TEXT(token->token.text), INTEGER(token->expires_at_ms)),
                      err);
}

static bool read_token(struct row *row, void *context)
{
    struct attach_record *token = context;

    row_expect(row, uuid_parse(row_text(row), &token->session));
    row_text_into(row, token->token.text, sizeof(token->token.text));
    token->expires_at_ms = row_integer(row);
    return false;
}

int store_find_token(struct store *store, const char *hash, struct attach_record *ret,
                     struct error *err)
{
    return sql_query(store,
                     "SELECT session, token, expires_at FROM attach_tokens"
                     " WHERE hash = $1 AND expires_at > $2",
                     VALUES(TEXT(hash), INTEGER(clock_wall_ms())), read_token, ret, err);
}
