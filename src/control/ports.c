#include "control/ports.h"

#include "control/commands.h"
#include "control/internal.h"

struct port_change {
    const struct caller *caller;
    const char *sandbox;
    int port;
    const char *access;
};

static int write_port(struct store *store, void *context, struct error *err)
{
    const struct port_change *change = context;
    auto_json json_t *ports = NULL;
    struct standing standing;

    if (find_standing(store, change->caller, change->sandbox, &standing, err) < 0 ||
        store_put_port(store, change->caller->project, change->sandbox, change->port,
                       change->access, err) < 0 ||
        store_list_ports(store, change->sandbox, -1, &ports, err) < 0)
        return error_pass(err);
    if (json_array_size(ports) > PORT_SETTING_LIMIT)
        return error_refuse(err, EDQUOT, "over_quota", "a sandbox has settings for at most %d ports",
                            PORT_SETTING_LIMIT);
    return 0;
}

int control_set_port(struct control *control, const struct caller *caller, const char *sandbox,
                     int port, const char *access, json_t **ret, struct error *err)
{
    struct port_change change = {caller, sandbox, port, access};
    auto_json json_t *ports = NULL;

    if (store_transact(control->store, TRANSACTION_DURABLE, write_port, &change, err) < 0)
        return error_pass(err);
    store_sync(control->store);
    if (!ret)
        return 0;
    if (store_list_ports(control->store, sandbox, port, &ports, err) < 0)
        return error_pass(err);
    *ret = json_incref(json_array_get(ports, 0));
    return 0;
}

int control_list_ports(struct control *control, const struct caller *caller, const char *sandbox,
                       json_t **ret, struct error *err)
{
    struct standing standing;

    if (find_standing(control->store, caller, sandbox, &standing, err) < 0)
        return error_pass(err);
    return store_list_ports(control->store, sandbox, -1, ret, err);
}

/* 1 if the port's setting is this one. */
static int has_access(struct store *store, const char *sandbox, int port, const char *access,
                      struct error *err)
{
    auto_json json_t *ports = NULL;

    if (store_list_ports(store, sandbox, port, &ports, err) < 0)
        return error_pass(err);
    return text_equal(json_get_text(json_array_get(ports, 0), "access", "private"), access);
}

bool control_port_is_public(struct control *control, const char *sandbox, int port,
                            struct caller *ret)
{
    struct error ignored;

    return has_access(control->store, sandbox, port, "public", &ignored) > 0 &&
           find_owner(control->store, sandbox, ret, &ignored) >= 0;
}

int control_connect_port(struct control *control, const struct caller *caller, const char *sandbox,
                         int port, struct error *err)
{
    auto_json json_t *arguments = json_pack("{s:i}", "port", port);
    struct standing standing;
    int closed = find_standing(control->store, caller, sandbox, &standing, err);

    if (closed < 0 || (closed = has_access(control->store, sandbox, port, "closed", err)) < 0)
        return error_pass(err);
    if (closed)
        return error_refuse(err, EACCES, "port_closed", "port %d was closed; open it first", port);
    return control_stream(control, caller, sandbox, "port.connect", arguments, NULL, err);
}
