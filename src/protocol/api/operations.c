#include "protocol/api/operations.h"

#include "protocol/api/fields_json.h"

SCHEMA(operation_error,
       FIELDS(FIELD(operation_id), FIELD(kind), FIELD(message), FIELD(reason, OMIT_EMPTY)));

/* SPACE's clients expect a null here in every result for a sandbox, and nothing in one for a
 * volume. */
static json_t *encode_null_if_set(const void *text)
{
    return *(const char *const *)text ? json_null() : NULL;
}

static int decode_nothing(const json_t *in, struct arena *arena, void *ret, struct error *err)
{
    return 0;
}

static const struct schema *null_if_set_schema(void)
{
    static const struct schema schema = {KIND_CUSTOM, 0, .encode = encode_null_if_set,
                                         .decode = decode_nothing};

    return &schema;
}

SCHEMA(operation_result,
       FIELDS(FIELD(type), FIELD(volume_id, OPTIONAL), FIELD(sandbox_id, OPTIONAL),
              FIELD(state, OPTIONAL), FIELD(action, OPTIONAL),
              FIELD_OF(sandbox_id, SHAPE_VALUE, null_if_set_schema, NULL, OPTIONAL,
                       .key = "controller_response"),
              FIELD(snapshot_id, OPTIONAL)));

SCHEMA(operation_view,
       FIELDS(FIELD(id), FIELD(kind), FIELD(state), FIELD(target_type), FIELD(target_id),
              FIELD(progress_message), FIELD(terminal_error_code, NULLABLE),
              POINTER(terminal_error, operation_error, NULLABLE),
              POINTER(result, operation_result, NULLABLE), TIME(created_at), TIME(started_at),
              TIME(completed_at), TIME(updated_at)));

SCHEMA(operation_handle,
       FIELDS(FIELD(operation_id), FIELD(sandbox_id), FIELD(snapshot_id, OPTIONAL),
              POINTER(operation, operation_view, OPTIONAL)));

SCHEMA(operation_event_detail, FIELDS(FIELD(kind), FIELD(sandbox_state, OPTIONAL)));
SCHEMA(operation_event_view, FIELDS(FIELD(operation_id), FIELD(sequence), FIELD(event_type),
                                    OBJECT(event, operation_event_detail), TIME(created_at)));
PAGE_SCHEMA(operation_event_view);
