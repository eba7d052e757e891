#include "protocol/api/frames.h"

#include "lib/base/base64.h"
#include "protocol/api/fields_json.h"

#define TOKEN_LIMIT 256

static const char *const stream_types[] = {"",
                                           "command",
                                           "attached",
                                           "process_started",
                                           "stdout",
                                           "stderr",
                                           "resync_required",
                                           "input_accepted",
                                           "control_accepted",
                                           "process_exited",
                                           "error",
                                           "closed",
                                           NULL};

SCHEMA(stream_frame,
       FIELDS(ENUM(type, stream_types, LENIENT), POINTER(command, command_view, OPTIONAL),
              FIELD(session_id, OPTIONAL), FIELD(route_generation, OPTIONAL),
              FIELD(current_node_id, OPTIONAL), FIELD(process_id, OPTIONAL), FIELD(pid, OPTIONAL),
              FIELD(id, OPTIONAL), FIELD(seq, OPTIONAL), FIELD(stdin_offset, OPTIONAL),
              BASE64(data, OPTIONAL), FIELD(exit_code, OPTIONAL), FIELD(status, OPTIONAL),
              FIELD(output_truncated, OPTIONAL), FIELD(out_of_memory, OPTIONAL),
              FIELD(code, OPTIONAL), FIELD(message, OPTIONAL), FIELD(retryable, OPTIONAL),
              POINTER(details, error_details, OPTIONAL), FIELD(reason, OPTIONAL)));

const char *stream_frame_type_name(enum stream_frame_type type)
{
    return stream_types[type];
}

/* Base64 needs no escaping, so it goes straight into place. */
void stream_frame_encode_output(enum stream_frame_type type, uint64_t id, uint64_t seq,
                                struct bytes data, struct buffer *into)
{
    buffer_printf(into, "{\"type\":\"%s\",\"id\":%llu,\"seq\":%llu,\"data_base64\":\"",
                  stream_types[type], (unsigned long long)id, (unsigned long long)seq);
    base64_encode(data, into);
    buffer_append(into, bytes_of_text("\"}"));
}

static const char *const client_types[] = {"attach", "input",     "close_stdin", "resize",
                                           "signal", "heartbeat", "close",       NULL};

static void require_members_of_type(struct input *input, const struct field *field, void *value)
{
    const struct client_frame *frame = value;

    if (frame->type == CLIENT_INPUT)
        input_require(input, "data_base64");
    if (frame->type == CLIENT_SIGNAL)
        input_require(input, "signal");
    if (frame->type == CLIENT_RESIZE) {
        input_require(input, "cols");
        input_require(input, "rows");
    }
}

static void read_data_of_input(struct input *input, const struct field *field, void *member)
{
    if (text_equal(json_get_text(input->object, "type", NULL), client_types[CLIENT_INPUT]))
        *(struct bytes *)member = input_bytes(input, "data_base64", CLIENT_FRAME_LIMIT);
}

SCHEMA(client_frame, FIELDS(ENUM(type, client_types), RULE(require_members_of_type),
                            FIELD(seq, OPTIONAL, .most = INT64_MAX),
                            FIELD(last_event_id, OPTIONAL, .most = EVENT_ID_LIMIT),
                            FIELD(offset, OPTIONAL, .most = EVENT_ID_LIMIT),
                            FIELD(cols, OPTIONAL, .most = TERMINAL_SIZE_LIMIT),
                            FIELD(rows, OPTIONAL, .most = TERMINAL_SIZE_LIMIT),
                            FIELD(signal, OPTIONAL, .least = 1, .most = SIGNAL_LIMIT),
                            FIELD(token, OPTIONAL, .most = TOKEN_LIMIT),
                            BASE64(data, OPTIONAL, .read = read_data_of_input)));
