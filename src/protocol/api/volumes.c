#include "protocol/api/volumes.h"

#include "protocol/api/fields_json.h"
#include "protocol/images/size.h"

static void check_volume(struct input *input, const struct field *field, void *value)
{
    const struct volume_body *body = value;

    if (body->type && !text_equal(body->type, "ebs"))
        input_reject_shape(input, "type", "\"ebs\", which here means a block device on the host");
    if (!body->size_gib == !body->size_mib)
        input_reject_shape(input, "size_gib", "given, or else size_mib, but not both");
}

SCHEMA(volume_body,
       FIELDS(FIELD(name, OPTIONAL, .least = 1, .most = VOLUME_MAX_NAME), FIELD(type, OPTIONAL),
              FIELD(size_gib, OPTIONAL, .least = 1, .most = DISK_MAX_MIB / KIB),
              FIELD(size_mib, OPTIONAL, .least = DISK_MIN_MIB, .most = DISK_MAX_MIB),
              RULE(check_volume)));

SCHEMA(holder_view, FIELDS(FIELD(sandbox_id), FIELD(mount), FIELD(permissions)));

SCHEMA(volume_view,
       FIELDS(FIELD(id), FIELD(name, NULL_IF_EMPTY), FIELD(type), FIELD(state), FIELD(size_gib),
              FIELD(size_mib), FIELD(node_id, NULL_IF_EMPTY), LIST(mounts, holder_view),
              TIME(created_at), TIME(updated_at), WHOLE(whole)));
SCHEMA(volume_view_page, FIELDS(LIST(volumes, volume_view), FIELD(next_after, NULLABLE)));
