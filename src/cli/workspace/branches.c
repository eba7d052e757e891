#include "cli/workspace/branches.h"

#include "cli/client/references.h"
#include "cli/terminal/print.h"

#define RECORD "commits.json"
#define HEADS "refs/heads/"

int branches_read_record(const struct workspace *workspace, struct arena *arena,
                         struct commits_record *ret, struct error *err)
{
    *ret = (struct commits_record){0};

    int result = document_read(workspace->dir, RECORD, arena, commits_record_target(ret), err);
    return result == -ENOENT ? 0 : result;
}

bool branches_have_received(const struct commits_record *record, const char *commit)
{
    FOR_EACH (pulled, record->pulled) {
        if (text_equal(pulled->id, commit))
            return true;
    }
    return false;
}

static char *branch_key(const struct workspace *workspace, const struct commits *commits,
                        const char *name)
{
    auto_free char *key =
        text_format("%s:%s:%s", workspace->sandbox.id, commits->repository->place, name);

    return url_escaped(key);
}

const char *branches_last_tip(const struct commits_record *record,
                              const struct workspace *workspace, const struct commits *commits,
                              const char *name)
{
    auto_free char *key = branch_key(workspace, commits, name);

    return text_map_get(record->branches, key);
}

/* Moves the branch to the tip, and returns whether it could. A branch stays where it is if it is
 * checked out, or if it has commits that neither the new tip nor this sandbox's last one has. */
static int try_move(const struct repository *repository, const char *branch, const char *tip,
                    const char *last, struct error *err)
{
    struct git_call git = {repository->path, .answers_by_status = true};
    auto_free char *found = NULL;
    int is_malformed = git_run(git, err, "check-ref-format", branch);

    if (is_malformed)
        return is_malformed < 0 ? is_malformed : false;
    if (git_ask(git, &found, err, "for-each-ref", "--count=1",
                "--format=%(objectname) %(refname) %(symref)%(worktreepath)", branch) < 0)
        return error_pass(err);

    char *rest = found;
    const char *old = found ? strsep(&rest, " ") : "", *name = strsep(&rest, " ");
    if (*old && (!text_equal(name, branch) || !rest))
        return false;
    if (text_equal(old, tip))
        return true;
    if (*old && *rest)
        return false;

    int has_more = !*old || text_equal(old, last)
                       ? 0
                       : git_run(git, err, "merge-base", "--is-ancestor", old, tip);
    if (has_more)
        return has_more < 0 ? has_more : false;
    return git_run(repository->git, err, "update-ref", "--no-deref", "--create-reflog", "-m",
                   "berth pull", branch, tip, old) < 0
               ? error_pass(err)
               : true;
}

static int move(const struct workspace *workspace, const struct commits *commits, const char *name,
                const char *tip, const char *last, struct error *err)
{
    const char *sandbox = workspace_sandbox_name(workspace), *id = short_id(workspace->sandbox.id);
    const char *place = commits->repository->place;
    auto_free char *longer = text_format("%s-%s", sandbox, id);
    auto_free char *unique = text_format("%s-%.12s", id, tip);
    const char *const choices[] = {sandbox, longer, id, unique};
    auto_free char *in_the_way = NULL;

    /* git cannot make berth/NAME if there is a branch called berth, so the name is berth-NAME
     * then. */
    if (git_ask(commits->repository->git, &in_the_way, err, "rev-parse", "--verify", "-q",
                HEADS "berth") < 0)
        return error_pass(err);
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        auto_free char *branch = text_format(HEADS "berth%c%s%s%s", in_the_way ? '-' : '/',
                                             choices[i], *name ? "+" : "", name);

        /* A slash could make one branch a folder of another. */
        for (char *slash = branch + strlen(HEADS "berth/"); (slash = strchr(slash, '/'));)
            *slash = '+';
        int moved = try_move(commits->repository, branch, tip, last, err);
        if (moved < 0)
            return moved;
        if (moved) {
            print_notice("commits are on the branch %s%s%s", branch + strlen(HEADS),
                         *place ? " in " : "", place);
            return 0;
        }
    }
    return error_say(err, EEXIST, "no branch under berth/ is free for the sandbox's commits");
}

static int receive(struct workspace *workspace, const struct commits *commits, struct arena *arena,
                   struct commits_record *record, struct error *err)
{
    auto_free char *pack = text_format("%s/new.pack", commits->scratch);
    struct git_call git = {commits->repository->path, .input_file = pack};

    if ((commits->changes_ignore_files &&
         ignore_rules_retain(&workspace->folder, commits->repository, err) < 0) ||
        (commits->has_pack && git_run(git, err, "index-pack", "--stdin") < 0))
        return error_pass(err);
    FOR_EACH (tip, commits->tips) {
        auto_free char *key = branch_key(workspace, commits, tip->key);

        if (move(workspace, commits, tip->key, tip->value, text_map_get(record->branches, key),
                 err) < 0)
            return error_pass(err);
        text_map_set(arena, &record->branches, key, tip->value);
        if (!branches_have_received(record, tip->value))
            LIST_ADD(arena, &record->pulled, {tip->value, true});
    }
    return document_write(workspace->dir, RECORD, commits_record_message(record),
                          SURVIVES_POWER_CUT, err);
}

int branches_receive(struct workspace *workspace, const struct commits *list, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct commits_record record;

    if (branches_read_record(workspace, &arena, &record, err) < 0)
        return error_pass(err);
    for (; list; list = list->next) {
        if (list->tips.count && receive(workspace, list, &arena, &record, err) < 0)
            return error_wrap(err, "add the sandbox's commits to %s", list->repository->path);
    }
    return 0;
}
