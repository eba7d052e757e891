#include "cli/backup/backup.h"
#include "scratch_folder.h"

static int save_as(int dir, int backup, const char *place, struct error *err)
{
    struct backup_totals totals;

    return backup_save(backup, (struct backup_source[]){{dir, "file", place}, {0}}, &totals, err);
}

/* A path with ".." stands in for the millions of files that would make a list too long to read. */
static void a_list_that_a_restore_would_refuse_leaves_the_earlier_backup(void **state)
{
    struct scratch scratch;
    struct error err;

    scratch_make(&scratch);
    auto_fd int backup = folder_make(scratch.dir, "backup", 0700, &err);
    auto_fd int restored = folder_make(scratch.dir, "restored", 0700, &err);
    auto_fd int file = openat(scratch.dir, "file", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_int_equal(write(file, "kept", 4), 4);

    assert_int_equal(save_as(scratch.dir, backup, "file", &err), 0);
    assert_true(save_as(scratch.dir, backup, "a/../file", &err) < 0);
    assert_non_null(strstr(err.text, "could not be restored"));
    assert_int_equal(backup_restore(backup, restored, &err), 0);
    assert_true(file_holds(restored, "file", "kept"));
    scratch_remove(&scratch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_list_that_a_restore_would_refuse_leaves_the_earlier_backup),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
