/* A bundle is a file or a folder, stored in the bucket. Each upload of a NAME makes a copy with a
 * new id and the key NAME/ID, so no object is ever overwritten. A copy has these objects, which are
 * written in this order:
 *
 *   NAME/ID.pins-DIGEST  struct bundle_pins: the other bundles that this one needs
 *   NAME/ID.data         the stream of node/bucket/archive.h, compressed with zstd
 *   NAME/ID.json         struct bundle_head; the copy is whole once this exists
 *   NAME/ID.doomed       empty; it says that a collection may remove the copy at any moment
 *
 * Equal lists of pins have the same DIGEST, so a collection reads each list only once.
 *
 * No lock keeps a collection and an upload apart. The upload writes first, and then checks that
 * neither its own copy nor those that it pins are doomed. The collection dooms first, and then
 * checks again what is needed. So at least one of them sees the other. A doomed copy stays doomed:
 * it can still be fetched, but whoever needs a lasting copy uploads another. */
#pragma once

#include "lib/base/hash_map.h"
#include "node/bucket/archive.h"
#include "node/bucket/bucket.h"
#include "protocol/bucket/bundle_head.h"

#define BUNDLE_DATA ".data"
#define BUNDLE_HEAD ".json"
#define BUNDLE_PINS ".pins-"
#define BUNDLE_DOOMED ".doomed"

/* For a bundle that never needs another, such as an asset. */
#define NO_PINS ((struct text_list){0})

struct bundle_object {
    const char *suffix;
    int64_t size;
};

/* One copy, whole or not, as a listing of the bucket shows it. */
struct bundle_copy {
    const char *key, *name;
    int64_t age_ms; /* of its youngest object other than BUNDLE_DOOMED */
    struct {
        LIST_MEMBERS(struct bundle_object);
    } objects;
};

struct bundle_copy_list {
    LIST_MEMBERS(struct bundle_copy);
};

/* A new key for a copy of name. The caller frees it. */
char *bundle_new_key(const char *name);
/* Whether the key is FOLDER/WORD/ID. */
bool bundle_is_key(const char *key);

static inline const char *bundle_id(const char *key)
{
    return strrchr(key, '/') + 1;
}

/* The first step for a bundle that needs others. From then on, those that bundle_find shows as not
 * doomed stay for as long as this one does. */
int bundle_pin(const struct bucket_session *session, const char *key, struct text_list pins,
               struct error *err);
/* Writes the data, and gives the head that will commit it, which borrows the pins. They must be the
 * same that bundle_pin was given, or NO_PINS. */
int bundle_upload(const struct bucket_session *session, const char *key,
                  const struct archive_source *source, struct text_list pins,
                  struct bundle_head *ret, struct error *err);
int bundle_commit(const struct bucket_session *session, const char *key,
                  const struct bundle_head *head, struct error *err);
/* Removes what it can of a copy whose upload failed. */
void bundle_abandon(const struct bucket_session *session, const char *key);
/* Removes a copy, whole or not. A missing one is no error. */
int bundle_delete(const struct bucket_session *session, const char *key, struct error *err);

/* The newest whole copy of name, and by preference one that is not doomed. ENOENT if there is none.
 */
int bundle_find(const struct bucket_session *session, const char *name, struct arena *arena,
                struct bundle_copy *ret, struct error *err);
/* ENOENT if there is no such copy. */
int bundle_read_head(const struct bucket_session *session, const char *key, struct arena *arena,
                     struct bundle_head *ret, struct error *err);
/* Makes name in dir, durably. The caller renames it, or after a failure removes it. */
int bundle_download(const struct bucket_session *session, const char *key,
                    const struct bundle_head *head, int dir, const char *name, struct error *err);

/* The copies under a prefix. */
int bundle_survey(const struct bucket_session *session, const char *prefix, struct arena *arena,
                  struct bundle_copy_list *ret, struct error *err);
/* The same from a listing. Objects that belong to no bundle are left out. */
struct bundle_copy_list bundle_group(struct bucket_listing objects, struct arena *arena);
/* The copy that has this key, or NULL. The search is linear. */
const struct bundle_copy *bundle_copy_of(struct bundle_copy_list copies, const char *key);

/* The size of a copy's object, or -1 if it has none such. A NULL copy has no objects. */
int64_t bundle_object_size(const struct bundle_copy *copy, const char *suffix);

static inline bool bundle_is_whole(const struct bundle_copy *copy)
{
    return bundle_object_size(copy, BUNDLE_HEAD) >= 0 && bundle_object_size(copy, BUNDLE_DATA) >= 0;
}

static inline bool bundle_is_doomed(const struct bundle_copy *copy)
{
    return bundle_object_size(copy, BUNDLE_DOOMED) >= 0;
}

/* Aborts the unfinished uploads of bundles' data that are at least so old. */
int bundle_abort_uploads(const struct bucket_session *session, int64_t older_than_ms,
                         struct error *err);

/* Adds the names that the copies pin to the set. */
int bundle_add_pins(const struct bucket_session *session, struct bundle_copy_list copies,
                    struct hash_map *set, struct error *err);
int bundle_doom(const struct bucket_session *session, const struct bundle_copy *copy,
                struct error *err);
/* Returns the number of bytes freed. */
int64_t bundle_remove(const struct bucket_session *session, const struct bundle_copy *copy,
                      struct error *err);
