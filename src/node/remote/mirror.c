#include "node/remote/mirror.h"

#include <libgen.h>
#include <stdatomic.h>

#include "lib/base/log.h"
#include "node/sandbox/vault.h"
#include "protocol/reasons.h"

#define NS_PER_MS 1000000
#define HURRIED_WAIT_S 2
/* How long hurried callers leave a bucket alone that has failed them. */
#define REST_MS 2000
#define DEEPEST_PATH 4

static struct {
    pthread_mutex_t refreshing;
    _Atomic int64_t as_of_ns; /* when the last good refresh began; 0 for never */
    json_t *etags;            /* {PATH: ETAG} of each file in the folder */
    int64_t rest_until;
    struct error failure;
    bool failed_in_a_hurry;

    /* These two are replaced, never changed. */
    pthread_mutex_t lock;
    json_t *entries;
    json_t *faults; /* {PATH: TEXT} */
} mirror = {.refreshing = PTHREAD_MUTEX_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER};

static void take_stock(int dir, const char *folder, int depth)
{
    auto_dir DIR *listing = folder_list(dir, *folder ? folder : ".");
    struct error ignored;

    for (const char *name; (name = folder_next(listing));) {
        auto_free char *path = text_format("%s%s%s", folder, *folder ? "/" : "", name);
        enum entry_kind kind = entry_kind_of(path);
        json_t *document = NULL;

        if (kind == ENTRY_UNKNOWN) {
            if (depth < DEEPEST_PATH)
                take_stock(dir, path, depth + 1);
            continue;
        }
        json_object_set(mirror.etags, path, json_null());
        if (kind != ENTRY_AUTHORITY &&
            json_read_file(dir, path, ENTRY_FORMAT, &document, &ignored) >= 0)
            json_object_set_new(mirror.entries, path, document);
    }
}

int mirror_open(const struct node *node, struct error *err)
{
    auto_fd int dir = folder_make(node->dir, MIRROR_FOLDER, 0700, err);

    if (dir < 0)
        return error_pass(err);
    if (symlinkat("../assets", dir, "assets") < 0 && errno != EEXIST)
        return error_set(err, errno, "create " MIRROR_FOLDER "/assets");
    mirror.etags = json_object();
    mirror.entries = json_object();
    take_stock(dir, "", 1);
    return take_fd(&dir);
}

/* The path stands in for a project, so neither a secret nor another's authority can pose as it. */
int mirror_seal_authority(const struct node *node, const char *path, const json_t *authority,
                          json_t **ret, struct error *err)
{
    json_t *sealed = NULL;

    if (vault_seal(node, path, authority, &sealed, err) < 0)
        return error_pass(err);
    *ret = json_pack("{si so}", "format", ENTRY_FORMAT, "sealed", sealed);
    return 0;
}

int mirror_get(const struct node *node, const struct visit *visit, const char *path, json_t **ret,
               struct error *err)
{
    auto_free char *key = text_format(CATALOG_PREFIX "%s", path);
    auto_json json_t *document = NULL;

    if (bucket_get_json(visit, key, ENTRY_FORMAT, &document, err) < 0)
        return error_pass(err);
    if (!entry_is_valid(path, document))
        return bucket_refuse_damaged(key, "it is malformed", err);
    if (entry_kind_of(path) != ENTRY_AUTHORITY)
        *ret = take_pointer(document);
    else if (vault_unseal(node, path, json_get_text(document, "sealed", ""), ret, err) < 0)
        return bucket_refuse_damaged(key, "the secret key does not open it", err);
    return 0;
}

static int copy_entry(const struct node *node, const struct visit *visit, const char *path,
                      json_t *entries, struct error *err)
{
    auto_json json_t *document = NULL;
    auto_free char *parent = text_copy(path);

    if (mirror_get(node, visit, path, &document, err) < 0)
        return error_pass(err);
    if (json_equal(document, json_object_get(entries, path)))
        return 0;

    auto_fd int folder = folder_make(node->catalog, dirname(parent), 0700, err);
    if (folder < 0 || json_write_file(node->catalog, path, document, SURVIVES_POWER_CUT, err) < 0)
        return error_pass(err);
    return entry_kind_of(path) == ENTRY_AUTHORITY ? 0 : json_object_set(entries, path, document);
}

static void drop_all_but(const struct node *node, const json_t *present, json_t *entries)
{
    const char *path;
    json_t *etag;
    void *next;

    json_object_foreach_safe (mirror.etags, next, path, etag) {
        if (json_object_get(present, path))
            continue;

        auto_free char *parent = text_copy(path);
        (void)unlinkat(node->catalog, path, 0);
        /* An empty folder of a project's own would hide the default template. */
        (void)unlinkat(node->catalog, dirname(parent), AT_REMOVEDIR);
        (void)json_object_del(entries, path);
        (void)json_object_del(mirror.etags, path);
    }
}

static int copy_changes(const struct node *node, const struct visit *visit, json_t *entries,
                        json_t *faults, struct error *err)
{
    auto_json json_t *objects = NULL, *present = json_object();
    json_t *object;
    size_t i;

    if (bucket_list(visit, CATALOG_PREFIX, &objects, err) < 0)
        return error_pass(err);
    json_array_foreach (objects, i, object) {
        const char *path = json_get_text(object, "key", "") + strlen(CATALOG_PREFIX);
        json_t *etag = json_object_get(object, "etag");

        if (entry_kind_of(path) == ENTRY_UNKNOWN)
            continue;
        int result = json_equal(etag, json_object_get(mirror.etags, path))
                         ? 0
                         : copy_entry(node, visit, path, entries, err);
        if (result == -ENOENT)
            continue;
        json_object_set(present, path, json_true());
        if (result >= 0) {
            json_object_set(mirror.etags, path, etag ? etag : json_null());
        } else if (result == -EBADMSG || result == -EPROTONOSUPPORT) {
            if (!json_object_get(mirror.faults, path))
                log_warning("%s", err->text);
            json_object_set_new(faults, path, json_string(err->text));
        } else {
            return result;
        }
    }
    drop_all_but(node, present, entries);
    return 0;
}

static int refresh(const struct node *node, bool is_hurried, struct error *err)
{
    struct visit visit = {node->bucket, is_hurried};
    auto_json json_t *faults = json_object();
    json_t *entries = json_copy(mirror.entries);
    int64_t began_ns = clock_steady_ns();
    int result = copy_changes(node, &visit, entries, faults, err);

    scoped_lock(&mirror.lock);
    json_decref(mirror.entries);
    mirror.entries = entries;
    if (result < 0) {
        mirror.failure = *err;
        mirror.failed_in_a_hurry = is_hurried;
        mirror.rest_until = deadline_after(REST_MS);
        return result;
    }
    json_decref(mirror.faults);
    mirror.faults = take_pointer(faults);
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

    /* Those who queued behind a failure share it, and do not each wait for their own. */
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
    const char *path;
    json_t *text;

    scoped_lock(&mirror.lock);
    json_object_foreach (mirror.faults, path, text) {
        if (text_starts_with(path, prefix))
            return error_refuse(err, EBADMSG, REASON_BUCKET_DAMAGED, "%s", json_string_value(text));
    }
    return 0;
}

json_t *mirror_entries(void)
{
    scoped_lock(&mirror.lock);
    return json_incref(mirror.entries);
}
