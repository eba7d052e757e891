/* The namespace, the real gateway and the dialler together. The guest is a second namespace whose
 * tap is wired to the sandbox's, and the host is a third, with nothing but loopback. */
#include "unit.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <net/route.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include <linux/if_tun.h>

#include "keeper/dialler/dialler.h"
#include "keeper/monitor/network/network.h"
#include "lib/base/program.h"
#include "lib/base/thread.h"
#include "lib/netns/namespace.h"
#include "lib/network_log/network_log.h"
#include "protocol/gateway/packets.h"
#include "protocol/link/guest_machine.h"

#define PATIENCE_MS 20000
#define SERVER_PORT 7000
#define NOBODY 65534
#define ALLOW_SERVER "[{\"action\": \"allow\", \"to\": \"server.test\"}]"
#define ALLOW_ALL "[{\"action\": \"allow\", \"to\": \"*\"}]"
#define SETTINGS "{\"resolve\": {\"server.test\": \"127.0.0.1\"}}"

static const struct cgroup_entry no_cgroup = CGROUP_ENTRY_NONE;
static struct error err;
static struct {
    char path[32];
    int dir;
    int host;
    int guest;
    int server;
    int taps[2];
    int unplug[2];
    pthread_t cable;
    struct network *network;
} rig;

static void succeed(long result)
{
    if (result < 0)
        fail_msg("%s (last error: %s)", strerror(errno), err.text);
}

static struct sockaddr_in endpoint(in_addr_t address, int port)
{
    return (struct sockaddr_in){AF_INET, htons(port), {address}};
}

static int new_namespace(void)
{
    succeed(unshare(CLONE_NEWNET));
    return open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
}

static int open_tap(int namespace)
{
    struct ifreq tap = {.ifr_name = GUEST_TAP_NAME,
                        .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};

    succeed(setns(namespace, CLONE_NEWNET));
    int fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    succeed(ioctl(fd, TUNSETIFF, &tap));
    succeed(ioctl(fd, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4));
    return fd;
}

static void raise_interface(const char *name, const char *address)
{
    auto_fd int fd = socket(AF_INET, SOCK_DGRAM, 0);
    struct sockaddr_in own = endpoint(inet_addr(address), 0);
    struct ifreq request = {0};

    text_set(request.ifr_name, sizeof(request.ifr_name), name);
    memcpy(&request.ifr_addr, &own, sizeof(own));
    succeed(ioctl(fd, SIOCSIFADDR, &request));
    request.ifr_flags = IFF_UP;
    succeed(ioctl(fd, SIOCSIFFLAGS, &request));
}

static void *carry_frames(void *unused)
{
    static char frame[128 * KIB];
    struct pollfd watches[] = {
        {rig.taps[0], POLLIN}, {rig.taps[1], POLLIN}, {rig.unplug[0], POLLIN}};

    while (poll(watches, 3, -1) > 0 && !watches[2].revents) {
        for (int i = 0; i < 2; i++) {
            ssize_t got = watches[i].revents ? read(rig.taps[i], frame, sizeof(frame)) : 0;
            if (got > 0 && write(rig.taps[!i], frame, got) < 0)
                return NULL;
        }
    }
    return NULL;
}

static void plug_in_guest(int sandbox_namespace)
{
    struct sockaddr_in gateway = endpoint(inet_addr(GUEST_GATEWAY), 0);
    struct rtentry route = {.rt_dst = {AF_INET}, .rt_genmask = {AF_INET}, .rt_flags = RTF_GATEWAY};

    rig.taps[0] = open_tap(sandbox_namespace);
    rig.guest = new_namespace();
    rig.taps[1] = open_tap(rig.guest);
    raise_interface(GUEST_TAP_NAME, GUEST_ADDRESS);
    auto_fd int fd = socket(AF_INET, SOCK_DGRAM, 0);
    memcpy(&route.rt_gateway, &gateway, sizeof(gateway));
    succeed(ioctl(fd, SIOCADDRT, &route));
    succeed(setns(rig.host, CLONE_NEWNET));
    succeed(pipe2(rig.unplug, O_CLOEXEC));
    succeed(thread_start(carry_frames, NULL, &rig.cable));
}

static void make_host(void)
{
    struct sockaddr_in address = endpoint(htonl(INADDR_LOOPBACK), SERVER_PORT);

    if (geteuid() != 0 || access("/dev/net/tun", W_OK) < 0) {
        print_message("needs root and /dev/net/tun, to build namespaces\n");
        skip();
    }
    text_set(rig.path, sizeof(rig.path), "/tmp/berth-network-XXXXXX");
    rig.dir = folder_open(AT_FDCWD, mkdtemp(rig.path), &err);
    rig.host = new_namespace();
    raise_interface("lo", "127.0.0.1");
    rig.server = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    succeed(bind(rig.server, (struct sockaddr *)&address, sizeof(address)));
    succeed(listen(rig.server, 16));
}

static struct vm_policy policy_of(const char *rules, struct arena *arena)
{
    const char *text =
        arena_format(arena, "{\"policy\": {\"rules\": %s}, \"operator\": " SETTINGS "}", rules);
    struct vm_policy policy = {0};

    succeed(vm_policy_decode(bytes_of_text(text), arena, &policy, &err));
    return policy;
}

static int set_policy(const char *rules)
{
    auto_arena struct arena arena = {0};
    struct vm_policy policy = policy_of(rules, &arena);

    return network_set_policy(rig.network, &policy, &err);
}

static void start(const char *rules)
{
    struct namespaces namespaces;

    make_host();
    succeed(network_make_namespaces(&namespaces, &err));
    succeed(network_start(rig.dir, namespaces, &no_cgroup, &rig.network, &err));
    plug_in_guest(namespaces.net);
    if (rules)
        succeed(set_policy(rules));
}

static int take_down(void **state)
{
    if (rig.guest) {
        close(rig.unplug[1]);
        pthread_join(rig.cable, NULL);
        close(rig.taps[0]);
        close(rig.taps[1]);
    }
    network_stop(rig.network);
    int result = *rig.path ? tree_remove(AT_FDCWD, rig.path, &err) : 0;
    memset(&rig, 0, sizeof(rig));
    return result;
}

static int dial(int type, in_addr_t address, int port)
{
    struct sockaddr_in to = endpoint(address, port);

    succeed(setns(rig.guest, CLONE_NEWNET));
    int fd = socket(AF_INET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    succeed(setns(rig.host, CLONE_NEWNET));
    assert_true(connect(fd, (struct sockaddr *)&to, sizeof(to)) == 0 || errno == EINPROGRESS);
    return fd;
}

/* What read() gives once it has something to say, or a negative errno. */
static ssize_t hear(int fd, void *into, size_t size)
{
    assert_true(io_wait(fd, POLLIN, deadline_after(PATIENCE_MS)) > 0);
    ssize_t got = read(fd, into, size);
    return got < 0 ? -errno : got;
}

static ssize_t ending(int fd)
{
    char byte;

    return hear(fd, &byte, 1);
}

static void pass(int from, int to, const char *text)
{
    char heard[128] = "";

    assert_int_equal(io_write_all(from, bytes_of_text(text), PATIENCE_MS), 0);
    assert_int_equal(io_read_exactly(to, heard, strlen(text), PATIENCE_MS), 0);
    assert_string_equal(heard, text);
}

/* The address of server.test, or 0 if there is no such name. */
static in_addr_t look_up(int type)
{
    static const char query[] = "\0\35id\1\0\0\1\0\0\0\0\0\0\6SERVER\4test\0\0\1\0\1";
    size_t skipped = type == SOCK_DGRAM ? 2 : 0;
    auto_fd int fd = dial(type, inet_addr(GUEST_GATEWAY), 53);
    uint8_t reply[512];
    in_addr_t address;

    succeed(io_write_all(fd, bytes_of(&query[skipped], sizeof(query) - 1 - skipped), PATIENCE_MS));
    ssize_t got = hear(fd, reply, sizeof(reply));
    assert_true(got > 16);
    memcpy(&address, reply + got - 4, 4);
    return (reply[5 - skipped] & 15) == 3 ? 0 : address;
}

static int accept_one(void)
{
    assert_true(io_wait(rig.server, POLLIN, deadline_after(PATIENCE_MS)) > 0);
    return accept4(rig.server, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
}

#define CONNECT(client, server)                                                                    \
    auto_fd int client = dial(SOCK_STREAM, look_up(SOCK_DGRAM), SERVER_PORT);                      \
    auto_fd int server = accept_one();                                                             \
    pass(server, client, "220 the server speaks first\r\n")

static void reset(int *fd)
{
    succeed(setsockopt(*fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)));
    close_fd(fd);
}

static struct network_counters counters(void)
{
    struct network_counters now = {0};

    succeed(network_count(rig.network, &now, &err));
    return now;
}

static void test_closed_until_a_policy_is_set(void **state)
{
    start(NULL);
    auto_fd int refused = dial(SOCK_STREAM, look_up(SOCK_DGRAM), SERVER_PORT);
    assert_int_equal(ending(refused), -ECONNRESET);
    assert_int_equal(counters().total_connections, 0);
    succeed(set_policy(ALLOW_SERVER));
    CONNECT(client, server);
    assert_int_equal(look_up(SOCK_DGRAM), inet_addr("198.18.0.1"));
    assert_int_equal(look_up(SOCK_STREAM), inet_addr("198.18.0.1"));
}

static void test_other_udp_is_refused_every_time(void **state)
{
    start(ALLOW_ALL);
    for (int i = 0; i < 20; i++) {
        auto_fd int fd = dial(SOCK_DGRAM, look_up(SOCK_DGRAM), 443);
        succeed(write(fd, "quic", 4));
        assert_int_equal(ending(fd), -ECONNREFUSED);
    }
}

static void test_half_close_and_bulk(void **state)
{
    static uint8_t sent[4 * MIB], heard[sizeof(sent)];

    start(ALLOW_SERVER);
    CONNECT(client, server);
    pass(client, server, "no newline");
    succeed(shutdown(client, SHUT_WR));
    assert_int_equal(ending(server), 0);

    random_fill(sent, sizeof(sent));
    for (size_t written = 0, taken = 0; taken < sizeof(sent);) {
        ssize_t put = server < 0 ? 0 : write(server, sent + written, sizeof(sent) - written);
        written += put > 0 ? put : 0;
        if (written == sizeof(sent))
            close_fd(&server);
        ssize_t got = hear(client, heard + taken, min_size(sizeof(sent) - taken, 8 * KIB));
        assert_true(got > 0);
        taken += got;
    }
    assert_memory_equal(sent, heard, sizeof(sent));
    assert_int_equal(ending(client), 0);
    assert_int_equal(counters().total_connections, 1);
    assert_in_range(counters().rx_bytes, sizeof(sent), sizeof(sent) + 64);
    assert_in_range(counters().tx_bytes, 10, 11);
}

static void test_resets_are_passed_on(void **state)
{
    char heard[4];

    start(ALLOW_SERVER);
    CONNECT(client, server);
    succeed(write(server, "bye", 3));
    reset(&server);
    assert_int_equal(hear(client, heard, sizeof(heard)), 3);
    assert_int_equal(ending(client), -ECONNRESET);

    CONNECT(second_client, second_server);
    reset(&second_client);
    assert_int_equal(ending(second_server), -ECONNRESET);
}

static void test_a_new_policy_cuts_only_what_it_forbids(void **state)
{
    start(ALLOW_SERVER);
    CONNECT(client, server);
    succeed(set_policy(ALLOW_ALL));
    assert_int_equal(set_policy("[{\"action\": \"allow\", \"to\": \"*\", \"new\": 1}]"), -EINVAL);
    pass(client, server, "still here\n");
    succeed(set_policy("[]"));
    assert_int_equal(counters().active_connections, 0);
    assert_int_equal(ending(client), -ECONNRESET);
    assert_int_equal(ending(server), -ECONNRESET);
}

static void test_a_later_request_for_another_host_never_arrives(void **state)
{
    start(ALLOW_SERVER);
    CONNECT(client, server);
    pass(client, server, "POST / HTTP/1.1\r\nHost: server.test:7000\r\nContent-Length: 5\r\n\r\n");
    pass(client, server, "12345");
    pass(client, server, "GET / HTTP/1.1\r\nHost: server.test");
    succeed(write(client, ".evil\r\n\r\n", 9));
    assert_int_equal(ending(server), -ECONNRESET);
    assert_int_equal(ending(client), -ECONNRESET);
}

static struct dialler *open_dialler(void)
{
    auto_arena struct arena arena = {0};
    struct vm_policy policy = policy_of(ALLOW_ALL, &arena);
    struct dialler *dialler = dialler_new();
    struct access access;

    succeed(access_load(policy.policy, &access, &err));
    dialler_set_policy(dialler, access, policy.operator_settings);
    return dialler;
}

/* Plays a gateway that has been taken over, and asks for whatever it likes. */
static void test_the_keeper_trusts_no_gateway(void **state)
{
    static const char *const hosts[] = {"127.0.0.1",  "::ffff:127.0.0.1", "0.0.0.0", "localhost",
                                        "2130706433", "0x7f.1",           "",        "server.test"};
    make_host();

    struct dialler *dialler = open_dialler();
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        auto_arena struct arena arena = {0};
        struct gateway_packet answer = {0};
        auto_fd int upstream = -1;
        int ends[2];
        succeed(seqpacket_pair(ends));
        dialler_dial(dialler, hosts[i], SERVER_PORT, READING_NONE, ends[1]);
        succeed(packet_receive(ends[0], &arena, &answer, &upstream, PATIENCE_MS));
        assert_int_equal(upstream >= 0, text_equal(hosts[i], "server.test"));
        close(ends[0]);
        if (upstream >= 0) {
            /* Keeping the socket after giving up the ticket gains nothing. */
            auto_fd int server = accept_one();
            assert_int_equal(ending(server), -ECONNRESET);
        }
    }
    dialler_free(dialler);
}

static void test_connections_are_capped(void **state)
{
    int tickets[GATEWAY_CONNECTION_LIMIT + 1];

    start(NULL);
    struct dialler *dialler = open_dialler();
    succeed(listen(rig.server, 2 * GATEWAY_CONNECTION_LIMIT));
    for (size_t i = 0; i < COUNT_OF(tickets); i++) {
        auto_arena struct arena arena = {0};
        struct gateway_packet answer = {0};
        int ends[2];
        succeed(seqpacket_pair(ends));
        dialler_dial(dialler, "server.test", SERVER_PORT, READING_NONE, ends[1]);
        tickets[i] = ends[0];
        succeed(packet_receive(tickets[i], &arena, &answer, NULL, PATIENCE_MS));
        assert_int_equal(answer.type,
                         i < GATEWAY_CONNECTION_LIMIT ? PACKET_CONNECTED : PACKET_REFUSED);
    }
    dialler_free(dialler);
    for (size_t i = 0; i < COUNT_OF(tickets); i++)
        close(tickets[i]);
}

/* /dev/net/tun may be root's alone, so this keeper makes a node in a mount namespace of its own.
 * The dialler can mount its folder only if that was opened in the same namespace. */
static void keep_as_nobody(int report)
{
    auto_free char *gateway = NULL;
    struct namespaces namespaces = {-1, -1};

    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("tun", "/dev/net", "tmpfs", 0, NULL) < 0 ||
        mknod("/dev/net/tun", S_IFCHR, makedev(10, 200)) < 0 || chmod("/dev/net/tun", 0666) < 0 ||
        (rig.dir = folder_open(AT_FDCWD, rig.path, &err)) < 0 ||
        fchown(rig.dir, NOBODY, NOBODY) < 0 || setgid(NOBODY) < 0 || setuid(NOBODY) < 0 ||
        prctl(PR_SET_DUMPABLE, 1) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        _exit(1);
    if (program_find_own("berth-gateway", &gateway, &err) == 0 &&
        (network_make_namespaces(&namespaces, &err) < 0 || namespaces.user < 0 ||
         network_start(rig.dir, namespaces, &no_cgroup, &rig.network, &err) < 0 ||
         set_policy(ALLOW_SERVER) < 0 ||
         network_count(rig.network, &(struct network_counters){0}, &err) < 0)) {
        print_error("%s\n", err.text);
        _exit(1);
    }
    if (write(report, &namespaces.net, sizeof(int)) > 0)
        pause();
    _exit(1);
}

static void test_without_root(void **state)
{
    int report[2];
    int number = -1;

    make_host();
    succeed(pipe2(report, O_CLOEXEC));
    pid_t keeper = fork();
    if (keeper == 0)
        keep_as_nobody(report[1]);
    close(report[1]);
    succeed(io_read_exactly(report[0], &number, sizeof(number), PATIENCE_MS));
    if (number < 0) {
        print_message("the build folder is closed to other users\n");
        skip();
    }

    auto_free char *path = text_format("/proc/%d/fd/%d", keeper, number);
    auto_fd int namespace = open(path, O_RDONLY | O_CLOEXEC);
    plug_in_guest(namespace);
    CONNECT(client, server);
    succeed(kill(keeper, SIGKILL));
    assert_int_equal(waitpid(keeper, NULL, 0), keeper);
    assert_int_equal(ending(client), -ECONNRESET);

    /* A new keeper adopts the namespace, and the name keeps its address. */
    succeed(network_start(rig.dir, (struct namespaces){take_fd(&namespace), -1}, &no_cgroup,
                          &rig.network, &err));
    succeed(set_policy(ALLOW_SERVER));
    auto_fd int again = dial(SOCK_STREAM, inet_addr("198.18.0.1"), SERVER_PORT);
    auto_fd int accepted = accept_one();
    pass(again, accepted, "back\n");
}

static void test_the_log_is_bounded_and_keeps_the_newest(void **state)
{
    auto_free char *long_text = text_format("%2000s", "");
    const int total = 20000;
    int64_t after = 0, last = -1, count = 0;

    text_set(rig.path, sizeof(rig.path), "/tmp/berth-network-XXXXXX");
    auto_fd int dir = folder_open(AT_FDCWD, mkdtemp(rig.path), &err);
    for (int i = 0; i < total;) {
        struct network_log *network_log = network_log_new(dir);
        do {
            auto_arena struct arena arena = {0};
            struct network_entry entry = {0};
            const char *text = arena_format(
                &arena, "{\"why\": \"%s\", \"sent\": %d, \"stray\": \"x\"}", long_text, i);

            succeed(network_entry_decode(bytes_of_text(text), &arena, &entry, &err));
            network_log_add(network_log, &entry);
        } while (++i % 1000);
        network_log_free(network_log);
    }
    for (size_t got = 1; got;) {
        auto_arena struct arena arena = {0};
        struct network_entry_list entries = network_log_read(dir, after, 777, &arena);

        got = entries.count;
        FOR_EACH (entry, entries) {
            if (last < 0 && entry->dropped) {
                last = entry->dropped - 1;
                continue;
            }
            assert_true(last < 0 || entry->sent.value == last + 1);
            assert_int_equal(strlen(entry->why), NETWORK_LOG_TEXT_LIMIT);
            assert_null(strstr(message_text(network_entry_message(entry), &arena), "stray"));
            last = entry->sent.value;
            after = entry->id;
            count++;
        }
    }
    assert_int_equal(last, total - 1);
    assert_in_range(count, 10000,
                    NETWORK_LOG_SEGMENTS_KEPT * NETWORK_LOG_SEGMENT_SIZE / NETWORK_LOG_TEXT_LIMIT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        /* First, so that it forks a process with no threads. */
        cmocka_unit_test_teardown(test_without_root, take_down),
        cmocka_unit_test_teardown(test_closed_until_a_policy_is_set, take_down),
        cmocka_unit_test_teardown(test_other_udp_is_refused_every_time, take_down),
        cmocka_unit_test_teardown(test_half_close_and_bulk, take_down),
        cmocka_unit_test_teardown(test_resets_are_passed_on, take_down),
        cmocka_unit_test_teardown(test_a_new_policy_cuts_only_what_it_forbids, take_down),
        cmocka_unit_test_teardown(test_a_later_request_for_another_host_never_arrives, take_down),
        cmocka_unit_test_teardown(test_the_keeper_trusts_no_gateway, take_down),
        cmocka_unit_test_teardown(test_connections_are_capped, take_down),
        cmocka_unit_test_teardown(test_the_log_is_bounded_and_keeps_the_newest, take_down),
    };

    (void)signal(SIGPIPE, SIG_IGN);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
