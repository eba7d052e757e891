#include "cli/ssh/child.h"

#include "cli/attach/attachment.h"
#include "cli/client/processes.h"
#include "cli/client/tunnel.h"
#include "cli/ssh/host_programs.h"
#include "cli/terminal/print.h"
#include "cli/terminal/signals.h"
#include "lib/base/utf8.h"

/* The script is passed in a variable, which keeps it out of `berth ps`. It starts no login shell,
 * since that would replace the template's PATH. */
#define SCRIPT_VARIABLE "SSH_"
#define SCRIPT                                                                                     \
    "unset " SCRIPT_VARIABLE "; %s command -v bash >/dev/null && exec bash \"$@\"; exec sh \"$@\""

static int carry_port(struct client *client, const struct ssh_job *job, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct session_view session = {0};

    if (port_session_open(client, job->sandbox, job->port, "tcp", &arena, &session, err) < 0)
        return error_pass(err);
    (void)io_set_nonblocking(STDIN_FILENO);
    return tunnel_carry(client, &session.attach, STDIN_FILENO, err);
}

static struct process_spec describe_command(const struct ssh_job *job, bool uses_host_program,
                                            struct arena *arena)
{
    static const char *const words[] = {"sh", "-c", ("eval \"$" SCRIPT_VARIABLE "\""), "ssh"};
    struct process_spec spec = {.user = job->user, .has_stdin = true};

    for (size_t i = 0; i < COUNT_OF(words); i++)
        text_list_add(arena, &spec.argv, words[i]);
    if (job->command) {
        text_list_add(arena, &spec.argv, "-c");
        text_list_add(arena, &spec.argv, job->command);
    }
    /* scp turns ~/ into a relative path, so the SFTP server must start in the home. */
    if (text_equal(job->command, SFTP_COMMAND))
        spec.cwd = "~";

    text_map_merge(arena, &spec.env, job->variables);
    if (job->has_terminal) {
        (void)setenv("TERM", job->terminal_type, true);
        attachment_add_terminal(&spec, arena);
    }
    text_map_set(arena, &spec.env, SCRIPT_VARIABLE,
                 arena_format(arena, SCRIPT, uses_host_program ? HOST_PROGRAMS_ON_PATH ";" : ""));
    return spec;
}

static int run_command(struct client *client, const struct ssh_job *job, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct command_view command = {0};

    if (!text_is_utf8(job->command) || !text_is_utf8(job->user))
        return error_say(err, EINVAL, "a command and a user must be UTF-8");

    int uses_host_program =
        job->command ? host_program_provide(client, job->sandbox, job->command, err) : 0;
    if (uses_host_program < 0)
        return uses_host_program;

    struct command_body body = {describe_command(job, uses_host_program, &arena)};
    if (process_start(client, job->sandbox, &body, &arena, &command, err) < 0 ||
        signals_catch(err) < 0)
        return error_pass(err);
    return attachment_run(client, &command,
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
