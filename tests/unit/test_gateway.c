#include "unit.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "gateway/confine.h"
#include "gateway/dns.h"
#include "gateway/inspector.h"
#include "lib/base/file.h"
#include "lib/policy/name_table.h"

#define LITERAL(text) bytes_of(text, sizeof(text) - 1)
#define QUERY_HEADER "id\1\0\0\1\0\0\0\0\0\0"
#define GOOD "GET / HTTP/1.1\r\nHost: good\r\n"
#define EVIL "GET / HTTP/1.1\r\nHost: evil\r\n\r\n"

static struct error err;

static void test_dns_reply(void **state)
{
    static const char expected[] = "id\x81\x80\0\1\0\1\0\0\0\0\2Ab\1c\0\0\1\0\1"
                                   "\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4\xc6\x12\0\1";
    struct bytes message = LITERAL(QUERY_HEADER "\2Ab\1c\0\0\1\0\1");
    auto_buffer struct buffer reply = {0};
    struct dns_query query;

    assert_int_equal(dns_parse_query(message, &query), DNS_OK);
    assert_string_equal(query.name, "ab.c");
    dns_write_reply(&query, DNS_OK, 0xc6120001, &reply);
    assert_int_equal(reply.len, sizeof(expected) - 1);
    assert_memory_equal(reply.ptr, expected, reply.len);
    assert_int_equal(dns_parse_query(buffer_bytes(&reply), &query), -EBADMSG);

    while (message.len--)
        assert_int_not_equal(dns_parse_query(message, &query), DNS_OK);
    assert_int_equal(dns_parse_query(LITERAL(QUERY_HEADER "\xc0\x0c\0\1\0\1"), &query),
                     DNS_MALFORMED);
    assert_int_equal(dns_parse_query(LITERAL(QUERY_HEADER "\3x.y\0\0\1\0\1"), &query),
                     DNS_NO_SUCH_NAME);
    assert_int_equal(dns_parse_query(LITERAL(QUERY_HEADER "\3x\ny\0\0\1\0\1"), &query),
                     DNS_NO_SUCH_NAME);
}

static struct names *reload(int fd)
{
    auto_buffer struct buffer content = {0};
    struct names *names = NULL;

    assert_int_equal(names_prepare_file(fd, &err), 0);
    lseek(fd, 0, SEEK_SET);
    assert_int_equal(io_read_to_end(fd, NAMES_FILE_LIMIT, &content), 0);
    assert_int_equal(names_load(buffer_bytes(&content), fd, &names, &err), 0);
    return names;
}

static uint32_t assign(struct names *names, const char *name)
{
    uint32_t address = 0;

    assert_int_equal(names_assign(names, name, NAMES_LIMIT, &address), 0);
    return address;
}

static void test_names_survive_a_cut_at_any_byte(void **state)
{
    static const char file[] = NAMES_HEADER "a.test\nb.test\n";

    for (size_t length = 0; length < sizeof(file); length++) {
        auto_fd int fd = memfd_create("names", 0);
        assert_int_equal(write(fd, file, length), length);
        struct names *names = reload(fd);
        uint32_t address = assign(names, "c.test");
        names_free(names);

        names = reload(fd);
        assert_int_equal(assign(names, "c.test"), address);
        assert_string_equal(names_find(names, address), "c.test");
        const char *first = names_find(names, 0xc6120001);
        if (length >= strlen(NAMES_HEADER "a.test\n"))
            assert_string_equal(first, "a.test");
        else if (length > strlen(NAMES_HEADER))
            assert_null(first);
        names_free(names);
    }
}

static void test_names_are_capped_and_versioned(void **state)
{
    auto_fd int fd = memfd_create("names", 0);
    struct names *names = reload(fd);
    uint32_t address;

    for (int i = 1; i <= NAMES_LIMIT; i++) {
        auto_free char *name = text_format("n%d.test", i);
        assert_int_equal(assign(names, name), 0xc6120000 + i);
    }
    assert_int_equal(names_assign(names, "more.test", NAMES_LIMIT, &address), -ENOBUFS);
    assert_int_equal(assign(names, "n7.test"), 0xc6120007);
    assert_null(names_find(names, 0xc6120000));
    names_free(names);
    assert_int_equal(pwrite(fd, "berth-names 2\n", 14, 0), 14);
    assert_int_equal(names_prepare_file(fd, &err), -EPROTONOSUPPORT);
}

static int only_good(void *context, struct bytes host, struct error *why)
{
    return host.len == 4 && memcmp(host.ptr, "good", 4) == 0 ? 0 : error_say(why, EACCES, "no");
}

/* Feeds the stream in pieces of random size, as the relay would, and counts the bytes let through.
 */
static int inspect(struct bytes stream, unsigned seed, size_t *ret_passed)
{
    struct inspector inspector = {.check = {only_good}};
    size_t largest = seed % 2 ? 3 : stream.len;
    int result = INSPECTION_PASS;

    *ret_passed = 0;
    for (size_t done = 0; done < stream.len && result >= 0;) {
        size_t size = min_size(1 + rand_r(&seed) % largest, stream.len - done);
        if (inspector_unwatched(&inspector) >= size && rand_r(&seed) % 2)
            inspector_skip(&inspector, size);
        else
            result = inspector_feed(&inspector, bytes_of(stream.ptr + done, size), &err);
        done += size;
        if (result == INSPECTION_PASS)
            *ret_passed = done;
    }
    inspector_free(&inspector);
    return result;
}

static void expect(struct bytes stream, int expected, size_t most_passed)
{
    for (unsigned seed = 0; seed < 40; seed++) {
        size_t passed;
        int result = inspect(stream, seed, &passed);
        if (result != expected || passed > most_passed)
            fail_msg("%d after %zu bytes, seed %u: %.200s", result, passed, seed, stream.ptr);
    }
}

static void test_plain_http(void **state)
{
    static const char *const passing[] = {
        GOOD "\r\n\r\nGET http://good:80/x HTTP/1.1\nhOsT:\tgood:80 \n\n",
        GOOD "Content-Length: 30\r\n\r\n" EVIL GOOD "\r\n",
        GOOD "Transfer-Encoding: chunked\r\n\r\n1E;x=y\r\n" EVIL "\r\n0\r\nA: b\r\n\r\n" GOOD
             "\r\n",
        GOOD "Upgrade: websocket\r\n\r\n\x81\x05" EVIL,
        "GET / HTTP/1.0\r\n\r\n",
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        "SSH-2.0-OpenSSH\r\n\x01",
        "GET key\r\nanything: at all\r\n",
        "EHLO me\r\nHost: evil\r\n",
        "no newline",
        "\x16",
    };
    static const char *const other_host[] = {
        EVIL,
        ("\r\n " EVIL),
        GOOD "\r\n" EVIL,
        GOOD "HOST: evil\r\n",
        GOOD "Upgrade: x\r\n\r\n" EVIL,
        GOOD "Content-Length: 2\r\n\r\nab" EVIL,
        GOOD "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n" EVIL,
        "GET http://evil/ HTTP/1.1\r\n",
        "GET http://good:1@evil/ HTTP/1.1\r\n",
        "CONNECT evil:443 HTTP/1.1\r\n",
    };
    static const char *const ambiguous[] = {
        GOOD "Host : evil\r\n",
        GOOD " .evil\r\n",
        GOOD "A: b\rHost: evil\r\n",
        GOOD "\r\nnonsense\r\n",
        GOOD "Content-Length: 1\r\nContent-Length: 2\r\n",
        GOOD "Content-Length: +1\r\n",
        GOOD "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n",
        GOOD "Transfer-Encoding: xchunked\r\n",
        GOOD "Transfer-Encoding: chunked\r\n\r\n1\r\nab\r\n",
        GOOD "Transfer-Encoding: chunked\r\n\r\n1;\n",
        GOOD "Transfer-Encoding: chunked\r\n\r\nffffffffffffffff\r\n",
    };

    for (size_t i = 0; i < COUNT_OF(passing); i++)
        expect(bytes_of_text(passing[i]), INSPECTION_PASS, SIZE_MAX);
    for (size_t i = 0; i < COUNT_OF(other_host); i++)
        expect(bytes_of_text(other_host[i]), -EACCES, strlen(other_host[i]) - 1);
    for (size_t i = 0; i < COUNT_OF(ambiguous); i++)
        expect(bytes_of_text(ambiguous[i]), -EBADMSG, strlen(ambiguous[i]) - 1);

    auto_free char *long_request = text_format("GET /%070000d HTTP/1.1\r\nHost: evil\r\n\r\n", 0);
    auto_free char *long_other = text_format("say %070000d", 0);
    expect(bytes_of_text(long_request), -EBADMSG, HTTP_LINE_LIMIT);
    expect(bytes_of_text(long_other), INSPECTION_PASS, SIZE_MAX);
}

static void append_vector(struct buffer *to, size_t width, struct bytes content)
{
    buffer_append_integer(to, width, content.len);
    buffer_append(to, content);
}

static void expect_hello(struct bytes name_extensions, size_t padding, size_t record_size,
                         int expected)
{
    static const uint8_t zeros[60 * KIB];
    auto_buffer struct buffer body = {0};
    auto_buffer struct buffer message = {0};
    auto_buffer struct buffer stream = {0};

    buffer_append(&body, bytes_of(zeros, 35));
    buffer_append(&body, LITERAL("\0\2\x13\1\1\0"));
    buffer_append_integer(&body, 2, 4 + padding + name_extensions.len);
    buffer_append_integer(&body, 2, 21);
    append_vector(&body, 2, bytes_of(zeros, padding));
    buffer_append(&body, name_extensions);
    buffer_append_integer(&message, 1, 1);
    append_vector(&message, 3, buffer_bytes(&body));
    for (size_t at = 0; at < message.len; at += record_size) {
        buffer_append(&stream, LITERAL("\x16\3\1"));
        append_vector(&stream, 2,
                      bytes_of(message.ptr + at, min_size(record_size, message.len - at)));
    }
    expect(buffer_bytes(&stream), expected, expected < 0 ? 5 : SIZE_MAX);
}

static void test_client_hello(void **state)
{
#define SERVER_NAME(four_letters) "\0\0\0\x09\0\7\0\0\4" four_letters
    for (size_t record_size = 1; record_size <= 16 * KIB; record_size *= 4) {
        expect_hello(LITERAL(SERVER_NAME("good")), 2000, record_size, INSPECTION_PASS);
        expect_hello(LITERAL(SERVER_NAME("evil")), 2000, record_size, -EACCES);
    }
    expect_hello(LITERAL(""), 0, 512, INSPECTION_PASS);
    expect_hello(LITERAL(SERVER_NAME("evil")), 50 * KIB, 16 * KIB, -EACCES);
    expect_hello(LITERAL(SERVER_NAME("good")), 50 * KIB, 5, -EMSGSIZE);
    expect_hello(LITERAL(SERVER_NAME("evil") SERVER_NAME("good")), 0, 512, -EBADMSG);
    expect(LITERAL("\x15\3\1\0\2\1\x5a"), -EBADMSG, 5);
}

/* Whether the filter stops a call. Its arguments are nonsense, so it could do nothing anyway. */
static bool is_stopped(long call, long second, long third, long fourth)
{
    pid_t child = fork();
    int status;

    if (child == 0) {
        (void)signal(SIGSYS, SIG_DFL);
        if (confine_system_calls(&err) < 0)
            _exit(2);
        bool denied = syscall(call, -1, second, third, fourth, 0, 0) < 0 &&
                      (errno == EPERM || errno == EACCES);
        syscall(SYS_exit_group, denied);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) ? WTERMSIG(status) == SIGSYS : WEXITSTATUS(status) == 1;
}

static void test_the_filter_leaves_no_way_to_connect(void **state)
{
    static const long calls[] = {SYS_socket,     SYS_connect,  SYS_bind,           SYS_listen,
                                 SYS_openat,     SYS_execve,   SYS_ioctl,          SYS_setsockopt,
                                 SYS_socketpair, SYS_sendmmsg, SYS_io_uring_setup, SYS_setns,
                                 SYS_ptrace,     SYS_tgkill};

    for (size_t i = 0; i < COUNT_OF(calls); i++)
        assert_true(is_stopped(calls[i], 0, 0, 0));
    assert_true(is_stopped(SYS_sendto, 0, 0, MSG_FASTOPEN));
    assert_true(is_stopped(SYS_sendmsg, 0, MSG_FASTOPEN, 0));
    assert_false(is_stopped(SYS_sendto, 0, 0, 0));
    assert_false(is_stopped(SYS_sendmsg, 0, 0, 0));
}

/* A TCP socket on the loopback address, whose port the kernel chooses. */
static int listen_on_loopback(struct sockaddr_in *ret)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    *ret = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    assert_int_equal(bind(fd, (struct sockaddr *)ret, sizeof(*ret)), 0);
    assert_int_equal(listen(fd, 1), 0);
    assert_int_equal(getsockname(fd, (struct sockaddr *)ret, &(socklen_t){sizeof(*ret)}), 0);
    return fd;
}

enum way_to_aim {
    BY_CONNECT,
    BY_SENDTO,
    BY_SENDMSG,
    BY_SENDMMSG,
    WAY_COUNT,
};

static ssize_t aim(int fd, enum way_to_aim way, struct sockaddr_in *to)
{
    struct mmsghdr message = {{to, sizeof(*to), &(struct iovec){"x", 1}, 1}};

    if (way == BY_CONNECT)
        return connect(fd, (struct sockaddr *)to, sizeof(*to));
    if (way == BY_SENDTO)
        return sendto(fd, "x", 1, MSG_FASTOPEN, (struct sockaddr *)to, sizeof(*to));
    if (way == BY_SENDMSG)
        return sendmsg(fd, &message.msg_hdr, MSG_FASTOPEN);
    return sendmmsg(fd, &message, 1, MSG_FASTOPEN);
}

/* Hands a child a TCP socket that has lost its peer, and says whether it reached a new one. */
static bool reaches_a_new_peer(enum way_to_aim way, bool is_confined)
{
    struct sockaddr_in first, second;
    auto_fd int first_listener = listen_on_loopback(&first);
    auto_fd int second_listener = listen_on_loopback(&second);
    auto_fd int handed = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    assert_int_equal(connect(handed, (struct sockaddr *)&first, sizeof(first)), 0);
    assert_int_equal(connect(handed, &(struct sockaddr){AF_UNSPEC}, sizeof(struct sockaddr)), 0);

    pid_t child = fork();
    if (child == 0) {
        (void)signal(SIGSYS, SIG_DFL);
        if (is_confined && confine_system_calls(&err) < 0)
            _exit(2);
        (void)aim(handed, way, &second);
        syscall(SYS_exit_group, 0);
    }

    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) ? WTERMSIG(status) == SIGSYS : WEXITSTATUS(status) == 0);
    return io_wait(second_listener, POLLIN, deadline_after(is_confined ? 50 : 5000)) > 0;
}

static void test_a_handed_socket_cannot_be_aimed_elsewhere(void **state)
{
    assert_true(reaches_a_new_peer(BY_CONNECT, false));
    for (enum way_to_aim way = 0; way < WAY_COUNT; way++)
        assert_false(reaches_a_new_peer(way, true));
    assert_true(is_stopped(SYS_setsockopt, IPPROTO_TCP, TCP_FASTOPEN_CONNECT, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_dns_reply),
        cmocka_unit_test(test_names_survive_a_cut_at_any_byte),
        cmocka_unit_test(test_names_are_capped_and_versioned),
        cmocka_unit_test(test_plain_http),
        cmocka_unit_test(test_client_hello),
        cmocka_unit_test(test_the_filter_leaves_no_way_to_connect),
        cmocka_unit_test(test_a_handed_socket_cannot_be_aimed_elsewhere),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
