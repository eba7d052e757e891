#include "server/control/resources/ports.h"

#include "protocol/reasons.h"
#include "server/control/internal.h"
#include "server/control/resources/commands.h"
#include "server/store/revocations.h"

struct port_change {
    const struct caller *caller;
    const char *sandbox;
    const struct port_setting *setting;
};

static int write_port(struct store *store, void *context, struct error *err)
{
    const struct port_change *change = context;
    auto_json json_t *ports = NULL;
    struct sandbox_status status;

    if (find_sandbox_status(store, change->caller, change->sandbox, &status, err) < 0 ||
        store_put_port(store, change->caller->project, change->sandbox, change->setting, err) < 0 ||
        store_list_ports(store, change->sandbox, -1, &ports, err) < 0)
        return error_pass(err);
    if (json_array_size(ports) > PORT_SETTING_LIMIT)
        return error_refuse(err, EDQUOT, REASON_OVER_QUOTA,
                            "a sandbox has settings for at most %d ports", PORT_SETTING_LIMIT);
    return text_equal(change->setting->access, "public")
               ? 0
               : store_note_revocation(store, change->sandbox, err);
}

int control_set_port(struct control *control, const struct caller *caller, const char *sandbox,
                     const struct port_setting *setting, json_t **ret, struct error *err)
{
    struct port_change change = {caller, sandbox, setting};
    auto_json json_t *ports = NULL;

    if (commit_durably(control, write_port, &change, err) < 0)
        return error_pass(err);
    if (!ret)
        return 0;
    if (store_list_ports(control->store, sandbox, setting->port, &ports, err) < 0)
        return error_pass(err);
    *ret = json_incref(json_array_get(ports, 0));
    return 0;
}

int control_list_ports(struct control *control, const struct caller *caller, const char *sandbox,
                       json_t **ret, struct error *err)
{
    struct sandbox_status status;

    if (find_sandbox_status(control->store, caller, sandbox, &status, err) < 0)
        return error_pass(err);
    return store_list_ports(control->store, sandbox, -1, ret, err);
}

int control_find_port(struct control *control, const char *sandbox, int port, json_t **ret,
                      struct caller *ret_owner, struct error *err)
{
    auto_json json_t *ports = NULL;
    struct sandbox_status status;

    if (find_owner(control->store, sandbox, ret_owner, err) < 0 ||
        find_sandbox_status(control->store, ret_owner, sandbox, &status, err) < 0 ||
        store_list_ports(control->store, sandbox, port, &ports, err) < 0)
        return error_pass(err);
    text_set(ret_owner->sandbox.text, sizeof(ret_owner->sandbox.text), sandbox);
    *ret = json_incref(json_array_get(ports, 0));
    return 0;
}

int control_connect_port(struct control *control, const struct caller *caller, const char *sandbox,
                         int port, struct error *err)
{
    auto_json json_t *arguments = json_pack("{s:i}", "port", port);
    auto_json json_t *ports = NULL;
    struct sandbox_status status;

    if (find_sandbox_status(control->store, caller, sandbox, &status, err) < 0 ||
        store_list_ports(control->store, sandbox, port, &ports, err) < 0)
        return error_pass(err);
    if (text_equal(json_get_text(json_array_get(ports, 0), "access", NULL), "closed"))
        return error_refuse(err, EACCES, REASON_PORT_CLOSED, "port %d was closed; open it first",
                            port);
    return control_stream(control, caller, sandbox, "port.connect", arguments, NULL, err);
}
