#include "protocol/cli/workspace.h"

#include "protocol/codec/schema.h"

static const char *const sync_kinds[] = {[SYNC_PUSH] = "push", [SYNC_PULL] = "pull", NULL};
static const char *const pull_states[] = {
    [PULL_BEGUN] = "begun", [PULL_DONE] = "done", [PULL_UNDONE] = "undone", NULL};

SCHEMA(workspace_label, FIELDS(FIELD(id, LENIENT, .key = WORKSPACE_KEY)));

SCHEMA(workspace_record,
       FIELDS(FIELD(escaped_folder, REQUIRED, .key = "folder"), FIELD(server, REQUIRED),
              FIELD(account, OPTIONAL), FIELD(patterns)),
       .format = 2);

SCHEMA(repository_tips, FIELDS(FIELD(escaped_place), FIELD(commits)));

SCHEMA(sync_record,
       FIELDS(ENUM(kind, sync_kinds, REQUIRED), FIELD(changes, REQUIRED), FIELD(sandbox, OPTIONAL),
              FIELD(escaped_branch, OPTIONAL, .key = "branch"), FIELD(at_ms, OPTIONAL),
              FIELD(unmarked, OPTIONAL), MAP(tips, repository_tips, OPTIONAL),
              FIELD(replaced_by, OPTIONAL), FIELD(parent, OPTIONAL)),
       .format = 1);

SCHEMA(sandbox_syncs, FIELDS(FIELD(last_pull, REQUIRED)), .format = 1);

SCHEMA(pulled_commit, FIELDS(FIELD(id), FIELD(is_pulled)));

SCHEMA(commits_record, FIELDS(MAP(pulled, pulled_commit), FIELD(branches)), .format = 1);

SCHEMA(staged_entry, FIELDS(FIELD(escaped_place, REQUIRED, .key = "place"), FIELD(head, REQUIRED),
                            FIELD(escaped_path, REQUIRED, .key = "path"), FIELD(old, REQUIRED),
                            FIELD(new, REQUIRED)));

SCHEMA(pull_journal,
       FIELDS(FIELD(number, REQUIRED, .least = 1), FIELD(workspace, REQUIRED),
              FIELD(sync, REQUIRED), FIELD(sandbox, REQUIRED), FIELD(name),
              LIST(staged, staged_entry), FIELD(escaped_branch, OPTIONAL, .key = "branch"),
              ENUM(state, pull_states, REQUIRED)),
       .format = 1);

SCHEMA(inventory_record,
       FIELDS(FIELD(escaped_folder, .key = "folder"), FIELD(server), FIELD(inventory)),
       .format = 1);

int pull_journal_parse(struct bytes text, const char *path, struct arena *arena,
                       struct pull_journal *ret, struct error *err)
{
    auto_json json_t *tree = NULL;

    if (json_parse(text, &tree, err) < 0)
        return error_wrap(err, "%s", path);
    if (json_get_integer(tree, "format", 0) > pull_journal_schema()->format)
        return error_say(err, EPROTONOSUPPORT, "a newer berth has pulled here; upgrade berth");
    if (message_from_json(tree, arena, pull_journal_target(ret), err) < 0)
        return error_wrap(err, "%s", path);
    return 0;
}
