#include "server/store/secrets.h"

#include "server/store/sql.h"

#define KEY_VALUES(key) TEXT((key)->project), TEXT((key)->sandbox), TEXT((key)->name)
#define SELECT_SECRETS                                                                             \
    "SELECT name, sealed, description FROM secrets WHERE project = $1 AND sandbox = $2"

int store_put_secret(struct store *store, const struct secret_key *key, const char *sealed,
                     const json_t *description, struct error *err)
{
    return sql_change(store,
                      "INSERT INTO secrets (project, sandbox, name, sealed, description)"
                      " VALUES ($1, $2, $3, $4, $5) ON CONFLICT (sandbox, project, name)"
                      " DO UPDATE SET sealed = $4, description = $5",
                      VALUES(KEY_VALUES(key), TEXT(sealed), JSON(description)), err);
}

int store_remove_secret(struct store *store, const struct secret_key *key, struct error *err)
{
    return sql_change(store,
                      "DELETE FROM secrets WHERE project = $1 AND sandbox = $2 AND name = $3",
                      VALUES(KEY_VALUES(key)), err);
}

static bool add_secret(struct row *row, void *secrets)
{
    json_t *secret = json_object();

    row_text_to(row, secret, "name");
    row_text_to(row, secret, "sealed");
    (void)json_object_set_new(secret, "description", row_json(row));
    json_object_set_new(secrets, json_get_text(secret, "name", ""), secret);
    return true;
}

int store_read_secrets(struct store *store, const struct secret_key *key, json_t *into,
                       struct error *err)
{
    return sql_query(store,
                     key->name ? SELECT_SECRETS " AND name = $3" : SELECT_SECRETS " ORDER BY name",
                     VALUES(KEY_VALUES(key)), add_secret, into, err);
}

/* The pattern has quotes, so that it matches a whole string of the JSON. */
int store_list_mentioning(struct store *store, const char *project, const char *word, json_t **ret,
                          struct error *err)
{
    auto_free char *pattern = text_format("%%\"%s\"%%", word);

    return sql_list(
        store,
        "SELECT id FROM sandboxes WHERE project = $1 AND deleted_at IS NULL"
        " AND (secrets LIKE $2 OR rules LIKE $2 OR EXISTS (SELECT 1 FROM operations"
        "  WHERE sandbox = sandboxes.id AND completed_at IS NULL AND arguments LIKE $2))",
        VALUES(TEXT(project), TEXT(pattern)), ret, err);
}

int store_add_reference(struct store *store, const char *project, const char *id,
                        const char *request, const char *secret, struct error *err)
{
    return sql_change(store,
                      "INSERT INTO credential_references (project, id, request, secret)"
                      " VALUES ($1, $2, $3, $4)",
                      VALUES(TEXT(project), TEXT(id), TEXT(request), TEXT(secret)), err);
}

static bool read_reference(struct row *row, void *context)
{
    json_t *reference = *(json_t **)context = json_object();

    row_text_to(row, reference, "id");
    row_text_to(row, reference, "secret");
    return false;
}

int store_find_reference(struct store *store, const char *project, const char *id,
                         const char *request, json_t **ret, struct error *err)
{
    return sql_query(store,
                     "SELECT id, secret FROM credential_references"
                     " WHERE project = $1 AND (id = $2 OR request = $3)",
                     VALUES(TEXT(project), TEXT(id), TEXT(request)), read_reference, (void *)ret,
                     err);
}

int store_remove_reference(struct store *store, const char *project, const char *id,
                           struct error *err)
{
    return sql_change(store, "DELETE FROM credential_references WHERE project = $1 AND id = $2",
                      VALUES(TEXT(project), TEXT(id)), err);
}
