#include "protocol/guest_calls/process.h"

#include "protocol/codec/schema.h"

static const char *const exit_kinds[] = {"unknown", "exited", "signaled", "timed_out", NULL};
static const char *const event_kinds[] = {"", "resync", "exit", NULL};

const char *exit_kind_name(enum exit_kind kind)
{
    return exit_kinds[kind];
}

SCHEMA(pty_size, FIELDS(FIELD(cols), FIELD(rows)));

SCHEMA(process_spec,
       FIELDS(FIELD(argv), FIELD(env, OPTIONAL), FIELD(cwd, OPTIONAL), FIELD(user, OPTIONAL),
              FIELD(timeout_ms, OPTIONAL), FIELD(has_stdin, OPTIONAL, .key = "stdin"),
              POINTER(pty, pty_size, OPTIONAL)));

SCHEMA(process_exit, FIELDS(FIELD(code, REQUIRED), ENUM(status, exit_kinds, LENIENT),
                            FIELD(out_of_memory), FIELD(ended_at_ms), FIELD(signal, OPTIONAL)));

SCHEMA(process_info, FIELDS(FIELD(id, REQUIRED, .key = "process"), FIELD(pid), FIELD(argv),
                            FIELD(cwd), FIELD(user), FIELD(pty), FIELD(started_at_ms),
                            POINTER(exit, process_exit, OPTIONAL)));

SCHEMA(process_ref, FIELDS(FIELD(process)));
SCHEMA(process_list_request, FIELDS(FIELD(all), FIELD(after, OPTIONAL), FIELD(limit, OPTIONAL)));
SCHEMA(process_page, FIELDS(LIST(processes, process_info, REQUIRED), FIELD(more)));
SCHEMA(process_start_request, FIELDS(FIELD(process), EMBED(spec, process_spec)));
SCHEMA(process_read_request, FIELDS(FIELD(process), FIELD(follow), FIELD(after, OPTIONAL),
                                    POINTER(start, process_spec, OPTIONAL)));
SCHEMA(process_signal_request, FIELDS(FIELD(process), FIELD(signal)));
SCHEMA(process_resize_request, FIELDS(FIELD(process), EMBED(size, pty_size)));

static int check_event(void *value, struct arena *arena, struct error *err)
{
    struct process_event *event = value;

    if (event->event == PROCESS_EVENT_EXIT && !event->exit)
        return error_refuse(err, EINVAL, REASON_BAD_VALUE, "exit is missing");
    if (event->event == PROCESS_EVENT_RESYNC && !event->reason)
        return error_refuse(err, EINVAL, REASON_BAD_VALUE, "reason is missing");
    return 0;
}

SCHEMA(process_event,
       FIELDS(ENUM(event, event_kinds, LENIENT), FIELD(id, OPTIONAL), FIELD(reason, OPTIONAL),
              POINTER(exit, process_exit, OPTIONAL), FIELD(output_truncated, OPTIONAL)),
       .check = check_event);

SCHEMA(stdin_receipt, FIELDS(FIELD(stdin_offset, REQUIRED, .most = INT64_MAX), FIELD(closed)));
