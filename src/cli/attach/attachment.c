#include "cli/attach/attachment.h"

#include <signal.h>

#include "cli/attach/input.h"
#include "cli/attach/playback.h"
#include "cli/client/processes.h"
#include "cli/client/references.h"
#include "cli/terminal/print.h"
#include "cli/terminal/signals.h"
#include "cli/terminal/terminal.h"
#include "protocol/api/sandboxes.h"
#include "protocol/reasons.h"

#define HEARTBEAT_MS (20 * 1000)
#define HELD_KEY_MS 1000
/* To force a redraw, berth sends two sizes. This is long enough for a program to notice the
 * first. */
#define REDRAW_MS 250
#define STOP_GRACE_S 10

const struct option_rule attachment_options[] = {
    {"interactive", 'i', NULL, "pass on stdin"},
    {"detach-keys", 0, "KEYS", "leave a terminal's command running (" DEFAULT_DETACH_KEYS ")"},
    {0},
};

struct attachment {
    struct client *client;
    const char *sandbox, *process;
    struct attach_view session;
    struct arena renewal; /* holds the session once that has been renewed */
    struct attachment_plan plan;
    struct playback playback;
    struct input input;
    struct retry retry;

    struct websocket_client *socket;
    bool is_attached; /* the server has confirmed the present connection */
    bool was_attached;
    bool detached;
    int stop_signal; /* the first signal that asked berth to stop */

    /* Deadlines, or FOREVER. */
    int64_t heartbeat_at;
    int64_t resize_at;
    int64_t release_keys_at;
};

int attachment_plan(const struct arguments *arguments, bool is_terminal,
                    struct attachment_plan *ret, struct error *err)
{
    const char *keys = option_value(arguments, "detach-keys");
    bool has_keyboard = is_terminal && isatty(STDIN_FILENO);

    *ret = (struct attachment_plan){has_keyboard || option_given(arguments, "interactive"),
                                    is_terminal};
    if (detach_keys_parse(keys ? keys : DEFAULT_DETACH_KEYS, &ret->detach_keys, err) < 0)
        return error_pass(err);
    if (!has_keyboard)
        ret->detach_keys.count = 0;
    return 0;
}

void attachment_add_terminal(struct process_spec *spec, struct arena *arena)
{
    struct terminal_size size = terminal_size();
    struct pty_size *pty = ARENA_NEW(arena, struct pty_size);

    *pty = (struct pty_size){size.columns, size.rows};
    spec->pty = pty;
    text_map_set(arena, &spec->env, "TERM", terminal_type());
}

int attachment_request(struct client *client, const char *sandbox, const char *process,
                       struct arena *arena, struct command_view *ret, struct error *err)
{
    auto_free char *path = text_format("/v1/sandboxes/%s/processes/%s:attach", sandbox, process);

    return client_call(client, &(struct request){"POST", path}, arena, command_view_target(ret),
                       err);
}

static void send_size(struct attachment *attachment, int more_rows)
{
    struct terminal_size size = terminal_size();
    struct client_frame frame = {CLIENT_RESIZE, .cols = some_integer(size.columns),
                                 .rows = some_integer(size.rows + more_rows)};

    websocket_client_send(attachment->socket, &frame);
}

/* Signals go over HTTP, since the socket may be full of stdin that the command does not read. */
static int forward_signal(struct attachment *attachment, int number, struct error *err)
{
    struct error failure;

    if (process_signal(attachment->client, attachment->sandbox, attachment->process, number,
                       &failure) == 0)
        return 0;
    /* If the signal cannot be delivered, as to a paused sandbox, berth itself must still stop. */
    if (signal_asks_to_stop(number) && failure.code != ENOENT)
        return error_say(err, EINTR, "interrupted");
    return 0;
}

static int on_signal(void *context, struct error *err)
{
    struct attachment *attachment = context;

    for (int number; (number = signals_take());) {
        if (number == SIGWINCH) {
            attachment->resize_at = attachment->plan.is_terminal ? deadline_after(0) : FOREVER;
            continue;
        }
        if (number == SIGALRM || signal_asks_to_stop(number)) {
            /* Closing the window of `berth attach` only detaches. */
            bool gives_up = attachment->stop_signal || number == SIGALRM ||
                            attachment->plan.only_hangs_up ||
                            (attachment->plan.has_joined && number != SIGINT);
            if (!attachment->stop_signal)
                attachment->stop_signal = number;
            if (gives_up)
                return error_say(err, EINTR, "interrupted");
            if (number != SIGINT)
                alarm(STOP_GRACE_S);
        }
        if (forward_signal(attachment, number, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static void on_attached(struct attachment *attachment, const struct stream_frame *frame)
{
    input_resume(&attachment->input, integer_or(frame->stdin_offset, 0));
    if (attachment->plan.is_terminal) {
        terminal_make_raw();
        /* Full-screen programs repaint when the size changes, and not otherwise. */
        bool redraw = attachment->plan.has_joined && !attachment->was_attached;
        send_size(attachment, redraw);
        attachment->resize_at = redraw ? deadline_after(REDRAW_MS) : FOREVER;
    }
    attachment->is_attached = attachment->was_attached = true;
    attachment->heartbeat_at = deadline_after(HEARTBEAT_MS);
}

static int on_frame(struct attachment *attachment, const struct stream_frame *frame,
                    struct error *err)
{
    if (frame->type == STREAM_ATTACHED)
        on_attached(attachment, frame);
    else if (frame->type == STREAM_INPUT_ACCEPTED)
        input_confirm(&attachment->input, integer_or(frame->stdin_offset, 0));
    else
        return playback_apply(&attachment->playback, frame, err);
    return 0;
}

static int read_stdin(struct attachment *attachment, struct error *err)
{
    struct input *input = &attachment->input;
    struct detach_keys *keys = &attachment->plan.detach_keys;
    uint8_t piece[96 * KIB];
    ssize_t count = read(STDIN_FILENO, piece, min_size(sizeof(piece), input_room(input)));

    if (count < 0 && (errno == EINTR || errno == EAGAIN))
        return 0;
    /* A terminal that has hung up gives EIO. */
    if (count < 0 && errno != EIO)
        return error_say(err, EIO, "read stdin: %s", strerror(errno));
    if (count <= 0 && attachment->plan.has_joined && attachment->plan.is_terminal)
        attachment->plan.forwards_stdin = false;
    else if (count <= 0)
        input->has_ended = true;
    else if (keys->count)
        attachment->detached =
            detach_keys_filter(keys, bytes_of(piece, count), &input->unconfirmed);
    else
        buffer_append(&input->unconfirmed, bytes_of(piece, count));
    attachment->release_keys_at = keys->held ? deadline_after(HELD_KEY_MS) : FOREVER;
    return 0;
}

/* Returns true once when the deadline has passed. Until then it shortens the timeout to the
 * deadline. */
static bool is_due(int64_t *deadline, int *timeout_ms)
{
    int left = deadline_left(*deadline);

    if (left > 0 && left < *timeout_ms)
        *timeout_ms = left;
    if (left == 0)
        *deadline = FOREVER;
    return left == 0;
}

/* Returns the milliseconds until the next frame is due. */
static int send_what_is_due(struct attachment *attachment)
{
    int timeout_ms = HEARTBEAT_MS;

    if (is_due(&attachment->resize_at, &timeout_ms))
        send_size(attachment, 0);
    if (is_due(&attachment->release_keys_at, &timeout_ms))
        detach_keys_release(&attachment->plan.detach_keys, &attachment->input.unconfirmed);
    if (is_due(&attachment->heartbeat_at, &timeout_ms)) {
        attachment->heartbeat_at = deadline_after(HEARTBEAT_MS);
        if (!websocket_client_has_unsent(attachment->socket))
            websocket_client_send(
                attachment->socket,
                &(struct client_frame){CLIENT_HEARTBEAT,
                                       .seq = some_integer(++attachment->input.sequence)});
    }
    input_send(&attachment->input, attachment->socket);
    return timeout_ms;
}

static int exchange_frames(struct attachment *attachment, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct received_frames frames = {0};
    struct error broken;
    int result = websocket_client_exchange(attachment->socket, &arena, &frames, &broken);

    FOR_EACH (frame, frames) {
        if (on_frame(attachment, frame, err) < 0)
            return error_pass(err);
    }
    if (result < 0 && !attachment->playback.has_exited) {
        *err = broken;
        return result;
    }
    return 0;
}

static int serve_connection(struct attachment *attachment, struct error *err)
{
    int64_t steady_at = deadline_after(1000);

    while (!attachment->playback.has_exited && !attachment->detached) {
        bool attached = attachment->is_attached;
        bool reads = attached && attachment->plan.forwards_stdin && input_room(&attachment->input);
        struct pollfd watched[] = {
            {reads ? STDIN_FILENO : -1, POLLIN}, {attached ? signals_fd() : -1, POLLIN}, {-1}};
        int timeout_ms = attached ? send_what_is_due(attachment) : HEARTBEAT_MS;

        if (!attached && signals_check(err) < 0)
            return error_pass(err);
        bool waits = websocket_client_watch(attachment->socket, &watched[2]);
        (void)poll(watched, COUNT_OF(watched), waits ? timeout_ms : 0);
        /* The retries start afresh only once a connection has lasted. One that always breaks at
         * once must run out of them. */
        if (attached && !deadline_left(steady_at))
            attachment->retry = (struct retry){0};

        if ((watched[1].revents && on_signal(attachment, err) < 0) ||
            (watched[0].revents && read_stdin(attachment, err) < 0))
            return error_pass(err);
        if (attached)
            input_send(&attachment->input, attachment->socket);
        if (exchange_frames(attachment, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int open_socket(struct attachment *attachment, struct error *err)
{
    return websocket_client_open(attachment->client, attachment->session.url,
                                 attachment->session.token, attachment->playback.last_event_id,
                                 &attachment->socket, err);
}

static int renew_session(struct attachment *attachment, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct command_view command = {0};

    if (attachment_request(attachment->client, attachment->sandbox, attachment->process, &arena,
                           &command, err) < 0)
        return error_pass(err);
    arena_free(&attachment->renewal);
    arena_take(&attachment->renewal, &arena);
    attachment->session = command.attach;
    return 0;
}

static int connect_once(struct attachment *attachment, struct error *err)
{
    int result = open_socket(attachment, err);

    /* A token lasts minutes and a session a day, but a command may run for longer. */
    if (result < 0 && attachment->was_attached &&
        (err->code == EACCES || err->code == ENOENT || error_is(err, REASON_SESSION_ENDED))) {
        if (renew_session(attachment, err) < 0)
            return error_pass(err);
        result = open_socket(attachment, err);
    }
    if (result == 0)
        result = serve_connection(attachment, err);
    websocket_client_close(take_pointer(attachment->socket));
    attachment->is_attached = false;
    return result;
}

static bool is_taken(const struct error *err)
{
    return error_is(err, REASON_ALREADY_ATTACHED) ||
           text_equal(err->reason, "session_already_attached");
}

static int connect_until_done(struct attachment *attachment, struct error *err)
{
    /* The server needs a moment to notice that another client has just detached. */
    int64_t taken_until = deadline_after(2000);

    while (connect_once(attachment, err) < 0) {
        terminal_allow_interrupt();
        if (is_taken(err) && attachment->plan.has_joined && !attachment->was_attached &&
            !deadline_left(taken_until))
            return error_say(err, EBUSY,
                             "another client is attached; `berth logs -f` shows the output");
        if (client_retry(attachment->client, &attachment->retry, err) < 0)
            return error_pass(err);
    }
    return 0;
}

/* berth is ending before the command, so it ends the command as a shell would end a local one. */
static void abandon(struct attachment *attachment)
{
    auto_free char *path =
        text_format("/v1/sandboxes/%s/processes/%s:%s", attachment->sandbox, attachment->process,
                    attachment->plan.only_hangs_up ? "signal" : "kill");
    struct signal_body hang_up = {SIGHUP};
    struct message body =
        attachment->plan.only_hangs_up ? signal_body_message(&hang_up) : NO_MESSAGE;
    struct request request = {"POST", path, body, .single_try = true,
                              .ignores_signals = attachment->plan.only_hangs_up};
    struct error ignored;

    (void)client_send(attachment->client, &request, &ignored);
}

/* When a sandbox is stopped, the stream can break before it has carried the command's exit. */
static bool has_lost_its_vm(struct attachment *attachment, const struct error *failure)
{
    auto_arena struct arena arena = {0};
    struct sandbox_view sandbox = {0};
    struct error ignored;

    if (!attachment->was_attached || !error_is(failure, REASON_SANDBOX_NOT_RUNNING) ||
        client_get(attachment->client, &arena, sandbox_view_target(&sandbox), &ignored,
                   "/v1/sandboxes/%s", attachment->sandbox) < 0)
        return false;
    return text_starts_with(sandbox.state, "stopp") || text_equal(sandbox.state, "failed");
}

static int conclude(struct attachment *attachment, int result, struct error *err)
{
    int stop_signal = attachment->stop_signal ? attachment->stop_signal : signals_stop_pending();

    alarm(0);
    terminal_restore();
    if (attachment->detached) {
        print_notice("detached; `berth attach %s %s` returns to it", short_id(attachment->sandbox),
                     short_id(attachment->process));
        return 0;
    }
    if (result == 0)
        return attachment->playback.exit_code;
    if (has_lost_its_vm(attachment, err)) {
        print_notice(UNKNOWN_EXIT_NOTICE);
        return EXIT_OWN_FAILURE;
    }

    while (signals_take())
        continue;
    if (!attachment->plan.has_joined &&
        (err->code == EINTR || err->code == EPIPE || err->code == EIO))
        abandon(attachment);
    return err->code == EINTR ? EXIT_SIGNALED(stop_signal) : result;
}

int attachment_run(struct client *client, const struct command_view *command,
                   const struct attachment_plan *plan, bool *ret_detached, struct error *err)
{
    struct attachment attachment = {
        .client = client,
        .sandbox = command->sandbox_id,
        .process = command->process_id,
        .session = command->attach,
        .plan = *plan,
        .playback = {-1, plan->is_terminal, .on_signal = on_signal, .context = &attachment},
        .heartbeat_at = FOREVER,
        .resize_at = FOREVER,
        .release_keys_at = FOREVER,
    };
    int code = conclude(&attachment, connect_until_done(&attachment, err), err);

    if (ret_detached)
        *ret_detached = attachment.detached;
    buffer_free(&attachment.input.unconfirmed);
    arena_free(&attachment.renewal);
    return code;
}
