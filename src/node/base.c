#include "node/base.h"

#include <stdio.h>

#include "base/log.h"
#include "base/unix_socket.h"
#include "snapshot/snapshot.h"

#define BASES_KEPT 16
#define WARM_UP_TIMEOUT_MS 120000

/* What this touches is in the page cache of every sandbox, shared and already read. */
static const char warm_up_script[] = "bash -lc true; python3 -c pass; ls / | cat";

struct base base_for(const char *project, const json_t *machine)
{
    auto_free char *canonical = json_dumps(machine, JSON_COMPACT | JSON_SORT_KEYS);
    auto_free char *key = text_format("%s\n%s", project, canonical);
    char digest[DIGEST_SIZE];
    struct base base;

    digest_of(bytes_of_text(key), digest);
    (void)snprintf(base.path, sizeof(base.path), BASES_FOLDER "/%s", digest);
    return base;
}

/* An image with no shell makes a colder base, and nothing worse. */
static void warm_up(const struct slot *slot)
{
    auto_json json_t *arguments = json_pack(
        "{s:s, s:b, s:{s:[s, s, s], s:i}}", "process", uuid_new().text, "follow", true, "start",
        "argv", "/bin/sh", "-c", warm_up_script, "timeout_ms", WARM_UP_TIMEOUT_MS);
    auto_buffer struct buffer frame = {0};
    struct error err;
    int ends[2];

    json_object_set_new(arguments, "call", json_string("process.read"));
    json_object_set_new(arguments, "version", json_integer(CHANNEL_VERSION));
    if (unix_pair(ends, &err) < 0)
        return;
    auto_fd int connection = keeper_hand_over(slot->dir, ends[1], arguments, &err);
    int result = connection < 0 ? connection : 0;
    close_fd(&ends[1]);
    while (result >= 0 && result != FRAME_END)
        result = channel_receive(ends[0], &frame, WARM_UP_TIMEOUT_MS, &err);
    close_fd(&ends[0]);
}

static int boot_and_save(const struct node *node, struct slot *slot, const struct base *base,
                         json_t *machine, struct error *err)
{
    auto_json json_t *arguments = json_pack("{s:O}", "machine", machine);
    auto_fd int bases = folder_make(node->dir, BASES_FOLDER, 0700, err);

    if (bases < 0 ||
        disk_format(slot->dir, SANDBOX_DISK, json_get_integer(machine, "disk_mib", 0), err) < 0)
        return error_pass(err);
    slot->keeper = keeper_start(node, slot->dir, arguments, err);
    if (slot->keeper < 0)
        return error_pass(err);
    warm_up(slot);
    if (keeper_call(slot->dir, "vm.snapshot", NULL, NULL, err) < 0)
        return error_pass(err);
    keeper_dismiss(slot->dir, &slot->keeper);

    /* berth setup may have made the same base meanwhile. */
    if (snapshot_commit(slot->dir, SANDBOX_DRAFT, machine, bases, strchr(base->path, '/') + 1,
                        err) < 0 &&
        err->code != ENOTEMPTY)
        return error_pass(err);
    return 0;
}

static void evict_least_recently_used(const struct node *node)
{
    auto_dir DIR *listing = folder_list(node->dir, BASES_FOLDER);
    char oldest[DIGEST_SIZE] = "";
    time_t oldest_use = 0;
    int count = 0;
    struct stat status;
    struct error err;

    for (const char *name; (name = folder_next(listing));) {
        if (fstatat(dirfd(listing), name, &status, 0) == 0 &&
            (count++ == 0 || status.st_mtime < oldest_use)) {
            oldest_use = status.st_mtime;
            text_set(oldest, sizeof(oldest), name);
        }
    }
    if (count > BASES_KEPT && snapshot_remove(dirfd(listing), oldest, &err) < 0)
        log_warning("%s", err.text);
}

static bool is_usable(const struct node *node, const struct base *base)
{
    auto_json json_t *manifest = NULL;
    struct error err;

    if (snapshot_check(node->dir, base->path, &manifest, &err) < 0)
        return false;
    (void)utimensat(node->dir, base->path, NULL, 0);
    return true;
}

int base_ensure(const struct node *node, const struct base *base, json_t *machine,
                struct error *err)
{
    /* One boot at a time: each takes a core for seconds, and many would starve the sandboxes. */
    static pthread_mutex_t booting = PTHREAD_MUTEX_INITIALIZER;
    struct slot slot;

    if (is_usable(node, base))
        return 0;
    scoped_lock(&booting);
    if (is_usable(node, base))
        return 0;

    const char *template = json_get_text(json_object_get(machine, "template"), "name", "");
    log_info("booting template %s once for %d CPUs, %d MiB of memory and %d MiB of disk", template,
             (int)json_get_integer(machine, "vcpus", 0),
             (int)json_get_integer(machine, "memory_mib", 0),
             (int)json_get_integer(machine, "disk_mib", 0));
    if (snapshot_remove(node->dir, base->path, err) < 0 || slot_make(node, &slot, err) < 0)
        return error_pass(err);
    int result = boot_and_save(node, &slot, base, machine, err);
    slot_discard(node, &slot);
    if (result < 0)
        return error_wrap(err, "boot template %s", template);
    evict_least_recently_used(node);
    return 0;
}
