#include "cli/workspace/repository.h"

#include <libgen.h>
#include <openssl/evp.h>
#include <stdio.h>

#include "cli/terminal/print.h"
#include "lib/base/copy.h"
#include "protocol/reasons.h"

#define PIECE_SIZE (64 * KIB)

int repository_add_alternate(const struct repository *repository, const char *objects,
                             struct error *err)
{
    auto_free char *info_path = text_format("%s/info", objects);
    auto_free char *line = text_format("%s/objects\n", repository->common_dir);
    auto_fd int info = folder_make(AT_FDCWD, info_path, 0700, err);

    return info < 0
               ? info
               : file_replace(info, "alternates", bytes_of_text(line), 0600, SURVIVES_CRASH, err);
}

int repository_make(const char *git_dir, const struct repository *model, struct error *err)
{
    struct git_call git = {"/", git_dir, .is_scratch = true,
                           (const char *[]){"GIT_DEFAULT_REF_FORMAT=files", NULL}};
    auto_fd int made = folder_make(AT_FDCWD, git_dir, 0755, err);

    if (made < 0 || git_run(git, err, "init", "--quiet", "--bare", "--template=", "--object-format",
                            model ? model->object_format : "sha1") < 0)
        return error_pass(err);
    if (!model)
        return 0;

    auto_free char *shallow = text_format("%s/shallow", model->common_dir);
    auto_free char *objects = text_format("%s/objects", git_dir);
    if (file_exists(AT_FDCWD, shallow) && file_copy(AT_FDCWD, shallow, made, "shallow", err) < 0)
        return error_pass(err);
    return repository_add_alternate(model, objects, err);
}

static int find_excludes(struct repository *repository, struct error *err)
{
    struct git_call git = {repository->path, repository->git_dir};
    const char *settings = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    auto_free char *given = NULL;

    if (git_ask(git, &given, err, "config", "--path", "core.excludesFile") < 0)
        return error_pass(err);

    auto_free char *path =
        given                   ? text_format("%s/%s", *given == '/' ? "" : repository->path, given)
        : settings && *settings ? text_format("%s/git/ignore", settings)
                                : text_format("%s/.config/git/ignore", home ? home : "");
    repository->excludes = realpath(path, NULL);
    return 0;
}

/* An empty repository stands in for a broken one. Without it, the files that the broken one ignores
 * would be sent. */
static int stand_in_for(struct repository *repository, const struct folder *folder,
                        struct error *err)
{
    print_notice("%s/.git is of no use, so only its .gitignore files count", repository->path);
    repository->is_broken = true;
    repository->git_dir = text_format("%s/empty.git", folder->scratch_path);
    repository->common_dir = text_format("%s/.git", repository->path);
    return repository_make(repository->git_dir, NULL, err) < 0 ? error_pass(err)
                                                               : find_excludes(repository, err);
}

static int examine(struct repository *repository, const struct folder *folder, struct error *err)
{
    auto_buffer struct buffer output = {0};
    struct git_call git = {repository->path, .output = &output, .answers_by_status = true};
    size_t position = 0;

    int code =
        git_run(git, err, "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-dir",
                "--git-common-dir", "--show-object-format", "--verify", "-q", "HEAD");
    if (code < 0 && (!error_is(err, REASON_GIT_FAILED) || strstr(err->text, "dubious")))
        return error_wrap(err, "%s", repository->path);

    const char *fields[5];
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        fields[i] = git_next_field(&output, &position, '\n');
    if (code < 0 || !text_equal(fields[0], repository->path) || !fields[3])
        return stand_in_for(repository, folder, err);
    repository->git_dir = text_copy(fields[1]);
    repository->common_dir = text_copy(fields[2]);
    repository->object_format = text_copy(fields[3]);
    repository->head = fields[4] ? text_copy(fields[4]) : NULL;
    repository->git = (struct git_call){repository->path};
    if (find_excludes(repository, err) < 0)
        return error_pass(err);
    return git_ask(repository->git, &repository->branch, err, "symbolic-ref", "-q", "HEAD");
}

static int add(struct repositories *all, const char *path, const char *place, struct error *err)
{
    struct repository *repository = alloc_zeroed(sizeof(*repository));
    const char *folder = all->folder->path;
    bool is_above = strlen(path) < strlen(folder);

    *repository = (struct repository){
        all->first, text_copy(path), text_copy(place),
        is_above ? text_format("%s/", folder + strlen(path) + (path[1] != '\0')) : text_copy("")};
    all->first = repository;
    return examine(repository, all->folder, err) < 0 ? error_pass(err) : 1;
}

/* Looks for a repository above the folder. One that ignores the whole folder, as a repository of a
 * user's home may, does not count. */
static int add_one_above(struct repositories *all, struct error *err)
{
    auto_free char *steps = text_copy(all->folder->path);

    for (char *above = steps; !text_equal(above, "/");) {
        above = dirname(above);
        auto_free char *mark = text_format("%s/.git", above);
        if (!file_exists(AT_FDCWD, mark))
            continue;
        if (add(all, above, "", err) < 0)
            return error_pass(err);

        struct repository *found = all->first;
        auto_free char *folder = text_format("./%.*s", (int)strlen(found->inner) - 1, found->inner);
        struct git_call git = {found->path, .answers_by_status = true};
        return found->is_broken ? 1 : git_run(git, err, "check-ignore", "-q", folder);
    }
    return 0;
}

static int discover(struct repositories *all, const char *place, struct error *err)
{
    const struct folder *folder = all->folder;
    auto_free char *mark = text_format("%s%s.git", place, *place ? "/" : "");
    auto_free char *path = text_format("%s%s%s", folder->path, *place ? "/" : "", place);
    const char *name;
    auto_fd int parent = folder->top < 0 ? -1 : workspace_open_parent(folder->top, mark, &name);

    if (parent < 0)
        return 0;
    if (file_exists(parent, name))
        return add(all, path, place, err);
    return *place ? 0 : add_one_above(all, err);
}

int repository_at(struct repositories *all, const char *place, struct repository **ret,
                  struct error *err)
{
    if (!hash_map_has(&all->by_place, place)) {
        int found = discover(all, place, err);
        if (found < 0)
            return found;
        (void)hash_map_set(&all->by_place, place, found ? all->first : NULL);
    }
    *ret = hash_map_get(&all->by_place, place);
    return 0;
}

int repository_of(struct repositories *all, const char *path, struct repository **ret,
                  struct error *err)
{
    auto_free char *place = text_copy(path);

    for (*ret = NULL; !*ret && *place;) {
        char *slash = strrchr(place, '/');

        *(slash ? slash : place) = '\0';
        if (repository_at(all, place, ret, err) < 0)
            return error_pass(err);
    }
    return 0;
}

#define SHORTEST_ID 40

int repositories_find_branch(struct repositories *all, const char **ret, struct error *err)
{
    struct repository *repository = NULL;

    if (repository_at(all, "", &repository, err) < 0)
        return error_pass(err);
    *ret = !repository ? NULL : repository->branch ? repository->branch : repository->head;
    if (*ret && text_starts_with(*ret, "refs/heads/"))
        *ret += strlen("refs/heads/");
    return 0;
}

int repositories_check_branch(struct repositories *all, const char *expected, bool accepts,
                              struct error *err)
{
    const char *branch = NULL;

    if (repositories_find_branch(all, &branch, err) < 0)
        return error_pass(err);
    if (!branch || !expected || !*expected || text_equal(branch, expected))
        return 0;

    /* A detached HEAD that has only gained commits has not changed its branch. */
    struct git_call git = {all->folder->path};
    auto_free char *base = NULL;
    struct error unknown;
    if (strspn(expected, "0123456789abcdef") >= SHORTEST_ID &&
        git_ask(git, &base, &unknown, "merge-base", expected, "HEAD") == 0 &&
        text_equal(base, expected) && strlen(branch) == strlen(expected))
        return 0;
    return accepts ? 1
                   : error_say(err, EINVAL,
                               "the folder has changed its branch from %s to %s, so nothing was "
                               "done; switch back, or use --this-branch",
                               expected, branch);
}

void repositories_free(struct repositories *all)
{
    while (all->first) {
        auto_free struct repository *repository = all->first;
        char *texts[] = {repository->path,    repository->place,      repository->inner,
                         repository->git_dir, repository->common_dir, repository->object_format,
                         repository->head,    repository->branch,     repository->excludes};

        for (size_t i = 0; i < COUNT_OF(texts); i++)
            free(texts[i]);
        buffer_free(&repository->index);
        buffer_free(&repository->index_lines);
        all->first = repository->next;
    }
    hash_map_free(&all->by_place);
}

char *repository_path(const struct repository *repository, const char *path)
{
    return text_format("%s%s", repository->inner,
                       path + strlen(repository->place) + (*repository->place != '\0'));
}

char *repository_outer_path(const struct repository *repository, const char *path)
{
    if (!text_starts_with(path, repository->inner))
        return NULL;
    return text_format("%s%s%s", repository->place, *repository->place ? "/" : "",
                       path + strlen(repository->inner));
}

ssize_t repository_read_index(struct repository *repository, struct error *err)
{
    struct git_call git = {repository->path, .output = &repository->index};
    size_t position = 0;

    if (!repository->index.ptr && !repository->is_broken) {
        if (git_run(git, err, "ls-files", "-z", "-t", "--stage") < 0)
            return error_pass(err);
        for (const char *line; (line = git_next_field(&repository->index, &position, '\0'));)
            buffer_append(&repository->index_lines, bytes_of((const void *)&line, sizeof(line)));
    }
    return (ssize_t)(repository->index_lines.len / sizeof(char *));
}

struct index_entry repository_index_at(const struct repository *repository, size_t number)
{
    const char *line = ((const char *const *)repository->index_lines.ptr)[number];
    const char *tab = strchr(line, '\t');

    return (struct index_entry){*line, bytes_of(line + 2, tab - line - 2), tab + 1};
}

/* Gives the first entry that does not sort before the path. Its path is "" if there is none. */
static int seek(struct repository *repository, const char *path, struct index_entry *ret,
                struct error *err)
{
    ssize_t count = repository_read_index(repository, err), low = 0;

    if (count < 0)
        return error_pass(err);
    for (ssize_t high = count; low < high;) {
        ssize_t middle = (low + high) / 2;

        if (strcmp(repository_index_at(repository, middle).path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *ret = low < count ? repository_index_at(repository, low)
                       : (struct index_entry){.staged = bytes_of_text(""), .path = ""};
    return 0;
}

int repository_find_staged(struct repository *repository, const char *path, char **ret,
                           struct error *err)
{
    struct index_entry entry;

    if (seek(repository, path, &entry, err) < 0)
        return error_pass(err);
    *ret = text_equal(entry.path, path)
               ? bytes_to_text(bytes_of(entry.staged.ptr, entry.staged.len - strlen(" 0")))
               : NULL;
    return 0;
}

int repository_tracks(struct repository *repository, const char *path, bool is_folder,
                      struct error *err)
{
    auto_free char *folder = text_format("%s/", path);
    struct index_entry same, within;

    if (seek(repository, path, &same, err) < 0 || seek(repository, folder, &within, err) < 0)
        return error_pass(err);
    if (is_folder && text_starts_with(within.path, folder))
        return true;
    return text_equal(same.path, path) &&
           text_starts_with((const char *)same.staged.ptr, SUBMODULE_MODE) == is_folder;
}

bool repository_entry_is(const struct repository *repository, const char *entry, int objects,
                         const struct version *version)
{
    struct error missing;
    auto_fd int fd = version_has_content(version) ? objects_open(objects, version, &missing) : -1;
    auto_free uint8_t *piece = alloc_zeroed(PIECE_SIZE);
    uint8_t hash[EVP_MAX_MD_SIZE];
    char id[2 * EVP_MAX_MD_SIZE + 1];
    unsigned length = 0;

    if (fd < 0 || !*entry)
        return !*entry && !version_has_content(version);

    EVP_MD_CTX *digester = EVP_MD_CTX_new();
    ssize_t count = sprintf((char *)piece, "blob %lld", (long long)version->size) + 1;
    bool is_sound = EVP_DigestInit(digester, EVP_get_digestbyname(repository->object_format));
    for (; is_sound && count > 0; count = read(fd, piece, PIECE_SIZE))
        is_sound = EVP_DigestUpdate(digester, piece, count);
    is_sound = is_sound && EVP_DigestFinal(digester, hash, &length);
    EVP_MD_CTX_free(digester);
    bytes_to_hex(bytes_of(hash, length), id);
    return is_sound && text_equal(strchrnul(entry, ' ') + 1, id);
}
