/* The parts of a sandbox's row that its owner sets, and the times at which control acts on them. */
#include "server/store/sql.h"

#define ACCESS_GRAIN_MS 1000

static bool read_inherited(struct row *row, void *inherited)
{
    static const char *const keys[] = {"env",  "rules",   "policy",  "metadata",
                                       "idle", "volumes", "secrets", "lifetime"};

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        (void)json_object_set_new(inherited, keys[i], row_json(row));
    return false;
}

int store_get_inherited(struct store *store, const char *id, json_t **ret, struct error *err)
{
    auto_json json_t *inherited = json_object();
    int found = sql_query(store,
                          "SELECT env, rules, policy, metadata, idle, volumes, secrets, lifetime"
                          " FROM sandboxes"
                          " WHERE id = $1",
                          VALUES(TEXT(id)), read_inherited, inherited, err);

    if (found >= 0)
        *ret = take_pointer(inherited);
    return found;
}

#define SETTING(name)                                                                              \
    {name, "UPDATE sandboxes SET " name " = $2, updated_at = $3"                                   \
           " WHERE id = $1 AND deleted_at IS NULL"}

int store_change_sandbox(struct store *store, const char *id, const json_t *changes,
                         struct error *err)
{
    static const struct {
        const char *key;
        const char *statement;
    } settings[] = {SETTING("metadata"), SETTING("policy"), SETTING("rules"), SETTING("idle"),
                    SETTING("schedule")};

    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        const json_t *value = json_object_get(changes, settings[i].key);
        if (value && sql_change(store, settings[i].statement,
                                VALUES(TEXT(id), JSON(json_is_null(value) ? NULL : value),
                                       INTEGER(clock_wall_ms())),
                                err) < 0)
            return error_pass(err);
    }
    return 0;
}

int store_put_activity(struct store *store, const char *id, const int64_t at_ms[ACTIVITY_COUNT],
                       int64_t idle_due_at_ms, struct error *err)
{
    return sql_change(store,
                      "UPDATE sandboxes SET idle_due_at = NULLIF($5, 0),"
                      " accessed_at = CASE WHEN accessed_at < $2 THEN $2 ELSE accessed_at END,"
                      " command_at = CASE WHEN command_at < $3 THEN $3 ELSE command_at END,"
                      " guest_at = CASE WHEN guest_at < $4 THEN $4 ELSE guest_at END"
                      " WHERE id = $1 AND deleted_at IS NULL",
                      VALUES(TEXT(id), INTEGER(at_ms[ACTIVITY_ACCESS]),
                             INTEGER(at_ms[ACTIVITY_COMMAND]), INTEGER(at_ms[ACTIVITY_GUEST]),
                             INTEGER(idle_due_at_ms)),
                      err);
}

int store_note_access(struct store *store, const char *project, const char *id, struct error *err)
{
    int64_t now = clock_wall_ms();

    return sql_change(store,
                      "UPDATE sandboxes SET accessed_at = $3"
                      " WHERE id = $1 AND project = $2 AND accessed_at < $4",
                      VALUES(TEXT(id), TEXT(project), INTEGER(now), INTEGER(now - ACCESS_GRAIN_MS)),
                      err);
}

int store_put_snapshot_due(struct store *store, const char *id, int64_t due_at_ms,
                           struct error *err)
{
    return sql_change(store,
                      "UPDATE sandboxes SET snapshot_due_at = NULLIF($2, 0)"
                      " WHERE id = $1 AND deleted_at IS NULL",
                      VALUES(TEXT(id), INTEGER(due_at_ms)), err);
}
