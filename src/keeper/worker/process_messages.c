#include "keeper/worker/process_messages.h"

#include <limits.h>

#include "protocol/link/fields.h"
#include "protocol/link/process_ops.h"
#include "protocol/reasons.h"

#define ARGUMENT_LIMIT 4096
#define ARGUMENT_BYTES (256 * KIB)
#define ENV_BYTES (256 * KIB)
#define USER_LIMIT 256
#define SIGNAL_LIMIT 64
#define OFFSET_LIMIT ((int64_t)1 << 53)
#define DEFAULT_COLUMNS 80
#define DEFAULT_ROWS 24

#define bad_command(err, ...) error_refuse(err, EINVAL, REASON_BAD_COMMAND, __VA_ARGS__)

static int encode_arguments(const json_t *argv, struct buffer *request, struct error *err)
{
    size_t index, total = 0;
    json_t *argument;

    if (!json_array_size(argv) || json_array_size(argv) > ARGUMENT_LIMIT)
        return bad_command(err, "a command takes 1 to %d arguments", ARGUMENT_LIMIT);
    json_array_foreach (argv, index, argument) {
        if (!json_is_string(argument))
            return bad_command(err, "argument %zu of the command is not text", index);
        total += json_string_length(argument);
        if (total > ARGUMENT_BYTES)
            return bad_command(err, "the command is over 256 KiB; pass the data on stdin");
        fields_add_text(request, PROCESS_ARGUMENT, json_string_value(argument));
    }
    return 0;
}

static int encode_env(json_t *env, struct buffer *request, struct error *err)
{
    size_t limit = request->len + ENV_BYTES;
    const char *name;
    json_t *value;

    if (env && !json_is_object(env) && !json_is_null(env))
        return bad_command(err, "the environment must map names to values");
    json_object_foreach (env, name, value) {
        if (!*name || strchr(name, '=') || !json_is_string(value))
            return bad_command(err, "a variable needs a name without '=', and text as its value");
        auto_free char *setting = text_format("%s=%s", name, json_string_value(value));
        fields_add_text(request, PROCESS_ENV, setting);
        if (request->len > limit)
            return bad_command(err, "the environment is over 256 KiB; put the data in a file");
    }
    return 0;
}

int process_encode_size(const json_t *size, struct buffer *request, struct error *err)
{
    int64_t columns = json_get_integer(size, "cols", DEFAULT_COLUMNS);
    int64_t rows = json_get_integer(size, "rows", DEFAULT_ROWS);

    if (columns < 0 || columns > UINT16_MAX || rows < 0 || rows > UINT16_MAX)
        return bad_command(err, "a terminal has at most %d columns and rows", UINT16_MAX);
    fields_add_integer(request, PROCESS_COLUMNS, columns ? columns : DEFAULT_COLUMNS);
    fields_add_integer(request, PROCESS_ROWS, rows ? rows : DEFAULT_ROWS);
    return 0;
}

int process_encode_start(const json_t *start, struct buffer *request, struct error *err)
{
    const char *cwd = json_get_text(start, "cwd", "");
    const char *user = json_get_text(start, "user", "");
    int64_t timeout_ms = json_get_integer(start, "timeout_ms", 0);
    json_t *terminal = json_object_get(start, "pty");

    if (strlen(cwd) > PATH_MAX || strlen(user) > USER_LIMIT)
        return bad_command(err, "the folder may take %d bytes, and the user %d", PATH_MAX,
                           USER_LIMIT);
    if (timeout_ms < 0)
        return bad_command(err, "the timeout is negative");
    fields_add_text(request, PROCESS_CWD, cwd);
    fields_add_text(request, PROCESS_USER, user);
    fields_add_integer(request, PROCESS_TIMEOUT_MS,
                       timeout_ms < OFFSET_LIMIT ? timeout_ms : OFFSET_LIMIT);
    fields_add_integer(request, PROCESS_STDIN, json_get_flag(start, "stdin", false));
    fields_add_integer(request, PROCESS_TERMINAL, json_is_object(terminal));
    if ((json_is_object(terminal) && process_encode_size(terminal, request, err) < 0) ||
        encode_arguments(json_object_get(start, "argv"), request, err) < 0)
        return error_pass(err);
    return encode_env(json_object_get(start, "env"), request, err);
}

int process_encode_signal(const json_t *call, struct buffer *request, struct error *err)
{
    int64_t number = json_get_integer(call, "signal", 0);

    if (number < 1 || number > SIGNAL_LIMIT)
        return error_say(err, EINVAL, "a signal is a number from 1 to %d", SIGNAL_LIMIT);
    fields_add_integer(request, PROCESS_SIGNAL, number);
    return 0;
}

static json_t *decode_text(struct bytes fields, uint16_t tag, size_t limit)
{
    struct bytes text;

    return fields_next(&fields, tag, &text)
               ? json_from_bytes(bytes_of(text.ptr, min_size(text.len, limit)))
               : json_string("");
}

static json_t *decode_arguments(struct bytes fields)
{
    json_t *argv = json_array();
    struct bytes argument;

    for (size_t room = ARGUMENT_BYTES;
         json_array_size(argv) < ARGUMENT_LIMIT &&
         fields_next(&fields, PROCESS_ARGUMENT, &argument) && argument.len <= room;
         room -= argument.len)
        json_array_append_new(argv, json_from_bytes(argument));
    return argv;
}

static int64_t decode_number(struct bytes fields, uint16_t tag, int64_t limit, int64_t fallback)
{
    int64_t number = fields_integer(fields, tag, fallback);

    return number >= 0 && number <= limit ? number : fallback;
}

json_t *process_decode(struct uuid id, struct bytes description)
{
    int64_t now = clock_wall_ms();

    return json_pack("{s:s, s:I, s:o, s:o, s:o, s:b, s:I}", "process", id.text, "pid",
                     (json_int_t)decode_number(description, PROCESS_PID, INT32_MAX, 0), "argv",
                     decode_arguments(description), "cwd",
                     decode_text(description, PROCESS_CWD, PATH_MAX), "user",
                     decode_text(description, PROCESS_USER, USER_LIMIT), "pty",
                     fields_integer(description, PROCESS_TERMINAL, 0) != 0, "started_at_ms",
                     (json_int_t)decode_number(description, PROCESS_STARTED_AT_MS, now, now));
}

json_t *process_decode_exit(struct bytes fields)
{
    int number = (int)decode_number(fields, PROCESS_SIGNAL, SIGNAL_LIMIT, 0);
    int code = number ? 128 + number : (int)decode_number(fields, PROCESS_EXIT_CODE, 255, -1);
    bool timed_out = fields_integer(fields, PROCESS_TIMED_OUT, 0);

    if (code < 0)
        return NULL;

    const char *status = number ? "signaled" : "exited";
    json_t *exit = json_pack("{s:i, s:s, s:b, s:I}", "code", timed_out ? 124 : code, "status",
                             timed_out ? "timed_out" : status, "out_of_memory",
                             fields_integer(fields, PROCESS_OUT_OF_MEMORY, 0) != 0, "ended_at_ms",
                             (json_int_t)clock_wall_ms());
    if (number)
        json_object_set_new(exit, "signal", json_integer(number));
    return exit;
}

int64_t process_decode_offset(struct bytes fields, uint16_t tag)
{
    return decode_number(fields, tag, OFFSET_LIMIT, -1);
}

int process_guest_error(struct error *err)
{
    static const struct {
        const char *reason;
        int code;
    } allowed[] = {
        {"bad_command", EINVAL},        {"command_not_executable", EACCES},
        {"command_not_found", ENOENT},  {"unknown_user", EINVAL},
        {"process_not_found", ENOENT},  {"too_many", EAGAIN},
        {"sandbox_not_running", EBUSY},
    };

    for (size_t i = 0; i < COUNT_OF(allowed); i++) {
        if (text_equal(err->reason, allowed[i].reason)) {
            err->code = allowed[i].code;
            return error_pass(err);
        }
    }
    err->reason[0] = '\0';
    err->code = EIO;
    return error_pass(err);
}

int process_guest_fault(struct error *err)
{
    return error_say(err, EPROTO, "the guest's agent sent a malformed message about a command");
}
