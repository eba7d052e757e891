#include "cli/attach/playback.h"

#include <poll.h>

#include "cli/client/replies.h"
#include "cli/terminal/arguments.h"
#include "cli/terminal/print.h"
#include "cli/terminal/signals.h"
#include "cli/terminal/terminal.h"
#include "protocol/reasons.h"

/* This blocks while the reader is slow. Nothing is read from the server meanwhile, which slows the
 * command down in turn. */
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

static int play_output(struct playback *playback, int fd, struct bytes output, struct error *err)
{
    if (playback->is_terminal)
        terminal_observe(output);
    return write_fully(playback, fd, output, err);
}

static void report_gap(struct playback *playback, const char *reason)
{
    print_notice("the output has a gap: %s", text_equal(reason, "cursor_out_of_window")
                                                 ? "the server no longer keeps that part"
                                                 : reason);
    playback->reported_gap = true;
}

static void play_exit(struct playback *playback, const struct stream_frame *frame)
{
    terminal_restore();
    playback->has_exited = true;
    playback->exit_code = (int)(integer_or(frame->exit_code, 1) & 0xff);
    if (flag_or(frame->output_truncated, false) && !playback->reported_gap)
        report_gap(playback, "part of it was not kept");
    if (flag_or(frame->out_of_memory, false))
        print_notice("the command ran out of memory; --memory gives a new sandbox more");
    if (text_equal(frame->status, "timed_out"))
        print_notice("the command timed out and was killed");
    if (text_equal(frame->status, "unknown")) {
        print_notice(UNKNOWN_EXIT_NOTICE);
        playback->exit_code = EXIT_OWN_FAILURE;
    }
}

int playback_apply(struct playback *playback, const struct stream_frame *frame, struct error *err)
{
    if (playback->has_exited)
        return 0;
    switch (frame->type) {
    case STREAM_STDOUT:
    case STREAM_STDERR:
        if (play_output(playback, frame->type == STREAM_STDOUT ? STDOUT_FILENO : STDERR_FILENO,
                        frame->data, err) < 0)
            return error_pass(err);
        break;
    case STREAM_RESYNC_REQUIRED:
        report_gap(playback, frame->reason ? frame->reason : "no reason given");
        break;
    case STREAM_PROCESS_EXITED:
        play_exit(playback, frame);
        break;
    case STREAM_ERROR:
        (void)stream_error(frame->code, frame->message, frame->retryable, frame->details,
                           &playback->last_error);
        break;
    case STREAM_CLOSED:
        if (playback->last_error.code && text_equal(frame->reason, "error")) {
            *err = playback->last_error;
            return error_pass(err);
        }
        break;
    default:
        break;
    }
    playback->last_event_id = integer_or(frame->id, playback->last_event_id);
    return 0;
}
