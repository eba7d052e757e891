#include "cli/attach/playback.h"

#include <poll.h>

#include "cli/client/replies.h"
#include "cli/terminal/arguments.h"
#include "cli/terminal/print.h"
#include "cli/terminal/signals.h"
#include "cli/terminal/terminal.h"
#include "protocol/reasons.h"

/* Blocking here is the back-pressure: nothing more is read from the server meanwhile. */
static int write_fully(struct playback *playback, int fd, struct bytes rest, struct error *err)
{
    while (rest.len) {
        struct pollfd watched[] = {{fd, POLLOUT}, {signals_fd(), POLLIN}};
        (void)poll(watched, COUNT_OF(watched), FOREVER);
        if (watched[1].revents && playback->on_signal(playback->context, err) < 0)
            return error_pass(err);
        if (!watched[0].revents)
            continue;

        ssize_t count = write(fd, rest.ptr, rest.len);
        if (count >= 0)
            rest = bytes_of(rest.ptr + count, rest.len - count);
        else if (errno == EPIPE)
            return error_refuse(err, EPIPE, REASON_STDOUT_CLOSED, "nothing reads the output");
        else if (errno != EINTR && errno != EAGAIN)
            return error_say(err, EIO, "write the command's output: %s", strerror(errno));
    }
    return 0;
}

static int play_output(struct playback *playback, int fd, const json_t *frame, struct error *err)
{
    auto_buffer struct buffer output = {0};

    if (!base64_decode(bytes_of_text(json_get_text(frame, "data_base64", "")), &output))
        return error_say(err, EPROTO, "the server sent output that is not base64");
    if (playback->is_terminal)
        terminal_observe(buffer_bytes(&output));
    return write_fully(playback, fd, buffer_bytes(&output), err);
}

static void report_gap(struct playback *playback, const char *reason)
{
    print_notice("the output has a gap: %s", text_equal(reason, "cursor_out_of_window")
                                                 ? "the server no longer keeps that part"
                                                 : reason);
    playback->reported_gap = true;
}

static void play_exit(struct playback *playback, const json_t *frame)
{
    const char *status = json_get_text(frame, "status", "");

    terminal_restore();
    playback->has_exited = true;
    playback->exit_code = (int)(json_get_integer(frame, "exit_code", 1) & 0xff);
    if (json_get_flag(frame, "output_truncated", false) && !playback->reported_gap)
        report_gap(playback, "part of it was not kept");
    if (json_get_flag(frame, "out_of_memory", false))
        print_notice("the command ran out of memory; --memory gives a new sandbox more");
    if (text_equal(status, "timed_out"))
        print_notice("the command timed out and was killed");
    if (text_equal(status, "unknown")) {
        print_notice(UNKNOWN_EXIT_NOTICE);
        playback->exit_code = EXIT_OWN_FAILURE;
    }
}

int playback_apply(struct playback *playback, const json_t *frame, struct error *err)
{
    const char *type = json_get_text(frame, "type", "");
    bool is_stdout = text_equal(type, "stdout");

    if (playback->has_exited)
        return 0;
    if (text_equal(type, "error"))
        (void)refusal_to_error(0, frame, &playback->last_error);
    if (text_equal(type, "closed") && playback->last_error.code &&
        text_equal(json_get_text(frame, "reason", NULL), "error")) {
        *err = playback->last_error;
        return error_pass(err);
    }

    if ((is_stdout || text_equal(type, "stderr")) &&
        play_output(playback, is_stdout ? STDOUT_FILENO : STDERR_FILENO, frame, err) < 0)
        return error_pass(err);
    if (text_equal(type, "resync_required"))
        report_gap(playback, json_get_text(frame, "reason", "no reason given"));
    if (text_equal(type, "process_exited"))
        play_exit(playback, frame);
    playback->last_event_id = json_get_integer(frame, "id", playback->last_event_id);
    return 0;
}
