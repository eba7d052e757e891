/* Which copies of parcels the bucket has, and removing them. */
#include "lib/base/uuid.h"
#include "lib/image/catalog.h"
#include "node/bucket/bundle.h"
#include "node/bucket/parcel.h"

#define KEY_LIMIT 128
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"

bool parcel_is_key(const char *key)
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
    return text_equal(suffix, PARCEL_DATA) || text_equal(suffix, PARCEL_HEAD) ||
           text_equal(suffix, PARCEL_DOOMED) ||
           (text_starts_with(suffix, PARCEL_PINS) && digest_is_valid(suffix + strlen(PARCEL_PINS)));
}

json_t *parcel_group(const json_t *objects)
{
    json_t *copies = json_object(), *object;
    size_t i;

    json_array_foreach (objects, i, object) {
        const char *path = json_get_text(object, "key", ""), *suffix = strchrnul(path, '.');
        auto_free char *key = bytes_to_text(bytes_of(path, suffix - path));
        int64_t age_ms = json_get_integer(object, "age_ms", 0);

        if (!parcel_is_key(key) || !is_suffix(suffix))
            continue;
        if (!json_object_get(copies, key))
            json_object_set_new(copies, key,
                                json_pack("{ss ss% s{} sI}", "key", key, "name", key,
                                          strlen(key) - UUID_LENGTH - 1, "objects", "age_ms",
                                          (json_int_t)INT64_MAX));

        json_t *copy = json_object_get(copies, key);
        json_object_set_new(json_object_get(copy, "objects"), suffix,
                            json_integer(json_get_integer(object, "size", 0)));
        if (!text_equal(suffix, PARCEL_DOOMED) && age_ms < json_get_integer(copy, "age_ms", 0))
            json_object_set_new(copy, "age_ms", json_integer(age_ms));
    }
    return copies;
}

int parcel_survey(const struct visit *visit, const char *prefix, json_t **ret, struct error *err)
{
    auto_json json_t *objects = NULL;

    if (bucket_list(visit, prefix, &objects, err) < 0)
        return error_pass(err);
    *ret = parcel_group(objects);
    return 0;
}

static bool is_better(const json_t *copy, const json_t *best)
{
    if (!best || parcel_is_doomed(copy) != parcel_is_doomed(best))
        return !best || parcel_is_doomed(best);
    return strcmp(json_get_text(copy, "key", ""), json_get_text(best, "key", "")) > 0;
}

int parcel_find(const struct visit *visit, const char *name, json_t **ret, struct error *err)
{
    auto_free char *prefix = text_format("%s/", name);
    auto_json json_t *copies = NULL;
    json_t *copy, *best = NULL;
    const char *key;

    if (parcel_survey(visit, prefix, &copies, err) < 0)
        return error_pass(err);
    json_object_foreach (copies, key, copy) {
        if (parcel_is_whole(copy) && is_better(copy, best))
            best = copy;
    }
    if (!best)
        return error_say(err, ENOENT, "the bucket has no %s", name);
    *ret = json_incref(best);
    return 0;
}

/* The suffix joins the set too, so that no list is read twice. */
static int add_list(const struct visit *visit, const char *key, const char *suffix, json_t *set,
                    struct error *err)
{
    auto_free char *object = text_format("%s%s", key, suffix);
    auto_buffer struct buffer text = {0};
    auto_json json_t *document = NULL;
    char digest[DIGEST_SIZE];
    json_t *pin;
    size_t i;

    if (bucket_get(visit, object, &text, err) < 0)
        return err->code == ENOENT ? 0 : error_pass(err);
    digest_of(buffer_bytes(&text), digest);
    if (!text_equal(digest, suffix + strlen(PARCEL_PINS)) ||
        json_parse(buffer_bytes(&text), &document, err) < 0)
        return bucket_refuse_damaged(object, "its digest is wrong", err);
    if (json_get_integer(document, "format", 0) != PARCEL_FORMAT)
        return error_say(err, EPROTONOSUPPORT,
                         "a newer berth wrote the bucket's object %s; upgrade this node", object);
    json_array_foreach (json_object_get(document, "pins"), i, pin) {
        if (json_is_string(pin))
            json_object_set(set, json_string_value(pin), json_true());
    }
    return json_object_set(set, suffix, json_true());
}

int parcel_add_pins(const struct visit *visit, const json_t *copies, json_t *set, struct error *err)
{
    const char *key, *suffix;
    json_t *copy, *size;

    json_object_foreach ((json_t *)copies, key, copy) {
        json_object_foreach (json_object_get(copy, "objects"), suffix, size) {
            if (text_starts_with(suffix, PARCEL_PINS) && !json_object_get(set, suffix) &&
                add_list(visit, key, suffix, set, err) < 0)
                return error_pass(err);
        }
    }
    return 0;
}

int parcel_doom(const struct visit *visit, const json_t *copy, struct error *err)
{
    auto_free char *object = text_format("%s" PARCEL_DOOMED, json_get_text(copy, "key", ""));

    return parcel_is_doomed(copy) ? 0 : bucket_put(visit, object, bytes_of("", 0), err);
}

int64_t parcel_remove(const struct visit *visit, const json_t *copy, struct error *err)
{
    /* At no instant does it look whole and safe. */
    static const char *const order[] = {PARCEL_HEAD, PARCEL_DATA, PARCEL_PINS, PARCEL_DOOMED};
    int64_t freed = 0;
    const char *suffix;
    json_t *size;

    for (size_t i = 0; i < COUNT_OF(order); i++) {
        json_object_foreach (json_object_get(copy, "objects"), suffix, size) {
            auto_free char *object = text_format("%s%s", json_get_text(copy, "key", ""), suffix);

            if (!text_starts_with(suffix, order[i]))
                continue;
            if (bucket_delete(visit, object, err) < 0)
                return error_pass(err);
            freed += json_integer_value(size);
        }
    }
    return freed;
}

int parcel_abort_uploads(const struct visit *visit, int64_t older_than_ms, struct error *err)
{
    return bundle_abort_uploads(visit, older_than_ms, err);
}
