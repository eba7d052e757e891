#include "unit.h"

#include "lib/config/config.h"
#include "lib/config/home.h"
#include "lib/config/listen.h"

#define assert_mentions(text, part) assert_non_null(strstr(text, part))

static char top[] = "/tmp/berth-unit-XXXXXX";
static struct error err;

static int parse(struct config *config, const char *text)
{
    return config_parse(config, bytes_of_text(text), &err);
}

static int new_home(const char *name)
{
    auto_free char *path = text_format("%s/%s", top, name);

    setenv("BERTH_HOME", path, 1);
    return home_open(&err);
}

static void a_file_reads_the_same_however_it_was_saved(void **state)
{
    const char *const spellings[] = {
        "pool = 5\nvmm = qemu\nmax-sandboxes = 9\n",
        "\xef\xbb\xbfpool=5\r\n\r\nvmm=qemu\r\nmax-sandboxes=9",
        "pool = 5\rvmm = qemu\rmax-sandboxes = 9\r",
        "# pool = 1\n\n\tPOOL\t=\t5  # isn't many\nVmm = \"QEMU\"\nMax_Sandboxes = '9'\n",
        "pool = 1\npool = 5\nvmm = qemu\nmax-sandboxes = 9\n",
    };

    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        auto_config struct config config = config_defaults();

        assert_int_equal(parse(&config, spellings[i]), 0);
        assert_int_equal(config.pool, 5);
        assert_string_equal(config.vmm, "qemu");
        assert_int_equal(config.max_sandboxes, 9);
        assert_int_equal(config.memory_mib, 512);
    }
}

static void quotes_that_begin_a_word_shield_a_comment_sign(void **state)
{
    static const char *const cases[][2] = {
        {"node-name = rack \"a #1\" # left", "rack \"a #1\""},
        {"node-name = x='a #1'", "x='a #1'"},
        {"node-name = 'a' 'b #1'", "a' 'b #1"},
        {"node-name = rack 'a #1", "rack 'a #1"},
        {"node-name = 'b'c'", "b'c"},
        {"node-name = it's #1", "it's"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        auto_config struct config config = config_defaults();

        assert_int_equal(parse(&config, cases[i][0]), 0);
        assert_string_equal(config.node_name, cases[i][1]);
    }
}

static void a_no_break_space_is_refused_outside_comments(void **state)
{
    const char *const lines[] = {"node-name =\u00a0x", "secret-key = /key\u00a0", "\u00a0"};
    auto_config struct config config = config_defaults();

    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        assert_int_equal(parse(&config, lines[i]), -EINVAL);
        assert_mentions(err.text, "line 1: it has a no-break space");
    }
    assert_int_equal(parse(&config, "#\u00a0x\npool = 1 # x\u00a0y"), 0);
}

static void a_mistake_names_its_line(void **state)
{
    const char *const mistakes[] = {
        "pool",
        "pool = -1",
        "pool = 2 3",
        "pool =\u00a02",
        "pol = 2",
        "= 2",
        "memory = 1G",
        "accel = hvf",
        "listen = 7420",
        "listen = 127.0.0.1:65536",
        "listen = []:1",
        "listen = ::1:80",
        "resolve = a.example",
        "resolve = =::1",
        "resolve = a=b",
        "open-range = 10.0.0.0/33",
        "mirror = /srv",
        "upstream-ca = /tmp",
        "upstream-ca = /missing",
    };

    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        auto_config struct config config = config_defaults();
        auto_free char *text = text_format("cpus = 2\r\n\r\n%s\r\n", mistakes[i]);

        assert_true(parse(&config, text) < 0);
        assert_mentions(err.text, "berth.conf line 3: ");
    }
}

static void a_mirror_with_a_password_is_refused_unquoted(void **state)
{
    auto_config struct config config = config_defaults();

    assert_int_equal(parse(&config, "mirror = http://me:hunter2@m.example/debian"), -EINVAL);
    assert_null(strstr(err.text, "hunter2"));
    assert_int_equal(parse(&config, "mirror = HTTP://m.example/Debian"), 0);
    assert_string_equal(config.mirror, "http://m.example/Debian");
}

static void list_keys_add_up(void **state)
{
    auto_config struct config config = config_defaults();

    assert_int_equal(parse(&config, "resolve = Git.Example.=10.0.0.7\nopen-range = 10.1.0.0/16"),
                     0);
    assert_int_equal(parse(&config, "resolve = db = ::1\nopen-range = fd00::/8"), 0);
    assert_string_equal(text_map_get(config.network.resolve, "git.example"), "10.0.0.7");
    assert_string_equal(text_map_get(config.network.resolve, "db"), "::1");
    assert_int_equal(config.network.open_ranges.count, 2);
}

static void another_program_gets_the_same_settings(void **state)
{
    auto_config struct config config = config_defaults();
    auto_config struct config copy = config_defaults();
    auto_buffer struct buffer exported = {0};

    assert_int_equal(parse(&config, "pool = 7\npool = 0\nnode = a:1\nnode = B:2\ntls-key = \xff\n"
                                    "upstream-proxy = http://me:secret@[::1]:8"),
                     0);
    config_export(&config, &exported);
    assert_int_equal(config_import(&copy, buffer_bytes(&exported), &err), 0);
    assert_int_equal(copy.pool, 0);
    assert_int_equal(copy.memory_mib, 512);
    assert_int_equal(copy.node_addresses.count, 2);
    assert_string_equal(copy.node_addresses.items[1], "b:2");
    assert_string_equal(copy.tls_key, config.tls_key);
    assert_string_equal(copy.network.proxy->host, "::1");
    assert_string_equal(copy.network.proxy->authorization, "Basic bWU6c2VjcmV0");
    assert_int_equal(config_import(&copy, bytes_of(exported.ptr, exported.len - 1), &err),
                     -EBADMSG);
}

static void every_address_has_a_url_for_local_clients(void **state)
{
    const char *const cases[][2] = {{"0.0.0.0:80", "http://127.0.0.1:80"},
                                    {"LocalHost:1", "http://127.0.0.1:1"},
                                    {"[::]:7420", "http://[::1]:7420"},
                                    {"10.0.0.1:0", "http://10.0.0.1:0"}};
    union socket_address address;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(listen_parse(cases[i][0], &address));
        auto_free char *url = listen_url(&address);
        assert_string_equal(url, cases[i][1]);
    }
}

static void a_home_deeper_than_any_path_keeps_one_private_token(void **state)
{
    auto_buffer struct buffer name = {0};
    auto_free char *first = NULL;
    auto_free char *second = NULL;
    struct stat status;

    for (int i = 0; i < 30; i++)
        buffer_printf(&name, "%0200d/", i);
    auto_fd int home = new_home(buffer_text(&name));
    assert_int_equal(home_token(home, &first, &err), 0);
    auto_fd int again = new_home(buffer_text(&name));
    assert_int_equal(home_token(again, &second, &err), 0);

    assert_string_equal(first, second);
    assert_true(text_starts_with(first, "e2b_"));
    assert_int_equal(strspn(first + 4, "0123456789abcdef"), 40);
    assert_int_equal(fstatat(home, "token", &status, 0), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
}

static void a_newer_home_is_refused_untouched(void **state)
{
    auto_fd int home = new_home("newer");

    assert_int_equal(file_poke(home, "FORMAT", "2", &err), 0);
    assert_int_equal(unlinkat(home, "token", 0), 0);
    assert_int_equal(home_open(&err), -EPROTONOSUPPORT);
    assert_mentions(err.text, "upgrade berth");
    assert_false(file_exists(home, "token"));
}

static void only_a_live_server_has_a_url(void **state)
{
    auto_fd int home = new_home("served");
    auto_fd int claim = home_claim(home, &err);
    auto_free char *url = NULL;

    assert_true(claim >= 0);
    assert_int_equal(home_server_url(home, &url, &err), -ESRCH);
    auto_fd int announcement = home_announce(home, "http://127.0.0.1:4321", &err);
    assert_int_equal(home_server_url(home, &url, &err), 0);
    assert_string_equal(url, "http://127.0.0.1:4321");
    close_fd(&announcement);
    assert_int_equal(home_server_url(home, &url, &err), -ESRCH);
    assert_int_equal(home_last_port(home), 4321);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_reads_the_same_however_it_was_saved),
        cmocka_unit_test(quotes_that_begin_a_word_shield_a_comment_sign),
        cmocka_unit_test(a_no_break_space_is_refused_outside_comments),
        cmocka_unit_test(a_mistake_names_its_line),
        cmocka_unit_test(a_mirror_with_a_password_is_refused_unquoted),
        cmocka_unit_test(list_keys_add_up),
        cmocka_unit_test(another_program_gets_the_same_settings),
        cmocka_unit_test(every_address_has_a_url_for_local_clients),
        cmocka_unit_test(a_home_deeper_than_any_path_keeps_one_private_token),
        cmocka_unit_test(a_newer_home_is_refused_untouched),
        cmocka_unit_test(only_a_live_server_has_a_url),
    };

    if (!mkdtemp(top))
        return 1;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return tree_remove(AT_FDCWD, top, &err) < 0 || failures;
}
