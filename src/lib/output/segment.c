#include "lib/output/segment.h"

#include <inttypes.h>
#include <stdio.h>

struct segment_name segment_name(struct log_point start)
{
    struct segment_name name;

    (void)snprintf(name.text, sizeof(name.text), "%012" PRIx64 "-%" PRIx64 "-%" PRIx64 ".log",
                   start.position, start.seq, start.guest_offset);
    return name;
}

static bool parse_name(const char *name, struct log_point *ret)
{
    uint64_t *parts[] = {&ret->position, &ret->seq, &ret->guest_offset};
    const char *at = name;

    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        char *end;
        *parts[i] = strtoull(at, &end, 16);
        if (!*end)
            return false;
        at = end + 1;
    }
    return ret->position >= LOG_FIRST_POSITION && !(ret->position >> LOG_POSITION_BITS) &&
           text_equal(segment_name(*ret).text, name);
}

static int compare_starts(const void *left, const void *right)
{
    const struct log_point *a = left, *b = right;

    return (a->position > b->position) - (a->position < b->position);
}

int segments_list(int folder, struct segments *ret, struct error *err)
{
    auto_dir DIR *listing = folder_list(folder, ".");
    struct segments found = {0};
    struct log_point start;

    if (!listing)
        return error_set(err, errno, "list the output log");
    for (const char *name; (name = folder_next(listing));) {
        if (!parse_name(name, &start))
            continue;
        found.starts = alloc_resize(found.starts, found.count + 1, sizeof(start));
        found.starts[found.count++] = start;
    }
    if (found.count)
        qsort(found.starts, found.count, sizeof(start), compare_starts);
    *ret = found;
    return 0;
}

void segments_free(struct segments *segments)
{
    free(segments->starts);
    *segments = (struct segments){0};
}
