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

static bool read_port(struct row *row, void *ports)
{
    json_t *port = json_object();

    row_integer_to(row, port, "port");
    row_text_to(row, port, "access");
    row_text_to(row, port, "host");
    row_integer_to(row, port, "created_at_ms");
    row_integer_to(row, port, "updated_at_ms");
    return json_array_append_new(ports, port) == 0;
}

int store_list_ports(struct store *store, const char *sandbox, int port, json_t **ret,
                     struct error *err)
{
    return sql_gather(
        store,
        "SELECT port, access, host, created_at, updated_at FROM ports WHERE sandbox = $1"
        " AND (port = $2 OR port = 0 OR $2 < 0) ORDER BY port DESC",
        VALUES(TEXT(sandbox), INTEGER(port)), read_port, ret, err);
}
