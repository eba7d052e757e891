/* The table snapshots. A deleted snapshot keeps a bare row while anything descends from it. */
#pragma once

#include "server/store/store.h"

/* In a transaction. The new snapshot is creating, and has its sandbox's settings as they are now.
 */
int store_add_snapshot(struct store *store, const struct snapshot_record *snapshot,
                       struct error *err);
/* Finds deleted ones too, and those of any project. ret_inherited may be NULL; it goes into the
 * record's arena. */
int store_get_snapshot(struct store *store, const char *id, struct snapshot_record *ret,
                       struct inherited_settings *ret_inherited, struct error *err);
int store_list_snapshots(struct store *store, const struct list_filter *filter,
                         struct snapshot_page *ret, struct error *err);
int store_count_snapshots(struct store *store, const char *sandbox, enum snapshot_kind kind,
                          struct error *err);
/* The snapshot becomes ready, or with a failure failed. */
int store_finish_snapshot(struct store *store, const char *id, int64_t size_bytes,
                          const char *failure, struct error *err);
int store_delete_snapshot(struct store *store, const char *id, struct error *err);
/* Deletes those that their kind no longer keeps, and gives all whose files can go. */
int store_retire_snapshots(struct store *store, struct arena *arena, struct uuid_list *ret,
                           struct error *err);
int store_note_files_gone(struct store *store, const char *snapshot, struct error *err);
/* 1 if the snapshot's files were noted as gone. */
int store_are_files_gone(struct store *store, const char *snapshot, struct error *err);
/* The project's sandboxes and snapshots, oldest first, with the deleted ones that have a child. */
int store_list_family(struct store *store, const char *project, int64_t limit, struct arena *arena,
                      struct relative_list *ret, struct error *err);
