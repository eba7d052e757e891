/* Archives that a hostile guest might send, unpacked into "inside", beside the file "victim". */
#include "unit.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/mman.h>

#include "cli/transfer/tar.h"

#define HARD_LINK 0644
#define CONTENT_SIZE 4096

struct member {
    const char *path;
    mode_t mode;
    const char *target;
};

#define MEMBERS(...) ((const struct member[]){__VA_ARGS__, {0}})

static char scratch[32];
static int outside = -1;
static int inside = -1;
static struct error err;

static int set_up(void **state)
{
    text_set(scratch, sizeof(scratch), "/tmp/berth-tar-XXXXXX");
    assert_non_null(mkdtemp(scratch));
    outside = folder_open(AT_FDCWD, scratch, &err);
    inside = folder_make(outside, "inside", 0700, &err);
    return file_replace(outside, "victim", bytes_of_text("old"), 0600, SURVIVES_CRASH, &err);
}

static void assert_old(int folder, const char *name)
{
    struct stat status;

    assert_int_equal(fstatat(folder, name, &status, 0), 0);
    assert_int_equal(status.st_size, strlen("old"));
    assert_int_equal(status.st_nlink, 1);
}

static int tear_down(void **state)
{
    assert_old(outside, "victim");
    close_fd(&inside);
    close_fd(&outside);
    return tree_remove(AT_FDCWD, scratch, &err);
}

/* A length of 0 leaves the archive whole. */
static int unpack(const struct member *members, off_t length)
{
    static const char content[CONTENT_SIZE];
    auto_fd int fd = memfd_create("archive", 0);
    struct archive *archive = archive_write_new();

    archive_write_set_format_gnutar(archive);
    archive_write_open_fd(archive, fd);
    for (; members->path; members++) {
        struct archive_entry *entry = archive_entry_new();
        archive_entry_set_pathname(entry, members->path);
        archive_entry_set_mode(entry, members->mode);
        archive_entry_set_size(entry, S_ISREG(members->mode) ? CONTENT_SIZE : 0);
        if (members->target)
            (S_ISLNK(members->mode) ? archive_entry_set_symlink
                                    : archive_entry_set_hardlink)(entry, members->target);
        assert_int_equal(archive_write_header(archive, entry), ARCHIVE_OK);
        archive_write_data(archive, content, archive_entry_size(entry));
        archive_entry_free(entry);
    }
    archive_write_free(archive);
    assert_true(!length || ftruncate(fd, length) == 0);
    lseek(fd, 0, SEEK_SET);
    return tar_unpack(fd, inside, &err);
}

static void paths_cannot_leave(void **state)
{
    auto_free char *absolute = text_format("%s/victim", scratch);
    const char *paths[] = {"top/../victim", "../victim", "top/a/../../victim", absolute};

    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        assert_int_equal(unpack(MEMBERS({paths[i], S_IFREG | 0644}), 0), -EINVAL);
        assert_int_equal(unpack(MEMBERS({"top/alias", HARD_LINK, paths[i]}), 0), -EINVAL);
    }
}

static void links_are_never_followed(void **state)
{
    assert_int_equal(unpack(MEMBERS({"top/up", S_IFLNK | 0777, ".."}), 0), 0);
    assert_true(file_exists(inside, "up/victim"));
    assert_int_equal(unpack(MEMBERS({"top/up/victim", S_IFREG | 0644}), 0), -ENOTDIR);
    assert_int_equal(unpack(MEMBERS({"top/alias", HARD_LINK, "top/up/victim"}), 0), -ENOTDIR);
    assert_int_equal(
        unpack(MEMBERS({"top/file", S_IFLNK | 0777, "../victim"},
                       {"top/alias", HARD_LINK, "top/file"}, {"top/file", S_IFREG | 0644}),
               0),
        0);
}

static void privileges_are_dropped(void **state)
{
    struct stat status;

    assert_int_equal(
        unpack(MEMBERS({"top/device", S_IFCHR | 0666}, {"top/shell", S_IFREG | 06700}), 0), 0);
    assert_false(file_exists(inside, "device"));
    assert_int_equal(fstatat(inside, "shell", &status, 0), 0);
    assert_int_equal(status.st_mode & 07777, 0700);
}

static void a_cut_archive_leaves_the_old_file_and_nothing_else(void **state)
{
    assert_int_equal(file_replace(inside, "file", bytes_of_text("old"), 0600, SURVIVES_CRASH, &err),
                     0);
    assert_int_equal(unpack(MEMBERS({"top/file", S_IFREG | 0644}), CONTENT_SIZE / 2), -EBADMSG);
    assert_old(inside, "file");

    auto_dir DIR *listing = folder_list(inside, ".");
    assert_string_equal(folder_next(listing), "file");
    assert_null(folder_next(listing));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(paths_cannot_leave),
        TEST(links_are_never_followed),
        TEST(privileges_are_dropped),
        TEST(a_cut_archive_leaves_the_old_file_and_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
