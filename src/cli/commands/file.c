/* berth cp. */
#include "cli/client/references.h"
#include "cli/commands/commands.h"
#include "cli/terminal/signals.h"
#include "cli/transfer/transfer.h"

static const struct option_rule copy_options[] = {
    {"user", 'u', "USER", "the account that reads or owns the files in the sandbox"},
    {0},
};

/* Returns the colon of ID:PATH, or NULL for a path on this host. */
static const char *find_colon(const char *operand)
{
    const char *colon = operand + strcspn(operand, ":/");

    return *colon == ':' && colon != operand ? colon : NULL;
}

struct end {
    char *id;
    struct guest_path where;
};

#define auto_end __attribute__((cleanup(end_free)))

static void end_free(struct end *end)
{
    free(end->id);
}

/* Leaves ret empty for a path on this host. Only the source can be a snapshot. */
static int find_end(struct client *client, const struct arguments *arguments, size_t index,
                    struct end *ret, struct error *err)
{
    const char *operand = arguments->operands[index];
    const char *colon = find_colon(operand);

    if (!colon)
        return 0;
    auto_free char *reference = bytes_to_text(bytes_of(operand, colon - operand));
    if ((index == 0 ? source_find : sandbox_find)(client, reference, &ret->id, err) < 0)
        return error_pass(err);
    ret->where =
        (struct guest_path){ret->id, colon[1] ? colon + 1 : ".", option_value(arguments, "user")};
    return 0;
}

static int copy(const struct arguments *arguments, struct error *err)
{
    const char *source = arguments->operands[0], *destination = arguments->operands[1];
    auto_client struct client client = CLIENT_CLOSED;
    auto_end struct end from = {0};
    auto_end struct end to = {0};

    if ((!find_colon(source) && !find_colon(destination)) || !*source || !*destination)
        return error_say(err, EINVAL,
                         "at least one of the two paths must be ID:PATH, and neither empty");
    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        find_end(&client, arguments, 0, &from, err) < 0 ||
        find_end(&client, arguments, 1, &to, err) < 0 || signals_catch(err) < 0)
        return error_pass(err);
    if (from.id && to.id)
        return transfer_between(&client, &from.where, &to.where, err);
    return to.id ? transfer_upload(&client, source, &to.where, err)
                 : transfer_download(&client, &from.where, destination, err);
}

const struct command file_commands[] = {
    {.name = "cp",
     .synopsis = "SRC DST",
     .summary = "Copy a file or a folder into or out of a sandbox",
     .details =
         "SRC, DST or both are ID:PATH, and SRC can be SNAPSHOT:PATH. As with cp -r, the copy\n"
         "goes into DST if that is a folder, and is named DST otherwise. DIR/. stands for what\n"
         "DIR holds, and - for stdin or stdout. Put ./ before a local name with a colon.\n\n"
         "  berth cp ./project box:/work\n"
         "  berth cp box:/work/report.xml .\n"
         "  berth cp before:/work/main.c box:/work",
     .options = {copy_options},
     .min_operands = 2,
     .max_operands = 2,
     .run = copy},
    {0},
};
