#include "lib/vmm/engine_files.h"

#include <libgen.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <sys/file.h>

#include "lib/base/program.h"
#include "protocol/vmm/engine_sources.h"

/* The x86-64 ABI fixes this path. */
#define LOADER "/lib64/ld-linux-x86-64.so.2"
#define SOURCES "sources.json"
#define DRAFT ".draft"
#define LARGEST_FILE GIB
#define NAME_HASH_BYTES 16

int engine_files_add_listed(struct arena *arena, struct text_map *content, const char *listing,
                            struct error *err)
{
    struct text_map libraries = {0};
    auto_free char *lines = text_copy(listing);
    char *rest = NULL;

    /* Each line is "NAME => PATH (ADDRESS)". */
    for (char *line = strtok_r(lines, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char *arrow = strstr(line, " => ");
        if (!arrow)
            continue;
        *arrow = '\0';
        char *name = line + strspn(line, " \t");
        char *path = arrow + strlen(" => ");
        char *address = strrchr(path, ' ');
        if (*path != '/' || !address)
            return error_say(err, ENOPKG, "the library %s is not installed", name);
        *address = '\0';
        if (!strchr(name, '/'))
            text_map_set(arena, &libraries, name, path);
    }

    /* The root has no ld.so.cache, so all go where the loader always looks: beside libc. */
    const char *libc = text_map_get(libraries, "libc.so.6");
    if (!libc)
        return error_say(err, ENOEXEC, "it is not linked with glibc");
    const char *folder = dirname(arena_text(arena, libc)) + 1;
    FOR_EACH (library, libraries)
        text_map_set(arena, content, arena_format(arena, "%s/%s", folder, library->key),
                     library->value);
    text_map_set(arena, content, &LOADER[1], LOADER);
    return 0;
}

int engine_files_add_libraries(struct arena *arena, struct text_map *content, const char *program,
                               struct error *err)
{
    auto_buffer struct buffer listing = {0};

    if (program_run(AT_FDCWD, (const char *[]){LOADER, "--list", program, NULL}, &listing, err) <
            0 ||
        engine_files_add_listed(arena, content, buffer_text(&listing), err) < 0)
        return error_wrap(err, "list the libraries of %s", program);
    return 0;
}

char *engine_files_stamp(int dir, const char *path)
{
    struct stat status;

    if (fstatat(dir, path, &status, 0) < 0)
        return NULL;
    return text_format("%llu %lld %lld.%09ld", (unsigned long long)status.st_ino,
                       (long long)status.st_size, (long long)status.st_mtim.tv_sec,
                       status.st_mtim.tv_nsec);
}

static bool is_current_copy(const struct engine_sources *record, const char *program)
{
    bool has_program = false;

    FOR_EACH (source, record->sources) {
        auto_free char *stamp = engine_files_stamp(AT_FDCWD, source->path);
        if (!text_equal(stamp, source->stamp))
            return false;
        has_program |= text_equal(source->path, program);
    }
    return has_program;
}

static void name_copy(struct vmm_build *build, const char *name, const char *version)
{
    text_set(build->files, sizeof(build->files), name);
    text_set(build->version, sizeof(build->version), version);
}

bool engine_files_find(int node_dir, const char *recipe, const char *program, struct vmm_build *ret)
{
    auto_dir DIR *listing = folder_list(node_dir, ENGINES_FOLDER);
    struct error ignored;

    for (const char *name; (name = folder_next(listing));) {
        auto_arena struct arena arena = {0};
        struct engine_sources record = {0};

        if (name[0] != '.' &&
            document_read(dirfd(listing), arena_format(&arena, "%s/" SOURCES, name), &arena,
                          engine_sources_target(&record), &ignored) == 0 &&
            text_equal(record.recipe, recipe) && is_current_copy(&record, program)) {
            name_copy(ret, name, record.version);
            return true;
        }
    }
    return false;
}

/* Copies one entry, and adds its name and hash to the index. */
static int copy_entry(int root, const char *target, const char *source, struct buffer *index,
                      struct error *err)
{
    const char *slash = strrchr(target, '/');
    const char *name = slash ? slash + 1 : target;
    auto_free char *folder_path = text_format("./%.*s", (int)(name - target), target);
    auto_fd int folder = folder_make(root, folder_path, 0755, err);
    auto_buffer struct buffer data = {0};

    if (folder < 0 || (*source && file_read(AT_FDCWD, source, LARGEST_FILE, &data, err) < 0))
        return error_pass(err);
    if (*name && file_replace(folder, name, buffer_bytes(&data), 0555, SURVIVES_CRASH, err) < 0)
        return error_pass(err);

    buffer_append(index, bytes_of(target, strlen(target) + 1));
    SHA256((const uint8_t *)buffer_text(&data), data.len,
           buffer_reserve(index, SHA256_DIGEST_LENGTH));
    buffer_commit(index, SHA256_DIGEST_LENGTH);
    return 0;
}

/* Opens a tree to the VMM's user, whatever the umask was, and syncs it. */
static int seal(int dir, const char *name, struct error *err)
{
    auto_dir DIR *listing = folder_list(dir, name);

    for (const char *entry; (entry = folder_next(listing));) {
        if (seal(dirfd(listing), entry, err) < 0)
            return error_pass(err);
    }
    if (fchmodat(dir, name, listing ? 0755 : 0555, 0) < 0)
        return error_set(err, errno, "set the mode of %s", name);
    return file_sync(dir, name, err);
}

static int fill_draft(int engines, struct text_map content, struct arena *arena,
                      struct engine_source_list *sources, char *ret_hash, struct error *err)
{
    auto_buffer struct buffer index = {0};
    uint8_t hash[SHA256_DIGEST_LENGTH];

    if (tree_remove(engines, DRAFT, err) < 0)
        return error_pass(err);
    auto_fd int root = folder_make(engines, DRAFT "/" ENGINE_ROOT, 0755, err);
    if (root < 0)
        return error_pass(err);

    FOR_EACH (entry, content) {
        const char *path = entry->value;
        /* Stamped first: a file that is replaced meanwhile then looks changed next time. */
        auto_free char *stamp = engine_files_stamp(AT_FDCWD, path);
        if (copy_entry(root, entry->key, path, &index, err) < 0)
            return error_pass(err);
        if (stamp)
            LIST_ADD(arena, sources, {path, arena_text(arena, stamp)});
    }
    SHA256(index.ptr, index.len, hash);
    bytes_to_hex(bytes_of(hash, NAME_HASH_BYTES), ret_hash);
    return 0;
}

static int publish_draft(int engines, const char *name, struct error *err)
{
    if (file_exists(engines, name))
        return tree_remove(engines, DRAFT, err);
    if (seal(engines, DRAFT, err) < 0)
        return error_pass(err);
    if (renameat(engines, DRAFT, engines, name) < 0)
        return error_set(err, errno, "create %s", name);
    return file_sync(engines, ".", err);
}

int engine_files_store(int node_dir, const char *recipe, const char *version,
                       struct text_map content, struct vmm_build *ret, struct error *err)
{
    auto_fd int engines = folder_make(node_dir, ENGINES_FOLDER, 0700, err);
    auto_arena struct arena arena = {0};
    struct engine_sources record = {recipe, version};
    char hash[2 * NAME_HASH_BYTES + 1];
    struct error ignored;

    if (engines < 0)
        return error_pass(err);
    if (flock(engines, LOCK_EX) < 0)
        return error_set(err, errno, "lock " ENGINES_FOLDER);
    if (fill_draft(engines, content, &arena, &record.sources, hash, err) < 0) {
        (void)tree_remove(engines, DRAFT, &ignored);
        return error_wrap(err, "copy the VMM");
    }

    auto_free char *name = text_format("%s-%s", recipe, hash);
    auto_free char *record_path = text_format("%s/" SOURCES, name);
    if (publish_draft(engines, name, err) < 0 ||
        document_write(engines, record_path, engine_sources_message(&record), SURVIVES_CRASH, err) <
            0)
        return error_wrap(err, "copy the VMM");
    name_copy(ret, name, version);
    return 0;
}
