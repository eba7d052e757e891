#include "server/control/resources/ports.h"

#include "protocol/guest_calls/port.h"
#include "server/control/core/state.h"
#include "server/control/records/lookup.h"
#include "server/control/resources/guest_calls.h"
#include "server/store/revocations.h"

struct port_change {
    const struct caller *caller;
    const char *sandbox;
    const struct port_setting *setting;
};

static int write_port(struct store *store, void *context, struct error *err)
{
    const struct port_change *change = context;
    auto_arena struct arena arena = {0};
    struct port_list ports = {0};
    struct sandbox_status status;

    if (find_sandbox_status(store, change->caller, change->sandbox, &status, err) < 0 ||
        store_put_port(store, change->caller->project, change->sandbox, change->setting, err) < 0 ||
        store_list_ports(store, change->sandbox, &arena, &ports, err) < 0)
        return error_pass(err);
    if (ports.count > PORT_SETTING_LIMIT)
        return error_refuse(err, EDQUOT, REASON_OVER_QUOTA,
                            "a sandbox has settings for at most %d ports", PORT_SETTING_LIMIT);
    return text_equal(change->setting->access, PORT_PUBLIC)
               ? 0
               : store_note_revocation(store, change->sandbox, err);
}

int control_set_port(struct control *control, const struct caller *caller, const char *sandbox,
                     const struct port_setting *setting, struct arena *arena,
                     struct port_record *ret, struct error *err)
{
    if (commit_durably(control, write_port, &(struct port_change){caller, sandbox, setting}, err) <
            0 ||
        (ret && store_find_port(control->store, sandbox, setting->port, arena, ret, err) < 0))
        return error_pass(err);
    return 0;
}

int control_list_ports(struct control *control, const struct caller *caller, const char *sandbox,
                       struct arena *arena, struct port_list *ret, struct error *err)
{
    struct sandbox_status status;

    if (find_sandbox_status(control->store, caller, sandbox, &status, err) < 0)
        return error_pass(err);
    return store_list_ports(control->store, sandbox, arena, ret, err);
}

int control_find_port(struct control *control, const char *sandbox, int port, struct arena *arena,
                      struct port_setting *ret, struct caller *ret_owner, struct error *err)
{
    struct port_record found = {0};
    struct sandbox_status status;

    if (find_owner(control->store, sandbox, ret_owner, err) < 0 ||
        find_sandbox_status(control->store, ret_owner, sandbox, &status, err) < 0 ||
        store_find_port(control->store, sandbox, port, arena, &found, err) < 0)
        return error_pass(err);
    ret_owner->sandbox = status.id;
    *ret = found.setting;
    return 0;
}

int control_connect_port(struct control *control, const struct caller *caller, const char *sandbox,
                         int port, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct port_connect_request request = {port};
    struct port_record found = {0};
    struct sandbox_status status;

    if (find_sandbox_status(control->store, caller, sandbox, &status, err) < 0 ||
        store_find_port(control->store, sandbox, port, &arena, &found, err) < 0)
        return error_pass(err);
    if (text_equal(found.setting.access, PORT_CLOSED))
        return error_refuse(err, EACCES, REASON_PORT_CLOSED, "port %d was closed; open it first",
                            port);
    return control_stream(control, caller, sandbox, rpc_port_connect(&request, NULL, NULL), err);
}
