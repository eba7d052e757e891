/* A parcel is a file or a folder in the bucket. Each upload of a NAME is a copy with a new id and
 * the key NAME/ID, so no object is ever overwritten. Its objects, in the order of writing:
 *
 *   NAME/ID.pins-DIGEST  {format, pins: [NAME]}: the parcels that it needs
 *   NAME/ID.data         zstd of node/bucket/archive.h
 *   NAME/ID.json         {format, bytes, unpacked_bytes, sha256, pins}: without it there is no copy
 *   NAME/ID.doomed       empty; a collection may remove the copy at any moment
 *
 * Equal lists of pins have the same DIGEST, so a collection reads each list once. bytes and sha256
 * are those of the data before its encryption.
 *
 * No lock keeps a collection and an upload apart. The upload writes first, and then looks for the
 * mark on its own copy and on those that it pins; the collection marks first, and then looks again
 * at what is needed. So at least one of them sees the other. A mark is never taken back: a doomed
 * copy can be fetched, but whoever needs one that stays uploads another. */
#pragma once

#include "node/bucket/archive.h"
#include "node/bucket/bucket.h"

#define PARCEL_FORMAT 1
#define PARCEL_PIN_LIMIT 64
#define PARCEL_DATA ".data"
#define PARCEL_HEAD ".json"
#define PARCEL_PINS ".pins-"
#define PARCEL_DOOMED ".doomed"

/* A new key for a copy of name. The caller frees it. */
char *parcel_new_key(const char *name);

/* The first step for a parcel that needs others. From then on, those that parcel_find shows as not
 * doomed stay for as long as this one does. */
int parcel_pin(const struct visit *visit, const char *key, const json_t *pins, struct error *err);
/* Writes the data, and gives the head that will commit it. pins may be NULL. */
int parcel_upload(const struct visit *visit, const char *key, const struct archive_source *source,
                  const json_t *pins, json_t **ret_head, struct error *err);
int parcel_commit(const struct visit *visit, const char *key, const json_t *head,
                  struct error *err);
/* Removes what it can of a copy that failed. */
void parcel_abandon(const struct visit *visit, const char *key);
/* Removes a copy, whole or not. A missing one is no error. */
int parcel_delete(const struct visit *visit, const char *key, struct error *err);

/* The newest whole copy of name, as in parcel_survey, and by preference one that is not doomed.
 * ENOENT if there is none. */
int parcel_find(const struct visit *visit, const char *name, json_t **ret, struct error *err);

/* Refuses a malformed head, by the name of its object. */
int parcel_check_head(const char *object, const json_t *head, struct error *err);
/* ENOENT if there is no such copy. */
int parcel_read_head(const struct visit *visit, const char *key, json_t **ret, struct error *err);
/* Makes name in dir, durably. The caller renames it, or after a failure removes it. */
int parcel_download(const struct visit *visit, const char *key, const json_t *head, int dir,
                    const char *name, struct error *err);

/* The copies under a prefix, whole or not: {KEY: {key, name, objects: {SUFFIX: SIZE}, age_ms}}. */
int parcel_survey(const struct visit *visit, const char *prefix, json_t **ret, struct error *err);
/* The same from what bucket_list gave. Objects of other shapes are left out. */
json_t *parcel_group(const json_t *objects);
/* Whether the key is FOLDER/WORD/ID. */
bool parcel_is_key(const char *key);

static inline const char *parcel_id(const char *key)
{
    return strrchr(key, '/') + 1;
}

/* The size of a copy's object, or -1 if it has none such. */
static inline int64_t parcel_object_size(const json_t *copy, const char *suffix)
{
    return json_get_integer(json_object_get(copy, "objects"), suffix, -1);
}

static inline bool parcel_is_whole(const json_t *copy)
{
    return parcel_object_size(copy, PARCEL_HEAD) >= 0 && parcel_object_size(copy, PARCEL_DATA) >= 0;
}

static inline bool parcel_is_doomed(const json_t *copy)
{
    return parcel_object_size(copy, PARCEL_DOOMED) >= 0;
}

/* Aborts the unfinished uploads of parcels' data that are at least so old. */
int parcel_abort_uploads(const struct visit *visit, int64_t older_than_ms, struct error *err);

/* Adds what a survey's copies pin to the set. */
int parcel_add_pins(const struct visit *visit, const json_t *copies, json_t *set,
                    struct error *err);
int parcel_doom(const struct visit *visit, const json_t *copy, struct error *err);
/* Gives the bytes freed. */
int64_t parcel_remove(const struct visit *visit, const json_t *copy, struct error *err);
