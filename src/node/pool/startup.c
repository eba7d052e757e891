#include "node/pool/startup.h"

#include "lib/base/unix_socket.h"
#include "lib/base/uuid.h"
#include "node/sandbox/keeper_client.h"
#include "protocol/codec/untyped_call.h"
#include "protocol/guest_calls/output_event.h"
#include "protocol/keeper/folder.h"

#define WARM_UP_TIMEOUT_MS 120000
#define FRAME_MARGIN_MS 30000
#define PROBE_PAUSE_MS 250
/* Time for a command with no readiness check to fail in. */
#define SETTLE_MS 1000
#define QUOTED_OUTPUT 300
#define STILL_RUNNING (-1)

/* Reads a process's events, keeps the end of its output, and gives its exit code. */
static int64_t read_process(int dir, json_t *arguments, int timeout_ms, struct buffer *output)
{
    auto_buffer struct buffer frame = {0};
    int64_t code = STILL_RUNNING;
    struct error err;
    auto_fd int fd = unix_connect(dir, KEEPER_SOCKET, &err);

    if (fd < 0 || channel_call(fd, "process.read", arguments, NULL, timeout_ms, &err) < 0) {
        buffer_printf(output, "%s", err.text);
        return 127;
    }
    for (int type;
         (type = channel_receive(fd, &frame, timeout_ms, &err)) >= 0 && type != FRAME_END;) {
        auto_json json_t *message = NULL;
        struct output_event event;

        if (type == FRAME_DATA && output_event_decode(buffer_bytes(&frame), &event))
            buffer_append(output, event.data);
        else if (json_parse(buffer_bytes(&frame), &message, &err) >= 0)
            code = json_get_integer(json_object_get(message, "exit"), "code", code);
        buffer_drop_front(output, output->len - min_size(output->len, QUOTED_OUTPUT));
    }
    return code;
}

static int64_t run_to_end(int dir, const json_t *argv, int timeout_ms, struct buffer *output)
{
    auto_json json_t *arguments =
        json_pack("{ss sb s{sO si}}", "process", uuid_new().text, "follow", true, "start", "argv",
                  argv, "timeout_ms", timeout_ms);

    output->len = 0;
    return read_process(dir, arguments, timeout_ms + FRAME_MARGIN_MS, output);
}

void startup_warm_up(int dir)
{
    auto_json json_t *argv =
        json_pack("[sss]", "/bin/sh", "-c", "bash -lc true; python3 -c pass; ls / | cat");
    auto_buffer struct buffer output = {0};

    (void)run_to_end(dir, argv, WARM_UP_TIMEOUT_MS, &output);
}

static int await_ready(int dir, const char *process, const json_t *start, struct error *err)
{
    const json_t *ready = json_object_get(start, "ready");
    int timeout_ms = (int)json_get_integer(start, "timeout_ms", 0);

    for (int64_t deadline = deadline_after(timeout_ms);;) {
        auto_json json_t *glance = json_pack("{ss sb}", "process", process, "follow", false);
        auto_buffer struct buffer said = {0}, probed = {0};

        clock_sleep_ms(ready ? PROBE_PAUSE_MS : SETTLE_MS);
        bool is_ready = !ready || run_to_end(dir, ready, deadline_left(deadline) + 1, &probed) == 0;
        int64_t code = read_process(dir, glance, FRAME_MARGIN_MS, &said);
        if (code > 0)
            return error_refuse(err, EINVAL, REASON_START_FAILED,
                                "the start command exited with %lld: %s", (long long)code,
                                buffer_text(&said));
        if (is_ready)
            return 0;
        if (!deadline_left(deadline))
            return error_refuse(err, EINVAL, REASON_START_FAILED,
                                "the readiness check did not pass in %d s. It said: %s\nThe start "
                                "command said: %s",
                                timeout_ms / 1000, buffer_text(&probed), buffer_text(&said));
    }
}

int startup_run(int dir, const json_t *template, bool awaits, struct error *err)
{
    const json_t *start = json_object_get(template, "start");
    struct uuid process = uuid_new();
    struct error failure;

    if (!start)
        return 0;
    /* It starts where it did when the template was made, whatever working folder came later. */
    const char *workdir = json_get_text(template, "workdir", "");
    auto_json json_t *arguments =
        json_pack("{ss sO* ss}", "process", process.text, "argv", json_object_get(start, "argv"),
                  "cwd", *workdir ? workdir : "~");
    if (keeper_call(dir, "process.start", arguments, NULL, &failure) < 0)
        return error_refuse(err, EINVAL, REASON_START_FAILED, "the start command: %s",
                            failure.text);
    return awaits ? await_ready(dir, process.text, start, err) : 0;
}
