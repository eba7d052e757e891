#include "cli/commands.h"
#include "cli/sandboxes.h"
#include "cli/signals.h"
#include "cli/transfer.h"

static const struct option_rule copy_options[] = {
    {"user", 'u', "USER", "the account that reads or owns the files in the sandbox"},
    {0},
};

/* The colon of ID:PATH, or NULL for a path on this host. */
static const char *find_colon(const char *operand)
{
    const char *colon = operand + strcspn(operand, ":/");

    return *colon == ':' && colon != operand ? colon : NULL;
}

static int copy(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_free char *sandbox = NULL;
    bool uploads = find_colon(arguments->operands[1]);
    const char *local = arguments->operands[!uploads];
    const char *remote = arguments->operands[uploads];
    const char *colon = find_colon(remote);

    if (!colon || find_colon(local) || !*local)
        return error_say(err, EINVAL,
                         "one of the two paths must be ID:PATH and the other on this host; put ./ "
                         "before a local name with a colon");
    auto_free char *reference = bytes_to_text(bytes_of(remote, colon - remote));
    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        sandbox_find(&client, reference, &sandbox, err) < 0 || signals_catch(err) < 0)
        return error_pass(err);

    struct guest_path where = {sandbox, colon[1] ? colon + 1 : ".",
                               option_value(arguments, "user")};
    return uploads ? transfer_upload(&client, local, &where, err)
                   : transfer_download(&client, &where, local, err);
}

const struct command file_commands[] = {
    {.name = "cp",
     .synopsis = "SRC DST",
     .summary = "Copy a file or a folder into or out of a sandbox",
     .details = "One of the two is ID:PATH. As with cp -r, the copy goes into DST if that is a\n"
                "folder, and is named DST otherwise. DIR/. stands for what DIR holds, and - for\n"
                "stdin or stdout.\n\n"
                "  berth cp ./project box:/work\n"
                "  berth cp box:/work/report.xml .",
     .options = {copy_options},
     .min_operands = 2,
     .max_operands = 2,
     .run = copy},
    {0},
};
