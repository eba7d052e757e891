/* berth pull and berth push. */
#include "cli/client/references.h"
#include "cli/commands/commands.h"
#include "cli/terminal/signals.h"
#include "cli/workspace/pull.h"
#include "cli/workspace/push.h"

/* Returns 1 if the operand names a sandbox. If there is no operand, or it only looks like a path,
 * this finds the current folder's sandbox and returns 0. */
static int find_sandbox(struct client *client, const char *operand, bool takes_paths, char **ret,
                        struct error *err)
{
    if (operand && sandbox_find(client, operand, ret, err) == 0)
        return 1;
    if (operand && !(takes_paths && err->code == ENOENT &&
                     (strpbrk(operand, "./") || file_exists(AT_FDCWD, operand))))
        return error_pass(err);
    return workspace_find_sandbox(client, ret, err);
}

static int undo(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_free char *folder = NULL;
    auto_free char *id = NULL;

    if (arguments->operand_count > 1)
        return error_say(err, EINVAL, "--undo takes back a whole pull, so it takes no paths");
    if (arguments->operand_count) {
        auto_workspace struct workspace workspace = WORKSPACE_CLOSED;

        if (client_open(&client, START_IF_NEEDED, err) < 0 ||
            sandbox_find(&client, arguments->operands[0], &id, err) < 0 ||
            workspace_open(&workspace, &client, id, err) < 0)
            return error_pass(err);
        folder = text_copy(workspace.folder.path);
    }
    return workspace_undo(folder, id, arguments, err);
}

static int pull(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_workspace struct workspace workspace = WORKSPACE_CLOSED;
    auto_free char *id = NULL;

    if (signals_catch(err) < 0)
        return error_pass(err);
    if (option_given(arguments, "undo"))
        return undo(arguments, err);
    if (client_open(&client, START_IF_NEEDED, err) < 0)
        return error_pass(err);

    int named = find_sandbox(&client, arguments->operands[0], true, &id, err);
    if (named < 0 || workspace_open(&workspace, &client, id, err) < 0)
        return error_pass(err);
    return workspace_pull(&workspace, arguments, arguments->operands + named, err);
}

static int push(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_free char *id = NULL;

    if (signals_catch(err) < 0 || client_open(&client, START_IF_NEEDED, err) < 0 ||
        find_sandbox(&client, arguments->operands[0], false, &id, err) < 0)
        return error_pass(err);
    return workspace_push(&client, id, arguments, err);
}

const struct command workspace_commands[] = {
    {.name = "pull",
     .synopsis = "[ID] [PATH...]",
     .summary = "Bring a sandbox's work into the folder that --workspace copied in",
     .details =
         "Without ID, the one sandbox that was made from the current folder. Edits to different\n"
         "parts of a file are merged. At a conflict nothing is applied and the exit code is 1.\n"
         "Commits arrive on the branch berth/NAME. Ignored files stay as they are, and what a\n"
         "pull replaces is kept for --undo.",
     .options = {pull_options},
     .max_operands = ANY_NUMBER,
     .run = pull},
    {.name = "push",
     .synopsis = "[ID]",
     .summary = "Send the folder's later edits to a sandbox",
     .details =
         "Without ID, the one sandbox that was made from the current folder. Edits are merged as\n"
         "in a pull. --include and --exclude hold from now on, for its forks too.",
     .options = {push_options},
     .max_operands = 1,
     .run = push},
    {0},
};
