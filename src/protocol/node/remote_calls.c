#include "protocol/node/remote_calls.h"

#include "protocol/codec/schema.h"

SCHEMA(sandbox_store_reply, FIELDS(FIELD(key, REQUIRED), FIELD(bytes), FIELD(previous),
                                   FIELD(revision), FIELD(host_class, OPTIONAL)));
SCHEMA(snapshot_store_reply, FIELDS(FIELD(bytes), FIELD(host_class, OPTIONAL)));

static json_t *encode_key_set(const void *value)
{
    const struct key_set *set = value;
    json_t *object = json_object();

    FOR_EACH (key, set->keys)
        json_object_set_new(object, *key, json_true());
    return object;
}

static int decode_key_set(const json_t *in, struct arena *arena, void *ret, struct error *err)
{
    struct key_set *set = ret;
    const char *key;
    json_t *unused;

    if (!json_is_object(in))
        return error_refuse(err, EINVAL, REASON_BAD_VALUE, "a set of keys has the wrong type");
    json_object_foreach ((json_t *)in, key, unused)
        text_list_add(arena, &set->keys, key);
    return 0;
}

CUSTOM_SCHEMA(key_set, .encode = encode_key_set, .decode = decode_key_set);

/* A list that is missing or misspelt must not be taken for an empty one. */
SCHEMA(named_bundles, FIELDS(FIELD(keys, REQUIRED), FIELD(snapshots, REQUIRED)));

SCHEMA(bucket_collect_request,
       FIELDS(EMBED(named, named_bundles), FIELD(older_than_ms, REQUIRED, .most = INT64_MAX),
              POINTER(gone, key_set, OPTIONAL)));
SCHEMA(bucket_collect_reply, FIELDS(FIELD(freed_bytes), OBJECT(spared, key_set)));

SCHEMA(bundle_size, FIELDS(FIELD(key), FIELD(bytes)));
SCHEMA(unnamed_bundles, FIELDS(MAP(bundles, bundle_size, .key = "parcels")));

SCHEMA(inventory_sandbox, FIELDS(FIELD(id, REQUIRED), FIELD(key)));
SCHEMA(node_inventory,
       FIELDS(MAP(sandboxes, inventory_sandbox), FIELD(snapshots), FIELD(volumes), FIELD(orphans)));

SCHEMA(orphan_ref, FIELDS(FIELD(key, OPTIONAL), FIELD(sandbox, OPTIONAL), FIELD(snapshot, OPTIONAL),
                          FIELD(volume, OPTIONAL)));
SCHEMA(orphan_description,
       FIELDS(FIELD(project, OPTIONAL), POINTER(machine, machine, OPTIONAL), FIELD(env, OPTIONAL),
              OBJECT(secrets, sealed_secret_list, OPTIONAL),
              POINTER(status, sandbox_report, OPTIONAL), FIELD(host_class, OPTIONAL),
              FIELD(size_bytes, OPTIONAL)));

SCHEMA(publish_reply, FIELDS(FIELD(published)));
