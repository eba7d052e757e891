#include "cli/inventory.h"

#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <strings.h>
#include <sys/syscall.h>

#include "base/copy.h"
#include "cli/client.h"
#include "cli/signals.h"
#include "cli/tar.h"
#include "image/catalog.h"

#define SLASH "%2F"
#define EXECUTABLE (S_IXUSR | S_IXGRP | S_IXOTH)

char *inventory_path(const char *key)
{
    char *decoded = curl_easy_unescape(NULL, key, 0, NULL);
    char *path = text_copy(decoded ? decoded : "");

    curl_free(decoded);
    return path;
}

/* Also as a filesystem from Windows or macOS would take the name. */
static bool is_gits(const char *name)
{
    return (strncasecmp(name, ".git", 4) == 0 && !name[4 + strspn(name + 4, ". ")]) ||
           strcasecmp(name, "git~1") == 0;
}

/* NULL, with errno set, if it cannot be read. */
static json_t *mark_of(int folder, const char *name, const struct stat *status, bool is_scratch)
{
    char digest[DIGEST_SIZE];

    if (is_gits(name) ||
        !(S_ISDIR(status->st_mode) || S_ISLNK(status->st_mode) || S_ISREG(status->st_mode)))
        return json_string("o");
    if (S_ISDIR(status->st_mode))
        return json_string("d");
    if (S_ISLNK(status->st_mode)) {
        auto_free char *target = alloc_zeroed(PATH_MAX + 1);
        if (readlinkat(folder, name, target, PATH_MAX) < 0)
            return NULL;
        digest_of(bytes_of_text(target), digest);
        return json_sprintf("l%s", digest);
    }
    if (is_scratch && !(status->st_mode & S_IRUSR))
        (void)fchmodat(folder, name, (status->st_mode & 0777) | S_IRUSR, 0);
    auto_fd int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || digest_of_file(fd, digest) < 0)
        return NULL;
    return json_sprintf("%c%s", status->st_mode & S_IXUSR ? 'x' : 'f', digest);
}

static int take_folder(int folder, const char *prefix, int depth, bool is_scratch, json_t *into,
                       struct error *err)
{
    auto_dir DIR *listing = folder_list(folder, ".");
    struct stat status;

    if (!listing || depth > TAR_DEPTH_LIMIT)
        return error_set(err, listing ? ELOOP : errno, "list %.300s", prefix);
    for (const char *name; (name = folder_next(listing));) {
        auto_free char *escaped = url_escaped(name);
        auto_free char *key = text_format("%s%s%s", prefix, *prefix ? SLASH : "", escaped);
        json_t *mark = fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0
                           ? NULL
                           : mark_of(folder, name, &status, is_scratch);
        int code = errno;

        if (json_object_set_new(into, key, mark) < 0) {
            auto_free char *path = inventory_path(key);
            return error_set(err, code, "read %.300s", path);
        }
        if (json_object_size(into) > INVENTORY_LIMIT)
            return error_say(err, EFBIG, "a workspace holds at most %d files; use `berth cp`",
                             INVENTORY_LIMIT);
        if (signals_check(err) < 0)
            return error_pass(err);
        if (!text_equal(json_string_value(mark), "d"))
            continue;
        auto_fd int inner = openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (inner < 0)
            return error_set(err, errno, "open %s", name);
        if (take_folder(inner, key, depth + 1, is_scratch, into, err) < 0)
            return error_pass(err);
    }
    return 0;
}

int inventory_take(int folder, bool is_scratch, json_t **ret, struct error *err)
{
    auto_json json_t *inventory = json_object();

    if (take_folder(folder, "", 0, is_scratch, inventory, err) < 0)
        return error_pass(err);
    *ret = take_pointer(inventory);
    return 0;
}

static const char *mark_at(const json_t *inventory, const char *key)
{
    return json_get_text(inventory, key, "");
}

/* "" for what is at the top. The caller frees it. */
static char *parent_key(const char *key)
{
    const char *last = key;

    for (const char *at = key; (at = strstr(at, SLASH)); at++)
        last = at;
    return bytes_to_text(bytes_of(key, last - key));
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* The keys that differ, borrowed and sorted, which puts each folder before its content. */
static const char **differing_keys(const json_t *base, const json_t *theirs, size_t *ret_count)
{
    const char **keys =
        alloc_resize(NULL, json_object_size(base) + json_object_size(theirs), sizeof(*keys));
    const char *key;
    json_t *mark;
    size_t count = 0;

    json_object_foreach ((json_t *)base, key, mark) {
        if (!json_object_get(theirs, key))
            keys[count++] = key;
    }
    json_object_foreach ((json_t *)theirs, key, mark) {
        if (!json_equal(mark, json_object_get(base, key)))
            keys[count++] = key;
    }
    qsort(keys, count, sizeof(*keys), compare_keys);
    *ret_count = count;
    return keys;
}

/* The folders that hold something that is new or edited here, or is never touched. */
static json_t *folders_in_use(const json_t *base, const json_t *local)
{
    json_t *folders = json_object(), *mark;
    const char *key;

    json_object_foreach ((json_t *)local, key, mark) {
        if (json_equal(mark, json_object_get(base, key)) && *json_string_value(mark) != 'o')
            continue;
        char *above = parent_key(key);
        while (*above && !json_object_get(folders, above)) {
            auto_free char *folder = above;
            json_object_set_new(folders, folder, json_true());
            above = parent_key(folder);
        }
        free(above);
    }
    return folders;
}

json_t *inventory_plan(const json_t *base, const json_t *theirs, const json_t *local)
{
    auto_json json_t *in_use = folders_in_use(base, local);
    auto_json json_t *result = json_copy((json_t *)local); /* as the steps so far leave it */
    json_t *plan = json_array();
    size_t count;
    auto_free const char **keys = differing_keys(base, theirs, &count);

    for (size_t i = 0; i < count; i++) {
        const char *old = mark_at(base, keys[i]), *new = mark_at(theirs, keys[i]),
                   *here = mark_at(local, keys[i]);
        auto_free char *parent = parent_key(keys[i]);
        bool is_in_use = json_object_get(in_use, keys[i]) != NULL;

        if (*old == 'o' || *new == 'o' || text_equal(here, new) || (!*new && is_in_use))
            continue;
        bool conflicts = !text_equal(here, old) || is_in_use ||
                         (*new && *parent && *mark_at(result, parent) != 'd');
        if (!conflicts)
            json_object_set_new(result, keys[i], json_string(new));
        json_array_append_new(plan, json_pack("{ss ss sb}", "path", keys[i], "change",
                                              !*old  ? "added"
                                              : *new ? "changed"
                                                     : "deleted",
                                              "conflicts", conflicts));
    }
    return plan;
}

/* Opens the folder that holds the path, and leaves only the last name in *name. */
static int open_parent(int top, char *path, const char **ret_name)
{
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    char *slash = strrchr(path, '/');

    *ret_name = slash ? slash + 1 : path;
    if (slash)
        *slash = '\0';
    int fd = (int)syscall(SYS_openat2, top, slash ? path : ".", &how, sizeof(how));
    if (slash)
        *slash = '/';
    return fd;
}

/* A file that is there keeps its permissions, but for the right to execute it. */
static int write_file(int from, int to, const char *name, bool executable, struct error *err)
{
    auto_fd int source = openat(from, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    auto_draft struct draft draft = DRAFT_NONE;
    struct stat new, old;

    if (source < 0 || fstat(source, &new) < 0)
        return error_set(err, errno, "read the sandbox's copy");
    if (draft_open(&draft, to, executable ? 0777 : 0666, err) < 0)
        return error_pass(err);
    int result = ftruncate(draft.fd, new.st_size) < 0
                     ? -errno
                     : file_lay_over(source, draft.fd, new.st_size);
    if (result < 0)
        return error_set(err, result, "write");
    if (fstatat(to, name, &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(old.st_mode)) {
        mode_t mode = old.st_mode & 0777;
        if (executable != !!(mode & S_IXUSR))
            mode = executable ? mode | S_IXUSR | (mode & 0044) >> 2 : mode & ~EXECUTABLE;
        (void)fchmod(draft.fd, mode);
    }
    return draft_commit(&draft, name, err);
}

static int write_link(int from, int to, const char *name, struct error *err)
{
    auto_free char *target = alloc_zeroed(PATH_MAX + 1);

    if (readlinkat(from, name, target, PATH_MAX) < 0 ||
        (unlinkat(to, name, 0) < 0 && errno != ENOENT) || symlinkat(target, to, name) < 0)
        return error_set(err, errno, "make a link");
    return 0;
}

/* Takes away what the new thing cannot simply replace. */
static int clear(char *path, char kind, int top, struct error *err)
{
    const char *name;
    auto_fd int folder = open_parent(top, path, &name);
    struct stat status;

    if (folder < 0 || fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP
                   ? 0
                   : error_set(err, errno, "look up");
    if (kind && kind != 'd' && !S_ISDIR(status.st_mode))
        return 0;
    return unlinkat(folder, name, S_ISDIR(status.st_mode) ? AT_REMOVEDIR : 0) < 0
               ? error_set(err, errno, "remove")
               : 0;
}

static int create(char *path, char kind, int from, int to, struct error *err)
{
    const char *name;
    auto_fd int source = open_parent(from, path, &name);
    auto_fd int folder = open_parent(to, path, &name);

    if (source < 0 || folder < 0)
        return error_set(err, errno, "open its folder");
    if (kind == 'd')
        return mkdirat(folder, name, 0777) < 0 ? error_set(err, errno, "make a folder") : 0;
    return kind == 'l' ? write_link(source, folder, name, err)
                       : write_file(source, folder, name, kind == 'x', err);
}

/* First clears, children before parents, and then creates in the other order. */
int inventory_apply(const json_t *plan, const json_t *theirs, int from, int to, struct error *err)
{
    size_t count = json_array_size(plan);

    for (size_t turn = 0; turn < 2 * count; turn++) {
        bool clears = turn < count;
        const json_t *step = json_array_get(plan, clears ? count - 1 - turn : turn - count);
        const char *key = json_get_text(step, "path", "");
        auto_free char *path = inventory_path(key);
        char kind = *mark_at(theirs, key);

        if (json_get_flag(step, "conflicts", true) || (!clears && !kind))
            continue;
        if ((clears ? clear(path, kind, to, err) : create(path, kind, from, to, err)) < 0)
            return error_wrap(err, "%.300s", path);
    }
    return 0;
}
