/* A real node listener on loopback, with the test in the place of both control and the node. */
#include <openssl/ssl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "lib/base/thread.h"
#include "lib/base/unix_socket.h"
#include "lib/cluster/keys.h"
#include "lib/cluster/node_connector.h"
#include "lib/cluster/node_listener.h"
#include "lib/cluster/trust.h"
#include "lib/config/listen.h"
#include "scratch_folder.h"

#define PATIENCE_MS 20000
#define assert_ok(call) assert_string_equal((call) < 0 ? err.text : "", "")

static struct scratch scratch;
static struct error err;
static struct node_connector *connector;
static char *address;
static int listener, node_socket;
static pid_t listener_pid;

static void read_keys(const char *ca, const char *name, struct cluster_keys *into)
{
    auto_free char *chain = text_format("%s.pem", name);
    auto_free char *key = text_format("%s.key", name);

    assert_ok(file_read(scratch.dir, ca, MIB, &into->ca, &err));
    assert_ok(file_read(scratch.dir, chain, MIB, &into->chain, &err));
    assert_ok(file_read(scratch.dir, key, MIB, &into->key, &err));
}

static int use_connector(const char *ca, const char *name)
{
    auto_cluster_keys struct cluster_keys keys = {0};

    node_connector_free(take_pointer(connector));
    read_keys(ca, name, &keys);
    return node_connector_new(buffer_bytes(&keys.ca), buffer_bytes(&keys.chain),
                              buffer_bytes(&keys.key), &connector, &err);
}

static void start_node_listener(void)
{
    auto_cluster_keys struct cluster_keys keys = {0};
    SSL_CTX *context = NULL;

    read_keys("ca.pem", "node", &keys);
    assert_ok(trust_new(ROLE_NODE, buffer_bytes(&keys.ca), buffer_bytes(&keys.chain),
                        buffer_bytes(&keys.key), &context, &err));
    listener_pid = fork();
    if (listener_pid == 0)
        node_listener_run(listener, scratch.dir, context);
    assert_true(listener_pid > 0);
    SSL_CTX_free(context);
}

static void stop_node_listener(void)
{
    assert_true(kill(listener_pid, SIGKILL) == 0 && waitpid(listener_pid, NULL, 0) == listener_pid);
}

static int set_up(void **state)
{
    union socket_address bound;
    socklen_t size = sizeof(bound);

    scratch_make(&scratch);
    auto_fd int other = folder_make(scratch.dir, "other", 0700, &err);
    assert_ok(cluster_keys_make(scratch.dir, &err));
    assert_ok(cluster_keys_make(other, &err));
    assert_ok(node_socket = unix_listen(scratch.dir, "node.sock", &err));
    listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    assert_true(listen_parse("127.0.0.1:0", &bound) && bind(listener, &bound.any, size) == 0 &&
                listen(listener, 64) == 0 && getsockname(listener, &bound.any, &size) == 0);
    address = text_format("127.0.0.1:%d", listen_port(&bound));
    start_node_listener();
    return use_connector("ca.pem", "server");
}

static int tear_down(void **state)
{
    stop_node_listener();
    close_fd(&listener);
    node_connector_free(take_pointer(connector));
    close_fd(&node_socket);
    free(address);
    scratch_remove(&scratch);
    return 0;
}

struct ends {
    int caller, node;
};

static void ends_close(struct ends *ends)
{
    close_fd(&ends->caller);
    close_fd(&ends->node);
}

#define auto_ends __attribute__((cleanup(ends_close)))

static struct ends open_call(void)
{
    struct ends ends;

    assert_ok(ends.caller = node_connector_connect(connector, address, &err));
    ends.node = unix_accept(node_socket, PATIENCE_MS);
    assert_true(ends.node >= 0);
    return ends;
}

static void assert_passes(int from, int to)
{
    char heard[5] = "";

    assert_int_equal(io_write_all(from, bytes_of_text("ping"), PATIENCE_MS), 0);
    assert_int_equal(io_read_exactly(to, heard, 4, PATIENCE_MS), 0);
    assert_string_equal(heard, "ping");
}

static void assert_hung_up(int fd)
{
    assert_int_equal(poll(&(struct pollfd){fd}, 1, PATIENCE_MS), 1);
}

/* Writes a counting pattern until nothing more is taken, and gives the count. */
static size_t fill(int fd)
{
    uint8_t pattern[251 * 64];
    size_t sent = 0;

    for (size_t i = 0; i < sizeof(pattern); i++)
        pattern[i] = i % 251;
    while (io_wait(fd, POLLOUT, deadline_after(300)) > 0) {
        ssize_t put = write(fd, pattern + sent % 251, sizeof(pattern) - 251);
        assert_true(put > 0);
        sent += put;
    }
    return sent;
}

static void assert_filled(int fd, size_t count)
{
    auto_free uint8_t *got = alloc_zeroed(count);
    size_t same = 0;

    assert_int_equal(io_read_exactly(fd, got, count, PATIENCE_MS), 0);
    while (same < count && got[same] == same % 251)
        same++;
    assert_int_equal(same, count);
}

static void a_half_close_is_no_hang_up(void **state)
{
    for (int turn = 0; turn < 2; turn++) {
        auto_ends struct ends ends = open_call();
        int *first = turn ? &ends.node : &ends.caller, second = turn ? ends.caller : ends.node;

        assert_passes(*first, second);
        assert_int_equal(shutdown(*first, SHUT_WR), 0);
        assert_int_equal(io_wait(second, POLLRDHUP, deadline_after(PATIENCE_MS)), POLLRDHUP);
        assert_passes(second, *first);
        close_fd(first);
        assert_hung_up(second);
    }
}

static void what_precedes_a_hang_up_arrives_while_the_other_side_still_sends(void **state)
{
    auto_ends struct ends ends = open_call();

    (void)fill(ends.caller);
    size_t count = fill(ends.node);
    close_fd(&ends.node);
    assert_filled(ends.caller, count);
    assert_hung_up(ends.caller);
}

static void a_blocked_writer_learns_of_a_hang_up(void **state)
{
    auto_ends struct ends ends = open_call();

    (void)fill(ends.node);
    close_fd(&ends.caller);
    assert_hung_up(ends.node);
}

static void a_reader_may_hold_back_for_longer_than_a_cut_takes_to_show(void **state)
{
    auto_ends struct ends ends = open_call();
    size_t down = fill(ends.node), up = fill(ends.caller);

    clock_sleep_ms(13000);
    assert_filled(ends.caller, down);
    assert_filled(ends.node, up);
}

static void spares_need_no_new_connection_and_stale_ones_fail_no_call(void **state)
{
    node_connector_keep_spares(connector, address, true);
    auto_ends struct ends first = open_call();

    /* Forking is safe once the spares' threads are at rest. */
    clock_sleep_ms(1000);
    stop_node_listener();
    assert_hung_up(first.caller);
    start_node_listener();
    auto_ends struct ends second = open_call();
    assert_passes(second.caller, second.node);

    clock_sleep_ms(1000);
    assert_int_equal(shutdown(listener, SHUT_RD), 0);
    auto_ends struct ends third = open_call();
    assert_passes(third.node, third.caller);
}

static void assert_unreachable(const char *cause)
{
    assert_int_equal(node_connector_connect(connector, address, &err), -EHOSTUNREACH);
    assert_string_equal(err.reason, "node_unreachable");
    assert_string_equal(strstr(err.text, cause) ? cause : err.text, cause);
    assert_int_equal(unix_accept(node_socket, 0), -ETIMEDOUT);
}

static void each_side_refuses_another_cluster(void **state)
{
    assert_ok(use_connector("other/ca.pem", "server"));
    assert_unreachable("its certificate is refused");
    assert_ok(use_connector("ca.pem", "other/server"));
    assert_unreachable("unknown ca");
    assert_int_equal(use_connector("ca.pem", "node"), -EINVAL);
}

static void a_first_call_finds_a_spare(void **state)
{
    node_connector_keep_spares(connector, address, true);
    clock_sleep_ms(1000);
    assert_int_equal(shutdown(listener, SHUT_RD), 0);
    auto_ends struct ends ends = open_call();
    assert_passes(ends.node, ends.caller);
}

static void spares_end_with_their_pool_even_while_they_are_under_way(void **state)
{
    for (int wait_ms = 0; wait_ms <= 1000; wait_ms += 1000) {
        node_connector_keep_spares(connector, address, true);
        clock_sleep_ms(wait_ms);
        node_connector_keep_spares(connector, address, false);
    }
    assert_int_equal(shutdown(listener, SHUT_RD), 0);
    assert_unreachable("Connection refused");
}

static void a_silent_node_is_given_up(void **state)
{
    assert_int_equal(kill(listener_pid, SIGSTOP), 0);
    assert_unreachable("does not answer");
}

#define node_connector_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        node_connector_test(each_side_refuses_another_cluster),
        node_connector_test(a_half_close_is_no_hang_up),
        node_connector_test(what_precedes_a_hang_up_arrives_while_the_other_side_still_sends),
        node_connector_test(a_blocked_writer_learns_of_a_hang_up),
        node_connector_test(a_reader_may_hold_back_for_longer_than_a_cut_takes_to_show),
        node_connector_test(a_silent_node_is_given_up),
        node_connector_test(a_first_call_finds_a_spare),
        node_connector_test(spares_end_with_their_pool_even_while_they_are_under_way),
        node_connector_test(spares_need_no_new_connection_and_stale_ones_fail_no_call),
    };

    (void)signal(SIGPIPE, SIG_IGN);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
