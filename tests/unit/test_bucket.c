/* The bucket's formats. tests/e2e/test_cluster_bucket.py runs the client against a real server. */
#include "lib/config/bucket_url.h"
#include "node/bucket/answer.h"
#include "node/bucket/bundle.h"
#include "node/bucket/credentials.h"
#include "scratch_folder.h"

#define ID "01900000-0000-7000-8000-000000000000"

static struct error err;

static int keep(void *stream, struct bytes bytes, struct error *unused)
{
    buffer_append(stream, bytes);
    return 0;
}

static bool is_private(const char *path)
{
    return text_equal(path, "/private");
}

static int unpack(int dir, struct bytes stream, size_t step)
{
    auto_unpacker struct unpacker unpacker = {dir, "copy", .file = -1};

    assert_int_equal(tree_remove(dir, "copy", &err), 0);
    for (struct bytes piece; stream.len && bytes_take(&stream, min_size(step, stream.len), &piece);)
        if (unpacker_feed(&unpacker, piece, &err) < 0)
            return error_pass(&err);
    return unpacker_finish(&unpacker, &err);
}

static void a_folder_comes_back_without_its_zeros(void **state)
{
    auto_free uint8_t *content = alloc_zeroed(4 * MIB + 5);
    auto_buffer struct buffer stream = {0};
    auto_buffer struct buffer copy = {0};
    struct stat before, after;
    struct scratch scratch;

    scratch_make(&scratch);
    random_fill(content + 250 * KIB, 20 * KIB);
    content[4 * MIB + 4] = 1;
    auto_fd int inner = folder_make(scratch.dir, "top/inner", 0700, &err);
    assert_int_equal(
        file_replace(inner, "data", bytes_of(content, 4 * MIB + 5), 0440, SURVIVES_CRASH, &err), 0);
    assert_int_equal(
        file_replace(inner, "../private", bytes_of("x", 1), 0600, SURVIVES_CRASH, &err), 0);
    assert_int_equal(symlinkat("data", inner, "link"), 0);

    struct archive_source source = {scratch.dir, "top", is_private};
    assert_int_equal(archive_pack(&source, keep, &stream, &err), 0);
    assert_in_range(stream.len, 20 * KIB, 25 * KIB);
    assert_int_equal(unpack(scratch.dir, buffer_bytes(&stream), 7), 0);
    assert_int_equal(file_read(scratch.dir, "copy/inner/data", GIB, &copy, &err), 0);
    assert_int_equal(copy.len, 4 * MIB + 5);
    assert_memory_equal(copy.ptr, content, copy.len);
    assert_int_equal(fstatat(inner, "data", &before, 0), 0);
    assert_int_equal(fstatat(scratch.dir, "copy/inner/data", &after, 0), 0);
    assert_int_equal(after.st_mode, before.st_mode);
    assert_memory_equal(&after.st_mtim, &before.st_mtim, sizeof(after.st_mtim));
    assert_true(after.st_blocks * 512 < MIB);
    assert_false(file_exists(scratch.dir, "copy/private"));
    assert_false(file_exists(scratch.dir, "copy/inner/link"));

    assert_int_equal(unpack(scratch.dir, bytes_of(stream.ptr, stream.len - 1), MIB), -EBADMSG);
    buffer_append(&stream, bytes_of("", 1));
    assert_int_equal(unpack(scratch.dir, buffer_bytes(&stream), MIB), -EBADMSG);
    scratch_remove(&scratch);
}

static int take_after_file(char type, uint64_t place, const char *payload)
{
    struct archive_reader reader = {.entries = 1, .file_size = 10, .file_end = 2};
    auto_buffer struct buffer stream = {0};
    struct archive_record record;

    buffer_append_integer(&stream, 1, type);
    buffer_append_integer(&stream, 2, 0600);
    buffer_append_integer(&stream, 8, place);
    buffer_append_integer(&stream, 8, 0);
    buffer_append_integer(&stream, 4, strlen(payload));
    buffer_append(&stream, bytes_of_text(payload));
    return archive_take(&reader, &(struct bytes){stream.ptr, stream.len}, &record);
}

static void records_stay_inside_their_folder_and_their_file(void **state)
{
    static const char *const paths[] = {"", "a", "/", "/..", "/../a", "/a/../../b", "/a//b"};

    assert_int_equal(take_after_file('F', 0, "/a/..b"), 1);
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        assert_int_equal(take_after_file('F', 0, paths[i]), -EBADMSG);
    assert_int_equal(take_after_file('B', 7, "abc"), 1);
    assert_int_equal(take_after_file('B', 8, "abc"), -EBADMSG);
    assert_int_equal(take_after_file('B', 1, "abc"), -EBADMSG);
    assert_int_equal(take_after_file('L', 0, "/a"), -EBADMSG);
}

static void answers_give_their_fields_and_items(void **state)
{
    auto_arena struct arena arena = {0};
    struct answer answer;

    assert_true(answer_parse(
        bytes_of_text(
            " <?xml version='1.0'?><List><Contents><Key>a&amp;b</Key><Owner><Key>no</Key></Owner>"
            "</Contents><IsTruncated>true</IsTruncated></List>"),
        &arena, &answer));
    assert_string_equal(answer.is_truncated, "true");
    assert_int_equal(answer.entries.count, 1);
    assert_string_equal(answer.entries.items[0].key, "a&b");
    assert_false(answer_parse(bytes_of_text("<List><Contents>"), &arena, &answer));
    assert_false(
        answer_parse(bytes_of_text("<!DOCTYPE a [<!ENTITY b 'c'>]><a>&b;</a>"), &arena, &answer));
}

static void objects_are_grouped_into_copies(void **state)
{
    struct bucket_object objects[] = {
        {"assets/a/" ID ".data", .age_ms = {true, 9}},
        {"assets/a/" ID ".json", .age_ms = {true, 7}},
        {"assets/a/" ID ".doomed", .age_ms = {true, 1}},
        {"assets/notes.json"},
        {"assets/b/" ID ".txt"},
    };
    auto_arena struct arena arena = {0};
    struct bundle_copy_list copies =
        bundle_group((struct bucket_listing){objects, COUNT_OF(objects)}, &arena);
    const struct bundle_copy *copy = bundle_copy_of(copies, "assets/a/" ID);

    assert_int_equal(copies.count, 1);
    assert_string_equal(copy->name, "assets/a");
    assert_int_equal(copy->age_ms, 7);
    assert_true(bundle_is_whole(copy) && bundle_is_doomed(copy));
}

static void settings_are_read_or_refused(void **state)
{
    static const char *const bad[] = {"s3://b",         "http://h",     "http://h/",
                                      "http://u:p@h/b", "http://h/b?x", "http://h/b/../c"};
    auto_arena struct arena arena = {0};
    const struct bucket_url *url = bucket_url_parse("HTTPS://[::1]:9/b/one/two", &arena);
    struct secret pair = {0};

    assert_string_equal(url->authority, "[::1]:9");
    assert_string_equal(url->name, "b");
    assert_string_equal(url->prefix, "one/two/");
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_null(bucket_url_parse(bad[i], &arena));

    assert_int_equal(credentials_parse(bytes_of_text("[a]\r\naws_access_key_id = id\r\n"
                                                     "AWS_SECRET_ACCESS_KEY=\"k=\"\n"
                                                     "[b]\naws_session_token = other\n"),
                                       &pair, &err),
                     0);
    assert_string_equal(pair.aws_key_id, "id");
    assert_string_equal(pair.value, "k=");
    assert_null(pair.aws_session_token);
    credentials_free(&pair);
    assert_int_equal(credentials_parse(bytes_of_text("aws_access_key_id=id"), &pair, &err),
                     -EINVAL);
    credentials_free(&pair);
}

static void credentials_lose_every_outer_quote_and_have_no_trailing_comments(void **state)
{
    const char *text = "# aws_access_key_id = old\n\"aws_access_key_id\" = ' id\n"
                       "aws_secret_access_key = #key\"\n";
    const char *commented = "aws_access_key_id = id # mine\naws_secret_access_key = key\n";
    struct secret pair = {0};

    assert_int_equal(credentials_parse(bytes_of_text(text), &pair, &err), 0);
    assert_string_equal(pair.aws_key_id, "id");
    assert_string_equal(pair.value, "#key");
    credentials_free(&pair);
    assert_int_equal(credentials_parse(bytes_of_text(commented), &pair, &err), -EINVAL);
    credentials_free(&pair);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_folder_comes_back_without_its_zeros),
        cmocka_unit_test(records_stay_inside_their_folder_and_their_file),
        cmocka_unit_test(answers_give_their_fields_and_items),
        cmocka_unit_test(objects_are_grouped_into_copies),
        cmocka_unit_test(settings_are_read_or_refused),
        cmocka_unit_test(credentials_lose_every_outer_quote_and_have_no_trailing_comments),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
