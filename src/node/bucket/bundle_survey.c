/* Finds the copies of bundles that the bucket has, and removes them. */
#include "node/bucket/bundle.h"

#define KEY_LIMIT 128
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"

bool bundle_is_key(const char *key)
{
    const char *rest = key;
    struct uuid id;

    for (int step = 0; step < 2; step++) {
        size_t length = strspn(rest, NAME_CHARACTERS);

        if (!length || rest[length] != '/')
            return false;
        rest += length + 1;
    }
    return strlen(key) <= KEY_LIMIT && uuid_parse(rest, &id);
}

static bool is_suffix(const char *suffix)
{
    return text_equal(suffix, BUNDLE_DATA) || text_equal(suffix, BUNDLE_HEAD) ||
           text_equal(suffix, BUNDLE_DOOMED) ||
           (text_starts_with(suffix, BUNDLE_PINS) && digest_is_valid(suffix + strlen(BUNDLE_PINS)));
}

static struct bundle_copy *new_copy(const char *key, struct arena *arena)
{
    struct bundle_copy *copy = ARENA_NEW(arena, struct bundle_copy);

    copy->key = arena_text(arena, key);
    copy->name = arena_text_of_bytes(arena, bytes_of(key, strlen(key) - UUID_LENGTH - 1));
    copy->age_ms = INT64_MAX;
    return copy;
}

struct bundle_copy_list bundle_group(struct bucket_listing objects, struct arena *arena)
{
    auto_hash_map struct hash_map by_key = {0};
    auto_hash_map struct hash_map seen = {0};
    struct bundle_copy_list copies = {0};

    FOR_EACH (object, objects) {
        const char *suffix = strchrnul(object->key, '.');
        auto_free char *key = bytes_to_text(bytes_of(object->key, suffix - object->key));
        int64_t age_ms = integer_or(object->age_ms, 0);

        if (!bundle_is_key(key) || !is_suffix(suffix) || !hash_map_set(&seen, object->key, NULL))
            continue;
        if (!hash_map_has(&by_key, key))
            hash_map_set(&by_key, key, new_copy(key, arena));

        struct bundle_copy *copy = hash_map_get(&by_key, key);
        LIST_ADD(arena, &copy->objects, {arena_text(arena, suffix), object->size});
        if (!text_equal(suffix, BUNDLE_DOOMED) && age_ms < copy->age_ms)
            copy->age_ms = age_ms;
    }
    HASH_MAP_FOR_EACH (entry, &by_key)
        LIST_ADD(arena, &copies, *(struct bundle_copy *)entry->value);
    return copies;
}

int bundle_survey(const struct bucket_session *session, const char *prefix, struct arena *arena,
                  struct bundle_copy_list *ret, struct error *err)
{
    auto_arena struct arena scratch = {0};
    struct bucket_listing objects = {0};

    if (bucket_list_objects(session, prefix, &scratch, &objects, err) < 0)
        return error_pass(err);
    *ret = bundle_group(objects, arena);
    return 0;
}

const struct bundle_copy *bundle_copy_of(struct bundle_copy_list copies, const char *key)
{
    FOR_EACH (copy, copies) {
        if (text_equal(copy->key, key))
            return copy;
    }
    return NULL;
}

int64_t bundle_object_size(const struct bundle_copy *copy, const char *suffix)
{
    for (size_t i = 0; copy && i < copy->objects.count; i++) {
        if (text_equal(copy->objects.items[i].suffix, suffix))
            return copy->objects.items[i].size;
    }
    return -1;
}

static bool is_better(const struct bundle_copy *copy, const struct bundle_copy *best)
{
    if (!best || bundle_is_doomed(copy) != bundle_is_doomed(best))
        return !best || bundle_is_doomed(best);
    return strcmp(copy->key, best->key) > 0;
}

int bundle_find(const struct bucket_session *session, const char *name, struct arena *arena,
                struct bundle_copy *ret, struct error *err)
{
    auto_free char *prefix = text_format("%s/", name);
    struct bundle_copy_list copies = {0};
    const struct bundle_copy *best = NULL;

    if (bundle_survey(session, prefix, arena, &copies, err) < 0)
        return error_pass(err);
    FOR_EACH (copy, copies) {
        if (bundle_is_whole(copy) && is_better(copy, best))
            best = copy;
    }
    if (!best)
        return error_say(err, ENOENT, "the bucket has no %s", name);
    *ret = *best;
    return 0;
}

/* The suffix is added to the set too, so that no list is read twice. */
static int add_list(const struct bucket_session *session, const char *key, const char *suffix,
                    struct hash_map *set, struct error *err)
{
    auto_free char *object = text_format("%s%s", key, suffix);
    auto_buffer struct buffer text = {0};
    auto_arena struct arena arena = {0};
    struct bundle_pins list = {0};
    char digest[DIGEST_SIZE];

    if (bucket_get(session, object, &text, err) < 0)
        return err->code == ENOENT ? 0 : error_pass(err);
    digest_of(buffer_bytes(&text), digest);
    if (!text_equal(digest, suffix + strlen(BUNDLE_PINS)))
        return bucket_refuse_damaged(object, "its digest is wrong", err);
    if (bucket_decode(object, buffer_bytes(&text), &arena, bundle_pins_target(&list), err) < 0)
        return error_pass(err);
    FOR_EACH (pin, list.pins)
        hash_map_set(set, *pin, NULL);
    hash_map_set(set, suffix, NULL);
    return 0;
}

int bundle_add_pins(const struct bucket_session *session, struct bundle_copy_list copies,
                    struct hash_map *set, struct error *err)
{
    FOR_EACH (copy, copies) {
        FOR_EACH (object, copy->objects) {
            if (text_starts_with(object->suffix, BUNDLE_PINS) &&
                !hash_map_has(set, object->suffix) &&
                add_list(session, copy->key, object->suffix, set, err) < 0)
                return error_pass(err);
        }
    }
    return 0;
}

int bundle_doom(const struct bucket_session *session, const struct bundle_copy *copy,
                struct error *err)
{
    auto_free char *object = text_format("%s" BUNDLE_DOOMED, copy->key);

    return bundle_is_doomed(copy) ? 0 : bucket_put(session, object, bytes_of("", 0), err);
}

int64_t bundle_remove(const struct bucket_session *session, const struct bundle_copy *copy,
                      struct error *err)
{
    /* In this order, a copy that is partly removed never looks whole and lasting. */
    static const char *const order[] = {BUNDLE_HEAD, BUNDLE_DATA, BUNDLE_PINS, BUNDLE_DOOMED};
    int64_t freed = 0;

    for (size_t i = 0; i < COUNT_OF(order); i++) {
        FOR_EACH (object, copy->objects) {
            auto_free char *key = text_format("%s%s", copy->key, object->suffix);

            if (!text_starts_with(object->suffix, order[i]))
                continue;
            if (bucket_delete(session, key, err) < 0)
                return error_pass(err);
            freed += object->size;
        }
    }
    return freed;
}

void bundle_abandon(const struct bucket_session *session, const char *key)
{
    struct bucket_session brief = {session->bucket, .is_hurried = true};
    auto_arena struct arena arena = {0};
    struct bundle_copy_list copies = {0};
    struct error ignored;

    if (bundle_survey(&brief, key, &arena, &copies, &ignored) < 0)
        return;

    /* A whole copy stays, since another node may already count on it. */
    const struct bundle_copy *copy = bundle_copy_of(copies, key);
    if (copy && !bundle_is_whole(copy))
        (void)bundle_remove(&brief, copy, &ignored);
}

int bundle_delete(const struct bucket_session *session, const char *key, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct bundle_copy_list copies = {0};

    if (bundle_survey(session, key, &arena, &copies, err) < 0)
        return error_pass(err);

    const struct bundle_copy *copy = bundle_copy_of(copies, key);
    return copy && bundle_remove(session, copy, err) < 0 ? error_pass(err) : 0;
}

/* Not every server says when an upload began, but the copy's id holds that time too. */
static int64_t age_of_id(const char *key)
{
    int64_t made_ms = uuid_time_ms(bundle_id(key));

    return made_ms < clock_wall_ms() ? clock_wall_ms() - made_ms : 0;
}

int bundle_abort_uploads(const struct bucket_session *session, int64_t older_than_ms,
                         struct error *err)
{
    auto_arena struct arena arena = {0};
    struct bucket_listing uploads = {0};

    if (bucket_list_uploads(session, &arena, &uploads, err) < 0)
        return error_pass(err);
    FOR_EACH (upload, uploads) {
        auto_free char *key = bytes_to_text(bytes_of(upload->key, strcspn(upload->key, ".")));

        if (upload->upload_id && *upload->upload_id && bundle_is_key(key) &&
            text_equal(upload->key + strlen(key), BUNDLE_DATA) &&
            integer_or(upload->age_ms, age_of_id(key)) >= older_than_ms &&
            bucket_abort_upload(session, upload->key, upload->upload_id, err) < 0)
            return error_pass(err);
    }
    return 0;
}
