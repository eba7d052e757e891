/* The documents in a snapshot's folder. lib/snapshot/snapshot.h describes the folder. */
#pragma once

#include "protocol/node/machine.h"

enum snapshot_part {
    SNAPSHOT_PART_MEMORY,
    SNAPSHOT_PART_STATE,
    SNAPSHOT_PART_NAMES,
    SNAPSHOT_PART_DISK,
    SNAPSHOT_PART_COUNT
};

/* All zeros for a file that the snapshot does not have. */
struct snapshot_file {
    int64_t size;
    struct optional_integer crc32; /* of a small file */
};

/* Tells whether a file has changed, without reading it. All zeros for a missing file. */
struct file_stamp {
    int64_t inode, written_ns;
};

struct snapshot_files {
    struct snapshot_file of[SNAPSHOT_PART_COUNT];
};

/* Only the large files have stamps and sums: the memory and the disk. */
struct snapshot_stamps {
    struct file_stamp of[SNAPSHOT_PART_COUNT];
};

struct snapshot_sums {
    struct optional_integer of[SNAPSHOT_PART_COUNT];
};

/* manifest.json */
struct snapshot_manifest {
    int64_t created_at_ms;
    struct machine machine;
    struct snapshot_files files;
    struct snapshot_stamps stamps;
};

/* seal.json */
struct snapshot_seal {
    struct snapshot_sums sums;
};

MESSAGE(snapshot_file);
MESSAGE(file_stamp);
MESSAGE(snapshot_files);
MESSAGE(snapshot_stamps);
MESSAGE(snapshot_sums);
MESSAGE(snapshot_manifest);
MESSAGE(snapshot_seal);
