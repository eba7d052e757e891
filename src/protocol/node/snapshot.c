#include "protocol/node/snapshot.h"

#include "protocol/codec/schema.h"

SCHEMA(snapshot_file, FIELDS(FIELD(size, REQUIRED), FIELD(crc32, OPTIONAL)));
SCHEMA(file_stamp, FIELDS(FIELD(inode), FIELD(written_ns)));

SCHEMA(snapshot_files,
       FIELDS(OBJECT(of[SNAPSHOT_PART_MEMORY], snapshot_file, REQUIRED, .key = "memory"),
              OBJECT(of[SNAPSHOT_PART_STATE], snapshot_file, REQUIRED, .key = "state"),
              OBJECT(of[SNAPSHOT_PART_NAMES], snapshot_file, OPTIONAL, .key = "names"),
              OBJECT(of[SNAPSHOT_PART_DISK], snapshot_file, OPTIONAL, .key = "disk")));

SCHEMA(snapshot_stamps,
       FIELDS(OBJECT(of[SNAPSHOT_PART_MEMORY], file_stamp, OPTIONAL, .key = "memory"),
              OBJECT(of[SNAPSHOT_PART_DISK], file_stamp, OPTIONAL, .key = "disk")));

SCHEMA(snapshot_sums, FIELDS(FIELD(of[SNAPSHOT_PART_MEMORY], OPTIONAL, .key = "memory"),
                             FIELD(of[SNAPSHOT_PART_DISK], OPTIONAL, .key = "disk")));

SCHEMA(snapshot_manifest,
       FIELDS(FIELD(created_at_ms), OBJECT(machine, machine, REQUIRED),
              OBJECT(files, snapshot_files, REQUIRED), OBJECT(stamps, snapshot_stamps)),
       .format = 1);

SCHEMA(snapshot_seal, FIELDS(OBJECT(sums, snapshot_sums)), .format = 1);
