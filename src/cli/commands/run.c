/* berth run and berth exec, which start a program in a guest. */
#include "cli/attach/attachment.h"
#include "cli/client/processes.h"
#include "cli/client/references.h"
#include "cli/commands/commands.h"
#include "cli/sandbox/cleanup.h"
#include "cli/sandbox/create.h"
#include "cli/sandbox/refusals.h"
#include "cli/terminal/option_values.h"
#include "cli/terminal/print.h"
#include "cli/terminal/signals.h"
#include "lib/base/utf8.h"
#include "protocol/cli/lifecycles.h"

#define EXIT_CODES_HELP                                                                            \
    "The exit code is the command's, or 124 if it timed out, 126 if it cannot be run,\n"           \
    "127 if it was not found, and 125 if berth failed or the VM ended before the command."

static const struct option_rule program_options[] = {
    {"tty", 't', NULL, "give the command a terminal; with no command, a shell"},
    {"detach", 'd', NULL, "leave the command running, and print an id"},
    {"user", 'u', "USER", "the account to run as (default: the template's)"},
    {"workdir", 'w', "DIR", "where to run (default: /workspace, the template's, or the home)"},
    {"timeout", 0, "DURATION", "kill the command after 30s, 5m, 1.5h or 2d"},
    {0},
};

static const struct option_rule exec_options[] = {
    {"env", 'e', "KEY[=VALUE]", "set a variable, or pass on yours; repeatable"},
    {0},
};

/* The command to start. Its options are checked before anything is created. */
struct launch {
    struct command_body body;
    struct attachment_plan plan;
};

static int read_program(const char *const *words, bool is_terminal, struct arena *arena,
                        struct text_list *into, struct error *err)
{
    /* This is no login shell, which would replace the template's PATH with that of /etc/profile. */
    static const char *const shell[] = {"sh", "-c",
                                        "command -v bash >/dev/null && exec bash || exec sh", NULL};

    if (!*words && !is_terminal)
        return error_say(err, EINVAL, "no command was given; put one after --, or use -t");
    for (words = *words ? words : shell; *words; words++) {
        if (!text_is_utf8(*words))
            return error_say(err, EINVAL, "the argument '%s' is not UTF-8", *words);
        text_list_add(arena, into, *words);
    }
    return 0;
}

static int launch_prepare(const struct arguments *arguments, const char *const *program,
                          struct arena *arena, struct launch *launch, struct error *err)
{
    bool is_terminal = option_given(arguments, "tty");
    struct process_spec *spec = &launch->body.spec;

    if (is_terminal)
        attachment_add_terminal(spec, arena);
    if (attachment_plan(arguments, is_terminal, &launch->plan, err) < 0 ||
        read_program(program, is_terminal, arena, &spec->argv, err) < 0 ||
        option_read_text(arguments, "user", &spec->user, err) < 0 ||
        option_read_text(arguments, "workdir", &spec->cwd, err) < 0 ||
        read_environment(arguments, arena, &spec->env, err) < 0 ||
        option_read_duration(arguments, "timeout", &spec->timeout_ms, err) < 0)
        return error_pass(err);
    spec->has_stdin = is_terminal || launch->plan.forwards_stdin;
    launch->body.detach = option_given(arguments, "detach");
    return 0;
}

static int exec(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    auto_free char *sandbox = NULL;
    struct launch launch = {0};
    struct command_view command = {0};

    if (launch_prepare(arguments, arguments->operands + 1, &arena, &launch, err) < 0 ||
        client_open(&client, START_IF_NEEDED, err) < 0 ||
        sandbox_find(&client, arguments->operands[0], &sandbox, err) < 0 ||
        process_start(&client, sandbox, &launch.body, &arena, &command, err) < 0)
        return error_pass(err);
    if (launch.body.detach) {
        print_line(command.process_id);
        return 0;
    }
    if (signals_catch(err) < 0)
        return error_pass(err);
    return attachment_run(&client, &command, &launch.plan, NULL, err);
}

static int run_in(struct client *client, const char *sandbox, const struct launch *launch,
                  bool *ret_kept, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct command_view command = {0};

    if (process_start(client, sandbox, &launch->body, &arena, &command, err) < 0)
        return error_pass(err);
    if (!launch->body.detach)
        return attachment_run(client, &command, &launch->plan, ret_kept, err);
    print_line(sandbox);
    *ret_kept = true;
    return 0;
}

static bool is_disposable(const struct arguments *arguments)
{
    static const char *const reasons_to_keep[] = {"detach", "tty", "workspace", "idle-timeout",
                                                  "idle-action"};

    for (size_t i = 0; i < COUNT_OF(reasons_to_keep); i++) {
        if (option_given(arguments, reasons_to_keep[i]))
            return false;
    }
    return true;
}

static int run(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    struct launch launch = {0};
    struct new_sandbox wanted = {0};
    struct operation_handle handle = {0};
    bool kept = false;

    if (launch_prepare(arguments, arguments->operands, &arena, &launch, err) < 0 ||
        sandbox_describe(arguments, &arena, &wanted, err) < 0)
        return error_pass(err);
    /* The cleanup process cannot act if this whole machine dies, so the server gets a timer too. */
    if (is_disposable(arguments))
        wanted.body.settings.idle.auto_lifecycle = LIFECYCLE_DELETE_IF_ABANDONED;
    auto_fd int cleanup = cleanup_start(err);
    if (cleanup < 0 || signals_catch(err) < 0 || client_open(&client, START_IF_NEEDED, err) < 0 ||
        sandbox_create(&client, &wanted, &arena, &handle, err) < 0)
        return error_pass(err);

    const char *sandbox = handle.sandbox_id;
    cleanup_arm(cleanup, sandbox);
    int code = sandbox_prepare(&client, &wanted, &handle, arguments, err);
    if (code == 0 && sandbox_has_workspace(&wanted)) {
        /* From here on the sandbox may hold the only copy of somebody's work, so it is never
         * deleted. */
        cleanup_cancel(cleanup);
        code = run_in(&client, sandbox, &launch, &kept, err);
        print_notice("`berth pull %s` applies its changes here; it stays until `berth rm %s`",
                     short_id(sandbox), short_id(sandbox));
        return code;
    }
    if (code == 0)
        code = run_in(&client, sandbox, &launch, &kept, err);
    if (code > 0 && code < 128 && !kept)
        refusals_print(&client, sandbox);
    if (kept && !option_given(arguments, "detach"))
        print_notice("the sandbox stays until `berth rm %s`", short_id(sandbox));
    if (kept || sandbox_discard(&client, sandbox))
        cleanup_cancel(cleanup);
    return code;
}

const struct command run_commands[] = {
    {.name = "run",
     .synopsis = "-- COMMAND...",
     .summary = "Run a command in a new sandbox, then delete the sandbox",
     .details = "The network is closed but for what --allow opens. With -d the sandbox stays, and\n"
                "its id is printed. With --workspace it stays too, and the command runs in that "
                "folder.\n\n"
                "  berth run --copy .:/work -w /work -- python3 -m unittest\n\n" EXIT_CODES_HELP,
     .options = {create_options, attachment_options, program_options},
     .max_operands = ANY_NUMBER,
     .program_operand = 1,
     .run = run},
    {.name = "exec",
     .synopsis = "ID -- COMMAND...",
     .summary = "Run a command in a sandbox",
     .details =
         "Bytes and signals are passed on, also across a restart of the server. With -d the\n"
         "command's id is printed.\n\n" EXIT_CODES_HELP,
     .options = {attachment_options, program_options, exec_options},
     .min_operands = 1,
     .max_operands = ANY_NUMBER,
     .program_operand = 2,
     .run = exec},
    {0},
};
