/* Finds the command, prints help, and turns a failure into a message and an exit code. */
#include <signal.h>
#include <stdio.h>

#include "cli/commands/commands.h"
#include "cli/terminal/print.h"
#include "cli/terminal/signals.h"
#include "protocol/reasons.h"

#define HELP_COLUMN 28

/* The help lists the commands in this order, with one heading for each run of equal titles. */
static const struct {
    const char *title;
    const struct command *commands;
} groups[] = {
    {"Commands", run_commands},       {"Commands", process_commands},
    {"Sandboxes", sandbox_commands},  {"Branches", branch_commands},
    {"Branches", diff_commands},      {"Files", file_commands},
    {"Files", workspace_commands},    {"Files", ssh_commands},
    {"Secrets", secret_commands},     {"Network", network_commands},
    {"Ports", port_commands},         {"Storage", storage_commands},
    {"Templates", template_commands}, {"Access", project_commands},
    {"Clients", client_commands},     {"Cluster", node_commands},
    {"Cluster", orphan_commands},     {"Cluster", cluster_commands},
    {"The server", server_commands},  {"Upkeep", event_commands},
    {"Upkeep", admin_commands},
};

static void print_overview(FILE *out)
{
    fputs("usage: berth COMMAND [OPTIONS] [ARGUMENTS]\n\n"
          "Runs tasks in microVMs of their own. To begin:\n"
          "  berth setup\n"
          "  berth run -- uname -a\n",
          out);
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        if (i == 0 || !text_equal(groups[i].title, groups[i - 1].title))
            fprintf(out, "\n%s:\n", groups[i].title);
        for (const struct command *command = groups[i].commands; command->name; command++)
            fprintf(out, "  %-16s %s\n", command->name, command->summary);
    }
    fputs("\nA name or a short id stands for a sandbox's id. `berth COMMAND --help` says more.\n"
          "BERTH_URL and BERTH_TOKEN choose a server. Without them berth uses the one that serves\n"
          "BERTH_HOME, and starts it if need be.\n",
          out);
}

static void print_usage(FILE *out, const struct command *command)
{
    fprintf(out, "usage: berth %s%s%s%s\n", command->name, command->options[0] ? " [OPTIONS]" : "",
            command->synopsis ? " " : "", command->synopsis ? command->synopsis : "");
}

static void print_help(const struct command *command)
{
    print_usage(stdout, command);
    printf("\n%s.\n", command->summary);
    if (command->details)
        printf("\n%s\n", command->details);
    if (command->options[0])
        puts("\nOptions:");
    for (size_t i = 0; i < COUNT_OF(command->options); i++) {
        for (const struct option_rule *rule = command->options[i]; rule && rule->name; rule++) {
            printf(rule->letter ? "  -%c, " : "      ", rule->letter);
            int width = printf("--%s %s", rule->name, rule->value ? rule->value : "");
            printf("%*s %s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 0, "", rule->help);
        }
    }
}

static const struct command *command_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        for (const struct command *command = groups[i].commands; command->name; command++) {
            if (text_equal(command->name, name))
                return command;
        }
    }
    return NULL;
}

/* Finds the command and moves words past its name. A name of two words wins over its first word
 * alone. */
static const struct command *find_command(const char *const **words)
{
    const char *first = text_equal(**words, "--version") ? "version" : **words;
    auto_free char *both = text_format("%s %s", first, (*words)[1] ? (*words)[1] : "");
    const struct command *command = command_named(both);

    if (command)
        *words += 2;
    else if ((command = command_named(first)))
        *words += 1;
    return command;
}

static bool is_help(const char *word)
{
    return text_equal(word, "help") || text_equal(word, "--help") || text_equal(word, "-h");
}

/* If the word begins names of two words, as "template" does, this lists those commands. */
static int explain_unknown(const char *word, bool wants_help)
{
    auto_free char *prefix = text_format("%s ", word);
    bool found = false;

    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        for (const struct command *command = groups[i].commands; command->name; command++) {
            if (text_starts_with(command->name, prefix)) {
                print_usage(wants_help ? stdout : stderr, command);
                found = true;
            }
        }
    }
    if (!found)
        print_notice("unknown command '%s'; `berth --help` lists them", word);
    return found && wants_help ? 0 : EXIT_OWN_FAILURE;
}

static int report(const struct error *err)
{
    if (err->code == EINTR && signals_stop_pending())
        return EXIT_SIGNALED(signals_stop_pending());
    if (error_is(err, REASON_STDOUT_CLOSED))
        return EXIT_SIGNALED(SIGPIPE);

    print_notice("%s", err->text);
    if (error_is(err, REASON_COMMAND_NOT_FOUND))
        return EXIT_NOT_FOUND;
    if (error_is(err, REASON_COMMAND_NOT_EXECUTABLE))
        return EXIT_NOT_EXECUTABLE;
    return EXIT_OWN_FAILURE;
}

static int dispatch(const char *const *words)
{
    auto_arguments struct arguments arguments = {0};
    bool wants_help = is_help(*words);
    struct error err;

    words += wants_help;
    if (!*words) {
        print_overview(wants_help ? stdout : stderr);
        return wants_help ? 0 : EXIT_OWN_FAILURE;
    }
    const struct command *command = find_command(&words);
    if (!command)
        return explain_unknown(words[0], wants_help || is_help(words[1]));
    if (!wants_help && arguments_parse(command, words, &arguments, &err) < 0) {
        print_notice("%s; see `berth %s --help`", err.text, command->name);
        print_usage(stderr, command);
        return EXIT_OWN_FAILURE;
    }
    if (wants_help || arguments.wants_help) {
        print_help(command);
        return 0;
    }
    int code = command->run(&arguments, &err);
    return code < 0 ? report(&err) : code;
}

int main(int argc, char **argv)
{
    /* A socket must never take the number of a standard stream that the caller closed. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return EXIT_OWN_FAILURE;
    }
    (void)signal(SIGPIPE, SIG_IGN);

    int code = dispatch((const char *const *)argv + (argc > 0));
    if (fflush(stdout) == 0 && !ferror(stdout))
        return code;
    if (errno == EPIPE)
        return EXIT_SIGNALED(SIGPIPE);
    print_notice("write to stdout: %s", strerror(errno));
    return EXIT_OWN_FAILURE;
}
