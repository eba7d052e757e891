#include "protocol/api/processes.h"

#include "protocol/api/fields_json.h"

#define ARGUMENT_BYTES_LIMIT (256 * KIB)

static void read_argv(struct input *input, const struct field *field, void *member)
{
    json_t *argv = input_array(input, "command", 1, ARGUMENT_COUNT_LIMIT), *argument;
    size_t index, total = 0;

    json_array_foreach (argv, index, argument) {
        if (!json_is_string(argument))
            input_reject_shape(input, "command", "an array of strings");
        if (index == 0 && !json_string_length(argument))
            input_reject(input, "command", "must start with a program's name");
        total += json_string_length(argument);
    }
    if (total > ARGUMENT_BYTES_LIMIT)
        input_reject(input, "command", "must be at most %d bytes in all; put more in a file",
                     (int)ARGUMENT_BYTES_LIMIT);
    *(struct text_list *)member = input_keep_list(input, argv);
}

static void read_command_env(struct input *input, const struct field *field, void *member)
{
    *(struct text_map *)member = input_keep_map(input, input_env(input, field_key(field), true));
}

static void read_terminal(struct input *outer, const struct field *field, void *member)
{
    struct input input = input_within(outer, "pty", input_object(outer, "pty"));
    int64_t cols = input_integer(&input, "cols", 0, TERMINAL_SIZE_LIMIT, 0);
    int64_t rows = input_integer(&input, "rows", 0, TERMINAL_SIZE_LIMIT, 0);

    if (!input.object)
        return;

    struct pty_size *size = ARENA_NEW(input.arena, struct pty_size);
    *size = (struct pty_size){cols ? cols : 80, rows ? rows : 24};
    *(const struct pty_size **)member = size;
}

/* clang-format off */
SCHEMA(command_body, FIELDS(
    FIELD(spec.argv, REQUIRED, .key = "command", .read = read_argv),
    FIELD(spec.env, OPTIONAL, .key = "env", .read = read_command_env),
    FIELD(spec.cwd, OMIT_EMPTY, .key = "cwd", .most = PATH_LIMIT),
    FIELD(spec.user, OMIT_EMPTY, .key = "user", .most = USER_LIMIT),
    DURATION(spec.timeout_ms, "timeout", OPTIONAL),
    FIELD(spec.has_stdin, OPTIONAL, .key = "stdin"),
    FIELD(detach, OPTIONAL),
    POINTER(spec.pty, pty_size, OPTIONAL, .key = "pty", .read = read_terminal)));
/* clang-format on */

SCHEMA(signal_body, FIELDS(FIELD(signal, REQUIRED, .least = 1, .most = SIGNAL_LIMIT)));

SCHEMA(attach_view, FIELDS(FIELD(url), FIELD(events_url, NULLABLE), FIELD(token), TIME(expires_at),
                           FIELD(token_transport), FIELD(host_url, OPTIONAL)));

SCHEMA(command_view,
       FIELDS(FIELD(session_id), FIELD(process_id), FIELD(sandbox_id), FIELD(state),
              OBJECT(attach, attach_view), TIME(created_at), TIME(updated_at), TIME(expires_at)));

/* clang-format off */
SCHEMA(process_view, FIELDS(
    FIELD(process_id),
    FIELD(pid),
    FIELD(command),
    FIELD(cwd, NULL_IF_EMPTY),
    FIELD(user, NULL_IF_EMPTY),
    FIELD(tag, NULLABLE),
    FIELD(pty),
    TIME(started_at),
    FIELD(state, OPTIONAL),
    FIELD(exit_code, OPTIONAL),
    FIELD(exit_status, OPTIONAL),
    FIELD(signal, OPTIONAL),
    FIELD(out_of_memory, OPTIONAL),
    TIME_FIELD(ended_at_ms, "ended_at", OPTIONAL),
    WHOLE(whole)));
/* clang-format on */
PAGE_SCHEMA(process_view);
