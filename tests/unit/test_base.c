#include "unit.h"

#include <sys/resource.h>

#include "lib/base/program.h"
#include "lib/base/tree.h"
#include "lib/base/unix_socket.h"
#include "lib/base/uuid.h"
#include "protocol/codec/json.h"

static void errors_gain_context(void **state)
{
    struct error err;

    assert_int_equal(error_set(&err, EFBIG, "resize %s", "disk"), -EFBIG);
    assert_int_equal(error_wrap(&err, "start %d", 7), -EFBIG);
    assert_string_equal(err.text, "start 7: resize disk: File too large");
}

static void any_bytes_become_a_json_string(void **state)
{
    unsigned seed = 1;
    auto_json json_t *mixed = json_from_bytes(bytes_of("\xe2\x82\xac\xff\0a", 6));

    assert_string_equal(json_string_value(mixed), "\xe2\x82\xac\xef\xbf\xbd\xef\xbf\xbd"
                                                  "a");
    for (int round = 0; round < 20000; round++) {
        uint8_t raw[5];
        for (size_t i = 0; i < sizeof(raw); i++)
            raw[i] = (uint8_t)(rand_r(&seed) | 0x80);
        auto_json json_t *text = json_from_bytes(bytes_of(raw, sizeof(raw)));
        assert_non_null(text);
    }
}

static void uuids_are_checked_and_lowered(void **state)
{
    struct uuid id;

    assert_true(uuid_parse(uuid_new().text, &id));
    assert_int_equal(id.text[14], '7');
    assert_true(uuid_parse("0190ABCD-0000-7000-8000-00000000BEEF", &id));
    assert_string_equal(uuid_short(id.text), "00000000beef");
    assert_false(uuid_parse("../../../../../../../../../../../etc", &id));
}

static void a_long_folder_holds_sockets_and_documents(void **state)
{
    char top[] = "/tmp/berth-unit-XXXXXX";
    struct error err;
    auto_free char *path = text_format("%s/%0200d/%0200d", mkdtemp(top), 1, 2);
    auto_fd int dir = folder_make(AT_FDCWD, path, 0700, &err);
    auto_fd int listener = unix_listen(dir, "socket", &err);
    auto_fd int client = unix_connect(dir, "socket", &err);
    auto_fd int served = unix_accept(listener, 1000);
    auto_buffer struct buffer loaded = {0};

    assert_int_equal(unix_send_fd(client, dir, 1000), 0);
    auto_fd int passed = unix_receive_fd(served, 1000);
    assert_int_equal(
        file_replace(passed, "a", bytes_of_text("kept"), 0600, SURVIVES_POWER_CUT, &err), 0);
    assert_int_equal(file_read(dir, "a", KIB, &loaded, &err), 0);
    assert_string_equal(buffer_text(&loaded), "kept");
    assert_int_equal(tree_remove(AT_FDCWD, top, &err), 0);
    assert_false(file_exists(AT_FDCWD, top));
}

static void a_failed_program_is_quoted(void **state)
{
    const char *const argv[] = {"sh", "-c", "echo broken >&2; exit 3", NULL};
    struct error err;

    assert_int_equal(program_run(AT_FDCWD, argv, NULL, &err), -EIO);
    assert_string_equal(err.text, "sh failed: broken\n");
}

static void a_folder_of_any_depth_is_removed_but_not_copied(void **state)
{
    char top[] = "/tmp/berth-test-XXXXXX";
    struct rlimit files;
    struct error err;

    assert_non_null(mkdtemp(top));
    auto_fd int dir = folder_open(AT_FDCWD, top, &err);
    auto_fd int inner = folder_make(dir, "deep", 0700, &err);
    for (int depth = 0; depth < 1000; depth++) {
        auto_fd int outer = take_fd(&inner);

        assert_int_equal(mkdirat(outer, "beside", 0700), 0);
        inner = folder_make(outer, "d", 0700, &err);
    }
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &files), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){700, files.rlim_max}), 0);
    int copied = tree_copy(dir, "deep", dir, "copy", false, &err);
    int removed = tree_remove(AT_FDCWD, top, &err);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &files), 0);
    assert_int_equal(removed, 0);
    assert_int_equal(copied, -ELOOP);
    assert_false(file_exists(AT_FDCWD, top));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(errors_gain_context),
        cmocka_unit_test(any_bytes_become_a_json_string),
        cmocka_unit_test(uuids_are_checked_and_lowered),
        cmocka_unit_test(a_long_folder_holds_sockets_and_documents),
        cmocka_unit_test(a_folder_of_any_depth_is_removed_but_not_copied),
        cmocka_unit_test(a_failed_program_is_quoted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
