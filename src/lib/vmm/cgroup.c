#include "lib/vmm/cgroup.h"

#include <stdio.h>

#include "lib/base/log.h"
#include "lib/base/uuid.h"
#include "lib/vmm/vmm.h"

/* On v2, where berth's own processes live. The VMs' cgroups are its siblings. */
#define LEAF "berth-server"
#define CPU_PERIOD_USEC 100000
#define REMOVE_TIMEOUT_MS 2000

static const char *const controller_names[CONTROLLER_COUNT] = {"memory", "cpu", "pids"};

static bool list_has(const char *list, const char *separators, const char *word)
{
    while (*list) {
        size_t length = strcspn(list, separators);
        if (length == strlen(word) && text_starts_with(list, word))
            return true;
        list += length + (list[length] != '\0');
    }
    return false;
}

/* The path on the line "ID:CONTROLLERS:PATH" that has the controller; "" finds the line of v2. */
static char *find_path(const char *membership, const char *controller)
{
    auto_free char *lines = text_copy(membership);
    char *rest = NULL;

    for (char *line = strtok_r(lines, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        (void)strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (!line || *line != '/')
            continue;
        if (*controller ? list_has(controllers, ",", controller) : !*controllers)
            return text_copy(text_equal(line, "/") ? "" : line);
    }
    return NULL;
}

static char *legacy_parent(const char *membership, const char *controller)
{
    auto_free char *path = find_path(membership, controller);
    if (!path)
        return NULL;

    /* A container sees its own cgroup at the top of the mount, whatever the path says. */
    auto_free char *parent = text_format(CGROUP_MOUNT "/%s%s", controller, path);
    return file_exists(AT_FDCWD, parent) ? take_pointer(parent)
                                         : text_format(CGROUP_MOUNT "/%s", controller);
}

static char *unified_parent(const char *membership)
{
    auto_free char *path = find_path(membership, "");
    if (!path || !file_exists(AT_FDCWD, CGROUP_MOUNT "/cgroup.controllers"))
        return NULL;

    char *last = strrchr(path, '/');
    if (text_equal(last, "/" LEAF))
        *last = '\0';
    return text_format(CGROUP_MOUNT "%s", path);
}

static char *read_text(int dir, const char *path)
{
    auto_buffer struct buffer text = {0};
    struct error ignored;

    return text_copy(file_read(dir, path, MIB, &text, &ignored) < 0 ? "" : buffer_text(&text));
}

json_t *cgroup_plan_from(const char *membership, const char *name)
{
    json_t *plan = json_pack("{s:i}", "format", 1);

    for (int i = 0; i < CONTROLLER_COUNT; i++) {
        auto_free char *legacy = legacy_parent(membership, controller_names[i]);
        auto_free char *unified = legacy ? NULL : unified_parent(membership);
        if (!legacy && !unified)
            continue;
        auto_free char *path = text_format("%s/%s", legacy ? legacy : unified, name);
        json_object_set_new(plan, controller_names[i],
                            json_pack("{s:s, s:b}", "path", path, "unified", !legacy));
    }
    return plan;
}

json_t *cgroup_plan(void)
{
    auto_free char *membership = read_text(AT_FDCWD, "/proc/self/cgroup");
    auto_free char *name = text_format("berth-vm-%s", uuid_short(uuid_new().text));

    return cgroup_plan_from(membership, name);
}

static int set_number(int group, const char *file, int64_t value, struct error *err)
{
    auto_free char *text = text_format("%lld", (long long)value);

    return file_poke(group, file, text, err);
}

static int limit_memory(int group, bool unified, int64_t bytes, struct error *err)
{
    struct error no_swap_accounting;

    if (set_number(group, unified ? "memory.max" : "memory.limit_in_bytes", bytes, err) < 0)
        return error_pass(err);
    (void)set_number(group, unified ? "memory.swap.max" : "memory.memsw.limit_in_bytes", bytes,
                     &no_swap_accounting);
    return 0;
}

static int limit_cpu(int group, bool unified, int percent, struct error *err)
{
    int result = set_number(group, unified ? "cpu.max" : "cpu.cfs_quota_us",
                            (int64_t)percent * CPU_PERIOD_USEC / 100, err);

    /* v1 refuses a quota above an ancestor's, which then is the tighter limit. */
    return result == -EINVAL && !unified ? 0 : result;
}

static int limit(int group, enum controller controller, bool unified,
                 const struct cgroup_limits *limits, struct error *err)
{
    if (controller == CONTROLLER_MEMORY)
        return limit_memory(group, unified, limits->memory_bytes, err);
    if (controller == CONTROLLER_CPU)
        return limit_cpu(group, unified, limits->cpu_percent, err);
    return set_number(group, "pids.max", limits->threads, err);
}

static bool is_withheld(int code)
{
    return code == EACCES || code == EPERM || code == EROFS || code == ENOENT;
}

static int create_one(const json_t *place, enum controller controller,
                      const struct cgroup_limits *limits, struct cgroup_entry *entry,
                      struct error *err)
{
    const char *path = json_get_text(place, "path", "");
    bool unified = json_get_flag(place, "unified", false);

    if (mkdir(path, 0755) < 0 && errno != EEXIST)
        return error_set(err, errno, "create cgroup %s", path);
    auto_fd int group = folder_open(AT_FDCWD, path, err);
    if (group < 0 || limit(group, controller, unified, limits, err) < 0)
        return error_pass(err);

    if (!unified) {
        entry->tasks[controller] = openat(group, "tasks", O_WRONLY | O_CLOEXEC);
        if (entry->tasks[controller] < 0)
            return error_set(err, errno, "open cgroup %s", path);
    } else if (entry->unified < 0) {
        entry->unified = take_fd(&group);
    }
    entry->limited[controller] = true;
    return 0;
}

int cgroup_create(const json_t *plan, const struct cgroup_limits *limits,
                  struct cgroup_entry *entry, struct error *err)
{
    for (int i = 0; i < CONTROLLER_COUNT; i++) {
        const json_t *place = json_object_get(plan, controller_names[i]);
        if (place && create_one(place, i, limits, entry, err) < 0 && !is_withheld(err->code))
            return error_wrap(err, "limit the VM's %s", controller_names[i]);
    }
    return 0;
}

int cgroup_join(const struct cgroup_entry *entry)
{
    for (int i = 0; i < CONTROLLER_COUNT; i++) {
        if (entry->tasks[i] >= 0 && write(entry->tasks[i], "0", 1) < 0)
            return -1;
    }
    return 0;
}

void cgroup_entry_close(struct cgroup_entry *entry)
{
    close_fd(&entry->unified);
    for (int i = 0; i < CONTROLLER_COUNT; i++)
        close_fd(&entry->tasks[i]);
}

void cgroup_remove(const json_t *plan)
{
    int64_t deadline = deadline_after(REMOVE_TIMEOUT_MS);

    for (int i = 0; i < CONTROLLER_COUNT; i++) {
        const char *path = json_get_text(json_object_get(plan, controller_names[i]), "path", "");
        if (!text_starts_with(path, CGROUP_MOUNT "/"))
            continue;
        /* A process leaves its cgroup a moment after its exit is announced. */
        while (rmdir(path) < 0 && errno == EBUSY) {
            if (deadline_left(deadline) == 0) {
                log_warning("cgroup %s is still in use and stays behind", path);
                break;
            }
            clock_sleep_ms(1);
        }
    }
}

/* "+memory +cpu +pids", less those that are on already or not on offer. */
static void list_missing_controllers(int parent, struct buffer *into)
{
    auto_free char *offered = read_text(parent, "cgroup.controllers");
    auto_free char *enabled = read_text(parent, "cgroup.subtree_control");

    for (int i = 0; i < CONTROLLER_COUNT; i++) {
        const char *name = controller_names[i];
        if (list_has(offered, " \n", name) && !list_has(enabled, " \n", name))
            buffer_printf(into, "+%s ", name);
    }
}

static int enter_leaf(int parent, struct error *err)
{
    if (mkdirat(parent, LEAF, 0755) < 0 && errno != EEXIST)
        return error_set(err, errno, "create " LEAF);
    return file_poke(parent, LEAF "/cgroup.procs", "0", err);
}

int vmm_move_to_cgroup(const char *path, struct error *err)
{
    auto_fd int parent = folder_open(AT_FDCWD, path, err);

    if (parent >= 0 && !file_exists(parent, "cgroup.controllers"))
        return error_say(err, EINVAL, "%s is not a cgroup of version 2", path);
    if (parent < 0 || enter_leaf(parent, err) < 0)
        return error_wrap(err, "move to the cgroup %s", path);
    return 0;
}

static int enable_from_leaf(int parent, const char *controllers, struct error *err)
{
    struct error ignored;

    if (enter_leaf(parent, err) == 0 &&
        file_poke(parent, "cgroup.subtree_control", controllers, err) == 0)
        return 0;
    (void)file_poke(parent, "cgroup.procs", "0", &ignored);
    (void)unlinkat(parent, LEAF, AT_REMOVEDIR);
    return error_pass(err);
}

int vmm_prepare_host(struct error *err)
{
    auto_free char *membership = read_text(AT_FDCWD, "/proc/self/cgroup");
    auto_free char *path = unified_parent(membership);
    auto_buffer struct buffer missing = {0};

    if (!path)
        return 0;
    auto_fd int parent = folder_open(AT_FDCWD, path, err);
    if (parent < 0)
        return error_pass(err);
    list_missing_controllers(parent, &missing);
    if (!missing.len)
        return 0;

    /* Only the machine's root cgroup lacks a type, and it alone may keep its processes. */
    int result = file_exists(parent, "cgroup.type")
                     ? enable_from_leaf(parent, buffer_text(&missing), err)
                     : file_poke(parent, "cgroup.subtree_control", buffer_text(&missing), err);
    return result < 0 ? error_wrap(err, "berth does not have the cgroup %s to itself", path) : 0;
}

const char *vmm_cgroup_advice(void)
{
    return geteuid() == 0
               ? "start it with `systemd-run --scope -p Delegate=yes berth serve`"
               : "start it with `systemd-run --user --scope -p Delegate=yes berth serve`";
}
