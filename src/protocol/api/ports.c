#include "protocol/api/ports.h"

#include "protocol/api/fields_json.h"

SCHEMA(port_session_body, FIELDS(FIELD(port, .least = 1, .most = UINT16_MAX), FIELD(protocol),
                                 DURATION(expires_in_ms, "expires_in", OPTIONAL), REQUIRE("port"),
                                 REQUIRE("protocol")));

static void check_exposure(struct input *input, const struct field *field, void *value)
{
    const struct exposure_body *body = value;

    if (body->visibility && !text_equal(body->visibility, "private") &&
        !text_equal(body->visibility, "public"))
        input_reject_shape(input, "visibility", "private or public");
    if (body->protocol && !text_equal(body->protocol, "tcp"))
        input_reject_shape(input, "protocol", "tcp");
}

SCHEMA(exposure_body,
       FIELDS(FIELD(visibility, OPTIONAL), FIELD(protocol, OPTIONAL), RULE(check_exposure)));

SCHEMA(session_view,
       FIELDS(FIELD(id), FIELD(sandbox_id), FIELD(kind), FIELD(state), FIELD(reconnect_count),
              FIELD(last_reconnect_reason, NULLABLE), FIELD(scopes), FIELD(target_port, NULLABLE),
              FIELD(target_protocol, NULLABLE), FIELD(target_path, NULLABLE),
              OBJECT(attach, attach_view, NULLABLE), TIME(created_at), TIME(updated_at),
              TIME(expires_at), WHOLE(whole)));
PAGE_SCHEMA(session_view);

SCHEMA(exposure_view, FIELDS(FIELD(port), FIELD(protocol), FIELD(visibility), FIELD(desired_state),
                             FIELD(apply_state), FIELD(last_error, NULLABLE), FIELD(url, NULLABLE),
                             TIME(created_at), TIME(updated_at), WHOLE(whole)));
SCHEMA(exposure_reply, FIELDS(OBJECT(exposure, exposure_view)));
SCHEMA(exposures_reply, FIELDS(LIST(exposures, exposure_view)));
