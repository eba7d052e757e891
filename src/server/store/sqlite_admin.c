#include "lib/base/file.h"
#include "server/store/sqlite.h"

static void close_connection(sqlite3 **connection)
{
    (void)sqlite3_close(*connection);
}

#define auto_connection __attribute__((cleanup(close_connection)))

int sqlite_stage(struct store *base, const char *name, struct error *err)
{
    struct sqlite *store = sqlite_of(base);
    auto_free char *statement = text_format(
        "PRAGMA temp_store = MEMORY; VACUUM INTO '/proc/self/fd/%d/%s'", store->dir, name);
    auto_connection sqlite3 *connection = NULL;

    if (file_replace(store->dir, name, bytes_of_text(""), 0600, SURVIVES_CRASH, err) < 0 ||
        open_connection(store->dir, &connection, err) < 0)
        return error_pass(err);
    return sqlite3_exec(connection, statement, NULL, NULL, NULL) ? sqlite_error(connection, err)
                                                                 : 0;
}

struct faults {
    struct arena *arena;
    struct text_list *list;
};

static int add_fault(void *context, int count, char **values, char **names)
{
    const struct faults *faults = context;

    if (values[0] && !text_equal(values[0], "ok"))
        text_list_add(faults->arena, faults->list, values[0]);
    return 0;
}

int sqlite_verify(struct store *base, struct arena *arena, struct text_list *ret, struct error *err)
{
    struct sqlite *store = sqlite_of(base);
    static const char checks[] = "PRAGMA temp_store = MEMORY; PRAGMA integrity_check;"
                                 "SELECT DISTINCT \"table\" || ' names a row that ' || parent || ' "
                                 "lacks' FROM pragma_foreign_key_check";
    auto_connection sqlite3 *connection = NULL;

    if (open_connection(store->dir, &connection, err) < 0)
        return error_pass(err);
    *ret = (struct text_list){0};
    if (sqlite3_exec(connection, checks, add_fault, &(struct faults){arena, ret}, NULL))
        text_list_add(arena, ret, sqlite3_errmsg(connection));
    return 0;
}
