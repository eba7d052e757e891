#include "lib/vmm/host_memory.h"

#include "lib/vmm/cgroup.h"

#define TEXT_LIMIT (64 * KIB)

/* The number after the key that starts a line, or at the file's start if the key is empty. */
static int64_t number_in(const char *text, const char *key, int64_t fallback)
{
    for (const char *line = text; line; line = strchr(line, '\n')) {
        char *end;

        line += *line == '\n';
        if (!text_starts_with(line, key))
            continue;
        int64_t number = strtoll(line + strlen(key), &end, 10);
        return end == line + strlen(key) ? fallback : number;
    }
    return fallback;
}

static char *read_text(const char *folder, const char *name)
{
    auto_free char *path = text_format("%s/%s", folder, name);
    auto_buffer struct buffer text = {0};
    struct error ignored;

    return text_copy(
        file_read(AT_FDCWD, path, TEXT_LIMIT, &text, &ignored) < 0 ? "" : buffer_text(&text));
}

static void apply_limit(const char *group, bool unified, struct host_memory *memory,
                        int64_t physical)
{
    auto_free char *limit = read_text(group, unified ? "memory.max" : "memory.limit_in_bytes");
    int64_t total = number_in(limit, "", INT64_MAX);

    if (total >= physical)
        return;

    auto_free char *usage = read_text(group, unified ? "memory.current" : "memory.usage_in_bytes");
    auto_free char *stat = read_text(group, "memory.stat");
    int64_t available = total - number_in(usage, "", 0) +
                        number_in(stat, unified ? "active_file " : "total_active_file ", 0) +
                        number_in(stat, unified ? "inactive_file " : "total_inactive_file ", 0);

    memory->total_bytes = total < memory->total_bytes ? total : memory->total_bytes;
    if (available < memory->available_bytes)
        memory->available_bytes = available;
}

struct host_memory host_memory_measure(void)
{
    auto_free char *info = read_text("/proc", "meminfo");
    int64_t physical = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    struct host_memory memory = {physical, number_in(info, "MemAvailable:", physical / KIB) * KIB};

    /* The limits that count are those above where a VM's cgroup would be. */
    auto_arena struct arena arena = {0};
    struct cgroup_place place = cgroup_plan_new(&arena).memory;
    char *group = arena_text(&arena, place.path ? place.path : "");
    for (char *slash;
         (slash = strrchr(group, '/')) && slash - group >= (int)strlen(CGROUP_MOUNT);) {
        *slash = '\0';
        apply_limit(group, place.unified, &memory, physical);
    }
    return memory;
}
