#include "cli/workspace/selection.h"

#include <fnmatch.h>

#include "lib/base/utf8.h"
#include "lib/dockerfile/ignore.h"

struct rules_of_repository {
    struct rules_of_repository *next;
    const struct repository *repository;
    bool of_guest;
    struct ignore_rules *rules;
};

int patterns_add(const struct arguments *arguments, struct arena *arena, struct text_list *patterns,
                 struct error *err)
{
    for (size_t i = 0; i < arguments->option_count; i++) {
        const char *name = arguments->options[i].rule->name, *text = arguments->options[i].value;

        if (!text_equal(name, "include") && !text_equal(name, "exclude"))
            continue;
        auto_free char *simple = path_simplified(text);
        const char *slash = strchr(text, '/');
        bool is_anchored = slash && slash[1];
        if (!*simple || strstr(text, "../") || !text_is_utf8(simple))
            return error_say(err, EINVAL,
                             "--%s takes a pattern in UTF-8 for paths within the folder, such as "
                             ".env, '*.log' or data/large; not '%s'",
                             name, text);
        LIST_ADD(arena, patterns,
                 arena_format(arena, "%c%s%s", *name == 'i' ? '+' : '-', is_anchored ? "" : "**/",
                              simple));
    }
    return 0;
}

/* Whether a pattern that starts at the top leads through this folder. */
static bool leads_through(const char *pattern, const char *folder)
{
    auto_free char *wanted = text_copy(pattern);
    auto_free char *found = text_copy(folder);
    char *wanted_rest = wanted, *found_rest = found;

    if (text_starts_with(pattern, "**/"))
        return false;
    for (const char *name; (name = strsep(&found_rest, "/"));) {
        const char *step = strsep(&wanted_rest, "/");

        if (!step || fnmatch(step, name, 0) != 0)
            return false;
        if (text_equal(step, "**"))
            return true;
    }
    return true;
}

enum choice {
    LEFT_TO_GIT,
    INCLUDED,
    EXCLUDED,
};

static enum choice apply_patterns(const struct selection *selection, const char *path,
                                  bool is_folder)
{
    bool may_hold_included = false;

    for (size_t i = selection->patterns->count; i--;) {
        const char *pattern = selection->patterns->items[i];
        bool includes = *pattern++ == '+';

        if (includes &&
            (ignore_matches(pattern, path) || (is_folder && leads_through(pattern, path))))
            return i < selection->weak_patterns ? LEFT_TO_GIT : INCLUDED;
        if (!includes && ignore_matches(pattern, path))
            return may_hold_included ? LEFT_TO_GIT : EXCLUDED;
        may_hold_included |= includes && is_folder && text_starts_with(pattern, "**/");
    }
    return LEFT_TO_GIT;
}

bool selection_excludes(const struct selection *selection, const char *path)
{
    return apply_patterns(selection, path, false) == EXCLUDED;
}

static int ask_rules(struct selection *selection, const struct repository *repository,
                     bool of_guest, const char *path, bool is_folder, struct error *err)
{
    struct rules_of_repository *known = selection->rules;

    while (known && (known->repository != repository || known->of_guest != of_guest))
        known = known->next;
    if (!known) {
        struct ignore_rules *rules = NULL;

        if (ignore_rules_open(selection->repositories->folder, repository, of_guest, &rules, err) <
            0)
            return error_pass(err);
        known = alloc_zeroed(sizeof(*known));
        *known = (struct rules_of_repository){selection->rules, repository, of_guest, rules};
        selection->rules = known;
    }
    return ignore_rules_judge(known->rules, path, is_folder, err);
}

/* A bare repository has settings and hooks, whatever its name, so it is left out like a .git. */
static bool is_git_dir(const struct folder *folder, const char *path)
{
    static const char *const marks[] = {"HEAD", "objects", "refs"};

    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        auto_free char *mark = text_format("%s/%s", path, marks[i]);

        if (!file_exists(folder->top, mark))
            return false;
    }
    return true;
}

static int ask_repository(struct selection *selection, struct repository *repository,
                          const char *path, bool is_folder, struct error *err)
{
    const struct row *row = path_table_find(&selection->repositories->folder->table, path);
    auto_free char *inner = repository_path(repository, path);
    int verdict = ask_rules(selection, repository, false, inner, is_folder, err);

    if (verdict == NOT_IGNORED && is_folder && is_git_dir(selection->repositories->folder, path))
        verdict = IGNORED;
    if (verdict == NOT_IGNORED && selection->obeys_guest && !(row && row->base.kind))
        verdict = ask_rules(selection, repository, true, inner, is_folder, err);
    if (verdict <= NOT_IGNORED)
        return verdict;
    int is_tracked = repository_tracks(repository, inner, is_folder, err);
    return is_tracked < 0 ? is_tracked : is_tracked ? NOT_IGNORED : verdict;
}

/* git does not count a .git that it cannot open, so the rules of repositories further out apply in
 * there too. */
static int ask_git(struct selection *selection, const char *path, bool is_folder, struct error *err)
{
    struct repository *repository = NULL;
    int verdict = NOT_IGNORED;

    do {
        if (repository_of(selection->repositories, repository ? repository->place : path,
                          &repository, err) < 0)
            return error_pass(err);
        if (!repository)
            return is_folder && is_git_dir(selection->repositories->folder, path) ? IGNORED
                                                                                  : NOT_IGNORED;
        verdict = ask_repository(selection, repository, path, is_folder, err);
    } while (verdict == NOT_IGNORED && repository->is_broken);
    return verdict;
}

/* berth's home is never copied, since it holds the server's token and the workspace's own
 * records. */
static void find_home(struct selection *selection)
{
    const struct folder *folder = selection->repositories->folder;
    auto_free char *link = text_format("/proc/self/fd/%d/..", folder->records);
    auto_free char *home = realpath(link, NULL);
    const char *top = text_equal(folder->path, "/") ? "" : folder->path;

    selection->has_looked_for_home = true;
    if (home && path_is_within(home, top))
        selection->home = text_copy(home + strlen(top) + (home[strlen(top)] == '/'));
}

int selection_leaves_out(struct selection *selection, const char *path, bool is_folder,
                         struct error *err)
{
    static enum ignoring verdicts[] = {NOT_IGNORED, IGNORED, IGNORED_EARLIER};
    const char *slash = strrchr(path, '/');
    const enum ignoring *known = is_folder ? hash_map_get(&selection->folders, path) : NULL;

    if (known)
        return *known;
    if (!selection->has_looked_for_home)
        find_home(selection);
    if (path_is_reserved(path) || (selection->home && path_is_within(path, selection->home)))
        return IGNORED;

    auto_free char *parent = slash ? bytes_to_text(bytes_of(path, slash - path)) : NULL;
    int verdict = parent ? selection_leaves_out(selection, parent, true, err) : NOT_IGNORED;
    if (verdict == NOT_IGNORED) {
        enum choice choice = apply_patterns(selection, path, is_folder);
        verdict = choice == LEFT_TO_GIT ? ask_git(selection, path, is_folder, err)
                  : choice == INCLUDED  ? NOT_IGNORED
                                        : IGNORED;
    }
    if (is_folder && verdict >= 0)
        (void)hash_map_set(&selection->folders, path, &verdicts[verdict]);
    return verdict;
}

void selection_obey_guest(struct selection *selection, bool obeys)
{
    if (selection->obeys_guest != obeys)
        hash_map_free(&selection->folders);
    selection->obeys_guest = obeys;
}

void selection_free(struct selection *selection)
{
    while (selection->rules) {
        auto_free struct rules_of_repository *known = selection->rules;

        ignore_rules_close(known->rules);
        selection->rules = known->next;
    }
    hash_map_free(&selection->folders);
    free(take_pointer(selection->home));
}
