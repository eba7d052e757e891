#include "guest/modules.h"

#include <fnmatch.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "protocol/link/guest_machine.h"

#define INDEX_LIMIT (16 * MIB)
/* Soft dependencies may form a circle. */
#define DEPTH_LIMIT 8

/* The text files that depmod writes. */
struct index {
    int folder;
    struct buffer dependencies;      /* PATH: PATH... with the most basic last */
    struct buffer aliases;           /* alias PATTERN NAME */
    struct buffer soft_dependencies; /* softdep NAME pre: NAME... post: NAME... */
};

static int insert(int folder, const char *path, struct error *err)
{
    auto_fd int fd = openat(folder, path, O_RDONLY | O_CLOEXEC);

    if (fd < 0 || (syscall(SYS_finit_module, fd, "", 0) < 0 && errno != EEXIST))
        return error_set(err, errno, "load module %s", path);
    return 0;
}

int modules_load_for_boot(struct error *err)
{
    auto_fd int folder = open(GUEST_BOOT_MODULES, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_free struct dirent **entries = NULL;

    /* There is no folder if the kernel has everything built in. */
    if (folder < 0)
        return 0;
    int count = scandir(GUEST_BOOT_MODULES, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        /* A module may be for another CPU or VMM, so a failure is only logged. If the module was
         * needed, a later step fails and names what is missing. */
        if (entries[i]->d_name[0] != '.' && insert(folder, entries[i]->d_name, err) < 0)
            log_warning("%s", err->text);
        free(entries[i]);
    }
    return tree_remove(AT_FDCWD, GUEST_BOOT_MODULES, err);
}

char *modules_folder(void)
{
    struct utsname system;

    (void)uname(&system);
    return text_format("/lib/modules/%s", system.release);
}

int modules_serve_requests(struct error *err)
{
    return file_poke(AT_FDCWD, "/proc/sys/kernel/modprobe", "/proc/1/exe", err);
}

/* '-' and '_' are the same in a name, though not in a pattern's range. */
static char *normalize(char *name)
{
    bool in_range = false;

    for (char *at = name; *at; at++) {
        in_range = *at == '[' || (in_range && *at != ']');
        if (*at == '-' && !in_range)
            *at = '_';
    }
    return name;
}

static char *name_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;

    return normalize(bytes_to_text(bytes_of(name, strcspn(name, "."))));
}

static char *next_word(char **line)
{
    char *word;

    while ((word = strsep(line, " :")) && !*word)
        continue;
    return word;
}

static int load_named(const struct index *index, const char *name, int depth, struct error *err);

/* Loads a module's soft dependencies, where when is "pre" or "post". The module works without them,
 * so failures are ignored. */
static void load_soft_dependencies(const struct index *index, const char *name, const char *when,
                                   int depth)
{
    auto_free char *text = text_copy(buffer_text(&index->soft_dependencies));
    struct error ignored;

    for (char *rest = text, *line; depth < DEPTH_LIMIT && (line = strsep(&rest, "\n"));) {
        char *word = text_equal(next_word(&line), "softdep") ? next_word(&line) : NULL;
        if (!word || !text_equal(normalize(word), name))
            continue;
        for (const char *part = NULL; (word = next_word(&line));) {
            if (text_equal(word, "pre") || text_equal(word, "post"))
                part = word;
            else if (text_equal(part, when))
                (void)load_named(index, normalize(word), depth + 1, &ignored);
        }
    }
}

/* Loads the paths on a line from last to first. */
static int load_paths(const struct index *index, char *line, int depth, struct error *err)
{
    const char *path = next_word(&line);

    if (!path)
        return 0;
    if (load_paths(index, line, depth, err) < 0)
        return error_pass(err);

    auto_free char *name = name_of(path);
    auto_free char *state = text_format("/sys/module/%s/initstate", name);
    auto_buffer struct buffer loaded = {0};
    if (file_read(AT_FDCWD, state, KIB, &loaded, err) == 0 &&
        text_starts_with(buffer_text(&loaded), "live"))
        return 0;

    load_soft_dependencies(index, name, "pre", depth);
    if (insert(index->folder, path, err) < 0)
        return error_pass(err);
    load_soft_dependencies(index, name, "post", depth);
    return 0;
}

/* The module's line of dependencies, to free, or NULL. */
static char *find_module(const struct index *index, const char *name)
{
    auto_free char *text = text_copy(buffer_text(&index->dependencies));

    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        auto_free char *path = bytes_to_text(bytes_of(line, strcspn(line, ":")));
        auto_free char *found = name_of(path);
        if (*path && text_equal(found, name))
            return text_copy(line);
    }
    return NULL;
}

/* Several modules may answer to one alias, each for other hardware. One is enough. */
static int load_aliased(const struct index *index, const char *alias, int depth, struct error *err)
{
    auto_free char *text = text_copy(buffer_text(&index->aliases));
    int result = error_say(err, ENOENT, "there is no module %s", alias);

    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        char *pattern = text_equal(strsep(&line, " "), "alias") ? strsep(&line, " ") : NULL;
        if (!pattern || !line || fnmatch(normalize(pattern), alias, 0) != 0)
            continue;
        auto_free char *paths = find_module(index, normalize(line));
        if (paths && load_paths(index, paths, depth, err) == 0)
            result = 0;
    }
    return result;
}

static int load_named(const struct index *index, const char *name, int depth, struct error *err)
{
    auto_free char *paths = find_module(index, name);

    return paths ? load_paths(index, paths, depth, err) : load_aliased(index, name, depth, err);
}

static int read_index(struct index *index, struct error *err)
{
    if (file_read(index->folder, "modules.dep", INDEX_LIMIT, &index->dependencies, err) < 0 ||
        file_read(index->folder, "modules.alias", INDEX_LIMIT, &index->aliases, err) < 0)
        return error_pass(err);
    if (!file_exists(index->folder, "modules.softdep"))
        return 0;
    return file_read(index->folder, "modules.softdep", INDEX_LIMIT, &index->soft_dependencies, err);
}

int modules_load(const char *name, struct error *err)
{
    auto_free char *path = modules_folder();
    auto_free char *wanted = text_copy(name);
    auto_fd int folder = folder_open(AT_FDCWD, path, err);
    struct index index = {.folder = folder};
    int result = folder < 0 ? folder : read_index(&index, err);

    if (result == 0)
        result = load_named(&index, normalize(wanted), 0, err);
    buffer_free(&index.dependencies);
    buffer_free(&index.aliases);
    buffer_free(&index.soft_dependencies);
    return result;
}
