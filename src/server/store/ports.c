#include "server/store/ports.h"

#include "server/store/sql.h"

int store_put_port(struct store *store, const char *project, const char *sandbox,
                   const struct port_setting *setting, struct error *err)
{
    return sql_change(
        store,
        "INSERT INTO ports (sandbox, port, project, access, host, created_at, updated_at)"
        " VALUES ($1, $2, $3, $4, $5, $6, $6) ON CONFLICT (sandbox, port)"
        " DO UPDATE SET access = $4, host = $5, updated_at = $6",
        VALUES(TEXT(sandbox), INTEGER(setting->port), TEXT(project), TEXT(setting->access),
               TEXT(setting->host), INTEGER(clock_wall_ms())),
        err);
}

static void read_port(struct row *row, struct arena *arena, void *into)
{
    struct port_record *port = into;

    port->setting.port = (int)row_integer(row);
    port->setting.access = row_text_copy(row, arena);
    port->setting.host = row_text_copy(row, arena);
    port->created_at_ms = row_integer(row);
    port->updated_at_ms = row_integer(row);
}

static void add_port(struct row *row, struct arena *arena, void *list)
{
    read_port(row, arena, LIST_ADD(arena, (struct port_list *)list, {0}));
}

#define SELECT_PORTS                                                                               \
    "SELECT port, access, host, created_at, updated_at FROM ports WHERE sandbox = $1"

int store_list_ports(struct store *store, const char *sandbox, struct arena *arena,
                     struct port_list *ret, struct error *err)
{
    *ret = (struct port_list){0};
    return sql_gather(store, SELECT_PORTS " ORDER BY port DESC", VALUES(TEXT(sandbox)), add_port,
                      arena, ret, err);
}

int store_find_port(struct store *store, const char *sandbox, int port, struct arena *arena,
                    struct port_record *ret, struct error *err)
{
    *ret = (struct port_record){0};
    return sql_find(store, SELECT_PORTS " AND (port = $2 OR port = 0) ORDER BY port DESC",
                    VALUES(TEXT(sandbox), INTEGER(port)), read_port, arena, ret, err);
}
