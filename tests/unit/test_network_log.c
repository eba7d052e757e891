/* What a guest can and cannot push out of its network log. */
#include "scratch_folder.h"

#include "lib/network_log/network_log.h"
#include "protocol/codec/schema.h"

/* With entries as large as a guest can make them, so that few fill a segment. */
#define PADDING 900
#define FLOOD_COUNT ((NETWORK_LOG_SEGMENTS_KEPT + 1) * NETWORK_LOG_SEGMENT_SIZE / (2 * PADDING))
#define SIZE_LIMIT (32 * MIB)

static struct scratch scratch;
static struct network_log *network_log;
static int64_t added;

static int set_up(void **state)
{
    scratch_make(&scratch);
    network_log = network_log_new(scratch.dir);
    added = 0;
    return 0;
}

static int take_down(void **state)
{
    network_log_free(network_log);
    scratch_remove(&scratch);
    return 0;
}

/* Adds an entry that has these members, and the further ones that follow the host. */
#define add(kind_, verdict_, host_, ...)                                                           \
    add_entry(                                                                                     \
        (struct network_entry){.kind = kind_, .verdict = verdict_, .host = host_, __VA_ARGS__})

static void add_entry(struct network_entry entry)
{
    if (!text_equal(entry.kind, "lookup"))
        entry.port = some_integer(443);
    network_log_add(network_log, &entry);
    added++;
}

static void add_secret_use(const char *path)
{
    add("request", "allowed", "api.test", .path = path, .secrets = TEXT_LIST("KEY"));
}

enum variety {
    SAME_ENTRY,
    MANY_PATHS,
    MANY_HOSTS,
};

static void flood(const char *kind, const char *verdict, enum variety variety)
{
    for (int i = 0; i < FLOOD_COUNT; i++) {
        auto_free char *host = text_format("%d.flood.test", variety == MANY_HOSTS ? i : 0);
        auto_free char *path = text_format("/%0*d", PADDING, variety == MANY_PATHS ? i : 0);

        add(kind, verdict, host, .path = path, .why = path);
    }
}

/* Page by page, as a client does. */
static json_t *read_all(void)
{
    json_t *all = json_array(), *entry;
    int64_t after = 0;

    for (size_t index = 1; index;) {
        auto_arena struct arena arena = {0};
        struct network_log_page read = {network_log_read(scratch.dir, after, 777, &arena)};
        auto_json json_t *reply = message_to_json(network_log_page_message(&read));
        json_t *page = json_object_get(reply, "entries");

        json_array_foreach (page, index, entry) {
            assert_true(json_get_integer(entry, "id", 0) > after);
            after = json_get_integer(entry, "id", 0);
        }
        json_array_extend(all, page);
    }
    return all;
}

static size_t count_with(const json_t *entries, const char *key, const char *text)
{
    size_t count = 0;

    for (size_t i = 0; i < json_array_size(entries); i++)
        count += text_equal(json_get_text(json_array_get(entries, i), key, NULL), text);
    return count;
}

static bool admits_loss(const json_t *entries, const char *key)
{
    for (size_t i = 0; i < json_array_size(entries); i++) {
        if (json_get_flag(json_array_get(entries, i), key, false))
            return true;
    }
    return false;
}

static void assert_bounded_and_all_accounted_for(const json_t *entries)
{
    auto_dir DIR *listing = folder_list(scratch.dir, NETWORK_LOG_FOLDER);
    int64_t count = 0, size = 0;
    struct stat status;

    for (size_t i = 0; i < json_array_size(entries); i++)
        count += json_get_integer(json_array_get(entries, i), "dropped", 1);
    assert_int_equal(count, added);
    for (const char *name; (name = folder_next(listing));)
        size += fstatat(dirfd(listing), name, &status, 0) == 0 ? status.st_size : 0;
    assert_in_range(size, 1, SIZE_LIMIT);
}

static void test_refusals_and_lookups_push_out_no_connection_or_request(void **state)
{
    for (int i = 0; i < 3; i++) {
        add("connection", "allowed", "api.test");
        add_secret_use("/v1");
        add("connection", "closed", "api.test");
    }
    add("connection", "refused", "db.test", .wanted = "db.test:443");
    flood("connection", "refused", MANY_HOSTS);
    add("connection", "allowed", "later.test");
    flood("lookup", "allowed", MANY_HOSTS);

    auto_json json_t *entries = read_all();
    assert_int_equal(count_with(entries, "host", "api.test"), 9);
    assert_int_equal(count_with(entries, "host", "db.test"), 1);
    assert_int_equal(count_with(entries, "host", "later.test"), 1);
    assert_bounded_and_all_accounted_for(entries);
    assert_false(admits_loss(entries, "lost_allowed"));
    assert_true(admits_loss(entries, "lost_refused"));
}

static void test_requests_push_out_no_destination_and_no_use_of_a_secret(void **state)
{
    auto_free char *long_path = text_format("/%0*d", PADDING, 1);

    add("request", "allowed", "api.test", .path = "/first");
    flood("request", "allowed", MANY_PATHS);
    /* These come when the room for different requests is used up, and from another keeper. */
    network_log_free(network_log);
    network_log = network_log_new(scratch.dir);
    add("connection", "allowed", "later.test");
    add_secret_use("/one");
    add_secret_use("/two");
    add("request", "allowed", "api.test", .path = long_path);
    flood("request", "allowed", SAME_ENTRY);

    auto_json json_t *entries = read_all();
    assert_int_equal(count_with(entries, "host", "api.test"), 4);
    assert_int_equal(count_with(entries, "host", "later.test"), 1);
    assert_bounded_and_all_accounted_for(entries);
    assert_false(admits_loss(entries, "lost_allowed"));
}

static void test_too_many_destinations_keep_the_first_and_admit_the_loss(void **state)
{
    add("connection", "allowed", "api.test");
    flood("connection", "allowed", MANY_HOSTS);
    add_secret_use("/v1");
    flood("connection", "allowed", MANY_HOSTS);

    auto_json json_t *entries = read_all();
    assert_int_equal(count_with(entries, "host", "api.test"), 2);
    assert_bounded_and_all_accounted_for(entries);
    assert_true(admits_loss(entries, "lost_allowed"));
}

/* The first release deleted its oldest segment and left no sign. */
static void test_a_log_that_lacks_segments_reads_with_a_gap(void **state)
{
    static const char segment[] = "{\"format\":1}\n{\"time_ms\":5,\"kind\":\"connection\","
                                  "\"verdict\":\"allowed\",\"host\":\"old.test\",\"port\":80}\n";
    struct error err;

    assert_int_equal(mkdirat(scratch.dir, NETWORK_LOG_FOLDER, 0700), 0);
    assert_int_equal(file_replace(scratch.dir, NETWORK_LOG_FOLDER "/7", bytes_of_text(segment),
                                  0600, SURVIVES_CRASH, &err),
                     0);
    for (int round = 0; round < 2; round++) {
        auto_json json_t *entries = read_all();

        assert_string_equal(json_get_text(json_array_get(entries, 0), "kind", ""), "gap");
        assert_true(admits_loss(entries, "lost_allowed"));
        assert_string_equal(json_get_text(json_array_get(entries, 1), "host", ""), "old.test");
        if (!round)
            flood("lookup", "refused", SAME_ENTRY);
    }
}

static void test_a_full_disk_delays_what_matters_and_marks_the_rest(void **state)
{
    if (!scratch_shrink(&scratch))
        skip();
    network_log_free(network_log);
    network_log = network_log_new(scratch.dir);
    scratch_fill(&scratch);
    add_secret_use("/v1");
    add("lookup", "refused", "other.test");
    assert_int_equal(unlinkat(scratch.dir, "filler", 0), 0);
    add("lookup", "refused", "later.test");

    auto_json json_t *entries = read_all();
    assert_int_equal(count_with(entries, "path", "/v1"), 1);
    assert_int_equal(count_with(entries, "kind", "gap"), 1);
    assert_bounded_and_all_accounted_for(entries);
}

static void test_what_an_ended_keeper_could_not_write_is_a_gap(void **state)
{
    if (!scratch_shrink(&scratch))
        skip();
    network_log_free(network_log);
    network_log = network_log_new(scratch.dir);
    scratch_fill(&scratch);
    add_secret_use("/v1");
    network_log_free(network_log);
    assert_int_equal(unlinkat(scratch.dir, "filler", 0), 0);

    auto_json json_t *without_keeper = read_all();
    for (int keeper = 0; keeper < 2; keeper++)
        network_log_free(network_log_new(scratch.dir));
    network_log = network_log_new(scratch.dir);
    add_secret_use("/v2");

    auto_json json_t *entries = read_all();
    assert_true(admits_loss(without_keeper, "lost_allowed"));
    assert_int_equal(json_array_size(entries), 2);
    assert_true(admits_loss(entries, "lost_allowed"));
}

static size_t count_of_host(const char *host)
{
    auto_json json_t *entries = read_all();

    return count_with(entries, "host", host);
}

/* The node reads the log as root, and a worker that its guest has taken over can write there. */
static void test_a_reader_follows_no_link_and_waits_on_no_fifo(void **state)
{
    static const char *const names[] = {"1", "archive", "unfinished"};
    static const char content[] = "{\"format\":1}\n{\"time_ms\":5,\"host\":\"other.test\"}\n"
                                  "7 {\"time_ms\":5,\"host\":\"other.test\"}\n";
    struct error err;
    auto_fd int other = folder_make(scratch.dir, "other", 0700, &err);

    assert_int_equal(file_replace(other, "1", bytes_of_text(content), 0600, SURVIVES_CRASH, &err),
                     0);
    assert_int_equal(symlinkat("other", scratch.dir, NETWORK_LOG_FOLDER), 0);
    assert_int_equal(count_of_host("other.test"), 0);
    assert_int_equal(unlinkat(scratch.dir, NETWORK_LOG_FOLDER, 0), 0);

    auto_fd int folder = folder_make(scratch.dir, NETWORK_LOG_FOLDER, 0700, &err);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_int_equal(symlinkat("../other/1", folder, names[i]), 0);
        assert_int_equal(count_of_host("other.test") + count_of_host(""), 0);
        assert_int_equal(unlinkat(folder, names[i], 0), 0);
        assert_int_equal(mkfifoat(folder, names[i], 0600), 0);
        assert_int_equal(count_of_host(""), 0);
        assert_int_equal(unlinkat(folder, names[i], 0), 0);
    }

    assert_int_equal(renameat(other, "1", folder, "1"), 0);
    assert_int_equal(count_of_host("other.test"), 1);
    auto_fd int segment = openat(folder, "1", O_WRONLY | O_CLOEXEC);
    assert_int_equal(ftruncate(segment, (off_t)1 << 40), 0);
    assert_int_equal(count_of_host("other.test"), 0);
}

#define in_a_folder(test) cmocka_unit_test_setup_teardown(test, set_up, take_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        in_a_folder(test_refusals_and_lookups_push_out_no_connection_or_request),
        in_a_folder(test_requests_push_out_no_destination_and_no_use_of_a_secret),
        in_a_folder(test_too_many_destinations_keep_the_first_and_admit_the_loss),
        in_a_folder(test_a_log_that_lacks_segments_reads_with_a_gap),
        in_a_folder(test_a_full_disk_delays_what_matters_and_marks_the_rest),
        in_a_folder(test_what_an_ended_keeper_could_not_write_is_a_gap),
        in_a_folder(test_a_reader_follows_no_link_and_waits_on_no_fifo),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
