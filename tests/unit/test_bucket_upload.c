/* The parts of uploads that are too large to send to a real server. The linker puts this file's
 * request_send in the place of the real one. */
#include "node/bucket/archive.h"
#include "node/bucket/request.h"
#include "scratch_folder.h"

static struct error err;
static struct bucket *bucket;
static struct {
    size_t first, last;
    int count;
} parts;

int take_request(const struct bucket_session *session, struct request *request,
                 struct error *unused) __asm__("__wrap_request_send");

int take_request(const struct bucket_session *session, struct request *request,
                 struct error *unused)
{
    request->answer = EMPTY_ANSWER;
    if (text_equal(request->method, "PUT")) {
        parts.first = parts.count++ ? parts.first : request->body.len;
        /* Only the last part may differ, and it may only be smaller. */
        assert_true(parts.count == 1 || parts.last == parts.first);
        assert_in_range(request->body.len, 1, parts.first);
        parts.last = request->body.len;
        text_set(request->etag, sizeof(request->etag), "tag");
    }
    return 0;
}

static void send_zeros(int64_t size_limit, int64_t size)
{
    static const uint8_t zeros[MIB];
    struct bucket_session session = {bucket};
    auto_upload struct upload upload = {&session, "key", size_limit};

    parts.count = 0;
    for (int64_t sent = 0; sent < size; sent += MIB)
        assert_int_equal(upload_write(&upload, bytes_of(zeros, MIB), &err), 0);
    assert_int_equal(upload_finish(&upload, &err), 0);
}

static void the_parts_of_a_long_upload_have_one_size(void **state)
{
    send_zeros(10 * GIB, 10 * GIB);
    assert_int_equal(parts.first, 8 * MIB);
    assert_in_range(parts.count, 1280, 1281);
}

static void ten_thousand_parts_hold_the_largest_disk(void **state)
{
    struct scratch scratch;

    scratch_make(&scratch);
    auto_fd int disk = openat(scratch.dir, "disk", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_int_equal(ftruncate(disk, 128 * GIB), 0);
    send_zeros(archive_size_limit(&(struct archive_source){scratch.dir, "."}), 64 * MIB);
    assert_in_range(10000 * parts.first, 130 * GIB, 160 * GIB);
    scratch_remove(&scratch);
}

/* A sandbox's worker can make any number of files that are large and hold nothing. */
static void holes_cannot_make_the_node_hold_a_whole_upload_in_memory(void **state)
{
    send_zeros(1000 * ARCHIVE_FILE_LIMIT, 300 * MIB);
    assert_int_equal(parts.first, 256 * MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_parts_of_a_long_upload_have_one_size),
        cmocka_unit_test(ten_thousand_parts_hold_the_largest_disk),
        cmocka_unit_test(holes_cannot_make_the_node_hold_a_whole_upload_in_memory),
    };
    static const struct bucket_url url = {"http", "127.0.0.1", "bucket", ""};
    static const uint8_t cluster_key[CIPHER_KEY_SIZE];

    if (setenv("AWS_ACCESS_KEY_ID", "id", true) < 0 ||
        setenv("AWS_SECRET_ACCESS_KEY", "key", true) < 0 ||
        bucket_open(&(struct config){.bucket_url = &url}, cluster_key, &bucket, &err) < 0)
        return 1;

    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    bucket_close(&bucket);
    return failures;
}
