/* What a working folder must not let through: names of git's, credentials, and forged replies. */
#include "unit.h"

#include "cli/workspace/export.h"
#include "cli/workspace/git.h"
#include "cli/workspace/reply.h"

static void test_every_spelling_of_git_is_reserved(void **state)
{
    static const char *const reserved[] = {
        ".git",  "a/.git/config", ".GIT",           ".git. .",          "GIT~1/x",
        ".git:", "a\\.git\\x",    "a/.berth-draft", ".g\xe2\x80\x8cit", "\xef\xbb\xbf.git"};
    static const char *const plain[] = {".gitignore", "a.git", ".github/x",
                                        "git~10",     ".gi",   "\xe2"};

    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        assert_true(path_is_reserved(reserved[i]));
    for (size_t i = 0; i < COUNT_OF(plain); i++)
        assert_false(path_is_reserved(plain[i]));
}

static void test_a_url_loses_its_credentials(void **state)
{
    static const char *const cases[][2] = {
        {"https://me:secret@host/r.git", "https://host/r.git"},
        {"https://secret@host/r.git?token=secret", "https://host/r.git"},
        {"https://me:se/cr@et@host/r.git", "https://host/r.git"},
        {"ssh://git:secret@host:22/r.git", "ssh://host:22/r.git"},
        {"ssh://git@[::1]/r.git", "ssh://git@[::1]/r.git"},
        {"git@host:r.git", "git@host:r.git"},
        {"/srv/a@b/r.git", "/srv/a@b/r.git"},
        {"origin", "origin"},
        {"https://host/r.git?mail=a@secret", NULL},
        {"ext::ssh -i secret host", NULL},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        auto_free char *safe = url_without_credentials(cases[i][0]);
        assert_string_equal(safe ? safe : "none", cases[i][1] ? cases[i][1] : "none");
    }
}

#define RECORDS(...) ((const struct record[]){__VA_ARGS__, {0}})
#define LISTED(path, type) {RECORD_ENTRY, path, (type) | 0644}

static int take(const struct record *records, bool is_scan)
{
    struct workspace workspace = {.sandbox.effective_resources.size.disk_mib = 64,
                                  .folder.objects = -1};
    struct row *rows[] = {path_table_get(&workspace.folder.table, "asked")};
    auto_reply struct reply reply = {&workspace, .is_scan = is_scan, is_scan ? NULL : rows,
                                     .count = 1, .expects_content = true};
    auto_buffer struct buffer bytes = {0};
    struct error err;

    for (; records->type; records++)
        record_append(&bytes, records);
    reply_begin(&reply);
    int result = reply_take(&reply, buffer_bytes(&bytes), &err);
    path_table_free(&workspace.folder.table);
    return result < 0 ? result : reply_finish(&reply, &err);
}

static void test_a_forged_listing_is_refused(void **state)
{
    const struct record *const forged[] = {
        RECORDS(LISTED("../x", S_IFREG), {RECORD_END}),
        RECORDS(LISTED("/etc/passwd", S_IFREG), {RECORD_END}),
        RECORDS(LISTED("a", S_IFLNK), LISTED("a/b", S_IFREG), {RECORD_END}),
        RECORDS(LISTED("a", S_IFDIR), LISTED("a/b", S_IFREG), LISTED("a", S_IFLNK), {RECORD_END}),
        RECORDS(LISTED("a/b", S_IFREG), {RECORD_END}),
        RECORDS(LISTED("cut", S_IFREG)),
    };

    assert_int_equal(
        take(RECORDS(LISTED("a", S_IFDIR), LISTED("a/b", S_IFREG), {RECORD_END}), true), 0);
    for (size_t i = 0; i < COUNT_OF(forged); i++)
        assert_int_equal(take(forged[i], true), -EPROTO);
}

static void test_a_guest_sends_no_more_than_was_asked_and_than_its_disk_holds(void **state)
{
    assert_int_equal(take(RECORDS({RECORD_ENTRY}, {RECORD_END}), false), 0);
    assert_int_equal(take(RECORDS({RECORD_ENTRY}, {RECORD_ENTRY}, {RECORD_END}), false), -EPROTO);
    assert_int_equal(take(RECORDS({RECORD_CONTENT, NULL, S_IFREG, 65 * MIB}), false), -EFBIG);
    assert_int_equal(take(RECORDS({RECORD_CONTENT, NULL, S_IFLNK, MIB}), false), -EPROTO);
}

static void test_git_is_looked_for_only_on_path(void **state)
{
    auto_free char *path = text_copy(getenv("PATH"));
    struct git_call git = {"/", .is_scratch = true};
    struct error err;

    assert_int_equal(setenv("PATH", "/nonexistent", true), 0);

    int result = git_run(git, &err, "version");
    assert_int_equal(setenv("PATH", path, true), 0);
    assert_int_equal(result, -ENOPKG);
    assert_int_equal(git_run(git, &err, "version"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_spelling_of_git_is_reserved),
        cmocka_unit_test(test_a_url_loses_its_credentials),
        cmocka_unit_test(test_a_forged_listing_is_refused),
        cmocka_unit_test(test_a_guest_sends_no_more_than_was_asked_and_than_its_disk_holds),
        cmocka_unit_test(test_git_is_looked_for_only_on_path),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
