#include "server/control/resources/permits.h"

#include "protocol/reasons.h"
#include "server/control/internal.h"
#include "server/control/resources/access.h"
#include "server/store/ports.h"
#include "server/store/revocations.h"

static int check_session(struct control *control, const struct permit *permit, struct error *err)
{
    auto_session_record struct session_record session = {0};

    /* A session's end is only the end of attaching, and its row then goes without a revocation. */
    if (!*permit->session.text || clock_wall_ms() >= permit->session_ends_at_ms)
        return 0;

    int found = store_get_session(control->store, permit->session.text, &session, err);
    return found ? found
                 : error_refuse(err, EACCES, REASON_SESSION_ENDED, "the session was revoked");
}

static int check_port(struct control *control, const struct permit *permit, struct error *err)
{
    auto_json json_t *settings = NULL;

    if (!permit->port)
        return 0;
    if (store_list_ports(control->store, permit->sandbox.text, permit->port, &settings, err) < 0)
        return error_pass(err);

    const char *access = json_get_text(json_array_get(settings, 0), "access", NULL);
    if (text_equal(access, "closed") || (permit->is_anonymous && text_equal(access, "private")))
        return error_refuse(err, EACCES, REASON_PORT_CLOSED, "port %d is no longer open",
                            permit->port);
    return 0;
}

int control_check_permit(struct control *control, const struct permit *permit, struct error *err)
{
    struct credential credential = permit->credential;

    if (control_check_credential(control, &credential, err) < 0)
        return err->code == EACCES ? error_refuse(err, EACCES, REASON_TOKEN_ENDED, "%s", err->text)
                                   : error_pass(err);
    return check_session(control, permit, err) < 0 ? error_pass(err)
                                                   : check_port(control, permit, err);
}

int control_read_revocations(struct control *control, int64_t *position, json_t *subjects,
                             struct error *err)
{
    return store_read_revocations(control->store, position, subjects, err);
}

bool permit_is_touched(const struct permit *permit, const json_t *subjects)
{
    const char *token = permit->credential.token.text;

    return json_object_get(subjects, token) || json_object_get(subjects, permit->session.text) ||
           json_object_get(subjects, permit->project) ||
           (permit->port && json_object_get(subjects, permit->sandbox.text)) ||
           (*permit->session.text && !*token && json_object_size(subjects));
}
