#include "node/pool/startup.h"

#include "lib/base/unix_socket.h"
#include "node/sandbox/keeper_client.h"
#include "protocol/guest_calls/output_event.h"
#include "protocol/guest_calls/process.h"

#define WARM_UP_TIMEOUT_MS 120000
#define FRAME_MARGIN_MS 30000
#define PROBE_PAUSE_MS 250
/* A command with no readiness check counts as ready unless it fails within this time. */
#define SETTLE_MS 1000
#define QUOTED_OUTPUT 300
#define STILL_RUNNING (-1)

/* Reads a process's events, keeps the end of its output, and gives its exit code. */
static int64_t read_process(int dir, const struct process_read_request *request, int timeout_ms,
                            struct buffer *output)
{
    auto_buffer struct buffer frame = {0};
    int64_t code = STILL_RUNNING;
    struct error err;
    auto_fd int fd = unix_connect(dir, KEEPER_SOCKET, &err);

    if (fd < 0 || rpc_call(fd, rpc_process_read(request, NULL, NULL), timeout_ms, &err) < 0) {
        buffer_printf(output, "%s", err.text);
        return 127;
    }
    for (int type;
         (type = channel_receive(fd, &frame, timeout_ms, &err)) >= 0 && type != FRAME_END;) {
        auto_arena struct arena arena = {0};
        struct process_event news = {0};
        struct output_event event;

        if (type == FRAME_DATA && output_event_decode(buffer_bytes(&frame), &event))
            buffer_append(output, event.data);
        else if (process_event_decode(buffer_bytes(&frame), &arena, &news, &err) >= 0 && news.exit)
            code = news.exit->code;
        buffer_drop_front(output, output->len - min_size(output->len, QUOTED_OUTPUT));
    }
    return code;
}

static int64_t run_to_end(int dir, struct text_list argv, int timeout_ms, struct buffer *output)
{
    struct uuid process = uuid_new();
    struct process_spec spec = {argv, .timeout_ms = timeout_ms};
    struct process_read_request request = {process.text, .follow = true, .start = &spec};

    output->len = 0;
    return read_process(dir, &request, timeout_ms + FRAME_MARGIN_MS, output);
}

void startup_warm_up(int dir)
{
    auto_buffer struct buffer output = {0};

    (void)run_to_end(dir, TEXT_LIST("/bin/sh", "-c", "bash -lc true; python3 -c pass; ls / | cat"),
                     WARM_UP_TIMEOUT_MS, &output);
}

static int await_ready(int dir, const char *process, const struct start_command *start,
                       struct error *err)
{
    struct process_read_request glance = {process};
    bool has_check = start->ready.items;
    int timeout_ms = (int)start->timeout_ms;

    for (int64_t deadline = deadline_after(timeout_ms);;) {
        auto_buffer struct buffer said = {0}, probed = {0};

        clock_sleep_ms(has_check ? PROBE_PAUSE_MS : SETTLE_MS);
        bool is_ready =
            !has_check || run_to_end(dir, start->ready, deadline_left(deadline) + 1, &probed) == 0;
        int64_t code = read_process(dir, &glance, FRAME_MARGIN_MS, &said);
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

int startup_run(int dir, const struct template *template, bool awaits, struct error *err)
{
    const struct start_command *start = template->start;
    struct uuid process = uuid_new();
    struct error failure;

    if (!start)
        return 0;
    /* The folder is named, since a sandbox's working folder may have changed the default. */
    const char *cwd = template->workdir && *template->workdir ? template->workdir : "~";
    struct process_start_request request = {process.text, {start->argv, .cwd = cwd}};
    if (keeper_call(dir, rpc_process_start(&request, NULL, NULL), &failure) < 0)
        return error_refuse(err, EINVAL, REASON_START_FAILED, "the start command: %s",
                            failure.text);
    return awaits ? await_ready(dir, process.text, start, err) : 0;
}
