#include "node/remote/mirror.h"

#include <libgen.h>
#include <stdatomic.h>

#include "lib/base/hash_map.h"
#include "lib/base/log.h"
#include "node/sandbox/vault.h"
#include "protocol/node/documents.h"

#define NS_PER_MS 1000000
#define HURRIED_WAIT_S 2
/* How long hurried callers leave a bucket alone that has failed them. */
#define REST_MS 2000
#define DEEPEST_PATH 4

struct mirrored_file {
    const char *etag;              /* NULL if it is not known */
    struct mirror_summary summary; /* its path is NULL for an authority or an unreadable file */
    struct arena arena;
};

static struct {
    pthread_mutex_t refreshing; /* for all that follows, up to the next lock */
    _Atomic int64_t as_of_ns;   /* when the last good refresh began; 0 for never */
    struct hash_map files;      /* from a path to its struct mirrored_file */
    int64_t rest_until;
    struct error failure;
    bool failed_in_a_hurry;

    /* A refresh replaces these at its end, while it holds both locks. */
    pthread_mutex_t lock;
    struct mirror_summaries summaries;
    struct arena summaries_arena;
    struct text_map faults; /* from a path to the reason why its object could not be read */
    struct arena faults_arena;
} mirror = {.refreshing = PTHREAD_MUTEX_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER};

static struct mirror_summary copy_summary(const struct mirror_summary *summary, struct arena *arena)
{
    return (struct mirror_summary){arena_text(arena, summary->path),
                                   arena_text(arena, summary->digest),
                                   digest_list_clone(&summary->assets, arena)};
}

/* entry is NULL if the file cannot be read. */
static struct mirrored_file *note_file(const char *path, const struct catalog_entry *entry)
{
    struct mirrored_file *file = hash_map_get(&mirror.files, path);

    if (!file) {
        file = alloc_zeroed(sizeof(*file));
        (void)hash_map_set(&mirror.files, path, file);
    }
    arena_free(&file->arena);
    *file = (struct mirrored_file){0};
    if (entry && entry_kind_of(path) != ENTRY_AUTHORITY)
        file->summary = (struct mirror_summary){arena_text(&file->arena, path),
                                                arena_text(&file->arena, entry->template.digest),
                                                catalog_entry_assets(entry, &file->arena)};
    return file;
}

static void publish_summaries(void)
{
    struct arena *arena = &mirror.summaries_arena;

    scoped_lock(&mirror.lock);
    arena_free(arena);
    mirror.summaries = (struct mirror_summaries){0};
    HASH_MAP_FOR_EACH (place, &mirror.files) {
        const struct mirrored_file *file = place->value;

        if (file->summary.path)
            LIST_ADD(arena, &mirror.summaries, copy_summary(&file->summary, arena));
    }
}

static void note_files_under(int dir, const char *folder, int depth)
{
    auto_dir DIR *listing = folder_list(dir, *folder ? folder : ".");
    struct error ignored;

    for (const char *name; (name = folder_next(listing));) {
        auto_arena struct arena arena = {0};
        struct catalog_entry entry = {
            arena_format(&arena, "%s%s%s", folder, *folder ? "/" : "", name)};
        const char *path = entry.path;

        if (entry_kind_of(path) != ENTRY_UNKNOWN) {
            int result = document_read(dir, path, &arena, catalog_entry_target(&entry), &ignored);
            (void)note_file(path, result < 0 ? NULL : &entry);
        } else if (depth < DEEPEST_PATH) {
            note_files_under(dir, path, depth + 1);
        }
    }
}

int mirror_open(const struct node *node, struct error *err)
{
    auto_fd int dir = folder_make(node->dir, MIRROR_FOLDER, 0700, err);

    if (dir < 0)
        return error_pass(err);
    if (symlinkat("../assets", dir, "assets") < 0 && errno != EEXIST)
        return error_set(err, errno, "create " MIRROR_FOLDER "/assets");
    note_files_under(dir, "", 1);
    publish_summaries();
    return take_fd(&dir);
}

/* An authority is sealed with its path as the owner. So neither a secret nor the authority of
 * another project can be passed off as it. */
int mirror_put(const struct node *node, const struct bucket_session *session,
               const struct catalog_entry *entry, enum bucket_writing writing, struct error *err)
{
    auto_arena struct arena arena = {0};
    const char *key = arena_format(&arena, CATALOG_PREFIX "%s", entry->path);
    struct sealed_authority sealed = {0};

    if (entry_kind_of(entry->path) != ENTRY_AUTHORITY)
        return bucket_put_document(session, key, catalog_entry_message(entry), writing, err);
    if (vault_seal(node, entry->path, catalog_entry_message(entry), &arena, &sealed.sealed, err) <
        0)
        return error_pass(err);
    return bucket_put_document(session, key, sealed_authority_message(&sealed), writing, err);
}

int mirror_get(const struct node *node, const struct bucket_session *session, const char *path,
               struct arena *arena, struct catalog_entry *ret, struct error *err)
{
    auto_free char *key = text_format(CATALOG_PREFIX "%s", path);
    enum entry_kind kind = entry_kind_of(path);
    struct catalog_entry entry = {path};
    struct sealed_authority sealed = {0};

    if (bucket_get_document(session, key, arena,
                            kind == ENTRY_AUTHORITY ? sealed_authority_target(&sealed)
                                                    : catalog_entry_target(&entry),
                            err) < 0)
        return error_pass(err);
    if (kind == ENTRY_AUTHORITY) {
        if (vault_unseal(node, path, sealed.sealed, arena, catalog_entry_target(&entry), err) < 0)
            return bucket_refuse_damaged(key, "the secret key does not open it", err);
    } else if (kind != ENTRY_KERNEL && !entry_template_is_valid(&entry.template)) {
        return bucket_refuse_damaged(key, "it is malformed", err);
    }
    *ret = entry;
    return 0;
}

static int write_if_changed(const struct node *node, const struct catalog_entry *entry,
                            struct error *err)
{
    auto_arena struct arena arena = {0};
    struct catalog_entry before = {entry->path};

    if (document_read(node->catalog, entry->path, &arena, catalog_entry_target(&before), err) >=
            0 &&
        message_equal(catalog_entry_message(&before), catalog_entry_message(entry)))
        return 0;

    auto_fd int folder =
        folder_make(node->catalog, dirname(arena_text(&arena, entry->path)), 0700, err);
    if (folder < 0)
        return error_pass(err);
    return document_write(node->catalog, entry->path, catalog_entry_message(entry),
                          SURVIVES_POWER_CUT, err);
}

static int copy_object(const struct node *node, const struct bucket_session *session,
                       const char *path, const char *etag, struct error *err)
{
    struct mirrored_file *file = hash_map_get(&mirror.files, path);
    auto_arena struct arena arena = {0};
    struct catalog_entry entry = {0};

    if (file && text_equal(file->etag, etag))
        return 0;
    if (mirror_get(node, session, path, &arena, &entry, err) < 0 ||
        write_if_changed(node, &entry, err) < 0)
        return error_pass(err);
    file = note_file(path, &entry);
    file->etag = arena_text(&file->arena, etag);
    return 0;
}

static void drop_all_but(const struct node *node, const struct hash_map *present)
{
    HASH_MAP_FOR_EACH (place, &mirror.files) {
        if (hash_map_has(present, place->key))
            continue;

        auto_free char *path = text_copy(place->key);
        auto_free struct mirrored_file *file = hash_map_remove(&mirror.files, path);
        arena_free(&file->arena);
        (void)unlinkat(node->catalog, path, 0);
        /* A project's empty folder for a template would hide the default project's template. */
        (void)unlinkat(node->catalog, dirname(path), AT_REMOVEDIR);
    }
}

static int copy_changes(const struct node *node, const struct bucket_session *session,
                        struct arena *faults_arena, struct text_map *faults, struct error *err)
{
    auto_arena struct arena arena = {0};
    auto_hash_map struct hash_map present = {0};
    struct bucket_listing objects = {0};

    if (bucket_list_objects(session, CATALOG_PREFIX, &arena, &objects, err) < 0)
        return error_pass(err);
    FOR_EACH (object, objects) {
        const char *path = object->key + strlen(CATALOG_PREFIX);

        if (entry_kind_of(path) == ENTRY_UNKNOWN)
            continue;
        int result = copy_object(node, session, path, object->etag, err);
        if (result == -ENOENT)
            continue;
        (void)hash_map_set(&present, path, NULL);
        if (result == -EBADMSG || result == -EPROTONOSUPPORT) {
            if (!text_map_get(mirror.faults, path))
                log_warning("%s", err->text);
            text_map_set(faults_arena, faults, path, err->text);
        } else if (result < 0) {
            return result;
        }
    }
    drop_all_but(node, &present);
    return 0;
}

static int refresh(const struct node *node, bool is_hurried, struct error *err)
{
    struct bucket_session session = {node->bucket, is_hurried};
    auto_arena struct arena arena = {0};
    struct text_map faults = {0};
    int64_t began_ns = clock_steady_ns();
    int result = copy_changes(node, &session, &arena, &faults, err);

    publish_summaries();
    if (result < 0) {
        mirror.failure = *err;
        mirror.failed_in_a_hurry = is_hurried;
        mirror.rest_until = deadline_after(REST_MS);
        return result;
    }

    scoped_lock(&mirror.lock);
    arena_free(&mirror.faults_arena);
    arena_take(&mirror.faults_arena, &arena);
    mirror.faults = faults;
    mirror.rest_until = 0;
    mirror.as_of_ns = began_ns;
    return 0;
}

static bool is_as_of(int64_t since_ns)
{
    return mirror.as_of_ns && mirror.as_of_ns >= since_ns;
}

int mirror_refresh(const struct node *node, int max_age_ms, bool is_hurried, struct error *err)
{
    int64_t asked = clock_steady_ms();
    int64_t since_ns = clock_steady_ns() - (int64_t)max_age_ms * NS_PER_MS;
    struct timespec until = {.tv_sec = clock_wall_ms() / 1000 + 1 + HURRIED_WAIT_S};
    int result = 0;

    if (max_age_ms == FOREVER || is_as_of(since_ns))
        return 0;
    if (!is_hurried)
        pthread_mutex_lock(&mirror.refreshing);
    else if (pthread_mutex_timedlock(&mirror.refreshing, &until) != 0)
        return error_refuse(err, EAGAIN, REASON_BUCKET_UNAVAILABLE, "the bucket is slow to answer");

    /* Callers that waited for a refresh which failed get its error, and do not each try again. */
    bool has_just_failed = is_hurried
                               ? mirror.rest_until > asked
                               : !mirror.failed_in_a_hurry && mirror.rest_until - REST_MS > asked;
    if (!is_as_of(since_ns) && has_just_failed) {
        *err = mirror.failure;
        result = error_pass(err);
    } else if (!is_as_of(since_ns)) {
        result = refresh(node, is_hurried, err);
    }
    pthread_mutex_unlock(&mirror.refreshing);
    return result;
}

int mirror_check(const char *prefix, struct error *err)
{
    scoped_lock(&mirror.lock);

    FOR_EACH (fault, mirror.faults) {
        if (text_starts_with(fault->key, prefix))
            return error_refuse(err, EBADMSG, REASON_BUCKET_DAMAGED, "%s", fault->value);
    }
    return 0;
}

struct mirror_summaries mirror_summarize(struct arena *arena)
{
    struct mirror_summaries copy = {0};

    scoped_lock(&mirror.lock);
    FOR_EACH (summary, mirror.summaries)
        LIST_ADD(arena, &copy, copy_summary(summary, arena));
    return copy;
}
