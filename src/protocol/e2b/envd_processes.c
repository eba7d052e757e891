#include "protocol/e2b/envd_processes.h"

#include "protocol/api/input_json.h"

/* NULL if the body has no pty. */
static const struct pty_size *read_pty(struct input *outer)
{
    struct input pty = input_within(outer, "pty", input_object(outer, "pty"));
    struct input size = input_within(&pty, "size", input_object(&pty, "size"));

    if (!pty.object)
        return NULL;

    struct pty_size *wanted = ARENA_NEW(outer->arena, struct pty_size);
    wanted->cols = input_integer(&size, "cols", 1, TERMINAL_SIZE_LIMIT, 80);
    wanted->rows = input_integer(&size, "rows", 1, TERMINAL_SIZE_LIMIT, 24);
    return wanted;
}

static int read_start(const json_t *in, struct arena *arena, void *ret, struct error *err)
{
    struct process_spec *spec = &((struct envd_start_body *)ret)->spec;
    struct input outer = input_open(in, arena, err);
    struct input input = input_within(&outer, "process", input_object(&outer, "process"));

    spec->cwd = arena_text(arena, input_text(&input, "cwd", 0, PATH_LIMIT));
    text_list_add(arena, &spec->argv, input_text(&input, "cmd", 1, PATH_LIMIT));
    input_require(&outer, "process");
    input_require(&input, "cmd");

    const json_t *args = input_array(&input, "args", 0, ARGUMENT_COUNT_LIMIT);
    spec->env = input_keep_map(&input, input_env(&input, "envs", false));
    for (size_t i = 0; i < json_array_size(args); i++) {
        if (!json_is_string(json_array_get(args, i)))
            input_reject_shape(&input, "args", "an array of strings");
        text_list_add(arena, &spec->argv, json_string_value(json_array_get(args, i)));
    }
    spec->pty = read_pty(&outer);
    spec->has_stdin = input_flag(&outer, "stdin", true);
    return input_result(&outer);
}

CUSTOM_SCHEMA(envd_start_body, .decode = read_start);

static int read_input(const json_t *in, struct arena *arena, void *ret, struct error *err)
{
    struct input outer = input_open(in, arena, err);
    struct input given = input_within(&outer, "input", input_object(&outer, "input"));

    ((struct envd_input_body *)ret)->data =
        input_bytes(&given, input_has(&given, "pty") ? "pty" : "stdin", CONTENT_LIMIT);
    return input_result(&outer);
}

CUSTOM_SCHEMA(envd_input_body, .decode = read_input);

static int read_resize(const json_t *in, struct arena *arena, void *ret, struct error *err)
{
    struct input input = input_open(in, arena, err);
    const struct pty_size *size = read_pty(&input);

    input_require(&input, "pty");
    if (size)
        ((struct envd_resize_body *)ret)->size = *size;
    return input_result(&input);
}

CUSTOM_SCHEMA(envd_resize_body, .decode = read_resize);

SCHEMA(envd_pid, FIELDS(FIELD(pid, LENIENT, .fallback = -1)));

SCHEMA(envd_selector, FIELDS(OBJECT(process, envd_pid, LENIENT)));

SCHEMA(envd_signal_body, FIELDS(FIELD(signal, LENIENT)));

SCHEMA(envd_output, FIELDS(FIELD(from_stdout, OPTIONAL, .key = "stdout"),
                           FIELD(from_stderr, OPTIONAL, .key = "stderr"),
                           FIELD(from_pty, OPTIONAL, .key = "pty")));

SCHEMA(envd_process_end, FIELDS(FIELD(exit_code, .key = "exitCode"), FIELD(exited), FIELD(status),
                                FIELD(error, OPTIONAL)));

SCHEMA(envd_process_event,
       FIELDS(POINTER(start, envd_pid, OPTIONAL), POINTER(data, envd_output, OPTIONAL),
              POINTER(end, envd_process_end, OPTIONAL), POINTER(keepalive, empty, OPTIONAL)));

SCHEMA(envd_process_frame, FIELDS(OBJECT(event, envd_process_event)));

SCHEMA(envd_process_config, FIELDS(FIELD(command, OPTIONAL, .key = "cmd"), FIELD(args),
                                   FIELD(env, .key = "envs"), FIELD(cwd, OPTIONAL)));

SCHEMA(envd_process_view, FIELDS(FIELD(pid), OBJECT(config, envd_process_config)));

SCHEMA(envd_process_list, FIELDS(LIST(processes, envd_process_view)));
