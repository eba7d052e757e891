#include "server/store/secrets.h"

#include "server/store/sql.h"

#define KEY_VALUES(key) TEXT((key)->project), TEXT((key)->sandbox), TEXT((key)->name)
#define SELECT_SECRETS                                                                             \
    "SELECT name, sealed, description FROM secrets WHERE project = $1 AND sandbox = $2"

int store_put_secret(struct store *store, const struct secret_key *key, const char *sealed,
                     const struct secret_description *description, struct error *err)
{
    return sql_change(
        store,
        "INSERT INTO secrets (project, sandbox, name, sealed, description)"
        " VALUES ($1, $2, $3, $4, $5) ON CONFLICT (sandbox, project, name)"
        " DO UPDATE SET sealed = $4, description = $5",
        VALUES(KEY_VALUES(key), TEXT(sealed), JSON(secret_description_message(description))), err);
}

int store_remove_secret(struct store *store, const struct secret_key *key, struct error *err)
{
    return sql_change(store,
                      "DELETE FROM secrets WHERE project = $1 AND sandbox = $2 AND name = $3",
                      VALUES(KEY_VALUES(key)), err);
}

static void read_secret(struct row *row, struct arena *arena, void *into)
{
    struct stored_secret *secret = into;

    secret->name = row_text_copy(row, arena);
    secret->sealed = row_text_copy(row, arena);
    row_expect(row, row_message(row, arena, secret_description_target(&secret->description)));
}

static void add_secret(struct row *row, struct arena *arena, void *list)
{
    read_secret(row, arena, LIST_ADD(arena, (struct stored_secret_list *)list, {0}));
}

int store_get_secret(struct store *store, const struct secret_key *key, struct arena *arena,
                     struct stored_secret *ret, struct error *err)
{
    return sql_find(store, SELECT_SECRETS " AND name = $3", VALUES(KEY_VALUES(key)), read_secret,
                    arena, ret, err);
}

int store_list_secrets(struct store *store, const char *project, const char *sandbox,
                       struct arena *arena, struct stored_secret_list *ret, struct error *err)
{
    *ret = (struct stored_secret_list){0};
    return sql_gather(store, SELECT_SECRETS " ORDER BY name", VALUES(TEXT(project), TEXT(sandbox)),
                      add_secret, arena, ret, err);
}

/* The pattern has quotes, so that it matches a whole string of the JSON. */
int store_list_mentioning(struct store *store, const char *project, const char *word,
                          struct arena *arena, struct uuid_list *ret, struct error *err)
{
    auto_free char *pattern = text_format("%%\"%s\"%%", word);

    return sql_list_ids(
        store,
        "SELECT id FROM sandboxes WHERE project = $1 AND deleted_at IS NULL"
        " AND (secrets LIKE $2 OR rules LIKE $2 OR EXISTS (SELECT 1 FROM operations"
        "  WHERE sandbox = sandboxes.id AND completed_at IS NULL AND arguments LIKE $2))",
        VALUES(TEXT(project), TEXT(pattern)), arena, ret, err);
}

int store_add_reference(struct store *store, const char *project, const char *id,
                        const char *request, const char *secret, struct error *err)
{
    return sql_change(store,
                      "INSERT INTO credential_references (project, id, request, secret)"
                      " VALUES ($1, $2, $3, $4)",
                      VALUES(TEXT(project), TEXT(id), TEXT(request), TEXT(secret)), err);
}

static void read_reference(struct row *row, struct arena *arena, void *into)
{
    struct credential_reference *reference = into;

    row_text_into(row, reference->id.text, sizeof(reference->id.text));
    reference->secret = row_text_copy(row, arena);
}

int store_find_reference(struct store *store, const char *project, const char *id,
                         const char *request, struct arena *arena, struct credential_reference *ret,
                         struct error *err)
{
    return sql_find(store,
                    "SELECT id, secret FROM credential_references"
                    " WHERE project = $1 AND (id = $2 OR request = $3)",
                    VALUES(TEXT(project), TEXT(id), TEXT(request)), read_reference, arena, ret,
                    err);
}

int store_remove_reference(struct store *store, const char *project, const char *id,
                           struct error *err)
{
    return sql_change(store, "DELETE FROM credential_references WHERE project = $1 AND id = $2",
                      VALUES(TEXT(project), TEXT(id)), err);
}
