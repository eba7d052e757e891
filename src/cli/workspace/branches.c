/* Puts a sandbox's commits on berth's branches, and moves no other. */
#include "cli/client/sandboxes.h"
#include "cli/terminal/print.h"
#include "cli/workspace/commits.h"

#define RECORD "commits.json"
#define RECORD_FORMAT 1
#define HEADS "refs/heads/"

int commits_read_record(const struct workspace *workspace, json_t **ret, struct error *err)
{
    int result = json_read_file(workspace->dir, RECORD, RECORD_FORMAT, ret, err);

    if (result != -ENOENT)
        return result;
    *ret = json_pack("{si s{} s{}}", "format", RECORD_FORMAT, "pulled", "branches");
    return 0;
}

char *commits_key(const struct workspace *workspace, const struct commits *commits,
                  const char *name)
{
    auto_free char *key =
        text_format("%s:%s:%s", workspace->sandbox_id, commits->repository->place, name);

    return url_escaped(key);
}

/* Returns whether it could. A branch stays where it is if it is checked out, or if it has commits
 * that neither the new tip nor this sandbox's last one has. */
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
    const char *sandbox = workspace_sandbox_name(workspace), *id = short_id(workspace->sandbox_id);
    const char *place = commits->repository->place;
    auto_free char *longer = text_format("%s-%s", sandbox, id);
    auto_free char *unique = text_format("%s-%.12s", id, tip);
    const char *const choices[] = {sandbox, longer, id, unique};
    auto_free char *in_the_way = NULL;

    /* git has no branch below another. */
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

static int receive(struct workspace *workspace, const struct commits *commits, json_t *record,
                   struct error *err)
{
    auto_free char *pack = text_format("%s/new.pack", commits->scratch);
    struct git_call git = {commits->repository->path, .input_file = pack};
    json_t *branches = json_object_get(record, "branches"), *tips = commits->tips;

    if ((commits->changes_ignore_files &&
         ignore_rules_retain(&workspace->folder, commits->repository, err) < 0) ||
        (commits->has_pack && git_run(git, err, "index-pack", "--stdin") < 0))
        return error_pass(err);
    for (void *at = json_object_iter(tips); at; at = json_object_iter_next(tips, at)) {
        const char *name = json_object_iter_key(at);
        const char *tip = json_string_value(json_object_iter_value(at));
        auto_free char *key = commits_key(workspace, commits, name);

        if (move(workspace, commits, name, tip, json_get_text(branches, key, NULL), err) < 0)
            return error_pass(err);
        json_object_set_new(branches, key, json_string(tip));
        json_object_set_new(json_object_get(record, "pulled"), tip, json_true());
    }
    return json_write_file(workspace->dir, RECORD, record, SURVIVES_POWER_CUT, err);
}

int commits_receive(struct workspace *workspace, const struct commits *list, struct error *err)
{
    auto_json json_t *record = NULL;

    if (commits_read_record(workspace, &record, err) < 0)
        return error_pass(err);
    for (; list; list = list->next) {
        if (json_object_size(list->tips) && receive(workspace, list, record, err) < 0)
            return error_wrap(err, "add the sandbox's commits to %s", list->repository->path);
    }
    return 0;
}
