#include "unit.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>

#include "keeper/monitor/vmm/firecracker_run.h"
#include "keeper/worker/firecracker_api.h"
#include "lib/base/unix_socket.h"
#include "lib/vmm/firecracker_build.h"

static void only_known_versions_pass(void **state)
{
    static const char *const refused[] = {"Firecracker v1.15.1\n",
                                          "Firecracker v1.16.0\n",
                                          "Firecracker v1.17.0\n",
                                          "Firecracker v1.16.2-dev\n",
                                          "Firecracker v1.160.1\n",
                                          "Firecracker v1.16.\n",
                                          "bash 5.2\n"};
    auto_free char *old = NULL;
    auto_free char *new = NULL;
    struct error err;

    assert_int_equal(firecracker_check_version("Firecracker v1.16.1\n\nlog", &old, &err), 0);
    assert_string_equal(old, "1.16.1");
    assert_int_equal(firecracker_check_version("Firecracker v1.16.12\n", &new, &err), 0);
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_true(firecracker_check_version(refused[i], &new, &err) < 0);
}

static void add_filter(struct buffer *binary, uint32_t fallback)
{
    const struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 4),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, fallback),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL),
    };

    buffer_append(binary, bytes_of_text("odd"));
    buffer_append(binary, bytes_of(filter, sizeof(filter)));
}

static void each_kind_of_thread_needs_a_real_filter(void **state)
{
    auto_buffer struct buffer binary = {0};

    add_filter(&binary, SECCOMP_RET_TRAP);
    add_filter(&binary, SECCOMP_RET_ALLOW);
    add_filter(&binary, SECCOMP_RET_TRAP);
    assert_false(firecracker_has_filters(buffer_bytes(&binary)));
    add_filter(&binary, SECCOMP_RET_TRAP);
    assert_true(firecracker_has_filters(buffer_bytes(&binary)));
}

static void a_reply_is_whole_only_with_its_body(void **state)
{
    static const char refusal[] = "HTTP/1.1 400 \r\ncontent-length: 2\r\n\r\n{}";
    struct firecracker_reply reply;

    for (size_t length = 0; length < strlen(refusal); length++)
        assert_int_equal(firecracker_parse_reply(bytes_of(refusal, length), &reply), 0);
    assert_int_equal(firecracker_parse_reply(bytes_of_text(refusal), &reply), 1);
    assert_int_equal(reply.status, 400);
    assert_int_equal(firecracker_parse_reply(bytes_of_text("HTTP/1.1 204 \r\n\r\n"), &reply), 1);
    assert_int_equal(firecracker_parse_reply(
                         bytes_of_text("HTTP/1.1 200 \r\nContent-Length: 9999999\r\n\r\n"), &reply),
                     -EPROTO);
}

static void links_in_the_run_folder_are_not_followed(void **state)
{
    char top[] = "/tmp/berth-unit-XXXXXX";
    struct error err;
    auto_fd int dir = folder_open(AT_FDCWD, mkdtemp(top), &err);
    auto_fd int run = folder_make(dir, FIRECRACKER_RUN_FOLDER, 0700, &err);
    auto_fd int inside = unix_listen(run, "own", &err);
    auto_fd int outside = unix_listen(dir, "other", &err);
    auto_fd int connected = firecracker_run_connect(dir, "own", &err);

    assert_true(inside >= 0 && outside >= 0 && connected >= 0);
    assert_int_equal(symlinkat("../../other", run, "link"), 0);
    assert_int_equal(mkfifoat(run, "pipe", 0600), 0);
    assert_int_equal(firecracker_run_connect(dir, "link", &err), -EPROTO);
    assert_int_equal(firecracker_run_open(dir, "link", O_RDONLY, &err), -EPROTO);
    assert_int_equal(firecracker_run_open(dir, "pipe", O_RDONLY, &err), -EPROTO);
    assert_int_equal(tree_remove(AT_FDCWD, top, &err), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_known_versions_pass),
        cmocka_unit_test(each_kind_of_thread_needs_a_real_filter),
        cmocka_unit_test(a_reply_is_whole_only_with_its_body),
        cmocka_unit_test(links_in_the_run_folder_are_not_followed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
