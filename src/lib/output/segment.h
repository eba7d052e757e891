/* A log is a run of files in its process's folder. Each is named after the point at which it
 * starts, so it can be read with all before it gone, and a seek reads just one. */
#pragma once

#include "lib/base/file.h"
#include "lib/output/entry.h"

/* A writer starts a new segment at this size. */
#define LARGEST_SEGMENT MIB

struct segment_name {
    char text[64];
};

/* Oldest first. */
struct segments {
    struct log_point *starts;
    size_t count;
};

#define auto_segments __attribute__((cleanup(segments_free)))

struct segment_name segment_name(struct log_point start);
int segments_list(int folder, struct segments *ret, struct error *err);
void segments_free(struct segments *segments);
