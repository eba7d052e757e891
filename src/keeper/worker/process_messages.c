#include "keeper/worker/process_messages.h"

#include <limits.h>

#include "keeper/worker/guest_text.h"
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

static int encode_arguments(struct text_list argv, struct buffer *request, struct error *err)
{
    size_t total = 0;

    if (!argv.count || argv.count > ARGUMENT_LIMIT)
        return bad_command(err, "a command takes 1 to %d arguments", ARGUMENT_LIMIT);
    FOR_EACH (argument, argv) {
        total += strlen(*argument);
        if (total > ARGUMENT_BYTES)
            return bad_command(err, "the command is over 256 KiB; pass the data on stdin");
        fields_add_text(request, PROCESS_ARGUMENT, *argument);
    }
    return 0;
}

static int encode_env(struct text_map env, struct buffer *request, struct error *err)
{
    size_t limit = request->len + ENV_BYTES;

    FOR_EACH (variable, env) {
        if (!*variable->key || strchr(variable->key, '='))
            return bad_command(err, "a variable needs a name without '=', and text as its value");
        auto_free char *setting = text_format("%s=%s", variable->key, variable->value);
        fields_add_text(request, PROCESS_ENV, setting);
        if (request->len > limit)
            return bad_command(err, "the environment is over 256 KiB; put the data in a file");
    }
    return 0;
}

int process_encode_size(struct pty_size size, struct buffer *request, struct error *err)
{
    int64_t columns = size.cols, rows = size.rows;

    if (columns < 0 || columns > UINT16_MAX || rows < 0 || rows > UINT16_MAX)
        return bad_command(err, "a terminal has at most %d columns and rows", UINT16_MAX);
    fields_add_integer(request, PROCESS_COLUMNS, columns ? columns : DEFAULT_COLUMNS);
    fields_add_integer(request, PROCESS_ROWS, rows ? rows : DEFAULT_ROWS);
    return 0;
}

int process_encode_start(const struct process_spec *spec, struct buffer *request, struct error *err)
{
    const char *cwd = spec->cwd ? spec->cwd : "", *user = spec->user ? spec->user : "";
    int64_t timeout_ms = spec->timeout_ms;

    if (strlen(cwd) > PATH_MAX || strlen(user) > USER_LIMIT)
        return bad_command(err, "the folder may take %d bytes, and the user %d", PATH_MAX,
                           USER_LIMIT);
    if (timeout_ms < 0)
        return bad_command(err, "the timeout is negative");
    fields_add_text(request, PROCESS_CWD, cwd);
    fields_add_text(request, PROCESS_USER, user);
    fields_add_integer(request, PROCESS_TIMEOUT_MS,
                       timeout_ms < OFFSET_LIMIT ? timeout_ms : OFFSET_LIMIT);
    fields_add_integer(request, PROCESS_STDIN, spec->has_stdin);
    fields_add_integer(request, PROCESS_TERMINAL, spec->pty != NULL);
    if ((spec->pty && process_encode_size(*spec->pty, request, err) < 0) ||
        encode_arguments(spec->argv, request, err) < 0)
        return error_pass(err);
    return encode_env(spec->env, request, err);
}

int process_encode_signal(int64_t number, struct buffer *request, struct error *err)
{
    if (number < 1 || number > SIGNAL_LIMIT)
        return error_say(err, EINVAL, "a signal is a number from 1 to %d", SIGNAL_LIMIT);
    fields_add_integer(request, PROCESS_SIGNAL, number);
    return 0;
}

static const char *decode_text(struct bytes fields, uint16_t tag, size_t limit, struct arena *arena)
{
    struct bytes text;

    return fields_next(&fields, tag, &text)
               ? guest_text(bytes_of(text.ptr, min_size(text.len, limit)), arena)
               : "";
}

static struct text_list decode_arguments(struct bytes fields, struct arena *arena)
{
    struct text_list argv = {0};
    struct bytes argument;

    for (size_t room = ARGUMENT_BYTES;
         argv.count < ARGUMENT_LIMIT && fields_next(&fields, PROCESS_ARGUMENT, &argument) &&
         argument.len <= room;
         room -= argument.len)
        LIST_ADD(arena, &argv, guest_text(argument, arena));
    return argv;
}

static int64_t decode_number(struct bytes fields, uint16_t tag, int64_t limit, int64_t fallback)
{
    int64_t number = fields_integer(fields, tag, fallback);

    return number >= 0 && number <= limit ? number : fallback;
}

struct process_info process_decode(struct uuid id, struct bytes description, struct arena *arena)
{
    int64_t now = clock_wall_ms();

    return (struct process_info){.id = id,
                                 .pid = decode_number(description, PROCESS_PID, INT32_MAX, 0),
                                 .argv = decode_arguments(description, arena),
                                 .cwd = decode_text(description, PROCESS_CWD, PATH_MAX, arena),
                                 .user = decode_text(description, PROCESS_USER, USER_LIMIT, arena),
                                 .pty = fields_integer(description, PROCESS_TERMINAL, 0) != 0,
                                 .started_at_ms =
                                     decode_number(description, PROCESS_STARTED_AT_MS, now, now)};
}

bool process_decode_exit(struct bytes fields, struct process_exit *ret)
{
    int number = (int)decode_number(fields, PROCESS_SIGNAL, SIGNAL_LIMIT, 0);
    int code = number ? 128 + number : (int)decode_number(fields, PROCESS_EXIT_CODE, 255, -1);
    bool timed_out = fields_integer(fields, PROCESS_TIMED_OUT, 0);

    if (code < 0)
        return false;
    *ret = (struct process_exit){.code = timed_out ? 124 : code,
                                 .status = timed_out ? EXIT_KIND_TIMED_OUT
                                           : number  ? EXIT_KIND_SIGNALED
                                                     : EXIT_KIND_EXITED,
                                 .out_of_memory =
                                     fields_integer(fields, PROCESS_OUT_OF_MEMORY, 0) != 0,
                                 .ended_at_ms = clock_wall_ms(),
                                 .signal = number};
    return true;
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
        {REASON_BAD_COMMAND, EINVAL},        {REASON_COMMAND_NOT_EXECUTABLE, EACCES},
        {REASON_COMMAND_NOT_FOUND, ENOENT},  {REASON_UNKNOWN_USER, EINVAL},
        {REASON_PROCESS_NOT_FOUND, ENOENT},  {REASON_TOO_MANY, EAGAIN},
        {REASON_SANDBOX_NOT_RUNNING, EBUSY},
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
