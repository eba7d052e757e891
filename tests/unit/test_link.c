/* Both ends of the link, joined by a relay that can cut the pipe at any byte. */

#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/socket.h>

#include "lib/base/io.h"
#include "lib/base/thread.h"
#include "protocol/link/link_frame.h"
#include "unit.h"

#define PATIENCE_MS 30000
#define UNCUT SIZE_MAX

enum {
    ECHO = 200,
    FLOOD,
    FAIL,
    COUNT
};

static atomic_int counted;

static int echo(struct stream *stream, struct bytes request, struct error *err)
{
    auto_buffer struct buffer message = {0};

    for (int type = 0; type != MESSAGE_END;) {
        type = stream_receive(stream, &message, FOREVER, err);
        if (type < 0 || stream_send(stream, type, buffer_bytes(&message), FOREVER, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int flood(struct stream *stream, struct bytes request, struct error *err)
{
    while (stream_send(stream, MESSAGE_DATA, request, FOREVER, err) == 0)
        continue;
    return error_pass(err);
}

static int fail_with_reason(struct stream *stream, struct bytes request, struct error *err)
{
    auto_free char *reason = bytes_to_text(request);

    return error_refuse(err, ENOENT, reason, "two\nlines");
}

static int count(struct stream *stream, struct bytes request, struct error *err)
{
    counted++;
    return stream_reply(stream, request, err);
}

static const struct link_handler handlers[] = {
    {ECHO, echo}, {FLOOD, flood}, {FAIL, fail_with_reason}, {COUNT, count}, {0}};
static const struct link_handler *const tables[] = {handlers, NULL};

enum device {
    LIKE_VSOCK,  /* each host connection is a new pipe for the guest too */
    LIKE_SERIAL, /* the guest keeps one pipe, and whatever is in it */
};

struct rig {
    struct link *host, *guest;
    pthread_t guest_thread, relay_thread;
    bool relaying;
    int pipes[2]; /* carries descriptors to the guest's thread */
    int host_side, guest_side;
    size_t budget; /* bytes that the relay passes on before it cuts */
};

static void *run_guest(void *argument)
{
    struct rig *rig = argument;

    for (int fd = -1;;) {
        if (link_serve(rig->guest, rig->pipes[0]) != -ECANCELED)
            fd = -1;
        else if (io_read_exactly(rig->pipes[0], &fd, sizeof(fd), FOREVER) < 0)
            return NULL;
        link_attach(rig->guest, fd);
    }
}

static void *run_relay(void *argument)
{
    struct rig *rig = argument;
    struct pollfd sides[] = {{rig->host_side, POLLIN}, {rig->guest_side, POLLIN}};
    uint8_t bytes[16 * KIB];

    for (size_t from = 0; rig->budget && poll(sides, 2, FOREVER) > 0; from = !from) {
        if (!sides[from].revents)
            continue;
        ssize_t got = read(sides[from].fd, bytes, sizeof(bytes));
        size_t passed = min_size(got < 0 ? 0 : got, rig->budget);
        if (got <= 0 || io_write_all(sides[!from].fd, bytes_of(bytes, passed), FOREVER) < 0)
            break;
        rig->budget -= passed;
    }
    (void)shutdown(rig->host_side, SHUT_RDWR);
    return NULL;
}

static void stop_relay(struct rig *rig)
{
    link_disconnect(rig->host);
    if (rig->relaying)
        pthread_join(rig->relay_thread, NULL);
    rig->relaying = false;
    close_fd(&rig->host_side);
}

static int new_pair(int *ret_other)
{
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    close_fd(ret_other);
    *ret_other = ends[1];
    return ends[0];
}

static int reconnect(struct rig *rig, enum device device, size_t budget)
{
    struct error err;

    stop_relay(rig);
    if (device == LIKE_VSOCK) {
        int fd = new_pair(&rig->guest_side);
        assert_int_equal(write(rig->pipes[1], &fd, sizeof(fd)), sizeof(fd));
    }
    int fd = new_pair(&rig->host_side);
    rig->budget = budget;
    rig->relaying = thread_start(run_relay, rig, &rig->relay_thread) == 0;
    return link_connect(rig->host, fd, PATIENCE_MS, &err);
}

static void replace_host(struct rig *rig)
{
    stop_relay(rig);
    link_free(rig->host);
    rig->host = link_new_host();
}

static int set_up(void **state)
{
    struct rig *rig = *state = alloc_zeroed(sizeof(*rig));

    *rig = (struct rig){link_new_host(), link_new_guest(tables), .host_side = -1, .guest_side = -1};
    counted = 0;
    if (pipe(rig->pipes) < 0 || thread_start(run_guest, rig, &rig->guest_thread) < 0)
        return -1;
    return reconnect(rig, LIKE_VSOCK, UNCUT);
}

static int tear_down(void **state)
{
    auto_free struct rig *rig = *state;

    stop_relay(rig);
    close_fd(&rig->pipes[1]);
    pthread_join(rig->guest_thread, NULL);
    close_fd(&rig->pipes[0]);
    close_fd(&rig->guest_side);
    link_free(rig->host);
    link_free(rig->guest);
    return 0;
}

static struct stream *open_stream(struct rig *rig, uint16_t operation, struct bytes request)
{
    struct stream *stream = NULL;
    struct error err;

    assert_int_equal(link_open(rig->host, operation, request, &stream, &err), 0);
    return stream;
}

static void assert_answers(struct rig *rig)
{
    auto_buffer struct buffer reply = {0};
    struct error err;

    assert_int_equal(link_call(rig->host, COUNT, bytes_of_text("hi"), &reply, PATIENCE_MS, &err),
                     0);
    assert_string_equal(buffer_text(&reply), "hi");
}

static void random_message(unsigned *seed, struct buffer *ret)
{
    const size_t limits[] = {1, 100, 5000, LINK_CHUNK + 2, 3 * LINK_CHUNK};
    size_t limit = limits[rand_r(seed) % COUNT_OF(limits)];
    size_t size = rand_r(seed) % limit;
    unsigned salt = rand_r(seed);

    ret->len = 0;
    uint8_t *bytes = buffer_reserve(ret, size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)((i + salt) * 2654435761U >> 13);
    buffer_commit(ret, size);
}

struct talker {
    struct stream *stream;
    unsigned seed;
    int messages;
    pthread_t sender, receiver;
    atomic_int intact;
    atomic_bool done;
};

static void *talk(void *argument)
{
    struct talker *talker = argument;
    auto_buffer struct buffer message = {0};
    unsigned seed = talker->seed;
    struct error err;

    for (int i = 0; i < talker->messages; i++) {
        random_message(&seed, &message);
        (void)stream_send(talker->stream, MESSAGE_DATA, buffer_bytes(&message), PATIENCE_MS, &err);
    }
    (void)stream_send(talker->stream, MESSAGE_END, bytes_of(NULL, 0), PATIENCE_MS, &err);
    return NULL;
}

static void *listen_to_echo(void *argument)
{
    struct talker *talker = argument;
    auto_buffer struct buffer expected = {0};
    auto_buffer struct buffer got = {0};
    unsigned seed = talker->seed;
    struct error err;

    while (stream_receive(talker->stream, &got, PATIENCE_MS, &err) == MESSAGE_DATA) {
        random_message(&seed, &expected);
        bool same = got.len == expected.len && memcmp(got.ptr, expected.ptr, got.len) == 0;
        talker->intact += same ? 1 : -talker->messages;
    }
    talker->done = true;
    return NULL;
}

static void talk_through_cuts(struct rig *rig, enum device device, int messages, int budget_limit)
{
    struct talker talkers[4] = {0};
    unsigned seed = 7;
    int cuts = 0;

    stop_relay(rig);
    for (unsigned i = 0; i < COUNT_OF(talkers); i++) {
        talkers[i].stream = open_stream(rig, ECHO, bytes_of(NULL, 0));
        talkers[i].seed = i;
        talkers[i].messages = messages;
        assert_int_equal(thread_start(talk, &talkers[i], &talkers[i].sender), 0);
        assert_int_equal(thread_start(listen_to_echo, &talkers[i], &talkers[i].receiver), 0);
    }
    for (size_t i = 0; i < COUNT_OF(talkers); i++) {
        while (!talkers[i].done) {
            if (cuts && io_wait(link_trouble_fd(rig->host), POLLIN, deadline_after(10)) < 0)
                continue;
            int result;
            /* Some cuts fall within the hellos. */
            do
                result = reconnect(rig, device, rand_r(&seed) % (++cuts % 4 ? budget_limit : 100));
            while (result == -ECONNRESET);
            assert_int_equal(result, 0);
        }
        pthread_join(talkers[i].sender, NULL);
        pthread_join(talkers[i].receiver, NULL);
        stream_close(talkers[i].stream);
        assert_int_equal(talkers[i].intact, messages);
    }
    assert_true(cuts > 4);
}

static void resumes_on_new_pipes(void **state)
{
    talk_through_cuts(*state, LIKE_VSOCK, 300, 300 * KIB);
}

static void resumes_on_one_pipe_that_holds_half_frames(void **state)
{
    talk_through_cuts(*state, LIKE_SERIAL, 60, 3 * MIB);
}

/* As a snapshot leaves it: a host said hello, then got only so far with a request. */
static void leave_half_frame(struct rig *rig, struct bytes request, size_t missing)
{
    auto_buffer struct buffer sent = {0};
    struct hello hello = {.version = LINK_VERSION, .epoch = 1 + missing, .nonce = 1 + missing};
    struct link_frame frame = {.kind = KIND_OPEN, .detail = COUNT, .stream = 1, .payload = request};

    hello_append(&sent, HELLO_FROM_HOST, &hello);
    link_frame_append(&sent, &frame, (struct link_place){hello.epoch, 0});
    sent.len -= missing;
    assert_int_equal(io_write_all(rig->guest_side, buffer_bytes(&sent), FOREVER), 0);
}

static void new_epoch_never_acts_on_half_a_frame(void **state)
{
    struct rig *rig = *state;
    auto_buffer struct buffer request = {0};
    struct link_frame trap = {.kind = KIND_OPEN, .detail = COUNT, .stream = 1};

    /* A payload that looks like a session of its own, as an uploaded capture would. */
    hello_append(&request, HELLO_FROM_HOST, &(struct hello){.version = 1, .epoch = 9, .nonce = 9});
    link_frame_append(&request, &trap, (struct link_place){9, 0});
    buffer_printf(&request, "%*s", (int)(LINK_CHUNK - request.len), "");

    /* In the trailer, the payload, the header and the hello. */
    const size_t cuts[] = {
        1, 8, 30, 40000, LINK_FRAME_LIMIT - 9, LINK_FRAME_LIMIT - 1, LINK_FRAME_LIMIT + 5};
    for (size_t i = 0; i < COUNT_OF(cuts); i++) {
        replace_host(rig);
        leave_half_frame(rig, buffer_bytes(&request), cuts[i]);
        assert_int_equal(reconnect(rig, LIKE_SERIAL, UNCUT), 0);
        assert_answers(rig);
        assert_int_equal(counted, i + 1);
    }
}

static void new_host_skips_what_was_meant_for_the_old(void **state)
{
    struct rig *rig = *state;
    auto_buffer struct buffer message = {0};
    struct stream *stream = open_stream(rig, FLOOD, bytes_of_text("old news"));
    struct error err;

    assert_int_equal(stream_receive(stream, &message, PATIENCE_MS, &err), MESSAGE_DATA);
    stop_relay(rig);
    stream_close(stream);
    replace_host(rig);
    assert_int_equal(reconnect(rig, LIKE_SERIAL, UNCUT), 0);
    assert_answers(rig);
}

static void stalled_streams_stall_no_other(void **state)
{
    struct rig *rig = *state;
    auto_free uint8_t *large = alloc_zeroed(LINK_MESSAGE_LIMIT + 1);
    auto_stream struct stream *unread = open_stream(rig, FLOOD, bytes_of(large, LINK_CHUNK));
    auto_stream struct stream *clogged = open_stream(rig, ECHO, bytes_of(NULL, 0));
    auto_buffer struct buffer message = {0};
    struct bytes largest = bytes_of(large, LINK_MESSAGE_LIMIT);
    struct error err;
    int sent = 0;

    while (stream_send(clogged, MESSAGE_DATA, largest, sent ? 200 : PATIENCE_MS, &err) == 0)
        assert_true(++sent < 5);
    assert_int_equal(err.code, ETIMEDOUT);
    assert_answers(rig);
    for (int i = 0; i < sent; i++) {
        assert_int_equal(stream_receive(clogged, &message, PATIENCE_MS, &err), MESSAGE_DATA);
        assert_int_equal(message.len, LINK_MESSAGE_LIMIT);
    }
    assert_int_equal(stream_receive(clogged, &message, 10, &err), -ETIMEDOUT);
    largest.len++;
    assert_int_equal(stream_send(clogged, MESSAGE_DATA, largest, 0, &err), -EMSGSIZE);
    stream_cancel(unread);
    assert_int_equal(stream_receive(unread, &message, FOREVER, &err), -ECANCELED);
}

static void errors_arrive_but_cannot_pose_as_the_hosts(void **state)
{
    struct link *host = ((struct rig *)*state)->host;
    struct error err;

    assert_int_equal(link_call(host, FAIL, bytes_of_text("guest_path"), NULL, FOREVER, &err),
                     -ENOENT);
    assert_string_equal(err.reason, "guest_path");
    assert_string_equal(err.text, "two?lines");
    assert_int_equal(link_call(host, FAIL, bytes_of_text("sandbox_not_found"), NULL, FOREVER, &err),
                     -ENOENT);
    assert_string_equal(err.reason, "");
    assert_int_equal(link_call(host, 999, bytes_of(NULL, 0), NULL, FOREVER, &err), -ENOSYS);
}

struct impostor {
    int fd;
    struct link_frame frame;
    size_t repeats;
};

/* Plays a guest that shakes hands, then sends one frame again and again. */
static void *impersonate(void *argument)
{
    struct impostor *impostor = argument;
    auto_buffer struct buffer out = {0};
    uint8_t greeting[LINK_HELLO_SIZE];
    struct bytes in = bytes_of(greeting, sizeof(greeting));
    struct hello hello;

    if (io_read_exactly(impostor->fd, greeting, sizeof(greeting), FOREVER) < 0 ||
        !hello_find(&in, HELLO_FROM_HOST, &hello))
        return NULL;
    hello_append(&out, HELLO_FROM_GUEST, &hello);
    for (size_t i = 0; i < impostor->repeats; i++)
        link_frame_append(&out, &impostor->frame,
                          (struct link_place){hello.epoch, out.len - LINK_HELLO_SIZE});
    return io_write_all(impostor->fd, buffer_bytes(&out), FOREVER) < 0 ? NULL : impostor;
}

static void assert_refused(struct link_frame frame, size_t repeats)
{
    struct link *host = link_new_host();
    struct stream *stream = NULL;
    auto_fd int guest = -1;
    int fd = new_pair(&guest);
    pthread_t thread;
    struct error err;
    struct impostor impostor = {guest, frame, repeats};

    assert_int_equal(link_open(host, ECHO, bytes_of(NULL, 0), &stream, &err), 0);
    assert_int_equal(thread_start(impersonate, &impostor, &thread), 0);
    (void)link_connect(host, fd, PATIENCE_MS, &err);
    assert_true(io_wait(link_trouble_fd(host), POLLIN, deadline_after(PATIENCE_MS)) > 0);
    link_disconnect(host);
    assert_int_equal(link_trouble(host, &err), -EPROTO);
    assert_int_equal(stream_send(stream, MESSAGE_END, bytes_of(NULL, 0), 0, &err), -EPROTO);
    pthread_join(thread, NULL);
    stream_close(stream);
    link_free(host);
}

static void violations_end_the_link(void **state)
{
    auto_free uint8_t *zeros = alloc_zeroed(LINK_CHUNK);
    struct bytes chunk = bytes_of(zeros, LINK_CHUNK);

    assert_refused((struct link_frame){KIND_MESSAGE, false, MESSAGE_DATA, 1, 0, chunk}, 6);
    assert_refused((struct link_frame){KIND_MESSAGE, false, MESSAGE_DATA, 1}, 2000);
    assert_refused((struct link_frame){KIND_MESSAGE, true, MESSAGE_DATA, 1, 0, chunk}, 17);
    assert_refused((struct link_frame){KIND_MESSAGE, false, 99, 1}, 1);
    assert_refused((struct link_frame){KIND_CREDIT, false, 0, 1, 0, bytes_of("\0\0\0\1", 4)}, 1);
    assert_refused((struct link_frame){KIND_OPEN, false, ECHO, 2}, 1);
    assert_refused((struct link_frame){KIND_ACK, .ack = 5000}, 1);
    assert_refused((struct link_frame){.kind = 0}, 1);
}

static void guest_that_forgot_the_epoch_is_refused(void **state)
{
    struct rig *rig = *state;
    struct link *first = rig->host;

    stop_relay(rig);
    rig->host = link_new_host();
    assert_int_equal(reconnect(rig, LIKE_VSOCK, UNCUT), 0);
    stop_relay(rig);
    link_free(rig->host);
    rig->host = first;
    assert_int_equal(reconnect(rig, LIKE_VSOCK, UNCUT), -EPROTO);
}

static void silent_guest_times_out(void **state)
{
    struct rig *rig = *state;
    auto_fd int silent = -1;
    struct error err;

    assert_int_equal(link_connect(rig->host, new_pair(&silent), 20, &err), -ETIMEDOUT);
    assert_int_equal(reconnect(rig, LIKE_SERIAL, UNCUT), 0);
    assert_answers(rig);
}

#define rig_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(resumes_on_new_pipes),
        rig_test(resumes_on_one_pipe_that_holds_half_frames),
        rig_test(new_epoch_never_acts_on_half_a_frame),
        rig_test(new_host_skips_what_was_meant_for_the_old),
        rig_test(stalled_streams_stall_no_other),
        rig_test(errors_arrive_but_cannot_pose_as_the_hosts),
        rig_test(guest_that_forgot_the_epoch_is_refused),
        rig_test(silent_guest_times_out),
        cmocka_unit_test(violations_end_the_link),
    };

    (void)signal(SIGPIPE, SIG_IGN);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
