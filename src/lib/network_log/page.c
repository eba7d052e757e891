/* Reads a page of a network log, whether or not a keeper is writing it. */
#include <sys/file.h>

#include "lib/base/untrusted.h"
#include "lib/network_log/network_log.h"

#define PAGE_BYTES (CHANNEL_FRAME_LIMIT - MIB)

struct page {
    struct arena *arena;
    size_t limit;
    struct network_entry_list entries;
    size_t bytes;
};

static bool is_full(const struct page *page)
{
    return page->entries.count >= page->limit || page->bytes >= PAGE_BYTES;
}

static bool add_to_page(void *context, const struct stored_entry *entry)
{
    struct page *page = context;

    LIST_ADD(page->arena, &page->entries, network_entry_clone(&entry->fields, page->arena));
    page->bytes += entry->line.len;
    return !is_full(page);
}

/* If a keeper ended before it had written everything, this adds the gap that the next keeper will
 * write. Its id is below that of any entry to come. */
static void add_last_gap(int dir, int64_t after, struct page *page)
{
    struct error ignored;
    auto_fd int mark = untrusted_open_file(dir, NETWORK_LOG_UNFINISHED, 0, &ignored);
    struct stat last = {0};

    if (mark < 0 || flock(mark, LOCK_SH | LOCK_NB) < 0 || fstat(mark, &last) < 0)
        return;

    auto_fd int folder = untrusted_open_folder(dir, NETWORK_LOG_FOLDER, &ignored);
    int64_t segment = network_log_newest_segment(folder);
    auto_fd int fd = untrusted_open_file(dir, network_log_segment_path(segment).text,
                                         NETWORK_LOG_SEGMENT_LIMIT, &ignored);
    if (fd >= 0)
        (void)fstat(fd, &last);

    bool has_time = last.st_mtime >= 0 && last.st_mtime < INT64_MAX / 1000;
    struct network_entry gap = gap_entry(
        &(struct gap){has_time ? last.st_mtime * 1000 + 999 : clock_wall_ms(), 0, true, true});
    gap.id = (segment << NETWORK_LOG_OFFSET_BITS) +
             (int64_t)min_size(last.st_size, NETWORK_LOG_SEGMENT_LIMIT) + 1;
    if (gap.id > after)
        LIST_ADD(page->arena, &page->entries, gap);
}

struct network_entry_list network_log_read(int dir, int64_t after, size_t limit,
                                           struct arena *arena)
{
    struct page page = {arena, limit};

    if (!is_full(&page))
        (void)network_log_walk(dir, after, INT64_MAX, add_to_page, &page);
    if (!is_full(&page))
        add_last_gap(dir, after, &page);
    return page.entries;
}
