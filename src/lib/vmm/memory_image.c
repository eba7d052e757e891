#include "lib/vmm/memory_image.h"

#include <sched.h>
#include <stdatomic.h>

#include "lib/base/copy.h"
#include "lib/base/thread.h"

#define PAGE 4096
#define BATCH_PAGES 1024
#define RUN_PAGES 64
#define RUN_SIZE ((size_t)RUN_PAGES * PAGE)
#define MOST_THREADS 4
#define MAPS_LIMIT (16 * MIB)

#define PAGE_PRESENT (1ULL << 63)
#define PAGE_SWAPPED (1ULL << 62)
#define PAGE_OF_FILE (1ULL << 61)

struct copy {
    pid_t pid;
    uint64_t address;
    off_t offset; /* of that address in the image */
    size_t pages;
    int pagemap;
    int image;
    bool amends; /* an earlier pass has put most pages there already */
    _Atomic size_t next_page;
};

/* One of the threads that share a copy, batch by batch. */
struct copier {
    struct copy *copy;
    uint64_t entries[BATCH_PAGES];
    uint8_t run[RUN_SIZE], earlier[RUN_SIZE];
    pthread_t thread;
    struct error err;
};

static bool covers_once(const struct memory_layout *layout, uint64_t size)
{
    uint64_t covered = 0;

    for (size_t step = 0; step < layout->count; step++) {
        size_t i = 0;
        while (i < layout->count && layout->mappings[i].offset != covered)
            i++;
        if (i == layout->count || layout->mappings[i].size > size - covered)
            return false;
        covered += layout->mappings[i].size;
    }
    return covered == size;
}

bool memory_image_locate(const char *maps, const char *mapped, int64_t size,
                         struct memory_layout *ret)
{
    static const char private[] = " rw-p ";
    auto_free char *lines = text_copy(maps);
    char *rest = NULL;

    ret->count = 0;
    /* Each line is "START-END PERMISSIONS OFFSET DEVICE INODE PATH". */
    for (char *line = strtok_r(lines, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char *after;
        uint64_t start = strtoull(line, &after, 16);
        uint64_t end = *after == '-' ? strtoull(after + 1, &after, 16) : 0;
        if (end <= start || !text_starts_with(after, private) || !strstr(after, mapped))
            continue;
        if (ret->count == MEMORY_MOST_MAPPINGS)
            return false;
        ret->mappings[ret->count++] = (struct memory_mapping){
            start, strtoull(after + strlen(private), NULL, 16), end - start};
    }
    return covers_once(ret, size);
}

/* A written page of a private mapping is anonymous, whether in memory or in swap. */
static bool was_written(uint64_t entry)
{
    return (entry & PAGE_SWAPPED) || (entry & (PAGE_PRESENT | PAGE_OF_FILE)) == PAGE_PRESENT;
}

static bool is_zero(const uint8_t *page)
{
    return page[0] == 0 && memcmp(page, page + 1, PAGE - 1) == 0;
}

static int store(int image, struct bytes pages, bool zero, off_t offset)
{
    if (zero &&
        fallocate(image, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, (off_t)pages.len) == 0)
        return 0;
    return io_write_at(image, pages, offset);
}

enum page_kind {
    PAGE_SAME,
    PAGE_ZERO,
    PAGE_DATA
};

static enum page_kind kind_of(const struct copier *copier, size_t index)
{
    const uint8_t *page = copier->run + index * PAGE;

    if (copier->copy->amends && memcmp(page, copier->earlier + index * PAGE, PAGE) == 0)
        return PAGE_SAME;
    return is_zero(page) ? PAGE_ZERO : PAGE_DATA;
}

static int copy_run(struct copier *copier, size_t first_page, size_t count, struct error *err)
{
    const struct copy *copy = copier->copy;
    off_t offset = copy->offset + (off_t)(first_page * PAGE);
    struct iovec here = {copier->run, count * PAGE};
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process. */
    struct iovec there = {(void *)(copy->address + first_page * PAGE), count * PAGE};
    ssize_t got = process_vm_readv(copy->pid, &here, 1, &there, 1, 0);

    if (got != (ssize_t)here.iov_len)
        return error_set(err, got < 0 ? errno : EFAULT, "read the guest's memory");
    if (copy->amends && pread(copy->image, copier->earlier, here.iov_len, offset) != got)
        return error_set(err, errno ? errno : EIO, "read the copy of the guest's memory");
    for (size_t start = 0, end; start < count; start = end) {
        enum page_kind kind = kind_of(copier, start);
        for (end = start + 1; end < count && kind_of(copier, end) == kind;)
            end++;
        if (kind == PAGE_SAME)
            continue;
        int result = store(copy->image, bytes_of(copier->run + start * PAGE, (end - start) * PAGE),
                           kind == PAGE_ZERO, offset + (off_t)(start * PAGE));
        if (result < 0)
            return error_set(err, result, "write the guest's memory");
    }
    return 0;
}

static int copy_batch(struct copier *copier, size_t base, struct error *err)
{
    const struct copy *copy = copier->copy;
    size_t count = min_size(BATCH_PAGES, copy->pages - base);
    ssize_t got = pread(copy->pagemap, copier->entries, count * sizeof(uint64_t),
                        (off_t)((copy->address / PAGE + base) * sizeof(uint64_t)));

    if (got != (ssize_t)(count * sizeof(uint64_t)))
        return error_set(err, got < 0 ? errno : ESRCH, "read the VMM's page map");
    for (size_t start = 0; start < count;) {
        size_t run = 0;
        while (start + run < count && run < RUN_PAGES && was_written(copier->entries[start + run]))
            run++;
        if (run && copy_run(copier, base + start, run, err) < 0)
            return error_pass(err);
        start += run ? run : 1;
    }
    return 0;
}

static void *copy_batches(void *argument)
{
    struct copier *copier = argument;
    size_t base;

    while ((base = atomic_fetch_add(&copier->copy->next_page, BATCH_PAGES)) < copier->copy->pages &&
           copy_batch(copier, base, &copier->err) == 0)
        continue;
    return NULL;
}

/* Only comparing gains from threads: writers to one file take turns. */
static size_t threads_for(const struct copy *copy)
{
    cpu_set_t cpus;

    return copy->amends && sched_getaffinity(0, sizeof(cpus), &cpus) == 0
               ? min_size(CPU_COUNT(&cpus), MOST_THREADS)
               : 1;
}

static int copy_written_pages(struct copy *copy, struct error *err)
{
    size_t wanted = threads_for(copy), started = 1;
    auto_free struct copier *copiers = alloc_zeroed(wanted * sizeof(*copiers));

    for (size_t i = 0; i < wanted; i++)
        copiers[i].copy = copy;
    while (started < wanted &&
           thread_start(copy_batches, &copiers[started], &copiers[started].thread) == 0)
        started++;
    copy_batches(copiers);
    for (size_t i = 1; i < started; i++)
        pthread_join(copiers[i].thread, NULL);
    for (size_t i = 0; i < started; i++) {
        if (copiers[i].err.code) {
            *err = copiers[i].err;
            return error_pass(err);
        }
    }
    return 0;
}

static int find_layout(const struct jail *jail, const char *mapped, int64_t size,
                       struct memory_layout *ret, struct error *err)
{
    auto_fd int fd = jail_open_proc(jail, "maps", err);
    auto_buffer struct buffer maps = {0};

    if (fd < 0)
        return error_pass(err);
    if (io_read_to_end(fd, MAPS_LIMIT, &maps) < 0 ||
        !memory_image_locate(buffer_text(&maps), mapped, size, ret))
        return error_say(err, EPROTO, "the VMM does not map the guest's memory");
    return 0;
}

static int lay_over(const struct jail *jail, const char *mapped, int64_t size, int image,
                    bool amends, struct error *err)
{
    auto_fd int pagemap = jail_open_proc(jail, "pagemap", err);
    struct memory_layout layout;

    if (pagemap < 0 || find_layout(jail, mapped, size, &layout, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < layout.count; i++) {
        const struct memory_mapping *mapping = &layout.mappings[i];
        struct copy copy = {jail->pid,
                            mapping->address,
                            (off_t)mapping->offset,
                            mapping->size / PAGE,
                            pagemap,
                            image,
                            amends};

        if (copy_written_pages(&copy, err) < 0)
            return error_pass(err);
    }
    /* A dying process loses its pages, which would then pass for unchanged. */
    return find_layout(jail, mapped, size, &layout, err);
}

int memory_image_save(const struct jail *jail, const char *mapped, int64_t size, int folder,
                      const char *name, struct error *err)
{
    auto_free char *path = text_format("root/%s", mapped);
    auto_fd int base = jail_open_proc(jail, path, err);
    auto_fd int image = base < 0 ? base : file_clone(base, folder, name, 0444, err);

    if (image < 0 || lay_over(jail, mapped, size, image, false, err) < 0)
        return error_pass(err);
    return take_fd(&image);
}

int memory_image_amend(const struct jail *jail, const char *mapped, int64_t size, int image,
                       struct error *err)
{
    return lay_over(jail, mapped, size, image, true, err);
}
