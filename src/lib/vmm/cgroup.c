#include "lib/vmm/cgroup.h"

#include <stdio.h>

#include "lib/base/log.h"
#include "lib/base/uuid.h"

/* On v2, where berth's own processes live. The VMs' cgroups are its siblings. */
#define LEAF "berth-server"
#define CPU_PERIOD_USEC 100000
#define REMOVE_TIMEOUT_MS 2000

/* The gateway may take 1 GiB, and it, the worker and the dialler have a thread or two for each of
 * up to 1,024 connections. */
#define CONFINED_MEMORY (2 * GIB)
#define CONFINED_THREADS 8192
/* The files of a save count as the monitor's while they are in the page cache. The kernel slows a
 * writer down well before a fifth of its cgroup's memory is dirty, which would lengthen the guest's
 * pause. */
#define MONITOR_MEMORY_FACTOR 8
#define MONITOR_CPU_PERCENT 100
#define MONITOR_THREADS 4096

static const char *const controller_names[CONTROLLER_COUNT] = {"memory", "cpu", "pids"};
static const char *const part_names[CGROUP_PART_COUNT] = {"vmm", "confined", "monitor"};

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

static struct cgroup_place find_place(const char *membership, enum controller controller,
                                      const char *name, struct arena *arena)
{
    auto_free char *legacy = legacy_parent(membership, controller_names[controller]);
    auto_free char *unified = legacy ? NULL : unified_parent(membership);

    if (!legacy && !unified)
        return (struct cgroup_place){0};
    return (struct cgroup_place){arena_format(arena, "%s/%s", legacy ? legacy : unified, name),
                                 !legacy};
}

struct cgroup_plan cgroup_plan_from(const char *membership, const char *name, struct arena *arena)
{
    return (struct cgroup_plan){find_place(membership, CONTROLLER_MEMORY, name, arena),
                                find_place(membership, CONTROLLER_CPU, name, arena),
                                find_place(membership, CONTROLLER_PIDS, name, arena)};
}

struct cgroup_plan cgroup_plan_new(struct arena *arena)
{
    auto_free char *membership = read_text(AT_FDCWD, "/proc/self/cgroup");
    auto_free char *name = text_format("berth-vm-%s", uuid_short(uuid_new().text));

    return cgroup_plan_from(membership, name, arena);
}

/* NULL if the plan has no such place, or names one that is no cgroup. */
static const struct cgroup_place *place_of(const struct cgroup_plan *plan,
                                           enum controller controller)
{
    const struct cgroup_place *place =
        (const struct cgroup_place *[]){&plan->memory, &plan->cpu, &plan->pids}[controller];

    return place->path && text_starts_with(place->path, CGROUP_MOUNT "/") ? place : NULL;
}

static int set_number(int group, const char *file, int64_t value, struct error *err)
{
    auto_free char *text = text_format("%lld", (long long)value);

    return file_poke(group, file, text, err);
}

static int limit_memory(int group, bool unified, int64_t bytes, struct error *err)
{
    const char *memory = unified ? "memory.max" : "memory.limit_in_bytes";
    const char *swap = unified ? "memory.swap.max" : "memory.memsw.limit_in_bytes";
    struct error no_swap_accounting;
    int result = set_number(group, memory, bytes, err);

    /* On v1 the second limit covers both, so it must rise first in a cgroup that had lower ones. */
    if (result == -EINVAL && set_number(group, swap, bytes, &no_swap_accounting) == 0)
        return set_number(group, memory, bytes, err);
    if (result == 0)
        (void)set_number(group, swap, bytes, &no_swap_accounting);
    return result;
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

static struct cgroup_limits confined_limits(const struct cgroup_limits *vmm)
{
    return (struct cgroup_limits){CONFINED_MEMORY, vmm->cpu_percent, CONFINED_THREADS};
}

static struct cgroup_limits total_limits(const struct cgroup_limits *vmm)
{
    struct cgroup_limits confined = confined_limits(vmm);

    return (struct cgroup_limits){
        (1 + MONITOR_MEMORY_FACTOR) * vmm->memory_bytes + confined.memory_bytes,
        vmm->cpu_percent + confined.cpu_percent + MONITOR_CPU_PERCENT,
        vmm->threads + confined.threads + MONITOR_THREADS,
    };
}

static int make_group(int dir, const char *path, struct error *err)
{
    if (mkdirat(dir, path, 0755) < 0 && errno != EEXIST)
        return error_set(err, errno, "create cgroup %s", path);
    return folder_open(dir, path, err);
}

/* On v2 the entry may take the descriptor of the part. */
static int open_entry(int *part, enum controller controller, bool unified,
                      struct cgroup_entry *entry, struct error *err)
{
    if (unified) {
        if (entry->unified < 0)
            entry->unified = take_fd(part);
        return 0;
    }
    entry->tasks[controller] = openat(*part, "tasks", O_WRONLY | O_CLOEXEC);
    return entry->tasks[controller] < 0 ? error_set(err, errno, "open a cgroup") : 0;
}

/* The VMM's part is first, so the top has no process by the time that v2 must find it empty. */
static int create_one(const struct cgroup_place *place, enum controller controller,
                      const struct cgroup_limits *vmm_limits, pid_t running_vmm,
                      struct sandbox_cgroup *cgroup, struct error *err)
{
    struct cgroup_limits total = total_limits(vmm_limits), confined = confined_limits(vmm_limits);
    const struct cgroup_limits *limits[CGROUP_PART_COUNT] = {
        [CGROUP_VMM] = vmm_limits, [CGROUP_CONFINED] = &confined};
    auto_free char *enabling = text_format("+%s", controller_names[controller]);
    auto_fd int top = make_group(AT_FDCWD, place->path, err);

    if (top < 0 || limit(top, controller, place->unified, &total, err) < 0)
        return error_pass(err);
    for (enum cgroup_part i = 0; i < CGROUP_PART_COUNT; i++) {
        auto_fd int part = make_group(top, part_names[i], err);

        if (part < 0 ||
            (i == CGROUP_VMM && running_vmm &&
             set_number(part, "cgroup.procs", running_vmm, err) < 0) ||
            (i == CGROUP_VMM && place->unified &&
             file_poke(top, "cgroup.subtree_control", enabling, err) < 0) ||
            (limits[i] && limit(part, controller, place->unified, limits[i], err) < 0) ||
            open_entry(&part, controller, place->unified, &cgroup->parts[i], err) < 0)
            return error_pass(err);
    }
    cgroup->limited[controller] = true;
    return 0;
}

int cgroup_create(const struct cgroup_plan *plan, const struct cgroup_limits *vmm_limits,
                  pid_t running_vmm, struct sandbox_cgroup *into, struct error *err)
{
    for (enum controller i = 0; i < CONTROLLER_COUNT; i++) {
        const struct cgroup_place *place = place_of(plan, i);
        if (place && create_one(place, i, vmm_limits, running_vmm, into, err) < 0 &&
            !is_withheld(err->code))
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

int cgroup_join_unified(const struct cgroup_entry *entry, struct error *err)
{
    return entry->unified < 0 ? 0 : file_poke(entry->unified, "cgroup.procs", "0", err);
}

int cgroup_leave(const struct cgroup_plan *plan, struct error *err)
{
    for (enum controller i = 0; i < CONTROLLER_COUNT; i++) {
        const struct cgroup_place *place = place_of(plan, i);
        auto_fd int top = place ? folder_open(AT_FDCWD, place->path, err) : -1;

        if (top < 0 || !file_exists(top, part_names[CGROUP_MONITOR]))
            continue;
        if (file_poke(top,
                      file_exists(top, "../" LEAF) ? "../" LEAF "/cgroup.procs" : "../cgroup.procs",
                      "0", err) < 0)
            return error_pass(err);
    }
    return 0;
}

void sandbox_cgroup_close(struct sandbox_cgroup *cgroup)
{
    for (struct cgroup_entry *entry = cgroup->parts; entry < cgroup->parts + CGROUP_PART_COUNT;
         entry++) {
        close_fd(&entry->unified);
        for (int i = 0; i < CONTROLLER_COUNT; i++)
            close_fd(&entry->tasks[i]);
    }
    memset(cgroup->limited, 0, sizeof(cgroup->limited));
}

/* A process leaves its cgroup a moment after its exit is announced. */
static void remove_group(const char *path, int64_t deadline)
{
    while (rmdir(path) < 0 && errno == EBUSY) {
        if (deadline_left(deadline) == 0) {
            log_warning("cgroup %s is still in use and stays behind", path);
            return;
        }
        clock_sleep_ms(1);
    }
}

void cgroup_remove(const struct cgroup_plan *plan)
{
    int64_t deadline = deadline_after(REMOVE_TIMEOUT_MS);

    for (enum controller i = 0; i < CONTROLLER_COUNT; i++) {
        const struct cgroup_place *place = place_of(plan, i);
        if (!place)
            continue;
        for (int part = 0; part < CGROUP_PART_COUNT; part++) {
            auto_free char *path = text_format("%s/%s", place->path, part_names[part]);
            remove_group(path, deadline);
        }
        remove_group(place->path, deadline);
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
