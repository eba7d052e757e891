/* run and exec: the commands that start a program in a guest. */
#include "cli/attach/attachment.h"
#include "cli/client/sandboxes.h"
#include "cli/commands/commands.h"
#include "cli/sandbox/cleanup.h"
#include "cli/sandbox/refusals.h"
#include "cli/terminal/print.h"
#include "cli/terminal/signals.h"
#include "cli/terminal/terminal.h"
#include "cli/workspace/workspace.h"

#define EXIT_CODES_HELP                                                                            \
    "The exit code is the command's, or 124 if it timed out, 126 if it cannot be run,\n"           \
    "127 if it was not found, and 125 if berth failed or the VM ended before the command."

#define ABANDONED_AFTER "1h"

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

/* What is checked before anything is created. */
struct launch {
    json_t *request; /* the API's Cmd */
    struct attachment_plan plan;
};

#define auto_launch __attribute__((cleanup(launch_free)))

static void launch_free(struct launch *launch)
{
    json_decref(launch->request);
}

static int add_program(const char *const *words, bool is_terminal, json_t *request,
                       struct error *err)
{
    /* A login shell would replace the template's PATH with that of /etc/profile. */
    static const char *const shell[] = {"sh", "-c",
                                        "command -v bash >/dev/null && exec bash || exec sh", NULL};
    auto_json json_t *argv = json_array();

    if (!*words && !is_terminal)
        return error_say(err, EINVAL, "no command was given; put one after --, or use -t");
    for (words = *words ? words : shell; *words; words++) {
        if (json_array_append_new(argv, json_string(*words)) < 0)
            return error_say(err, EINVAL, "the argument '%s' is not UTF-8", *words);
    }
    (void)json_object_set(request, "command", argv);
    return 0;
}

static int add_timeout(const char *text, json_t *request, struct error *err)
{
    json_t *duration = NULL;

    if (parse_duration("--timeout", text, &duration, err) < 0)
        return error_pass(err);
    return json_object_set_new(request, "timeout", duration);
}

static int launch_prepare(const struct arguments *arguments, const char *const *program,
                          struct launch *launch, struct error *err)
{
    const char *timeout = option_value(arguments, "timeout");
    bool is_terminal = option_given(arguments, "tty");
    json_t *request = launch->request = json_object();

    if (is_terminal) {
        struct terminal_size size = terminal_size();
        (void)json_object_set_new(request, "pty",
                                  json_pack("{si si}", "cols", size.columns, "rows", size.rows));
        (void)json_object_set_new(request, "env", json_pack("{ss}", "TERM", terminal_type()));
    }
    if (attachment_plan(arguments, is_terminal, &launch->plan, err) < 0 ||
        add_program(program, is_terminal, request, err) < 0 ||
        add_option_text(arguments, "user", request, "user", err) < 0 ||
        add_option_text(arguments, "workdir", request, "cwd", err) < 0 ||
        add_environment(arguments, request, err) < 0 ||
        (timeout && add_timeout(timeout, request, err) < 0))
        return error_pass(err);
    (void)json_object_set_new(request, "stdin",
                              json_boolean(is_terminal || launch->plan.forwards_stdin));
    if (option_given(arguments, "detach"))
        (void)json_object_set_new(request, "detach", json_true());
    return 0;
}

static int launch_send(struct client *client, const char *sandbox, const struct launch *launch,
                       json_t **ret_command, struct error *err)
{
    auto_free char *path = text_format("/v1/sandboxes/%s/commands", sandbox);

    return client_call(client, &(struct request){"POST", path, launch->request}, ret_command, err);
}

static int exec(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_launch struct launch launch = {0};
    auto_json json_t *command = NULL;
    auto_free char *sandbox = NULL;

    if (launch_prepare(arguments, arguments->operands + 1, &launch, err) < 0 ||
        client_open(&client, START_IF_NEEDED, err) < 0 ||
        sandbox_find(&client, arguments->operands[0], &sandbox, err) < 0 ||
        launch_send(&client, sandbox, &launch, &command, err) < 0)
        return error_pass(err);
    if (option_given(arguments, "detach")) {
        print_line(json_get_text(command, "process_id", ""));
        return 0;
    }
    if (signals_catch(err) < 0)
        return error_pass(err);
    return attachment_run(&client, command, &launch.plan, NULL, err);
}

static int run_in(struct client *client, const char *sandbox, const struct arguments *arguments,
                  const struct launch *launch, bool *ret_kept, struct error *err)
{
    auto_json json_t *command = NULL;

    if (launch_send(client, sandbox, launch, &command, err) < 0)
        return error_pass(err);
    if (!option_given(arguments, "detach"))
        return attachment_run(client, command, &launch->plan, ret_kept, err);
    print_line(sandbox);
    *ret_kept = true;
    return 0;
}

/* The janitor cannot help if it dies with its whole machine, so the server keeps watch too. */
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
    auto_launch struct launch launch = {0};
    auto_json json_t *description = NULL;
    auto_json json_t *handle = NULL;
    bool kept = false;

    if (launch_prepare(arguments, arguments->operands, &launch, err) < 0 ||
        sandbox_describe(arguments, &description, err) < 0)
        return error_pass(err);
    if (is_disposable(arguments))
        (void)json_object_set_new(description, "auto_lifecycle",
                                  json_pack("{sb s[{ss ss ss}]}", "inheritable", false, "stages",
                                            "condition_set", "access_idle", "at", ABANDONED_AFTER,
                                            "action", "delete"));
    auto_fd int cleanup = cleanup_start(err);
    if (cleanup < 0 || signals_catch(err) < 0 || client_open(&client, START_IF_NEEDED, err) < 0 ||
        sandbox_create(&client, description, &handle, err) < 0)
        return error_pass(err);

    const char *sandbox = json_get_text(handle, "sandbox_id", "");
    cleanup_arm(cleanup, sandbox);
    int code = sandbox_prepare(&client, description, handle, arguments, err);
    if (code == 0 && workspace_of(description)) {
        /* From here on it may hold the only copy of somebody's work. */
        cleanup_cancel(cleanup);
        code = run_in(&client, sandbox, arguments, &launch, &kept, err);
        print_notice("`berth pull %s` applies its changes here; it stays until `berth rm %s`",
                     short_id(sandbox), short_id(sandbox));
        return code;
    }
    if (code == 0)
        code = run_in(&client, sandbox, arguments, &launch, &kept, err);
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
