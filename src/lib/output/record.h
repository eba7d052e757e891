/* What is stored about each process, in the sandbox's folder, which is dir throughout:
 *
 *   processes/running/ID/   start.json and the log's segments
 *   processes/ended/ID/     the same, and exit.json
 *
 * There are two places so that a waking keeper need not read every old record. Only exit.json says
 * whether a process has ended, since a crash can come before the folder is moved.
 *
 * The keeper's worker, which writes all this, may have been taken over by its guest, and the node
 * reads and ends the records as root. So nothing here follows a link, and a file that is special or
 * too large counts as damaged. */
#pragma once

#include "protocol/guest_calls/process.h"

#define RECORDS_FOLDER "processes"
#define RECORDS_RUNNING RECORDS_FOLDER "/running"
#define RECORDS_ENDED RECORDS_FOLDER "/ended"

struct record {
    struct uuid id;
    int folder;
    struct arena arena;
    struct process_info process;
    /* These two are known once it has ended. */
    uint64_t log_end;
    int64_t stdin_offset;
};

#define auto_record __attribute__((cleanup(record_free)))
#define RECORD_EMPTY ((struct record){.folder = -1})

void record_free(struct record *record);

/* Parses the id that a call names. Text that is no id fails like a missing process. */
int record_parse_id(const char *text, struct uuid *ret, struct error *err);
/* Fails with the reason process_not_found. */
int record_open(int dir, struct uuid id, struct record *ret, struct error *err);
int record_create(int dir, const struct process_info *process, struct record *ret,
                  struct error *err);

/* Stores the end, and adds it to the record. Can be repeated after a failure. */
int record_end(int dir, struct record *record, struct process_exit exit, uint64_t log_end,
               int64_t stdin_offset, struct error *err);
struct process_exit record_unknown_exit(void);
/* Ends a record that is among the running, though the guest does not have its process. */
int record_abandon(int dir, struct uuid id, struct error *err);
/* Takes the end back, for a process that runs again after a rollback. */
int record_revive(int dir, struct record *record, struct error *err);

/* Makes the record and its log survive a power cut. */
int record_sync(int dir, struct uuid id, struct error *err);

struct record_ids {
    struct uuid *ids;
    size_t count;
};

#define auto_record_ids __attribute__((cleanup(record_ids_free)))

void record_ids_add(struct record_ids *ids, struct uuid id);
/* Adds those in RECORDS_RUNNING or RECORDS_ENDED, and sorts the whole. */
int record_ids_list(int dir, const char *place, struct record_ids *into, struct error *err);
void record_ids_free(struct record_ids *ids);
