/* Commands about the host and its server. */
#include <stdio.h>

#include "cli/client/client.h"
#include "cli/client/scope.h"
#include "cli/commands/commands.h"
#include "cli/serve/server.h"
#include "cli/setup/setup.h"
#include "cli/terminal/print.h"
#include "lib/config/home.h"
#include "lib/config/settings.h"
#include "protocol/api/admin.h"
#include "protocol/cli/version.h"

#define EXIT_TIMEOUT_MS (60 * 1000)
#define IN_SCOPE "BERTH_DOCTOR_IN_SCOPE"

#define AS_OPTION(name, value, help, ...) {name, 0, value, help},

static const struct option_rule machine_settings[] = {MACHINE_SETTINGS(AS_OPTION){0}};
static const struct option_rule serve_settings[] = {SERVE_SETTINGS(AS_OPTION){0}};
static const struct option_rule node_settings[] = {NODE_SETTINGS(AS_OPTION){0}};
static const struct option_rule host_settings[] = {HOST_SETTINGS(AS_OPTION){0}};

static const struct option_rule setup_flags[] = {
    SETUP_SETTINGS(AS_OPTION) /* and flags that are no settings: */
    {"kernel", 0, "FILE", "another guest kernel, with its drivers built in"},
    {"firecracker", 0, "FILE|URL", "a Firecracker binary or release, in place of the pinned one"},
    {"firecracker-sha256", 0, "HEX", "the digest that it must have"},
    {"btrfs", 0, "SIZE", "keep sandboxes on a btrfs volume of this size, such as 200G"},
    {"rebuild", 0, NULL, "build again what is there, from today's packages"},
    {"unless-shared", 0, NULL, "do nothing if the bucket has a kernel and the base template"},
    {0},
};

static const struct option_rule shutdown_flags[] = {
    {"wake-later", 0, NULL, "have the next server wake those that were running"},
    {0},
};

static int load_settings(int home, const struct arguments *arguments, struct config *config,
                         struct error *err)
{
    if (home < 0 || config_load(home, config, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < arguments->option_count; i++) {
        const char *name = arguments->options[i].rule->name;

        if (config_has_setting(name) &&
            config_set(config, name, arguments->options[i].value, err) < 0)
            return error_pass(err);
    }
    config_apply_log_format(config);
    return 0;
}

static int run_in_foreground(const struct arguments *arguments, bool is_node, struct error *err)
{
    auto_config struct config config = {0};
    auto_fd int home = home_open(err);

    if (load_settings(home, arguments, &config, err) < 0)
        return error_pass(err);
    return (is_node ? server_run_node : server_run)(home, &config, err);
}

static int serve(const struct arguments *arguments, struct error *err)
{
    return run_in_foreground(arguments, false, err);
}

static int serve_as_node(const struct arguments *arguments, struct error *err)
{
    return run_in_foreground(arguments, true, err);
}

static int setup(const struct arguments *arguments, struct error *err)
{
    auto_config struct config config = {0};
    struct setup_options options = {.kernel = option_value(arguments, "kernel"),
                                    .rebuild = option_given(arguments, "rebuild"),
                                    .unless_shared = option_given(arguments, "unless-shared"),
                                    .btrfs = option_value(arguments, "btrfs"),
                                    .firecracker = option_value(arguments, "firecracker"),
                                    .firecracker_sha256 =
                                        option_value(arguments, "firecracker-sha256")};
    auto_fd int home = home_open(err);

    if (load_settings(home, arguments, &config, err) < 0)
        return error_pass(err);
    return setup_run(home, &config, &options, err);
}

/* Where the CLI would start a server in a systemd scope, doctor runs itself again in such a scope,
 * so that it finds the same limits. */
static int doctor(const struct arguments *arguments, struct error *err)
{
    const char *argv[SCOPE_WORDS + 4] = {0};
    bool json = option_given(arguments, "json");
    auto_free char *self = realpath("/proc/self/exe", NULL);

    if (self && !getenv(IN_SCOPE) && scope_prefix(argv) && setenv(IN_SCOPE, "1", 1) == 0) {
        memcpy(argv + SCOPE_WORDS, (const char *[]){self, "doctor", json ? "--json" : NULL},
               3 * sizeof(*argv));
        execvp(argv[0], (char *const *)argv);
    }
    return doctor_run(json);
}

static bool still_serving(struct client *client)
{
    auto_free char *url = NULL;
    struct error err;

    if (client->home >= 0)
        return home_server_url(client->home, &url, &err) == 0;
    struct request probe = {"GET", "/healthz", .single_try = true};
    return client_send(client, &probe, &err) == 0;
}

static int shut_down(const struct arguments *arguments, struct error *err)
{
    struct shutdown_body body = {option_given(arguments, "wake-later")};
    struct request request = {"POST", "/v1/server:shutdown", shutdown_body_message(&body),
                              .single_try = true, .time_limit_s = FOREVER};
    auto_client struct client client = CLIENT_CLOSED;
    int result = client_open(&client, NEVER_START, err);

    if (result == -ESRCH) {
        print_notice("no server is running");
        return 0;
    }
    if (result < 0 || client_send(&client, &request, err) < 0)
        return error_pass(err);
    for (int64_t deadline = deadline_after(EXIT_TIMEOUT_MS); still_serving(&client);) {
        if (!deadline_left(deadline))
            return error_say(err, ETIMEDOUT, "all is suspended, but the server has not exited");
        clock_sleep_ms(20);
    }
    return 0;
}

static int print_environment(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    struct server_view server = {.domain = "localhost"};
    struct text_map all = {0};

    if (client_open(&client, START_IF_NEEDED, err) < 0)
        return error_pass(err);

    /* E2B's SDKs send no header that names a project. */
    if (getenv("BERTH_PROJECT"))
        print_notice(
            "BERTH_PROJECT holds for berth alone; give other clients that project's token");
    if (client_call(&client, &(struct request){"GET", "/v1/server", .single_try = true}, &arena,
                    server_view_target(&server), err) < 0)
        print_notice("E2B_DOMAIN is a guess: %s", err->text);

    const char *host = strstr(client.url, "://") + strlen("://"), *port = strrchr(host, ':');
    auto_free char *domain =
        text_format("%s%.*s", server.domain,
                    port && !strchr(port, ']') ? (int)strcspn(port, "/") : 0, port ? port : "");
    const char *variables[][2] = {
        {"BERTH_URL", client.url},          {"BERTH_TOKEN", client.token},
        {"SPACE_API_URL", client.url},      {"SPACE_DATA_PLANE_URL", client.url},
        {"SPACE_API_TOKEN", client.token},  {"SPACE_TEMPLATE", "base"},
        {"E2B_API_URL", client.url},        {"E2B_SANDBOX_URL", client.url},
        {"E2B_VOLUME_API_URL", client.url}, {"E2B_DOMAIN", domain},
        {"E2B_API_KEY", client.token},
    };
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        auto_buffer struct buffer value = {0};
        append_shell_word(&value, variables[i][1]);
        text_map_set(&arena, &all, variables[i][0], variables[i][1]);
        if (!option_given(arguments, "json"))
            printf("export %s=%s\n", variables[i][0], buffer_text(&value));
    }
    if (option_given(arguments, "json"))
        print_as_json(text_map_message(&all));
    return 0;
}

static int print_version(const struct arguments *arguments, struct error *err)
{
    struct version_view version = {BERTH_VERSION};

    if (option_given(arguments, "json"))
        print_as_json(version_view_message(&version));
    else
        print_line("berth " BERTH_VERSION);
    return 0;
}

const struct command server_commands[] = {
    {.name = "setup",
     .summary = "Prepare the guest kernel and the base template",
     .details = "Builds only what BERTH_HOME lacks, so it can be repeated, and resumes if cut off.",
     .options = {setup_flags, machine_settings},
     .run = setup},
    {.name = "doctor",
     .summary = "Check this host, and say how to mend each finding",
     .details = "Exits 1 if something keeps sandboxes from running.",
     .options = {json_options},
     .run = doctor},
    {.name = "serve",
     .summary = "Run the server in the foreground",
     .details = "Each option is also a key of berth.conf in BERTH_HOME. Sandboxes keep running\n"
                "when the server ends; `berth shutdown` suspends them first.",
     .options = {serve_settings, host_settings, machine_settings},
     .run = serve},
    {.name = "node",
     .summary = "Run a cluster's node in the foreground",
     .details =
         "It runs sandboxes for the cluster's servers, and has no API of its own. Each option\n"
         "is also a key of berth.conf in BERTH_HOME.",
     .options = {node_settings, host_settings, machine_settings},
     .run = serve_as_node},
    {.name = "shutdown",
     .summary = "Suspend every sandbox and end the server",
     .details = "`berth wake` brings a sandbox back, with its memory and its processes.",
     .options = {shutdown_flags},
     .run = shut_down},
    {.name = "env",
     .summary = "Print the variables that point clients at the server",
     .details = "For berth's own, SPACE's and E2B's clients:\n  eval \"$(berth env)\"",
     .options = {json_options},
     .run = print_environment},
    {.name = "version",
     .summary = "Print berth's version",
     .options = {json_options},
     .run = print_version},
    {0},
};
