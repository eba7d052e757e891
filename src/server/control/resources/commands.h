/* Commands, and the sessions that attach to a process or to a port. */
#pragma once

#include "server/control/core/idempotency.h"
#include "server/control/resources/guest_calls.h"

/* A token is 64 hex digits. A prefix such as "dpt_" belongs to the dialect. */
#define ATTACH_TOKEN_SIZE 65

struct attach_token {
    char text[ATTACH_TOKEN_SIZE];
    int64_t expires_at_ms;
};

struct command_request {
    const char *sandbox;
    struct process_spec start;
    bool detach; /* start it now; a failure to start is then this call's error */
};

/* Unless the command is detached, it starts only at the first control_attach. A sandbox that is on
 * its way up accepts commands. A repeat gives the same session with a new token. */
int control_create_command(struct control *control, const struct caller *caller,
                           const struct command_request *request,
                           const struct idempotency *idempotency, struct session_record *ret,
                           struct attach_token *ret_token, struct error *err);
/* A new session for a process that exists. Its has_stdin is true. */
int control_create_session(struct control *control, const struct caller *caller,
                           const char *sandbox, const char *process, struct session_record *ret,
                           struct attach_token *ret_token, struct error *err);

struct port_request {
    const char *sandbox;
    int port;
    const char *protocol;
    int64_t lifetime_ms; /* 0 for a day */
};

/* Its token lasts as long as the session. A repeat gives the same session with a new token. */
int control_create_port_session(struct control *control, const struct caller *caller,
                                const struct port_request *request,
                                const struct idempotency *idempotency, struct session_record *ret,
                                struct attach_token *ret_token, struct error *err);
/* Ids, oldest first. */
int control_list_sessions(struct control *control, const struct caller *caller, const char *sandbox,
                          const struct list_query *query, bool of_ports, struct arena *arena,
                          struct uuid_list *ret, struct error *err);
int control_get_session(struct control *control, const struct caller *caller, const char *sandbox,
                        const char *id, struct session_record *ret, struct error *err);
int control_revoke_session(struct control *control, const struct session_record *session,
                           struct error *err);

/* Checks an attach token, which may be NULL; with a NULL id, any session's will do. ret_caller is
 * good for calls on the session's own sandbox and process: process.write, process.signal and
 * process.resize. */
int control_open_session(struct control *control, const char *id, const char *token,
                         struct session_record *ret, struct caller *ret_caller, struct error *err);

/* Waits for a sandbox that is on its way up, starts the command if nothing has yet, and follows its
 * output from the event after this one (negative: from the start). Returns the connection, on
 * which process.read's events come next. */
int control_attach(struct control *control, const struct caller *caller,
                   struct session_record *session, int64_t after, struct arena *arena,
                   struct process_info *ret, struct error *err);
