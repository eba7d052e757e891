#include "vmm/memory_image.h"

#include "base/copy.h"

#define PAGE 4096
#define BATCH_PAGES 16384
#define RUN_PAGES 64
#define RUN_SIZE ((size_t)RUN_PAGES * PAGE)
#define MAPS_LIMIT (16 * MIB)

#define PAGE_PRESENT (1ULL << 63)
#define PAGE_SWAPPED (1ULL << 62)
#define PAGE_OF_FILE (1ULL << 61)

struct copy {
    pid_t pid;
    uint64_t address;
    int image;
    bool amends;  /* an earlier pass has put most pages there already */
    uint8_t *run; /* room for RUN_PAGES, twice */
};

bool memory_image_locate(const char *maps, const char *mapped, int64_t size, uint64_t *ret)
{
    auto_free char *lines = text_copy(maps);
    char *rest = NULL;

    /* Each line is "START-END PERMISSIONS OFFSET DEVICE INODE PATH". */
    for (char *line = strtok_r(lines, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char *after;
        uint64_t start = strtoull(line, &after, 16);
        uint64_t end = *after == '-' ? strtoull(after + 1, &after, 16) : 0;
        if (end > start && end - start == (uint64_t)size &&
            text_starts_with(after, " rw-p 00000000 ") && strstr(after, mapped)) {
            *ret = start;
            return true;
        }
    }
    return false;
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
    return lseek(image, offset, SEEK_SET) < 0 ? -errno : io_write_all(image, pages, FOREVER);
}

enum page_kind {
    PAGE_SAME,
    PAGE_ZERO,
    PAGE_DATA
};

static enum page_kind kind_of(const struct copy *copy, size_t index)
{
    const uint8_t *page = copy->run + index * PAGE;

    if (copy->amends && memcmp(page, page + RUN_SIZE, PAGE) == 0)
        return PAGE_SAME;
    return is_zero(page) ? PAGE_ZERO : PAGE_DATA;
}

static int copy_run(const struct copy *copy, size_t first_page, size_t count, struct error *err)
{
    struct iovec here = {copy->run, count * PAGE};
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process. */
    struct iovec there = {(void *)(copy->address + first_page * PAGE), count * PAGE};
    ssize_t got = process_vm_readv(copy->pid, &here, 1, &there, 1, 0);

    if (got != (ssize_t)here.iov_len)
        return error_set(err, got < 0 ? errno : EFAULT, "read the guest's memory");
    if (copy->amends &&
        pread(copy->image, copy->run + RUN_SIZE, here.iov_len, (off_t)(first_page * PAGE)) != got)
        return error_set(err, errno ? errno : EIO, "read the copy of the guest's memory");
    for (size_t start = 0, end; start < count; start = end) {
        enum page_kind kind = kind_of(copy, start);
        for (end = start + 1; end < count && kind_of(copy, end) == kind;)
            end++;
        if (kind == PAGE_SAME)
            continue;
        int result = store(copy->image, bytes_of(copy->run + start * PAGE, (end - start) * PAGE),
                           kind == PAGE_ZERO, (off_t)((first_page + start) * PAGE));
        if (result < 0)
            return error_set(err, result, "write the guest's memory");
    }
    return 0;
}

static int copy_written_pages(const struct copy *copy, int pagemap, size_t pages, struct error *err)
{
    auto_free uint64_t *entries = alloc_resize(NULL, BATCH_PAGES, sizeof(*entries));

    for (size_t base = 0; base < pages; base += BATCH_PAGES) {
        size_t count = min_size(BATCH_PAGES, pages - base);
        ssize_t got = pread(pagemap, entries, count * sizeof(*entries),
                            (off_t)((copy->address / PAGE + base) * sizeof(*entries)));
        if (got != (ssize_t)(count * sizeof(*entries)))
            return error_set(err, got < 0 ? errno : ESRCH, "read the VMM's page map");

        for (size_t start = 0; start < count;) {
            size_t run = 0;
            while (start + run < count && run < RUN_PAGES && was_written(entries[start + run]))
                run++;
            if (run && copy_run(copy, base + start, run, err) < 0)
                return error_pass(err);
            start += run ? run : 1;
        }
    }
    return 0;
}

static int find_mapping(const struct jail *jail, const char *mapped, int64_t size, uint64_t *ret,
                        struct error *err)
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
    auto_free uint8_t *run = alloc_resize(NULL, 2, RUN_SIZE);
    struct copy copy = {.pid = jail->pid, .image = image, .amends = amends, .run = run};
    auto_fd int pagemap = jail_open_proc(jail, "pagemap", err);

    if (pagemap < 0 || find_mapping(jail, mapped, size, &copy.address, err) < 0 ||
        copy_written_pages(&copy, pagemap, size / PAGE, err) < 0)
        return error_pass(err);
    /* A dying process loses its pages, which would then pass for unchanged. */
    return find_mapping(jail, mapped, size, &copy.address, err);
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
