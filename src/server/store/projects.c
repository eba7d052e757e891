#include "server/store/projects.h"

#include "server/store/sql.h"

#define SELECT_TOKENS                                                                              \
    "SELECT id, project, name, sandbox, read_only, created_at, expires_at FROM tokens"

#define SESSIONS_OF_TOKEN                                                                          \
    " FROM sessions WHERE token IN ($1, '') AND project IN (SELECT project FROM tokens WHERE id "  \
    "= $1)"

int store_put_project(struct store *store, const char *name, const struct quotas *quotas,
                      struct error *err)
{
    return sql_change(store,
                      "INSERT INTO projects (name, quotas, created_at) VALUES ($1, $2, $3)"
                      " ON CONFLICT (name) DO UPDATE SET quotas = $2",
                      VALUES(TEXT(name), JSON(quotas_message(quotas)), INTEGER(clock_wall_ms())),
                      err);
}

static void read_project(struct row *row, struct arena *arena, void *into)
{
    struct project_record *project = into;

    *project = (struct project_record){0};
    row_text_into(row, project->name, sizeof(project->name));
    (void)row_message(row, arena, quotas_target(&project->quotas));
}

static void add_project(struct row *row, struct arena *arena, void *list)
{
    read_project(row, arena, LIST_ADD(arena, (struct project_list *)list, {0}));
}

int store_get_project(struct store *store, const char *name, struct project_record *ret,
                      struct error *err)
{
    return sql_find(store, "SELECT name, quotas FROM projects WHERE name = $1", VALUES(TEXT(name)),
                    read_project, NULL, ret, err);
}

int store_list_projects(struct store *store, struct arena *arena, struct project_list *ret,
                        struct error *err)
{
    *ret = (struct project_list){0};
    return sql_gather(store, "SELECT name, quotas FROM projects ORDER BY name", NO_VALUES,
                      add_project, arena, ret, err);
}

int store_remove_project(struct store *store, const char *name, struct error *err)
{
    static const char *const statements[] = {
        "DELETE FROM tokens WHERE project = $1",
        "DELETE FROM attach_tokens WHERE project = $1",
        "DELETE FROM sessions WHERE project = $1",
        "DELETE FROM state_changes WHERE project = $1",
        "DELETE FROM secrets WHERE project = $1",
        "DELETE FROM credential_references WHERE project = $1",
        "DELETE FROM builds WHERE project = $1",
        "DELETE FROM receipts WHERE project = $1",
        "DELETE FROM projects WHERE name = $1",
    };
    int result = 0;

    for (size_t i = 0; result >= 0 && i < COUNT_OF(statements); i++)
        result = sql_change(store, statements[i], VALUES(TEXT(name)), err);
    return result;
}

static bool read_usage(struct row *row, void *context)
{
    struct project_usage *usage = context;

    usage->sandboxes = row_integer(row);
    usage->memory_mib = row_integer(row);
    usage->snapshots = row_integer(row);
    usage->volume_mib = row_integer(row);
    usage->disk_mib = row_integer(row);
    return false;
}

int store_measure_project(struct store *store, const char *name, struct project_usage *ret,
                          struct error *err)
{
    return sql_query(store,
                     "SELECT COUNT(*), COALESCE(SUM(memory_mib), 0),"
                     " (SELECT COUNT(*) FROM snapshots WHERE project = $1 AND deleted_at IS NULL"
                     "  AND kind = 'manual'),"
                     " (SELECT COALESCE(SUM(size_mib), 0) FROM volumes WHERE project = $1),"
                     " COALESCE(SUM(disk_mib), 0)"
                     " + (SELECT COALESCE(SUM(size_mib), 0) FROM volumes WHERE project = $1)"
                     " + (SELECT COALESCE(SUM((size_bytes + 1048575) / 1048576), 0) FROM snapshots"
                     "  WHERE project = $1 AND has_files = 1)"
                     " + (SELECT COALESCE(SUM(template_mib), 0) FROM projects WHERE name = $1)"
                     " FROM sandboxes WHERE project = $1 AND deleted_at IS NULL",
                     VALUES(TEXT(name)), read_usage, ret, err);
}

int store_put_template_usage(struct store *store, const char *name, int64_t mib, struct error *err)
{
    return sql_change(
        store, "UPDATE projects SET template_mib = $2 WHERE name = $1 AND template_mib <> $2",
        VALUES(TEXT(name), INTEGER(mib)), err);
}

int store_add_api_token(struct store *store, const char *hash, const struct api_token *token,
                        struct error *err)
{
    return sql_change(store,
                      "INSERT INTO tokens (hash, id, project, name, sandbox, read_only, created_at,"
                      " expires_at) VALUES ($1, $2, $3, $4, NULLIF($5, ''), $6, $7, $8)",
                      VALUES(TEXT(hash), TEXT(token->id.text), TEXT(token->project),
                             TEXT(token->name), TEXT(token->sandbox.text),
                             INTEGER(token->read_only), INTEGER(token->created_at_ms),
                             INTEGER(token->expires_at_ms)),
                      err);
}

static void read_token(struct row *row, struct arena *arena, void *into)
{
    struct api_token *token = into;

    row_text_into(row, token->id.text, sizeof(token->id.text));
    row_text_into(row, token->project, sizeof(token->project));
    token->name = row_text_copy(row, arena);
    row_id(row, &token->sandbox);
    token->read_only = row_integer(row);
    token->created_at_ms = row_integer(row);
    token->expires_at_ms = row_integer(row);
}

static void add_token(struct row *row, struct arena *arena, void *list)
{
    read_token(row, arena, LIST_ADD(arena, (struct api_token_list *)list, {0}));
}

int store_list_api_tokens(struct store *store, struct arena *arena, struct api_token_list *ret,
                          struct error *err)
{
    *ret = (struct api_token_list){0};
    return sql_gather(store, SELECT_TOKENS " ORDER BY id", NO_VALUES, add_token, arena, ret, err);
}

int store_get_api_token(struct store *store, const char *id, struct arena *arena,
                        struct api_token *ret, struct error *err)
{
    return sql_find(store, SELECT_TOKENS " WHERE id = $1", VALUES(TEXT(id)), read_token, arena, ret,
                    err);
}

int store_find_api_token(struct store *store, const char *hash, struct arena *arena,
                         struct api_token *ret, struct error *err)
{
    return sql_find(store, SELECT_TOKENS " WHERE hash = $1", VALUES(TEXT(hash)), read_token, arena,
                    ret, err);
}

int store_remove_api_token(struct store *store, const char *id, struct error *err)
{
    if (sql_change(store,
                   "DELETE FROM attach_tokens WHERE session IN (SELECT id" SESSIONS_OF_TOKEN ")",
                   VALUES(TEXT(id)), err) < 0 ||
        sql_change(store, "DELETE" SESSIONS_OF_TOKEN, VALUES(TEXT(id)), err) < 0)
        return error_pass(err);
    return sql_change(store, "DELETE FROM tokens WHERE id = $1", VALUES(TEXT(id)), err);
}
