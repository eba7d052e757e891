#include "server/store/volumes.h"

#include "server/store/sql.h"

#define SELECT_VOLUME                                                                              \
    "SELECT id, project, name, state, size_mib, created_at, updated_at, NULLIF(node, '') FROM "    \
    "volumes v"

int store_add_volume(struct store *store, const struct volume_record *volume, struct error *err)
{
    return sql_change(
        store,
        "INSERT INTO volumes (id, project, short_id, name, state, size_mib,"
        " created_at, updated_at, node) VALUES ($1, $2, $3, $4, 'provisioning', $5, $6, $6, $7)",
        VALUES(TEXT(volume->id.text), TEXT(volume->project), TEXT(uuid_short(volume->id.text)),
               TEXT(volume->name), INTEGER(volume->size_mib), INTEGER(volume->created_at_ms),
               TEXT(volume->node.text)),
        err);
}

static bool read_volume(struct row *row, void *context)
{
    struct volume_record *volume = context;

    row_id(row, &volume->id);
    row_text_into(row, volume->project, sizeof(volume->project));
    volume->name = row_text_copy(row, &volume->arena);
    row_expect(row, volume_state_parse(row_text(row), &volume->state));
    volume->size_mib = row_integer(row);
    volume->created_at_ms = row_integer(row);
    volume->updated_at_ms = row_integer(row);
    row_id(row, &volume->node);
    return false;
}

static void add_holder(struct row *row, struct arena *arena, void *list)
{
    struct volume_holder *holder = LIST_ADD(arena, (struct volume_holder_list *)list, {0});

    row_id(row, &holder->sandbox);
    holder->mount = row_text_copy(row, arena);
    holder->read_only = row_integer(row);
}

static int add_holders(struct store *store, struct volume_record *volume, struct error *err)
{
    volume->holders = (struct volume_holder_list){0};
    int count = sql_gather(
        store, "SELECT sandbox, mount, read_only FROM mounts WHERE volume = $1 ORDER BY sandbox",
        VALUES(TEXT(volume->id.text)), add_holder, &volume->arena, &volume->holders, err);

    if (count > 0)
        volume->state = VOLUME_ATTACHED;
    return count;
}

int store_get_volume(struct store *store, const char *project, const char *id,
                     struct volume_record *ret, struct error *err)
{
    int found = sql_query(store, SELECT_VOLUME " WHERE id = $1 AND project = $2",
                          VALUES(TEXT(id), TEXT(project)), read_volume, ret, err);

    return found > 0 && add_holders(store, ret, err) < 0 ? error_pass(err) : found;
}

static bool add_to_page(struct row *row, void *context)
{
    struct volume_page *page = context;

    page->items = alloc_resize(page->items, page->count + 1, sizeof(*page->items));
    page->items[page->count] = (struct volume_record){0};
    read_volume(row, &page->items[page->count++]);
    return true;
}

int store_list_volumes(struct store *store, const struct list_filter *filter,
                       struct volume_page *ret, struct error *err)
{
    if (sql_query(store, SELECT_VOLUME " WHERE" MATCHES_FILTER("v") " ORDER BY id DESC LIMIT $3",
                  FILTER_VALUES(filter), add_to_page, ret, err) < 0)
        return error_pass(err);
    ret->more = ret->count > filter->limit;
    if (ret->more)
        volume_record_free(&ret->items[--ret->count]);
    for (size_t i = 0; i < ret->count; i++) {
        if (add_holders(store, &ret->items[i], err) < 0)
            return error_pass(err);
    }
    return 0;
}

int store_put_volume_state(struct store *store, const char *id, enum volume_state state,
                           struct error *err)
{
    return sql_change(store, "UPDATE volumes SET state = $2, updated_at = $3 WHERE id = $1",
                      VALUES(TEXT(id), TEXT(volume_state_name(state)), INTEGER(clock_wall_ms())),
                      err);
}

int store_remove_volume(struct store *store, const char *id, struct error *err)
{
    return sql_change(store, "DELETE FROM volumes WHERE id = $1", VALUES(TEXT(id)), err);
}

int store_add_mount(struct store *store, const struct sandbox_record *sandbox,
                    const struct volume_mount *mount, struct error *err)
{
    return sql_change(store,
                      "INSERT INTO mounts (volume, sandbox, project, mount, read_only)"
                      " VALUES ($1, $2, $3, $4, $5)",
                      VALUES(TEXT(mount->volume.text), TEXT(sandbox->id.text),
                             TEXT(sandbox->project), TEXT(mount->mount), INTEGER(mount->read_only)),
                      err);
}

int store_has_mounts(struct store *store, const char *sandbox, struct error *err)
{
    return sql_query(store, "SELECT 1 FROM sandboxes WHERE id = $1 AND volumes IS NOT NULL",
                     VALUES(TEXT(sandbox)), NULL, NULL, err);
}
