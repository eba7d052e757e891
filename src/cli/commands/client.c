/* berth mcp and berth console. */
#include <spawn.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cli/commands/commands.h"
#include "cli/mcp/transports.h"
#include "cli/sandbox/create_options.h"
#include "cli/serve/listener.h"
#include "cli/terminal/print.h"
#include "cli/terminal/signals.h"
#include "cli/transfer/transfer.h"
#include "lib/base/file.h"
#include "lib/base/io.h"

#define SHORTEST_TOKEN 16
#define BROWSER_START_MS (10 * 1000)

static const struct option_rule mcp_options[] = {
    {"listen", 0, "ADDRESS:PORT", "speak streamable HTTP there, and not on stdio"},
    {"keep", 0, NULL, "leave its sandboxes and snapshots when it ends"},
    {0},
};

static const struct option_rule console_options[] = {
    {"print", 0, NULL, "print the URL, which holds the token, and open nothing"},
    {0},
};

static int serve_mcp_over_http(struct mcp_session *session, const char *address, struct error *err)
{
    const char *token = getenv("BERTH_MCP_TOKEN");
    auto_free char *url = NULL;

    if (!token || strlen(token) < SHORTEST_TOKEN)
        return error_say(
            err, EINVAL,
            "set BERTH_MCP_TOKEN to %d or more characters, for clients to send as a Bearer token",
            SHORTEST_TOKEN);

    auto_fd int listener = listener_open(address, 0, &url, err);
    if (listener < 0)
        return error_pass(err);
    printf("%s/mcp\n", url);
    (void)fflush(stdout);
    return mcp_serve_http(session, listener, token, err);
}

static int serve_mcp(const struct arguments *arguments, struct error *err)
{
    /* The session is static, because a tool's thread may outlast this function. */
    static struct mcp_session session = {.mutex = PTHREAD_MUTEX_INITIALIZER};
    const char *address = option_value(arguments, "listen");
    auto_client struct client client = CLIENT_CLOSED;

    if (option_given(arguments, "name"))
        return error_say(err, EINVAL, "leave out --name: the tools make many sandboxes");
    session.arguments = arguments;
    if (sandbox_describe(arguments, &session.arena, &session.new_sandbox, err) < 0 ||
        signals_catch(err) < 0 || client_open(&client, START_IF_NEEDED, err) < 0)
        return error_pass(err);

    int result =
        address ? serve_mcp_over_http(&session, address, err) : mcp_serve_stdio(&session, err);
    while (signals_take())
        continue;
    if (!option_given(arguments, "keep"))
        mcp_delete_all(&session, &client);
    return result;
}

/* The URL holds the token, and other users can read a command line. So the browser gets a private
 * file that redirects to the URL. */
static int open_in_browser(const char *url, struct error *err)
{
    auto_scratch char *folder = NULL;
    const char *browser = getenv("BROWSER");
    pid_t child;

    if (signals_catch(err) < 0 || scratch_make(&folder, err) < 0)
        return error_pass(err);

    auto_free char *path = text_format("%s/console.html", folder);
    auto_free char *page = text_format("<meta http-equiv=refresh content=\"0;url=%s\">\n", url);
    auto_fd int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0 || io_write_all(file, bytes_of_text(page), 0) < 0)
        return error_set(err, errno, "write %s", path);

    /* The browser is the user's choice, so only PATH is searched, as a shell would search it. */
    char *words[] = {(char *)(browser && *browser ? browser : "xdg-open"), path, NULL};
    int failure = posix_spawnp(&child, words[0], NULL, NULL, words, environ);
    if (failure)
        return error_say(err, failure,
                         "cannot run %s; set BROWSER, or open the URL from `berth console --print`",
                         words[0]);
    (void)signals_sleep(BROWSER_START_MS, err);
    return 0;
}

static int open_console(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;

    if (client_open(&client, START_IF_NEEDED, err) < 0)
        return error_pass(err);

    const char *project = getenv("BERTH_PROJECT");
    auto_free char *token = url_escaped(client.token);
    auto_free char *escaped = url_escaped(project ? project : "");
    auto_free char *url = text_format("%s/console/#token=%s%s%s", client.url, token,
                                      *escaped ? "&project=" : "", escaped);
    if (option_given(arguments, "print")) {
        print_line(url);
        return 0;
    }
    print_notice("opening %s/console/", client.url);
    return open_in_browser(url, err);
}

const struct command client_commands[] = {
    {.name = "mcp",
     .summary = "Give a model sandboxes, as an MCP server",
     .details = "The options hold for each sandbox that it makes, and no tool can change them.\n"
                "--name is refused, since the tools make many.",
     .options = {mcp_options, create_options},
     .run = serve_mcp},
    {.name = "console",
     .summary = "Open the web console in a browser",
     .options = {console_options},
     .run = open_console},
    {0},
};
