#include "store/ports.h"

#include "store/sql.h"

int store_put_port(struct store *store, const char *project, const char *sandbox, int port,
                   const char *access, struct error *err)
{
    return sql_change(store,
                      "INSERT INTO ports (sandbox, port, project, access, created_at, updated_at)"
                      " VALUES ($1, $2, $3, $4, $5, $5) ON CONFLICT (sandbox, port)"
                      " DO UPDATE SET access = $4, updated_at = $5",
                      VALUES(TEXT(sandbox), INTEGER(port), TEXT(project), TEXT(access),
                             INTEGER(clock_wall_ms())),
                      err);
}

static bool read_port(struct row *row, void *ports)
{
    json_t *port = json_object();

    json_object_set_new(port, "port", json_integer(row_integer(row)));
    row_text_to(row, port, "access");
    json_object_set_new(port, "created_at_ms", json_integer(row_integer(row)));
    json_object_set_new(port, "updated_at_ms", json_integer(row_integer(row)));
    return json_array_append_new(ports, port) == 0;
}

int store_list_ports(struct store *store, const char *sandbox, int port, json_t **ret,
                     struct error *err)
{
    auto_json json_t *ports = json_array();

    if (sql_query(store,
                  "SELECT port, access, created_at, updated_at FROM ports WHERE sandbox = $1"
                  " AND (port = $2 OR port = 0 OR $2 < 0) ORDER BY port DESC",
                  VALUES(TEXT(sandbox), INTEGER(port)), read_port, ports, err) < 0)
        return error_pass(err);
    *ret = take_pointer(ports);
    return 0;
}
