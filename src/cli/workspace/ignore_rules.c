#include "cli/workspace/ignore_rules.h"

#include <libgen.h>
#include <stdio.h>
#include <strings.h>

#include "lib/base/copy.h"
#include "lib/base/uuid.h"

#define IGNORE_FILE ".gitignore"
#define EXCLUDES_COPY "berth-excludes"
/* git check-ignore answers with the rule's file, its line and its pattern, and the path. */
#define ANSWER_FIELDS 4
/* A pattern from a sandbox can be slow to match. */
#define SESSION_CPU_LIMIT_S 120

/* One set of ignore files, and the next set to ask. */
struct ignore_rules {
    struct folder *folder;
    const struct repository *repository;
    bool of_guest;
    int source; /* the work tree, or a copy */
    int tree;
    struct git_session git;
    struct ignore_rules *earlier;
};

bool path_is_ignore_file(const char *path)
{
    return strcasecmp(path_last_name(path), IGNORE_FILE) == 0;
}

bool ignore_rules_are_in(const struct repository *repository, const char *path)
{
    auto_free char *absolute = text_format("%s/%s", repository->path, path);

    return path_is_ignore_file(path) || text_equal(absolute, repository->excludes);
}

/* Returns where the copies of earlier rules are kept. That is in the repository, so that they move
 * with it and hold for each worktree and each of berth's homes. */
static char *copies_of(const struct folder *folder, const struct repository *repository)
{
    char digest[DIGEST_SIZE];

    if (!repository->is_broken)
        return text_format("%s/berth-ignore-rules", repository->common_dir);
    digest_of(bytes_of_text(repository->path), digest);
    return text_format("/proc/%d/fd/%d/rules/%s", getpid(), folder->records, digest);
}

static const struct version *version_in_guest(const struct ignore_rules *rules, const char *path)
{
    auto_free char *outer = rules->of_guest ? repository_outer_path(rules->repository, path) : NULL;
    const struct row *row = outer ? path_table_find(&rules->folder->table, outer) : NULL;

    return row && version_is_file(&row->guest.version) &&
                   objects_has(rules->folder->objects, &row->guest.version)
               ? &row->guest.version
               : NULL;
}

/* git does not read an ignore file that is a link. */
static bool is_no_file(int result)
{
    return result == -ENOENT || result == -ENOTDIR || result == -ELOOP || result == -EISDIR;
}

static int copy_ignore_file(struct ignore_rules *rules, const char *folder, struct error *err)
{
    auto_free char *path = text_format("%s%s" IGNORE_FILE, folder, *folder ? "/" : "");
    const struct version *version = version_in_guest(rules, path);
    auto_fd int fd = version ? objects_open(rules->folder->objects, version, err)
                             : folder_open_file(rules->source, path, err);

    if (is_no_file(fd))
        return 0;
    auto_fd int copy = fd < 0 ? fd : file_clone(fd, rules->tree, path, 0600, err);
    return copy < 0 ? error_pass(err) : 0;
}

static int start(struct ignore_rules *rules, const char *excludes, struct error *err)
{
    auto_free char *setting =
        text_format("core.excludesFile=%s", excludes ? excludes : "/dev/null");
    auto_free char *path = text_format("%s/%s", rules->folder->scratch_path, uuid_new().text);
    struct git_call git = {path, rules->repository->git_dir, .cpu_limit_s = SESSION_CPU_LIMIT_S};

    rules->tree = folder_make(AT_FDCWD, path, 0700, err);
    if (rules->tree < 0 || copy_ignore_file(rules, "", err) < 0)
        return error_pass(err);
    return git_session_open(&rules->git, &git,
                            (const char *[]){"-c", setting, "--work-tree=.", "check-ignore",
                                             "--no-index", "--stdin", "-z", "--verbose",
                                             "--non-matching", NULL},
                            err);
}

static int add_set(struct ignore_rules model, const char *source, const char *excludes,
                   struct ignore_rules **ret, struct error *err)
{
    struct ignore_rules *rules = *ret = alloc_zeroed(sizeof(*rules));

    *rules = model;
    rules->source = folder_open(AT_FDCWD, source, err);
    return rules->source < 0 ? error_pass(err) : start(rules, excludes, err);
}

int ignore_rules_open(struct folder *folder, const struct repository *repository, bool of_guest,
                      struct ignore_rules **ret, struct error *err)
{
    struct ignore_rules model = {folder, repository, of_guest, -1, -1, GIT_SESSION_CLOSED};
    auto_free char *copies = copies_of(folder, repository);
    auto_dir DIR *listing = of_guest ? NULL : folder_list(AT_FDCWD, copies);
    struct ignore_rules *first = NULL;

    if (!of_guest && !listing && errno != ENOENT)
        return error_set(err, errno, "list the earlier ignore rules in %s", copies);
    int result = add_set(model, repository->path, repository->excludes, &first, err);
    struct ignore_rules *last = first;
    for (const char *name; result == 0 && (name = folder_next(listing));) {
        auto_free char *source = text_format("%s/%s", copies, name);
        auto_free char *excludes = text_format("%s/" EXCLUDES_COPY, source);

        if (!digest_is_valid(name))
            continue;
        result = add_set(model, source, excludes, &last->earlier, err);
        last = last->earlier;
    }
    if (result < 0) {
        ignore_rules_close(first);
        return result;
    }
    *ret = first;
    return 0;
}

void ignore_rules_close(struct ignore_rules *rules)
{
    while (rules) {
        auto_free struct ignore_rules *set = rules;

        git_session_close(&set->git);
        close_fd(&set->source);
        close_fd(&set->tree);
        rules = set->earlier;
    }
}

/* A rule can apply to folders alone, so the path must be a folder in the scratch tree exactly if it
 * really is one. */
static int prepare_tree(struct ignore_rules *rules, const char *path, bool is_folder,
                        struct error *err)
{
    auto_free char *steps = text_format("%s%s", path, is_folder ? "/" : "");
    struct stat status;

    for (char *slash = steps; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        if (mkdirat(rules->tree, steps, 0700) == 0 && copy_ignore_file(rules, steps, err) < 0)
            return error_pass(err);
    }
    return !is_folder && fstatat(rules->tree, path, &status, 0) == 0 && S_ISDIR(status.st_mode)
               ? tree_remove(rules->tree, path, err)
               : 0;
}

int ignore_rules_judge(struct ignore_rules *rules, const char *path, bool is_folder,
                       struct error *err)
{
    /* git would take a name that begins with a colon for pathspec magic. */
    auto_free char *question = text_format("./%s", path);
    auto_buffer struct buffer answer = {0};

    for (struct ignore_rules *set = rules; set; set = set->earlier) {
        size_t position = 0;

        if (prepare_tree(set, path, is_folder, err) < 0 ||
            git_session_ask(&set->git, question, ANSWER_FIELDS, &answer, err) < 0)
            return error_pass(err);
        (void)git_next_field(&answer, &position, '\0');
        (void)git_next_field(&answer, &position, '\0');
        const char *pattern = git_next_field(&answer, &position, '\0');
        if (pattern && *pattern && *pattern != '!')
            return set == rules ? IGNORED : IGNORED_EARLIER;
    }
    return NOT_IGNORED;
}

static int copy_file(int fd, int draft, const char *path, struct buffer *summary, struct error *err)
{
    auto_free char *steps = text_copy(path);
    auto_fd int parent = folder_make(draft, dirname(steps), 0777, err);
    auto_fd int copy =
        parent < 0 ? parent : file_clone(fd, parent, path_last_name(path), 0644, err);
    char digest[DIGEST_SIZE];

    if (copy < 0)
        return error_pass(err);
    int result = lseek(copy, 0, SEEK_SET) < 0 ? -errno : digest_of_file(copy, digest);
    if (result < 0)
        return error_set(err, result, "read %s", path);
    buffer_printf(summary, "%s %s\n", digest, path);
    return 0;
}

static int copy_rules(const struct repository *repository, int draft, struct buffer *summary,
                      struct error *err)
{
    auto_buffer struct buffer names = {0};
    struct git_call git = {repository->path, repository->git_dir, .output = &names};
    auto_fd int top = folder_open(AT_FDCWD, repository->path, err);
    auto_fd int excludes =
        repository->excludes ? open(repository->excludes, O_RDONLY | O_CLOEXEC) : -1;
    size_t position = 0;

    /* This also lists a .gitignore that ignores itself. */
    if (top < 0 || git_run(git, err, "--work-tree=.", "ls-files", "-z", "--cached", "--others",
                           "--exclude-standard", "--exclude=!" IGNORE_FILE, "--",
                           ":(glob)**/" IGNORE_FILE) < 0)
        return error_pass(err);
    for (const char *path; (path = git_next_field(&names, &position, '\0'));) {
        auto_fd int fd = folder_open_file(top, path, err);

        if (!is_no_file(fd) && (fd < 0 || copy_file(fd, draft, path, summary, err) < 0))
            return error_pass(err);
    }
    return excludes < 0 ? 0 : copy_file(excludes, draft, EXCLUDES_COPY, summary, err);
}

int ignore_rules_retain(struct folder *folder, const struct repository *repository,
                        struct error *err)
{
    auto_free char *copies_path = copies_of(folder, repository);
    auto_buffer struct buffer summary = {0};
    struct uuid name = uuid_new();
    auto_fd int copies = folder_make(AT_FDCWD, copies_path, 0777, err);
    auto_fd int draft = copies < 0 ? copies : folder_make(copies, name.text, 0777, err);
    char digest[DIGEST_SIZE];

    if (draft < 0 || copy_rules(repository, draft, &summary, err) < 0)
        return error_wrap(err, "keep the present ignore rules");
    digest_of(buffer_bytes(&summary), digest);
    if (file_exists(copies, digest))
        return tree_remove(copies, name.text, err);
    if (syncfs(draft) < 0 || renameat(copies, name.text, copies, digest) < 0)
        return error_set(err, errno, "keep the present ignore rules");
    return file_sync(copies, ".", err);
}
