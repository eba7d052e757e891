#include "server/store/settings.h"

#include "server/store/settings_columns.h"

#define ACCESS_GRAIN_MS 1000

static void read_inherited(struct row *row, struct arena *arena, void *into)
{
    struct inherited_settings *inherited = into;

    (void)row_message(row, arena, text_map_target(&inherited->env));
    (void)row_message(row, arena, rule_list_target(&inherited->rules));
    row_settings(row, arena, &inherited->settings);
}

int store_get_inherited(struct store *store, const char *id, struct arena *arena,
                        struct inherited_settings *ret, struct error *err)
{
    static struct settings_statement select = {
        "SELECT env, rules, @names FROM sandboxes WHERE id = $1"};

    *ret = (struct inherited_settings){0};
    return sql_find(store, settings_statement_text(&select), VALUES(TEXT(id)), read_inherited,
                    arena, ret, err);
}

#define UPDATE_SANDBOX(columns)                                                                    \
    "UPDATE sandboxes SET updated_at = $2, " columns " WHERE id = $1 AND deleted_at IS NULL"

static int update_settings(struct store *store, const char *id,
                           const struct sandbox_settings *settings, struct error *err)
{
    static struct settings_statement update = {UPDATE_SANDBOX("@updates"), .first_value = 3};
    auto_arena struct arena arena = {0};
    struct sql_values values =
        settings_values(VALUES(TEXT(id), INTEGER(clock_wall_ms())), settings, &arena);

    for (size_t i = update.first_value - 1; i < values.count; i++) {
        if (values.items[i].text)
            return sql_change(store, settings_statement_text(&update), values, err);
    }
    return 0;
}

int store_change_sandbox(struct store *store, const char *id, const struct sandbox_changes *changes,
                         struct error *err)
{
    const struct snapshot_schedule *schedule =
        changes->schedule.interval_ms ? &changes->schedule : NULL;
    struct sandbox_settings others = changes->settings;
    int64_t now = clock_wall_ms();

    /* A policy changes only together with its rules. */
    others.policy = (struct opaque){0};
    if (update_settings(store, id, &others, err) < 0)
        return error_pass(err);
    if (changes->sets_policy &&
        sql_change(store, UPDATE_SANDBOX("policy = $3, rules = $4"),
                   VALUES(TEXT(id), INTEGER(now), TEXT(changes->settings.policy.json),
                          JSON(rule_list_message(&changes->rules))),
                   err) < 0)
        return error_pass(err);
    if (changes->sets_schedule &&
        sql_change(store, UPDATE_SANDBOX("schedule = $3"),
                   VALUES(TEXT(id), INTEGER(now), JSON(snapshot_schedule_message(schedule))),
                   err) < 0)
        return error_pass(err);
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
