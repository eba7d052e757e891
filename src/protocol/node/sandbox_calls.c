#include "protocol/node/sandbox_calls.h"

#include "protocol/codec/schema.h"
#include "protocol/link/guest_machine.h"

static json_t *encode_state(const void *value)
{
    return json_string(sandbox_state_name(*(const enum sandbox_state *)value));
}

static int decode_state(const json_t *in, struct arena *arena, void *ret, struct error *err)
{
    if (!sandbox_state_parse(json_string_value(in), ret))
        return error_refuse(err, EINVAL, REASON_BAD_VALUE, "state is none of the known values");
    return 0;
}

static const struct schema *state_schema(void)
{
    static const struct schema schema = {KIND_CUSTOM, sizeof(enum sandbox_state),
                                         .encode = encode_state, .decode = decode_state};

    return &schema;
}

SCHEMA(sandbox_report,
       FIELDS(FIELD(sandbox), FIELD_OF(state, SHAPE_VALUE, state_schema, NULL, REQUIRED),
              FIELD(reason), FIELD(message), FIELD(revision), FIELD(vmm), FIELD(accel),
              FIELD(stored_as, OPTIONAL)));

SCHEMA(lifecycle_request,
       FIELDS(FIELD(sandbox, REQUIRED), FIELD(operation, OPTIONAL),
              OBJECT(secrets, sealed_secret_list, OPTIONAL), OBJECT(rules, rule_list, OPTIONAL),
              FIELD(cause, OPTIONAL), FIELD(snapshot, OPTIONAL), FIELD(run, OPTIONAL),
              FIELD(cold, OPTIONAL), FIELD(kill, OPTIONAL), FIELD(force, OPTIONAL),
              FIELD(if_revision, OPTIONAL)));

SCHEMA(create_request,
       FIELDS(EMBED(lifecycle, lifecycle_request),
              FIELD(project, OPTIONAL, .fallback_text = DEFAULT_PROJECT),
              EMBED(identity, guest_identity), FIELD(template, OPTIONAL), EMBED(size, sandbox_size),
              LIST(volumes, volume_mount, OPTIONAL, .most = GUEST_VOLUME_SLOTS),
              FIELD(key, OPTIONAL)));

SCHEMA(sandbox_ref, FIELDS(FIELD(sandbox, REQUIRED)));
SCHEMA(snapshot_ref, FIELDS(FIELD(snapshot, REQUIRED)));
SCHEMA(snapshot_size, FIELDS(FIELD(size_bytes)));
SCHEMA(snapshot_ids, FIELDS(FIELD(snapshots, REQUIRED)));
SCHEMA(volume_ref, FIELDS(FIELD(volume, REQUIRED)));
SCHEMA(volume_create_request, FIELDS(FIELD(volume, REQUIRED), FIELD(size_mib, REQUIRED)));
SCHEMA(sandbox_logs, FIELDS(FIELD(console), FIELD(host)));
