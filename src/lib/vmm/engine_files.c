#include "lib/vmm/engine_files.h"

#include <libgen.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <sys/file.h>

#include "lib/base/program.h"
#include "lib/vmm/driver.h"

/* The x86-64 ABI fixes this path. */
#define LOADER "/lib64/ld-linux-x86-64.so.2"
#define SOURCES "sources.json"
#define SOURCES_FORMAT 1
#define DRAFT ".draft"
#define LARGEST_FILE GIB
#define NAME_HASH_BYTES 16

int engine_files_add_listed(json_t *content, const char *listing, struct error *err)
{
    auto_json json_t *libraries = json_object();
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
            json_object_set_new(libraries, name, json_string(path));
    }

    /* The root has no ld.so.cache, so all go where the loader always looks: beside libc. */
    auto_free char *libc = text_copy(json_get_text(libraries, "libc.so.6", ""));
    if (!*libc)
        return error_say(err, ENOEXEC, "it is not linked with glibc");
    const char *folder = dirname(libc) + 1;
    const char *name;
    json_t *source;
    json_object_foreach (libraries, name, source) {
        auto_free char *target = text_format("%s/%s", folder, name);
        json_object_set(content, target, source);
    }
    json_object_set_new(content, &LOADER[1], json_string(LOADER));
    return 0;
}

int engine_files_add_libraries(json_t *content, const char *program, struct error *err)
{
    auto_buffer struct buffer listing = {0};

    if (program_run(AT_FDCWD, (const char *[]){LOADER, "--list", program, NULL}, &listing, err) <
            0 ||
        engine_files_add_listed(content, buffer_text(&listing), err) < 0)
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

static bool is_current_copy(const json_t *record, const char *program)
{
    bool has_program = false;
    json_t *source;
    size_t index;

    json_array_foreach (json_object_get(record, "sources"), index, source) {
        const char *path = json_get_text(source, "path", "");
        auto_free char *stamp = engine_files_stamp(AT_FDCWD, path);
        if (!text_equal(stamp, json_get_text(source, "stamp", NULL)))
            return false;
        has_program |= text_equal(path, program);
    }
    return has_program;
}

static json_t *describe(const char *name, const char *version)
{
    return json_pack("{s:s, s:s}", "files", name, "version", version);
}

json_t *engine_files_find(int node_dir, const char *recipe, const char *program)
{
    auto_dir DIR *listing = folder_list(node_dir, ENGINES_FOLDER);
    struct error ignored;

    for (const char *name; (name = folder_next(listing));) {
        auto_free char *path = text_format("%s/" SOURCES, name);
        auto_json json_t *record = NULL;
        if (name[0] != '.' &&
            json_read_file(dirfd(listing), path, SOURCES_FORMAT, &record, &ignored) == 0 &&
            text_equal(json_get_text(record, "recipe", ""), recipe) &&
            is_current_copy(record, program))
            return describe(name, json_get_text(record, "version", ""));
    }
    return NULL;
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

static int fill_draft(int engines, json_t *content, json_t *sources, char *ret_hash,
                      struct error *err)
{
    auto_buffer struct buffer index = {0};
    uint8_t hash[SHA256_DIGEST_LENGTH];
    const char *target;
    json_t *source;

    if (tree_remove(engines, DRAFT, err) < 0)
        return error_pass(err);
    auto_fd int root = folder_make(engines, DRAFT "/" ENGINE_ROOT, 0755, err);
    if (root < 0)
        return error_pass(err);

    json_object_foreach (content, target, source) {
        const char *path = json_string_value(source);
        /* Stamped first: a file that is replaced meanwhile then looks changed next time. */
        auto_free char *stamp = engine_files_stamp(AT_FDCWD, path);
        if (copy_entry(root, target, path, &index, err) < 0)
            return error_pass(err);
        if (stamp)
            json_array_append_new(sources, json_pack("{s:s, s:s}", "path", path, "stamp", stamp));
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

int engine_files_store(int node_dir, const char *recipe, const char *version, json_t *content,
                       json_t **ret, struct error *err)
{
    auto_fd int engines = folder_make(node_dir, ENGINES_FOLDER, 0700, err);
    auto_json json_t *record = json_pack("{s:i, s:s, s:s, s:[]}", "format", SOURCES_FORMAT,
                                         "recipe", recipe, "version", version, "sources");
    char hash[2 * NAME_HASH_BYTES + 1];
    struct error ignored;

    if (engines < 0)
        return error_pass(err);
    if (flock(engines, LOCK_EX) < 0)
        return error_set(err, errno, "lock " ENGINES_FOLDER);
    if (fill_draft(engines, content, json_object_get(record, "sources"), hash, err) < 0) {
        (void)tree_remove(engines, DRAFT, &ignored);
        return error_wrap(err, "copy the VMM");
    }

    auto_free char *name = text_format("%s-%s", recipe, hash);
    auto_free char *record_path = text_format("%s/" SOURCES, name);
    if (publish_draft(engines, name, err) < 0 ||
        json_write_file(engines, record_path, record, SURVIVES_CRASH, err) < 0)
        return error_wrap(err, "copy the VMM");
    *ret = describe(name, version);
    return 0;
}
