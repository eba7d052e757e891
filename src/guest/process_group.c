#include "guest/process_group.h"

#include <stdio.h>
#include <sys/epoll.h>

#include "lib/base/file.h"
#include "lib/base/thread.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define PARENT_NAME "commands"
#define AGENT_RESERVE (24 * MIB)
#define SPARE_LIMIT 4

enum group_state {
    GROUP_READY,
    GROUP_TAKEN,
    GROUP_LINGERING, /* its command has ended, but not all that it started */
};

struct group {
    struct group *next;
    char name[24];
    enum group_state state;
    int folder;
    int task_events;
    bool dies_whole;
    bool is_retired;
    bool runaway;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct group *groups;
static int parent = -1;
static int alarms = -1;
static int64_t tasks_per_command;

/* The number after the key in one of the kernel's small text files, or -1. */
static int64_t read_number(int fd, const char *key)
{
    char text[512];
    ssize_t got = pread(fd, text, sizeof(text) - 1, 0);

    text[got < 0 ? 0 : got] = '\0';
    const char *found = got > 0 ? strstr(text, key) : NULL;
    return found ? strtoll(found + strlen(key), NULL, 10) : -1;
}

static int64_t read_file_number(int dir, const char *path, const char *key)
{
    auto_fd int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);

    return read_number(fd, key);
}

static int write_number(int dir, const char *path, int64_t number, struct error *err)
{
    auto_free char *text = text_format("%lld", (long long)number);

    return file_poke(dir, path, text, err);
}

static void group_free(struct group *group)
{
    close_fd(&group->task_events);
    close_fd(&group->folder);
    free(group);
}

static int set_up(struct group *group, struct error *err)
{
    struct epoll_event watch = {.events = EPOLLPRI | EPOLLET, .data.ptr = group};

    group->folder = folder_make(parent, group->name, 0755, err);
    if (group->folder < 0 || write_number(group->folder, "pids.max", tasks_per_command, err) < 0 ||
        file_poke(group->folder, "memory.oom.group", "1", err) < 0)
        return error_pass(err);
    group->task_events = openat(group->folder, "pids.events", O_RDONLY | O_CLOEXEC);
    if (read_number(group->task_events, "max ") < 0 ||
        epoll_ctl(alarms, EPOLL_CTL_ADD, group->task_events, &watch) < 0)
        return error_set(err, errno, "watch pids.events");
    return 0;
}

static int add_group(struct error *err)
{
    static unsigned long long made;
    struct group *group = alloc_zeroed(sizeof(*group));

    *group = (struct group){.next = groups, .folder = -1, .task_events = -1, .dies_whole = true};
    (void)snprintf(group->name, sizeof(group->name), "%llu", ++made);
    if (set_up(group, err) < 0) {
        (void)unlinkat(parent, group->name, AT_REMOVEDIR);
        group_free(group);
        return error_wrap(err, "make a cgroup for the command");
    }
    groups = group;
    return 0;
}

/* The cpu controller makes a command with a thousand processes weigh as much as one with one. */
static int enable_controllers(int dir, struct error *err)
{
    (void)file_poke(dir, "cgroup.subtree_control", "+cpu", err);
    return file_poke(dir, "cgroup.subtree_control", "+memory +pids", err);
}

int groups_init(struct error *err)
{
    auto_fd int root = folder_open(AT_FDCWD, CGROUP_ROOT, err);
    int64_t memory = read_file_number(AT_FDCWD, "/proc/meminfo", "MemAvailable:") * KIB;
    int64_t threads = read_file_number(AT_FDCWD, "/proc/sys/kernel/threads-max", "");
    int64_t pids = read_file_number(AT_FDCWD, "/proc/sys/kernel/pid_max", "");
    int64_t tasks = threads < pids ? threads : pids;
    int64_t reserve = AGENT_RESERVE + memory / 64;

    /* By default the kernel refuses a huge allocation, and the command then dies with no sign that
     * memory was the cause. With overcommit, memory runs out only at the cgroup's limit, where that
     * is recorded. */
    if (root < 0 || enable_controllers(root, err) < 0 ||
        file_poke(AT_FDCWD, "/proc/sys/vm/overcommit_memory", "1", err) < 0)
        return error_pass(err);
    parent = folder_make(root, PARENT_NAME, 0755, err);
    if (parent < 0 || enable_controllers(parent, err) < 0 ||
        write_number(parent, "memory.max", memory > 2 * reserve ? memory - reserve : memory / 2,
                     err) < 0 ||
        write_number(parent, "pids.max", tasks * 3 / 4, err) < 0)
        return error_pass(err);
    tasks_per_command = tasks / 4;
    alarms = epoll_create1(EPOLL_CLOEXEC);
    if (alarms < 0)
        return error_set(err, errno, "watch cgroups");
    return add_group(err) < 0 ? error_pass(err) : add_group(err);
}

int groups_alarm_fd(void)
{
    return alarms;
}

/* Linux 6.12 can kill a process at birth in a cgroup that was once killed, so none is reused. */
static void kill_all_in(struct group *group)
{
    struct error ignored;

    group->is_retired = true;
    (void)file_poke(group->folder, "cgroup.kill", "1", &ignored);
}

/* A fork bomb whose forks merely failed would keep its share of the sandbox for ever, so it is
 * killed. The limit of tasks is derived from the guest's memory, so this is reported as running out
 * of memory. */
void groups_kill_runaways(void)
{
    scoped_lock(&lock);
    struct epoll_event events[16];
    int count = epoll_wait(alarms, events, COUNT_OF(events), 0);

    for (int i = 0; i < count; i++) {
        struct group *group = events[i].data.ptr;
        if (read_number(group->task_events, "max ") > 0) {
            group->runaway = true;
            kill_all_in(group);
        }
    }
}

static bool saw_memory_kill(const struct group *group)
{
    return read_file_number(group->folder, "memory.events", "oom_kill ") > 0;
}

static size_t count_ready(void)
{
    size_t count = 0;

    for (struct group *group = groups; group; group = group->next)
        count += group->state == GROUP_READY;
    return count;
}

/* If a group is empty, this makes it ready for the next command or removes it. True if it was
 * removed, and *link is then the next group. */
static bool settle(struct group **link)
{
    struct group *group = *link;

    if (read_file_number(group->folder, "cgroup.events", "populated ") > 0)
        return false;
    if (!group->is_retired && !saw_memory_kill(group) && count_ready() < SPARE_LIMIT) {
        group->state = GROUP_READY;
        return false;
    }
    (void)unlinkat(parent, group->name, AT_REMOVEDIR);
    *link = group->next;
    (void)epoll_ctl(alarms, EPOLL_CTL_DEL, group->task_events, NULL);
    group_free(group);
    return true;
}

/* Makes sure that at least one group is ready. */
static int replenish(struct error *err)
{
    if (count_ready())
        return 0;
    for (struct group **link = &groups; *link;) {
        if ((*link)->state != GROUP_LINGERING || !settle(link))
            link = &(*link)->next;
    }
    return count_ready() ? 0 : add_group(err);
}

int group_take(bool dies_whole, struct group **ret, struct error *err)
{
    scoped_lock(&lock);

    if (replenish(err) < 0)
        return error_pass(err);

    struct group *group = groups;
    while (group->state != GROUP_READY)
        group = group->next;
    if (group->dies_whole != dies_whole &&
        write_number(group->folder, "memory.oom.group", dies_whole, err) == 0)
        group->dies_whole = dies_whole;
    group->state = GROUP_TAKEN;
    *ret = group;
    return 0;
}

void group_give_back(struct group *group)
{
    if (!group)
        return;

    scoped_lock(&lock);
    struct group **link = &groups;
    struct error ignored;

    while (*link != group)
        link = &(*link)->next;
    group->state = GROUP_LINGERING;
    settle(link);
    (void)replenish(&ignored);
}

void group_retire(struct group *group)
{
    scoped_lock(&lock);
    group->is_retired = true;
}

int group_fd(const struct group *group)
{
    return group->folder;
}

void group_kill(struct group *group)
{
    scoped_lock(&lock);
    kill_all_in(group);
}

bool group_ran_out_of_memory(struct group *group)
{
    scoped_lock(&lock);
    return group->runaway || saw_memory_kill(group) || read_number(group->task_events, "max ") > 0;
}
