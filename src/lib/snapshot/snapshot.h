/* A snapshot is a folder that needs no other snapshot and never changes:
 *
 *   memory         the guest's RAM, sparse
 *   state          the VMM's device state
 *   names          the gateway's table of synthetic addresses
 *   disk           the writable disk; a suspended sandbox keeps its own beside the folder instead
 *   manifest.json  a struct snapshot_manifest, whose machine says what the snapshot needs to run
 *   seal.json      a struct snapshot_seal: checksums of the large files, added soon after
 *   seal-of-source.json   the seal of the snapshot whose memory this one shares, if any
 *   damaged        empty; it exists if the last full check has failed
 *
 * Small files are checked by CRC. Reading all of a large one would cost more than restoring it, so
 * it is checked by its size and its stamp, and against the seal only if the stamp has changed. */
#pragma once

#include "protocol/node/snapshot.h"

#define SNAPSHOT_MANIFEST "manifest.json"
#define SNAPSHOT_DISK "disk"

/* Makes an empty folder for a snapshot's files, in place of any leftover. Returns a descriptor. */
int snapshot_draft(int dir, const char *draft, struct error *err);

/* Adds the manifest, syncs everything, and gives the folder its final name. */
int snapshot_commit(int dir, const char *draft, const struct machine *machine, int to_dir,
                    const char *name, struct error *err);

/* Checks the files and gives the manifest. The reasons are "snapshot_not_found" and
 * "snapshot_damaged". */
int snapshot_check(int dir, const char *path, struct arena *arena, struct snapshot_manifest *ret,
                   struct error *err);

/* The same, but it reads all that has a seal. After a failure, snapshot_check refuses the snapshot
 * until this has passed again. */
int snapshot_verify(int dir, const char *path, struct arena *arena, struct snapshot_manifest *ret,
                    struct error *err);

/* Reads the manifest without checking the files, to rescue something from a damaged snapshot. */
int snapshot_read_manifest(int dir, const char *path, struct arena *arena,
                           struct snapshot_manifest *ret, struct error *err);

/* Adds the seal, unless it is there. Reads all of its data. */
int snapshot_seal(int dir, const char *path, struct error *err);

/* Puts the files' present stamps in the manifest of a copy that was checked in another way. */
int snapshot_restamp(int dir, const char *path, struct error *err);

/* Fills a draft with a snapshot's files: a copy of the disk and the names, and links to the rest,
 * so that all who restore it share its page cache. */
int snapshot_share(int from, int draft, struct error *err);

/* Gives a new sandbox's folder copies of the files that it will write. */
int snapshot_copy_writable(int from, int to, struct error *err);

/* The room that its files take, counting what they share with others. */
int64_t snapshot_size(int dir, const char *path);

/* A snapshot whose removal was cut short has no manifest. */
int snapshot_remove(int dir, const char *path, struct error *err);
