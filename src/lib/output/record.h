/* What is stored about each process, in the sandbox's folder, which is dir throughout:
 *
 *   processes/running/ID/   start.json and the log's segments
 *   processes/ended/ID/     the same, and exit.json
 *
 * The two places spare a waking keeper the reading of every old record. exit.json is the truth: a
 * folder that has it and was not yet moved has ended. start.json's format covers the log too. */
#pragma once

#include "lib/base/uuid.h"
#include "protocol/codec/json.h"

#define RECORDS_RUNNING "processes/running"
#define RECORDS_ENDED "processes/ended"

struct record {
    struct uuid id;
    int folder;
    json_t *process; /* as docs/protocols.md gives it, with exit once it has ended */
    /* Known once it has ended. */
    uint64_t log_end;
    int64_t stdin_offset;
};

#define auto_record __attribute__((cleanup(record_free)))
#define RECORD_EMPTY ((struct record){.folder = -1})

void record_free(struct record *record);

static inline json_t *record_exit(const struct record *record)
{
    return json_object_get(record->process, "exit");
}

/* The id in a call's "process". */
int record_id_of(const json_t *request, struct uuid *ret, struct error *err);
/* Fails with the reason process_not_found. */
int record_open(int dir, struct uuid id, struct record *ret, struct error *err);
int record_create(int dir, struct uuid id, json_t *process, struct record *ret, struct error *err);

/* Stores the end, and adds it to the record. Can be repeated after a failure. */
int record_end(int dir, struct record *record, json_t *exit, uint64_t log_end, int64_t stdin_offset,
               struct error *err);
json_t *record_unknown_exit(void);
/* For a folder among the running whose process the guest does not have. */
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
