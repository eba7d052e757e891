#include "server/control/resources/permits.h"

#include "protocol/reasons.h"
#include "server/control/core/state.h"
#include "server/control/resources/access.h"
#include "server/store/ports.h"
#include "server/store/revocations.h"
#include "server/store/sessions.h"

static int check_session(struct control *control, const struct permit *permit, struct error *err)
{
    auto_session_record struct session_record session = {0};

    /* An expired session takes no new attachments, but those that it has go on. Its row then goes
     * without a revocation. */
    if (!*permit->session.text || clock_wall_ms() >= permit->session_ends_at_ms)
        return 0;

    int found = store_get_session(control->store, permit->session.text, &session, err);
    return found ? found
                 : error_refuse(err, EACCES, REASON_SESSION_ENDED, "the session was revoked");
}

static int check_port(struct control *control, const struct permit *permit, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct port_record port = {0};

    if (!permit->port)
        return 0;
    if (store_find_port(control->store, permit->sandbox.text, permit->port, &arena, &port, err) < 0)
        return error_pass(err);
    if (text_equal(port.setting.access, PORT_CLOSED) ||
        (permit->is_anonymous && text_equal(port.setting.access, PORT_PRIVATE)))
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

int control_read_revocations(struct control *control, int64_t *position, struct hash_map *subjects,
                             struct error *err)
{
    return store_read_revocations(control->store, position, subjects, err);
}

bool permit_is_touched(const struct permit *permit, const struct hash_map *subjects)
{
    const char *token = permit->credential.token.text;

    /* A session from before sessions named their token ends with any revocation in its project. */
    return hash_map_has(subjects, token) || hash_map_has(subjects, permit->session.text) ||
           hash_map_has(subjects, permit->project) ||
           (permit->port && hash_map_has(subjects, permit->sandbox.text)) ||
           (*permit->session.text && !*token && subjects->count);
}
