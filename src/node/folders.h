/* Helpers for the node's own folders. */
#pragma once

#include "node/state.h"

/* A temporary folder. It lies in pool/, which the node clears as it starts, so a crash leaves
 * nothing half made behind. It starts as {0}. */
struct work_folder {
    const struct node *node; /* NULL unless the folder exists */
    struct uuid name;
    int dir;
};

#define auto_work_folder __attribute__((cleanup(work_folder_remove)))

int work_folder_make(const struct node *node, struct work_folder *ret, struct error *err);
void work_folder_remove(struct work_folder *folder);

/* The UUIDs in one of the node's folders. */
struct uuid_list folder_ids(const struct node *node, const char *folder, struct arena *arena);

/* For the caller to free. */
static inline char *snapshot_path_of(const struct uuid *snapshot)
{
    return text_format(SNAPSHOTS_FOLDER "/%s", snapshot->text);
}

struct disk_usage {
    int64_t bytes;
    int64_t exclusive_bytes; /* what removing it would free */
};

/* Of a file, or of a folder with all that is in it. */
struct disk_usage disk_usage_of(int dir, const char *path);
