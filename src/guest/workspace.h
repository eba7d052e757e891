/* The guest's part in syncing the working folder. The CLI decides everything. The agent lists,
 * reads and writes files, and stores the CLI's mark: the id of the last push or pull.
 *
 * The mark lies on the disk beside the root's upper layer. So a fork or a rollback carries it along
 * with the files, and no command can remove it. */
#pragma once

#include "guest/file_request.h"
#include "protocol/link/workspace_ops.h"

extern const struct link_handler workspace_handlers[];

/* Takes the descriptor of the disk's top folder. A helper VM gives that of the disk that it
 * inspects. */
void workspace_use_disk(int disk, bool is_own);
/* Call this whenever the clock has been set. The time of the first call is reported as that of the
 * boot. */
void workspace_note_time(void);
/* Whether this sandbox has a working folder. */
bool workspace_exists(void);

/* The rest is shared by this module's files. */

/* The RECORD_ENTRY of a file, with no path. */
struct record workspace_entry_of(const struct stat *status);

/* Makes the folder the account's. */
int workspace_make(const struct account *owner, struct error *err);

/* A RECORD_PUT or RECORD_REMOVE in progress. */
struct workspace_write;

struct workspace_write *workspace_write_begin(int top, const struct record *record);
void workspace_write_add(struct workspace_write *write, struct bytes piece);
/* Gives the answer. */
struct record workspace_write_finish(struct workspace_write *write);
/* Takes NULL. */
void workspace_write_free(struct workspace_write *write);

/* These append their answers to out, and send what has gathered there. */
int workspace_scan(struct file_request *request, char *const *skipped, size_t skipped_count,
                   struct buffer *out, struct error *err);
int workspace_read(struct file_request *request, int top, const struct record *record,
                   struct buffer *out, struct error *err);
