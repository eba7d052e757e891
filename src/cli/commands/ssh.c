/* berth ssh and berth ssh-config, and berth ssh-proxy, which both make ssh run. */
#include <stdio.h>

#include "cli/client/operations.h"
#include "cli/client/references.h"
#include "cli/commands/commands.h"
#include "cli/ssh/server.h"
#include "cli/terminal/print.h"
#include "lib/config/home.h"
#include "protocol/api/sandboxes.h"

#define DOMAIN ".berth"
#define TOKEN_LIMIT (4 * KIB)

/* The server at the other end of the pipe is berth itself, so there is no host key to check. */
static const char *const settings[] = {
    "StrictHostKeyChecking no",
    "UserKnownHostsFile /dev/null",
    "LogLevel ERROR",
    "ForwardAgent no",
    "ForwardX11 no",
    "Compression no",
};

static const struct option_rule ssh_options[] = {
    {"user", 'u', "USER", "the account to log in as (default: the template's)"},
    {"tty", 't', NULL, "give the command a terminal"},
    {"forward", 'L', "LOCAL:localhost:PORT", "forward a local port to the sandbox; repeatable"},
    {"no-command", 'N', NULL, "only forward"},
    {0},
};

static const struct option_rule proxy_options[] = {
    {"token-file", 0, "FILE", "has the token, in place of BERTH_TOKEN"},
    {0},
};

/* ssh expands percent signs in its ProxyCommand, and then gives the line to a shell. */
static void append_proxy_word(struct buffer *line, const char *word)
{
    auto_buffer struct buffer quoted = {0};

    append_shell_word(&quoted, word);
    for (const char *at = buffer_text(&quoted); *at; at++)
        buffer_printf(line, *at == '%' ? "%%%c" : "%c", *at);
    buffer_printf(line, " ");
}

static int append_proxy(struct buffer *line, struct error *err)
{
    auto_free char *self = realpath("/proc/self/exe", NULL);

    if (!self)
        return error_set(err, errno, "find this program");
    append_proxy_word(line, self);
    buffer_printf(line, "ssh-proxy ");
    return 0;
}

static int log_in(const struct arguments *arguments, struct error *err)
{
    const char *user = option_value(arguments, "user");
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    struct text_list words = TEXT_LIST("ssh", "-l", user ? user : SSH_DEFAULT_USER);
    auto_buffer struct buffer proxy = {0};
    auto_free char *id = NULL;
    size_t position = 0;

    buffer_printf(&proxy, "-oProxyCommand=");
    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        sandbox_find(&client, arguments->operands[0], &id, err) < 0 ||
        append_proxy(&proxy, err) < 0)
        return error_pass(err);
    append_proxy_word(&proxy, id);
    text_list_add(&arena, &words, buffer_text(&proxy));
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        text_list_add(&arena, &words, arena_format(&arena, "-o%s", settings[i]));
    for (const char *forward; (forward = option_next(arguments, "forward", &position));) {
        text_list_add(&arena, &words, "-L");
        text_list_add(&arena, &words, forward);
    }
    if (option_given(arguments, "tty"))
        text_list_add(&arena, &words, "-tt");
    if (option_given(arguments, "no-command"))
        text_list_add(&arena, &words, "-N");
    text_list_add(&arena, &words, "--");
    text_list_add(&arena, &words, arena_format(&arena, "%s" DOMAIN, short_id(id)));
    for (const char **word = arguments->operands + 1; *word; word++)
        text_list_add(&arena, &words, *word);
    LIST_ADD(&arena, &words, NULL);
    (void)execvp("ssh", (char *const *)words.items);
    return error_say(err, ENOPKG, "cannot run ssh (%s); install openssh-client", strerror(errno));
}

/* Returns the real path of berth's home, for the caller to free. */
static char *find_home(struct error *err)
{
    auto_fd int home = home_open(err);
    auto_free char *link = text_format("/proc/self/fd/%d", home);
    char *path = home < 0 ? NULL : realpath(link, NULL);

    if (home >= 0 && !path)
        (void)error_set(err, errno, "find berth's home");
    return path;
}

/* The token goes in a file. An editor that a desktop starts has none of the shell's variables, and
 * the stanza itself may be shared with others. */
static int append_token_file(struct buffer *line, const char *token, struct error *err)
{
    auto_free char *home = find_home(err);
    char digest[DIGEST_SIZE];

    if (!home)
        return error_pass(err);
    digest_of(bytes_of_text(token), digest);
    auto_free char *folder = text_format("%s/ssh", home);
    auto_free char *path = text_format("%s/%.12s.token", folder, digest);
    auto_fd int made = folder_make(AT_FDCWD, folder, 0700, err);
    if (made < 0 ||
        file_replace(AT_FDCWD, path, bytes_of_text(token), 0600, SURVIVES_POWER_CUT, err) < 0)
        return error_pass(err);
    append_proxy_word(line, "--token-file");
    append_proxy_word(line, path);
    print_notice("BERTH_TOKEN is kept for ssh in %s", path);
    return 0;
}

/* The stanza sets every variable that chooses a server, so that the token goes to no other,
 * whatever variables ssh is started with. */
static int append_variables(struct buffer *line, struct error *err)
{
    static const char *const names[] = {"BERTH_URL", "BERTH_PROJECT", "SSL_CERT_FILE"};
    auto_free char *home = find_home(err);

    if (!home)
        return error_pass(err);
    auto_free char *home_setting = text_format("BERTH_HOME=%s", home);
    buffer_printf(line, "env BERTH_TOKEN= ");
    append_proxy_word(line, home_setting);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = getenv(names[i]);
        auto_free char *absolute =
            value && text_equal(names[i], "SSL_CERT_FILE") ? realpath(value, NULL) : NULL;
        auto_free char *setting = text_format("%s=%s", names[i],
                                              absolute ? absolute
                                              : value  ? value
                                                       : "");

        append_proxy_word(line, setting);
    }
    return 0;
}

static int print_stanza(const struct arguments *arguments, struct error *err)
{
    const char *token = getenv("BERTH_TOKEN");
    auto_buffer struct buffer proxy = {0};

    if (append_variables(&proxy, err) < 0 || append_proxy(&proxy, err) < 0 ||
        (token && *token && append_token_file(&proxy, token, err) < 0))
        return error_pass(err);
    if (strchr(buffer_text(&proxy), '\n'))
        return error_say(err, EINVAL, "ssh's settings cannot hold a path with a line break");
    printf("Host *" DOMAIN "\n    ProxyCommand %s-- '%%n'\n    User " SSH_DEFAULT_USER "\n",
           buffer_text(&proxy));
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        printf("    %s\n", settings[i]);
    return 0;
}

static int wake_if_asleep(struct client *client, const char *id, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct sandbox_view sandbox = {0};

    if (client_get(client, &arena, sandbox_view_target(&sandbox), err, "/v1/sandboxes/%s", id) < 0)
        return error_pass(err);

    const char *state = sandbox.state;
    if (text_starts_with(state, "stopp") || text_equal(state, "failed"))
        return error_say(err, EINVAL, "the sandbox is %s; `berth start` makes it run", state);
    return text_starts_with(state, "suspend") || text_starts_with(state, "paus")
               ? sandbox_act(client, id, "wake", NO_MESSAGE, err)
               : 0;
}

static int find_host(const char *host, char **ret_id, struct error *err)
{
    const char *suffix = strrchr(host, '.');
    auto_free char *name = bytes_to_text(
        bytes_of(host, text_equal(suffix, DOMAIN) ? (size_t)(suffix - host) : strlen(host)));
    auto_client struct client client = CLIENT_CLOSED;

    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        sandbox_find(&client, name, ret_id, err) < 0)
        return error_pass(err);
    return wake_if_asleep(&client, *ret_id, err);
}

static int proxy(const struct arguments *arguments, struct error *err)
{
    const char *token_file = option_value(arguments, "token-file");
    auto_buffer struct buffer token = {0};
    auto_free char *id = NULL;

    if (token_file && file_read(AT_FDCWD, token_file, TOKEN_LIMIT, &token, err) < 0)
        return error_wrap(err, "run `berth ssh-config` again");
    if (token_file)
        (void)setenv("BERTH_TOKEN", buffer_text(&token), true);
    return find_host(arguments->operands[0], &id, err) < 0 ? error_pass(err) : ssh_serve(id, err);
}

const struct command ssh_commands[] = {
    {.name = "ssh",
     .synopsis = "ID [COMMAND...]",
     .summary = "Log in to a sandbox with ssh",
     .details = "It needs no key, no open network and no sshd in the image, and wakes a suspended\n"
                "sandbox. As with ssh, a shell there reads the words of COMMAND.",
     .options = {ssh_options},
     .min_operands = 1,
     .max_operands = ANY_NUMBER,
     .program_operand = 2,
     .run = log_in},
    {.name = "ssh-config",
     .summary = "Print what makes NAME.berth a host for ssh, scp, rsync, git and editors",
     .details =
         "It is for the server that BERTH_HOME, or BERTH_URL and BERTH_TOKEN, choose now.\n\n"
         "  berth ssh-config >~/.ssh/berth    # and `Include berth` at the top of ~/.ssh/config\n"
         "  rsync -a box.berth:/workspace/dist .",
     .run = print_stanza},
    {.name = "ssh-proxy",
     .synopsis = "NAME.berth",
     .summary = "Speak SSH for a sandbox on stdin and stdout; ssh runs this",
     .options = {proxy_options},
     .min_operands = 1,
     .max_operands = 1,
     .run = proxy},
    {0},
};
