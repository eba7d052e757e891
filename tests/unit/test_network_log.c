/* What a guest can and cannot push out of its network log. */
#include "scratch_folder.h"

#include "lib/network_log/network_log.h"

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

/* Takes the fields, and adds them to those of an entry. */
static void add(const char *kind, const char *verdict, const char *host, json_t *fields)
{
    auto_json json_t *entry =
        json_pack("{ss ss ss}", "kind", kind, "verdict", verdict, "host", host);

    if (!text_equal(kind, "lookup"))
        json_object_set_new(entry, "port", json_integer(443));
    (void)json_object_update_new(entry, fields);
    network_log_add(network_log, entry);
    added++;
}

static void add_secret_use(const char *path)
{
    add("request", "allowed", "api.test", json_pack("{ss s[s]}", "path", path, "secrets", "KEY"));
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

        add(kind, verdict, host, json_pack("{ss ss}", "path", path, "why", path));
    }
}

/* Page by page, as a client does. */
static json_t *read_all(void)
{
    json_t *all = json_array(), *entry;
    int64_t after = 0;

    for (size_t index = 1; index;) {
        auto_json json_t *page = network_log_read(scratch.dir, after, 777);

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
        add("connection", "allowed", "api.test", NULL);
        add_secret_use("/v1");
        add("connection", "closed", "api.test", NULL);
    }
    add("connection", "refused", "db.test", json_pack("{ss}", "wanted", "db.test:443"));
    flood("connection", "refused", MANY_HOSTS);
    add("connection", "allowed", "later.test", NULL);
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
    add("request", "allowed", "api.test", json_pack("{ss}", "path", "/first"));
    flood("request", "allowed", MANY_PATHS);
    /* These come when the room for different requests is used up, and from another keeper. */
    network_log_free(network_log);
    network_log = network_log_new(scratch.dir);
    add("connection", "allowed", "later.test", NULL);
    add_secret_use("/one");
    add_secret_use("/two");
    add("request", "allowed", "api.test",
        json_pack("{so}", "path", json_sprintf("/%0*d", PADDING, 1)));
    flood("request", "allowed", SAME_ENTRY);

    auto_json json_t *entries = read_all();
    assert_int_equal(count_with(entries, "host", "api.test"), 4);
    assert_int_equal(count_with(entries, "host", "later.test"), 1);
    assert_bounded_and_all_accounted_for(entries);
    assert_false(admits_loss(entries, "lost_allowed"));
}

static void test_too_many_destinations_keep_the_first_and_admit_the_loss(void **state)
{
    add("connection", "allowed", "api.test", NULL);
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
    add("lookup", "refused", "other.test", NULL);
    assert_int_equal(unlinkat(scratch.dir, "filler", 0), 0);
    add("lookup", "refused", "later.test", NULL);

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
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
