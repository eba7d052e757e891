/* Of all that is written here, only a revocation is flushed to disk, since a power cut ends every
 * process anyway. */
#include "server/control/resources/commands.h"

#include <stdio.h>

#include "lib/base/log.h"
#include "server/control/core/receipts.h"
#include "server/control/nodes/node_client.h"
#include "server/control/operations/idle_actions.h"
#include "server/control/records/lookup.h"
#include "server/control/records/readiness.h"
#include "server/control/resources/access.h"
#include "server/store/revocations.h"
#include "server/store/sessions.h"
#include "server/store/settings.h"

#define TOKEN_LIFETIME_MS ((int64_t)5 * 60 * 1000)
#define SESSION_LIFETIME_MS ((int64_t)24 * 3600 * 1000)

/* A session that is about to be given to a client, with a new token. */
struct grant {
    const struct control *control;
    const struct caller *caller;
    const struct command_request *command;
    struct receipt receipt;
    const struct port_request *port;
    struct session_record session;
    struct attach_token token;
};

static void grant_free(struct grant *grant)
{
    session_record_free(&grant->session);
}

#define auto_grant __attribute__((cleanup(grant_free)))

/* Nothing lasts longer than the API token that asked for it. */
static int64_t end_of_life(const struct caller *caller, int64_t wanted_ms)
{
    int64_t latest = caller->credential.expires_at_ms;

    return latest && latest < wanted_ms ? latest : wanted_ms;
}

/* The operator's token has no row whose removal would end its sessions. So the attach tokens that
 * it fetches are stored with a mark, which changes when the operator's token changes. */
static struct uuid operators_mark(const struct control *control)
{
    char code[DERIVED_TOKEN_SIZE];
    struct uuid mark;

    control_derive_token(control, &(struct credential){{OPERATOR_TOKEN_ID}}, "mark", "", code);
    (void)snprintf(mark.text, sizeof(mark.text), OPERATOR_TOKEN_ID " %.16s", code);
    return mark;
}

static int add_token(struct store *store, struct grant *grant, struct error *err)
{
    uint8_t secret[ATTACH_TOKEN_SIZE / 2];
    char hash[HASH_SIZE];

    random_fill(secret, sizeof(secret));
    bytes_to_hex(bytes_of(secret, sizeof(secret)), grant->token.text);
    grant->token.expires_at_ms =
        end_of_life(grant->caller, grant->session.port ? grant->session.expires_at_ms
                                                       : clock_wall_ms() + TOKEN_LIFETIME_MS);
    digest_of(bytes_of_text(grant->token.text), hash);

    struct attach_record attach = {grant->session.id, grant->caller->credential.token,
                                   grant->token.expires_at_ms};
    if (text_equal(attach.token.text, OPERATOR_TOKEN_ID))
        attach.token = operators_mark(grant->control);
    return store_add_token(store, grant->session.project, hash, &attach, err);
}

static struct session_record new_session(const struct caller *caller, const char *sandbox)
{
    struct session_record session = {
        .id = uuid_new(), .created_at_ms = clock_wall_ms(), .token = caller->credential.token};

    session.expires_at_ms = end_of_life(caller, session.created_at_ms + SESSION_LIFETIME_MS);
    text_set(session.sandbox.text, sizeof(session.sandbox.text), sandbox);
    text_set(session.project, sizeof(session.project), caller->project);
    return session;
}

static int write_session(struct store *store, void *context, struct error *err)
{
    struct grant *grant = context;

    if (store_add_session(store, &grant->session, err) < 0)
        return error_pass(err);
    return add_token(store, grant, err);
}

static int write_repeat(struct store *store, struct grant *grant, const char *id, struct error *err)
{
    struct sandbox_status status;
    int found = store_get_session(store, id, &grant->session, err);

    if (found > 0)
        found = store_get_sandbox_status(store, grant->session.sandbox.text, &status, err);
    if (found < 0)
        return found;
    if (!found || status.state == SANDBOX_DELETED)
        return error_refuse(err, ESTALE, REASON_SESSION_ENDED,
                            "the command that this idempotency key made is over; use a new key");
    return add_token(store, grant, err);
}

static int write_command(struct store *store, void *context, struct error *err)
{
    struct grant *grant = context;
    const struct command_request *command = grant->command;
    struct session_record *session = &grant->session;
    struct uuid first;
    int repeat = receipt_recall(store, &grant->receipt, &first, err);

    if (repeat != 0)
        return repeat < 0 ? repeat : write_repeat(store, grant, first.text, err);
    if (readiness_check(store, grant->caller, command->sandbox, err) < 0 ||
        store_note_access(store, grant->caller->project, command->sandbox, err) < 0)
        return error_pass(err);

    session_record_free(session);
    *session = new_session(grant->caller, command->sandbox);
    session->process = session->id;
    session->pty = command->start.pty;
    session->has_stdin = session->pty || command->start.has_stdin;

    struct process_spec *start = ARENA_NEW(&session->arena, struct process_spec);
    *start = process_spec_clone(&command->start, &session->arena);
    session->start = start;
    if (write_session(store, grant, err) < 0)
        return error_pass(err);
    return receipt_keep(store, &grant->receipt, &session->id, err);
}

static void note_started(struct control *control, struct session_record *session)
{
    struct error err;

    /* A failure is harmless, since the keeper starts each process id only once. */
    if (store_mark_started(control->store, session->id.text, &err) < 0)
        log_warning("record the start of process %s: %s", session->process.text, err.text);
    session->started = true;
    session->start = NULL;
}

static int erase_command(struct store *store, void *context, struct error *err)
{
    const struct grant *grant = context;

    if (store_remove_session(store, grant->session.id.text, err) < 0)
        return error_pass(err);
    return store_remove_receipt(store, &grant->receipt, err);
}

static int start_detached(struct control *control, struct grant *grant, struct error *err)
{
    struct session_record *session = &grant->session;
    struct process_start_request request = {session->process.text, *session->start};
    struct error ignored;

    if (control_call(control, grant->caller, session->sandbox.text,
                     rpc_process_start(&request, NULL, NULL), err) == 0) {
        note_started(control, session);
        return 0;
    }
    /* After any other error the command may have started, and a repeat must find the same process
     * id. So the session stays. */
    if (err->code == ENOENT || err->code == EACCES || err->code == EINVAL)
        (void)store_transact(control->store, 0, erase_command, grant, &ignored);
    return error_pass(err);
}

static void hand_over(struct grant *grant, struct session_record *ret,
                      struct attach_token *ret_token)
{
    *ret = grant->session;
    *ret_token = grant->token;
    grant->session = (struct session_record){0};
}

int control_create_command(struct control *control, const struct caller *caller,
                           const struct command_request *request,
                           const struct idempotency *idempotency, struct session_record *ret,
                           struct attach_token *ret_token, struct error *err)
{
    auto_grant struct grant grant = {control, caller, request, receipt_for(caller, idempotency)};

    node_client_await(control);
    if (refuse_during_shutdown(control, err) < 0)
        return error_pass(err);
    int result = store_transact(control->store, 0, write_command, &grant, err);
    if (result < 0 && error_is(err, REASON_SANDBOX_NOT_RUNNING) &&
        idle_wake(control, caller, request->sandbox, true))
        result = store_transact(control->store, 0, write_command, &grant, err);
    if (result < 0)
        return result;
    if (request->detach && !grant.session.started && start_detached(control, &grant, err) < 0)
        return error_pass(err);
    hand_over(&grant, ret, ret_token);
    return 0;
}

int control_create_session(struct control *control, const struct caller *caller,
                           const char *sandbox, const char *process, struct session_record *ret,
                           struct attach_token *ret_token, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct process_info found = {0};
    auto_grant struct grant grant = {control, caller, .session = new_session(caller, sandbox)};

    if (control_call(control, caller, sandbox,
                     rpc_process_get(&(struct process_ref){process}, &arena, &found), err) < 0)
        return error_pass(err);
    text_set(grant.session.process.text, sizeof(grant.session.process.text), process);
    grant.session.pty = found.pty;
    grant.session.has_stdin = grant.session.started = true;
    if (store_transact(control->store, 0, write_session, &grant, err) < 0)
        return error_pass(err);
    hand_over(&grant, ret, ret_token);
    return 0;
}

static int write_port_session(struct store *store, void *context, struct error *err)
{
    struct grant *grant = context;
    struct session_record *session = &grant->session;
    struct sandbox_status status;
    struct uuid first;
    int repeat = receipt_recall(store, &grant->receipt, &first, err);

    if (repeat != 0)
        return repeat < 0 ? repeat : write_repeat(store, grant, first.text, err);
    *session = new_session(grant->caller, grant->port->sandbox);
    session->process = session->id;
    session->port = grant->port->port;
    if (grant->port->lifetime_ms)
        session->expires_at_ms =
            end_of_life(grant->caller, session->created_at_ms + grant->port->lifetime_ms);
    text_set(session->protocol, sizeof(session->protocol), grant->port->protocol);
    if (find_sandbox_status(store, grant->caller, session->sandbox.text, &status, err) < 0 ||
        write_session(store, grant, err) < 0)
        return error_pass(err);
    return receipt_keep(store, &grant->receipt, &session->id, err);
}

int control_create_port_session(struct control *control, const struct caller *caller,
                                const struct port_request *request,
                                const struct idempotency *idempotency, struct session_record *ret,
                                struct attach_token *ret_token, struct error *err)
{
    auto_grant struct grant grant = {control, caller, NULL, receipt_for(caller, idempotency),
                                     request};

    if (store_transact(control->store, 0, write_port_session, &grant, err) < 0)
        return error_pass(err);
    hand_over(&grant, ret, ret_token);
    return 0;
}

int control_list_sessions(struct control *control, const struct caller *caller, const char *sandbox,
                          const struct list_query *query, bool of_ports, struct arena *arena,
                          struct uuid_list *ret, struct error *err)
{
    struct sandbox_status status;

    if (find_sandbox_status(control->store, caller, sandbox, &status, err) < 0)
        return error_pass(err);
    return store_list_sessions(control->store, sandbox, query->after, of_ports, query->limit, arena,
                               ret, err);
}

int control_get_session(struct control *control, const struct caller *caller, const char *sandbox,
                        const char *id, struct session_record *ret, struct error *err)
{
    struct sandbox_status status;
    int found = find_sandbox_status(control->store, caller, sandbox, &status, err);

    if (found < 0 || (found = store_get_session(control->store, id, ret, err)) < 0)
        return error_pass(err);
    if (!found || !text_equal(ret->sandbox.text, sandbox))
        return error_refuse(err, ENOENT, REASON_SESSION_NOT_FOUND,
                            "the sandbox has no such session");
    return 0;
}

static int erase_session(struct store *store, void *id, struct error *err)
{
    return store_remove_session(store, id, err) < 0 ? error_pass(err)
                                                    : store_note_revocation(store, id, err);
}

int control_revoke_session(struct control *control, const struct session_record *session,
                           struct error *err)
{
    return commit_durably(control, erase_session, (void *)session->id.text, err);
}

int control_open_session(struct control *control, const char *id, const char *token,
                         struct session_record *ret, struct caller *ret_caller, struct error *err)
{
    char hash[HASH_SIZE];
    struct attach_record attach;

    digest_of(bytes_of_text(token ? token : ""), hash);
    int found = store_find_token(control->store, hash, &attach, err);
    if (found < 0)
        return found;
    if (!found || (id && !text_equal(attach.session.text, id)))
        return error_refuse(err, EACCES, REASON_UNAUTHORIZED,
                            "the attach token is wrong or has expired; ask for a new one");

    struct credential issuer = {attach.token};
    if (text_equal(attach.token.text, operators_mark(control).text))
        issuer.token = (struct uuid){OPERATOR_TOKEN_ID};
    if (control_check_credential(control, &issuer, err) < 0)
        return error_pass(err);

    found = store_get_session(control->store, attach.session.text, ret, err);
    if (found < 0)
        return found;
    if (!found)
        return error_refuse(err, ENOENT, REASON_SESSION_NOT_FOUND, "the session is over");
    /* A command's token is only for attaching, but a port's says how long the port may be used. */
    if (ret->port)
        issuer.expires_at_ms = attach.expires_at_ms;
    *ret_caller = (struct caller){.sandbox = ret->sandbox, .credential = issuer};
    text_set(ret_caller->project, sizeof(ret_caller->project), ret->project);
    return 0;
}

int control_attach(struct control *control, const struct caller *caller,
                   struct session_record *session, int64_t after, struct arena *arena,
                   struct process_info *ret, struct error *err)
{
    struct process_read_request request = {session->process.text, .follow = true,
                                           .after = after > 0 ? after : 0, .start = session->start};

    if (session->port)
        return error_refuse(err, EINVAL, REASON_BAD_REQUEST,
                            "this session is for a port, not a command");

    int fd = control_stream(control, caller, session->sandbox.text,
                            rpc_process_read(&request, arena, ret), err);
    if (fd >= 0 && !session->started)
        note_started(control, session);
    return fd;
}
