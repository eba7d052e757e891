#include "cli/ssh/child.h"

#include "cli/attach/attachment.h"
#include "cli/client/tunnel.h"
#include "cli/ssh/host_programs.h"
#include "cli/terminal/print.h"
#include "cli/terminal/signals.h"
#include "cli/terminal/terminal.h"

/* The script comes in a variable, which keeps it out of `berth ps`. It starts no login shell, which
 * would replace the template's PATH. */
#define SCRIPT_VARIABLE "SSH_"
#define SCRIPT                                                                                     \
    "unset " SCRIPT_VARIABLE "; %s command -v bash >/dev/null && exec bash \"$@\"; exec sh \"$@\""

static int carry_port(struct client *client, const struct ssh_job *job, struct error *err)
{
    auto_json json_t *session = NULL;

    if (port_session_open(client, job->sandbox, job->port, "tcp", &session, err) < 0)
        return error_pass(err);
    (void)io_set_nonblocking(STDIN_FILENO);
    return tunnel_carry(client, json_object_get(session, "attach"), STDIN_FILENO, err);
}

static int describe_command(struct client *client, const struct ssh_job *job, json_t **ret,
                            struct error *err)
{
    int uses_host_program =
        job->command ? host_program_provide(client, job->sandbox, job->command, err) : 0;
    struct terminal_size size = terminal_size();

    if (uses_host_program < 0)
        return uses_host_program;
    if (job->has_terminal) {
        (void)setenv("TERM", job->terminal_type, true);
        (void)json_object_set_new(job->variables, "TERM", json_string(terminal_type()));
    }
    (void)json_object_set_new(
        job->variables, SCRIPT_VARIABLE,
        json_sprintf(SCRIPT, uses_host_program ? HOST_PROGRAMS_ON_PATH ";" : ""));
    /* scp turns ~/ into a relative path, so that must start at the home. */
    *ret = json_pack(
        "{s[ssss s* s*] sO ss* ss* sb so*}", "command", "sh", "-c", "eval \"$" SCRIPT_VARIABLE "\"",
        "ssh", job->command ? "-c" : NULL, job->command, "env", job->variables, "user", job->user,
        "cwd", text_equal(job->command, SFTP_COMMAND) ? "~" : NULL, "stdin", true, "pty",
        job->has_terminal ? json_pack("{si si}", "cols", size.columns, "rows", size.rows) : NULL);
    return 0;
}

static bool is_utf8(const char *text)
{
    auto_json json_t *string = json_string(text ? text : "");

    return string != NULL;
}

static int run_command(struct client *client, const struct ssh_job *job, struct error *err)
{
    auto_free char *path = text_format("/v1/sandboxes/%s/commands", job->sandbox);
    auto_json json_t *request = NULL, *command = NULL;

    if (!is_utf8(job->command) || !is_utf8(job->user))
        return error_say(err, EINVAL, "a command and a user must be UTF-8");
    if (describe_command(client, job, &request, err) < 0 ||
        client_call(client, &(struct request){"POST", path, request}, &command, err) < 0 ||
        signals_catch(err) < 0)
        return error_pass(err);
    return attachment_run(client, command,
                          &(struct attachment_plan){true, job->has_terminal, .only_hangs_up = true},
                          NULL, err);
}

int ssh_job_run(const struct ssh_job *job)
{
    auto_client struct client client = CLIENT_CLOSED;
    struct error err;
    int code = client_open(&client, START_IF_NEEDED, &err);

    if (code == 0)
        code = (job->port ? carry_port : run_command)(&client, job, &err);
    if (code < 0)
        print_notice("%s", err.text);
    return code < 0 ? EXIT_SSH_FAILURE : code;
}
