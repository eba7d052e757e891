/* Commands that back up, restore and check a home. */
#include <inttypes.h>
#include <sys/file.h>

#include "cli/backup/backup.h"
#include "cli/client/client.h"
#include "cli/commands/commands.h"
#include "cli/terminal/print.h"
#include "lib/base/file.h"
#include "lib/base/io.h"
#include "lib/config/config.h"
#include "lib/config/home.h"
#include "protocol/api/admin.h"
#include "protocol/api/page.h"

#define RESTORING "restoring"

static const struct option_rule check_options[] = {
    {"repair", 0, NULL, "remove damaged files that berth can make again"},
    {0},
};

static int stage(int home, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_free char *url = NULL;

    if (getenv("BERTH_URL") &&
        (home_server_url(home, &url, err) < 0 || !text_equal(url, getenv("BERTH_URL"))))
        return error_say(err, EINVAL,
                         "a backup reads the server's home: run it on that host, with BERTH_HOME "
                         "set and BERTH_URL unset");
    if (client_open(&client, START_IF_NEEDED, err) < 0)
        return error_pass(err);
    return client_send(
        &client, &(struct request){"POST", "/v1/server:stage_backup", .time_limit_s = FOREVER},
        err);
}

static int back_up(const struct arguments *arguments, struct error *err)
{
    const char *path = arguments->operands[0];
    auto_fd int home = home_open(err);
    auto_fd int folder = home < 0 ? home : folder_make(AT_FDCWD, path, 0700, err);
    auto_fd int lock =
        folder < 0 ? -1 : openat(home, BACKUP_LOCK, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    struct backup_totals totals = {0};
    char size[SIZE_TEXT_SIZE];
    struct error ignored;

    if (folder < 0)
        return error_pass(err);
    if (flock(lock, LOCK_EX | LOCK_NB) < 0)
        return error_say(err, EBUSY, "another backup of this home is in progress");

    const struct backup_source sources[] = {
        {home, "FORMAT", "FORMAT"},
        {home, "token", "token", .tells_whose = true},
        {home, home_settings_file(home), "berth.conf", .is_optional = true},
        {home, "workspaces", "workspaces", .is_optional = true},
        {home, "node/" STAGED_FOLDER, "node"},
        {home, "control/" STAGED_DATABASE, "control/berth.db"},
        {0}};
    int result = stage(home, err);
    if (result >= 0 && backup_save(folder, sources, &totals, err) < 0)
        result = error_wrap(err, "back up to %s", path);
    (void)tree_remove(home, "node/" STAGED_FOLDER, &ignored);
    (void)tree_remove(home, "control/" STAGED_DATABASE, &ignored);
    if (result >= 0)
        print_notice("the backup has %" PRId64 " files; %s were new", totals.files,
                     format_size(totals.new_bytes, size));
    return result;
}

/* FORMAT and token do not count, since any command creates them in a new home. */
static int check_is_empty(int home, const char *path, struct error *err)
{
    auto_dir DIR *listing = folder_list(home, ".");

    for (const char *name; (name = folder_next(listing));)
        if (!text_equal(name, "FORMAT") && !text_equal(name, "token") &&
            !text_equal(name, "serve.lock") && !text_equal(name, RESTORING) &&
            !text_equal(name, "lost+found"))
            return error_say(err, EEXIST,
                             "%.300s holds %.100s already; set BERTH_HOME to an empty folder", path,
                             name);
    return 0;
}

static int fill_home(int backup, int home, struct error *err)
{
    auto_fd int draft =
        tree_remove(home, RESTORING, err) < 0 ? -1 : folder_make(home, RESTORING, 0700, err);

    if (draft < 0 || backup_restore(backup, draft, err) < 0 || home_check_format(draft, err) < 0)
        return error_pass(err);

    auto_dir DIR *listing = folder_list(draft, ".");
    for (const char *name; (name = folder_next(listing));)
        if (renameat(draft, name, home, name) < 0)
            return error_set(err, errno, "put %s in place", name);
    return syncfs(home) < 0 ? error_set(err, errno, "flush the home") : 0;
}

static int restore(const struct arguments *arguments, struct error *err)
{
    auto_free char *path = home_path();
    auto_fd int backup = folder_open(AT_FDCWD, arguments->operands[0], err);
    auto_fd int home = backup < 0 ? backup : folder_make(AT_FDCWD, path, 0700, err);

    if (home < 0 || check_is_empty(home, path, err) < 0)
        return error_pass(err);

    auto_fd int claim = home_claim(home, err);
    if (claim < 0)
        return claim;

    int result = fill_home(backup, home, err) < 0
                     ? error_wrap(err, "restore from %s", arguments->operands[0])
                     : 0;
    (void)tree_remove(home, RESTORING, &(struct error){0});
    if (result >= 0)
        print_notice(
            "restored; sandboxes that ran are suspended, and `berth wake` brings one back");
    return result;
}

static int check(const struct arguments *arguments, struct error *err)
{
    struct check_body body = {option_given(arguments, "repair")};
    struct request request = {"POST", "/v1/server:check", check_body_message(&body),
                              .time_limit_s = FOREVER};
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    struct check_view reply = {0};
    struct opaque_list whole = {0};
    int code = 0;

    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        client_call(&client, &request, &arena, check_view_target(&reply), err) < 0)
        return error_pass(err);
    FOR_EACH (finding, reply.findings) {
        code |= !finding->repaired;
        if (option_given(arguments, "json"))
            LIST_ADD(&arena, &whole, finding->whole);
        else
            print_line(arena_format(&arena, "%s: %s%s", finding->path, finding->problem,
                                    finding->repaired ? " (repaired)" : ""));
    }
    if (option_given(arguments, "json"))
        print_as_json(opaque_list_message(&whole));
    else if (!reply.findings.count)
        print_notice("nothing is damaged or missing");
    return code;
}

static int check_config(const struct arguments *arguments, struct error *err)
{
    const char *file = arguments->operands[0];
    auto_config struct config config = {0};
    auto_buffer struct buffer text = {0};
    struct rule_list ceiling = {0};
    auto_fd int home = file ? -1 : home_open(err);

    if (file) {
        config = config_defaults();
        if (file_read(AT_FDCWD, file, MIB, &text, err) < 0)
            return error_pass(err);
        if (config_parse(&config, buffer_bytes(&text), err) < 0)
            return error_pass(err);
    } else if (home < 0 || config_load(home, &config, err) < 0) {
        return error_pass(err);
    }
    if (config_compile_ceiling(&config, &config.arena, &ceiling, err) < 0)
        return error_pass(err);
    print_notice("the settings are valid");
    return 0;
}

#define ONE_FOLDER .synopsis = "DIR", .min_operands = 1, .max_operands = 1

const struct command admin_commands[] = {
    {.name = "backup",
     ONE_FOLDER,
     .summary = "Copy the whole home to a folder, while it serves",
     .details = "A second run copies only what changed. The backup holds the operator's token and "
                "the key\nof the secrets, so guard it as you do the home.",
     .run = back_up},
    {.name = "restore",
     ONE_FOLDER,
     .summary = "Fill an empty BERTH_HOME from a backup",
     .run = restore},
    {.name = "check",
     .summary = "Verify the database and the stored files",
     .details = "Exits 1 if something is damaged or missing, and was not repaired.",
     .options = {check_options, json_options},
     .run = check},
    {.name = "config check",
     .synopsis = "[FILE]",
     .summary = "Check the home's berth.conf, or a file that is to become it",
     .max_operands = 1,
     .run = check_config},
    {0},
};
