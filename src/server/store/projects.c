#include "server/store/projects.h"

#include "server/store/sql.h"

#define SELECT_TOKENS                                                                              \
    "SELECT id, project, name, sandbox, read_only, created_at, expires_at FROM tokens"

#define SESSIONS_OF_TOKEN                                                                          \
    " FROM sessions WHERE token IN ($1, '') AND project IN (SELECT project FROM tokens WHERE id "  \
    "= $1)"

int store_put_project(struct store *store, const char *name, const json_t *quotas,
                      struct error *err)
{
    return sql_change(store,
                      "INSERT INTO projects (name, quotas, created_at) VALUES ($1, $2, $3)"
                      " ON CONFLICT (name) DO UPDATE SET quotas = $2",
                      VALUES(TEXT(name), JSON(quotas), INTEGER(clock_wall_ms())), err);
}

static bool read_project(struct row *row, void *projects)
{
    json_t *project = json_object();

    row_text_to(row, project, "name");
    json_object_set_new(project, "quotas", row_json(row));
    row_integer_to(row, project, "created_at_ms");
    return json_array_append_new(projects, project) == 0;
}

int store_list_projects(struct store *store, const char *name, json_t **ret, struct error *err)
{
    return sql_gather(store,
                      name ? "SELECT name, quotas, created_at FROM projects WHERE name = $1"
                           : "SELECT name, quotas, created_at FROM projects ORDER BY name",
                      VALUES(TEXT(name)), read_project, ret, err);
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

static bool read_measures(struct row *row, void *measures)
{
    row_integer_to(row, measures, "sandboxes");
    row_integer_to(row, measures, "memory_mib");
    row_integer_to(row, measures, "snapshots");
    row_integer_to(row, measures, "volume_mib");
    row_integer_to(row, measures, "disk_mib");
    return false;
}

int store_measure_project(struct store *store, const char *name, json_t **ret, struct error *err)
{
    auto_json json_t *measures = json_object();

    if (sql_query(store,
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
                  VALUES(TEXT(name)), read_measures, measures, err) < 0)
        return error_pass(err);
    *ret = take_pointer(measures);
    return 0;
}

int store_put_template_usage(struct store *store, const char *name, int64_t mib, struct error *err)
{
    return sql_change(
        store, "UPDATE projects SET template_mib = $2 WHERE name = $1 AND template_mib <> $2",
        VALUES(TEXT(name), INTEGER(mib)), err);
}

int store_add_api_token(struct store *store, const char *hash, const json_t *token,
                        struct error *err)
{
    return sql_change(store,
                      "INSERT INTO tokens (hash, id, project, name, sandbox, read_only, created_at,"
                      " expires_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
                      VALUES(TEXT(hash), TEXT(json_get_text(token, "id", NULL)),
                             TEXT(json_get_text(token, "project", NULL)),
                             TEXT(json_get_text(token, "name", NULL)),
                             TEXT(json_get_text(token, "sandbox", NULL)),
                             INTEGER(json_get_flag(token, "read_only", false)),
                             INTEGER(json_get_integer(token, "created_at_ms", 0)),
                             INTEGER(json_get_integer(token, "expires_at_ms", 0))),
                      err);
}

static bool read_token(struct row *row, void *tokens)
{
    json_t *token = json_object();

    row_text_to(row, token, "id");
    row_text_to(row, token, "project");
    row_text_to(row, token, "name");
    row_text_to(row, token, "sandbox");
    json_object_set_new(token, "read_only", json_boolean(row_integer(row)));
    row_integer_to(row, token, "created_at_ms");
    row_integer_to(row, token, "expires_at_ms");
    return json_array_append_new(tokens, token) == 0;
}

int store_list_api_tokens(struct store *store, const char *hash, json_t **ret, struct error *err)
{
    return sql_gather(store, hash ? SELECT_TOKENS " WHERE hash = $1" : SELECT_TOKENS " ORDER BY id",
                      VALUES(TEXT(hash)), read_token, ret, err);
}

int store_get_api_token(struct store *store, const char *id, json_t **ret, struct error *err)
{
    return sql_gather(store, SELECT_TOKENS " WHERE id = $1", VALUES(TEXT(id)), read_token, ret,
                      err);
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
