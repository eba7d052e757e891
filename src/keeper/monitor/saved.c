#include "keeper/monitor/saved.h"

#include <stdio.h>

#include "keeper/monitor/fence.h"
#include "keeper/monitor/freeze.h"
#include "lib/base/copy.h"
#include "lib/base/log.h"
#include "lib/snapshot/snapshot.h"

/* More than the step of any filesystem's clock. */
#define BACKDATE_S 2

int saved_write_draft(struct keeper *keeper, int draft, int ahead, struct error *err)
{
    fence_note_saving(true);
    int result = vmm_save(keeper->vmm, draft, ahead, err);
    fence_note_saving(false);
    if (result < 0)
        return error_pass(err);
    return file_copy(keeper->dir, NETWORK_NAMES_FILE, draft, NETWORK_NAMES_FILE, err);
}

static int write_mark(int draft, const char *name, const char *text, struct error *err)
{
    return text ? file_replace(draft, name, bytes_of_text(text), 0600, SURVIVES_POWER_CUT, err) : 0;
}

int saved_write(struct keeper *keeper, struct saved_marks marks, struct error *err)
{
    auto_fd int draft = snapshot_draft(keeper->dir, SANDBOX_DRAFT, err);
    struct error ignored;

    if (draft >= 0 && saved_write_draft(keeper, draft, -1, err) == 0 &&
        write_mark(draft, EVICTED_MARK, marks.evicted, err) == 0 &&
        write_mark(draft, ROLLBACK_MARK, marks.rolled_back, err) == 0 &&
        file_sync(keeper->dir, SANDBOX_DISK, err) == 0 &&
        snapshot_commit(keeper->dir, SANDBOX_DRAFT, &keeper->machine, keeper->dir, SANDBOX_SAVED,
                        err) == 0)
        return 0;
    (void)tree_remove(keeper->dir, SANDBOX_SAVED, &ignored);
    return error_pass(err);
}

static const char *writable_drive(const struct machine_files *files, size_t index)
{
    return index ? files->volumes[index - 1] : SANDBOX_DISK;
}

/* Sets the time back a little, so that even a write within the same tick changes it. */
static int note_modified(int dir, const char *drive, struct timespec *ret, struct error *err)
{
    struct stat status;

    if (fstatat(dir, drive, &status, 0) < 0)
        return error_set(err, errno, "examine %s", drive);
    *ret = (struct timespec){status.st_mtim.tv_sec - BACKDATE_S, status.st_mtim.tv_nsec};
    if (utimensat(dir, drive, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, *ret}, 0) < 0)
        return error_set(err, errno, "set the time of %s", drive);
    return 0;
}

int saved_spend(struct keeper *keeper, const struct machine_files *files, struct wake *ret,
                struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(ret->modified); i++) {
        const char *drive = writable_drive(files, i);
        if (drive && note_modified(keeper->dir, drive, &ret->modified[i], err) < 0)
            return error_pass(err);
    }
    if (tree_remove(keeper->dir, SANDBOX_SPENT, err) < 0)
        return error_pass(err);
    if (renameat(keeper->dir, SANDBOX_SAVED, keeper->dir, SANDBOX_SPENT) < 0)
        return error_set(err, errno, "retire the saved state");
    ret->has_spent = true;
    return file_sync(keeper->dir, ".", err);
}

static bool drives_are_untouched(int dir, const struct machine_files *files,
                                 const struct wake *wake)
{
    for (size_t i = 0; i < COUNT_OF(wake->modified); i++) {
        const char *drive = writable_drive(files, i);
        struct stat status;

        if (drive && (fstatat(dir, drive, &status, 0) < 0 ||
                      memcmp(&status.st_mtim, &wake->modified[i], sizeof(status.st_mtim)) != 0))
            return false;
    }
    return true;
}

static const char *read_mark(int dir, const char *path, struct arena *arena)
{
    auto_buffer struct buffer text = {0};
    struct error missing;

    return file_read(dir, path, KIB, &text, &missing) < 0 ? NULL
                                                          : arena_text(arena, buffer_text(&text));
}

/* The earlier memory is preferred, since whatever failed may have harmed the present one. */
static int suspend_again(struct keeper *keeper, const struct machine_files *files,
                         const struct wake *wake, struct error *err)
{
    int dir = keeper->dir;
    bool is_paused = guest_freeze(keeper, err) == 0;

    if (!is_paused) {
        fence_let_go();
        vmm_destroy(take_pointer(keeper->vmm));
    }
    if (!drives_are_untouched(dir, files, wake)) {
        auto_arena struct arena arena = {0};
        struct saved_marks marks = {read_mark(dir, SANDBOX_SPENT "/" EVICTED_MARK, &arena),
                                    read_mark(dir, SANDBOX_SPENT "/" ROLLBACK_MARK, &arena)};

        return is_paused ? saved_write(keeper, marks, err)
                         : error_wrap(err, "the guest has written to its disk");
    }
    if (renameat(dir, SANDBOX_SPENT, dir, SANDBOX_SAVED) < 0)
        return error_set(err, errno, "put the saved state back");
    return file_sync(dir, ".", err);
}

void saved_recover(struct keeper *keeper, const struct machine_files *files,
                   const struct wake *wake)
{
    struct error err;

    if (wake->has_spent && suspend_again(keeper, files, wake, &err) < 0)
        log_warning("the memory could not be kept: %s", err.text);
}
