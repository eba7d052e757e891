#include "keeper/monitor/saved.h"

#include <stdio.h>

#include "keeper/monitor/fence.h"
#include "keeper/monitor/guest.h"
#include "lib/base/copy.h"
#include "lib/base/log.h"
#include "lib/snapshot/snapshot.h"
#include "protocol/codec/schema.h"

/* More than the step of any filesystem's clock. */
#define BACKDATE_S 2

int saved_write_draft(struct keeper *keeper, int draft, int ahead, struct error *err)
{
    if (vmm_save(keeper->vmm, draft, ahead, err) < 0)
        return error_pass(err);
    return file_copy(keeper->dir, NETWORK_NAMES_FILE, draft, NETWORK_NAMES_FILE, err);
}

static int write_marks(int draft, json_t *marks, struct error *err)
{
    const char *name;
    json_t *text;

    json_object_foreach (marks, name, text) {
        if (file_replace(draft, name, bytes_of_text(json_string_value(text)), 0600,
                         SURVIVES_POWER_CUT, err) < 0)
            return error_pass(err);
    }
    return 0;
}

int saved_write(struct keeper *keeper, json_t *marks, struct error *err)
{
    auto_fd int draft = snapshot_draft(keeper->dir, SANDBOX_DRAFT, err);
    auto_arena struct arena arena = {0};
    struct machine machine = {0};
    struct error ignored;

    if (draft >= 0 &&
        message_from_json(keeper->machine, &arena, machine_target(&machine), err) == 0 &&
        saved_write_draft(keeper, draft, -1, err) == 0 && write_marks(draft, marks, err) == 0 &&
        file_sync(keeper->dir, SANDBOX_DISK, err) == 0 &&
        snapshot_commit(keeper->dir, SANDBOX_DRAFT, &machine, keeper->dir, SANDBOX_SAVED, err) == 0)
        return 0;
    (void)tree_remove(keeper->dir, SANDBOX_SAVED, &ignored);
    return error_pass(err);
}

static const char *writable_drive(const struct vmm_spec *spec, size_t index)
{
    return index ? spec->volumes[index - 1] : spec->disk;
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

int saved_spend(struct keeper *keeper, const struct vmm_spec *spec, struct wake *ret,
                struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(ret->modified); i++) {
        const char *drive = writable_drive(spec, i);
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

static bool drives_are_untouched(int dir, const struct vmm_spec *spec, const struct wake *wake)
{
    for (size_t i = 0; i < COUNT_OF(wake->modified); i++) {
        const char *drive = writable_drive(spec, i);
        struct stat status;

        if (drive && (fstatat(dir, drive, &status, 0) < 0 ||
                      memcmp(&status.st_mtim, &wake->modified[i], sizeof(status.st_mtim)) != 0))
            return false;
    }
    return true;
}

static json_t *spent_marks(int dir)
{
    static const char *const names[] = {EVICTED_MARK, ROLLBACK_MARK};
    json_t *marks = json_object();
    struct error missing;

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        auto_free char *path = text_format(SANDBOX_SPENT "/%s", names[i]);
        auto_buffer struct buffer text = {0};

        if (file_read(dir, path, KIB, &text, &missing) == 0)
            json_object_set_new(marks, names[i], json_from_bytes(buffer_bytes(&text)));
    }
    return marks;
}

/* The earlier memory is preferred, since whatever failed may have harmed the present one. */
static int suspend_again(struct keeper *keeper, const struct vmm_spec *spec,
                         const struct wake *wake, struct error *err)
{
    int dir = keeper->dir;
    bool is_paused = guest_freeze(keeper, err) == 0;

    if (!is_paused) {
        fence_let_go();
        vmm_destroy(take_pointer(keeper->vmm));
    }
    if (!drives_are_untouched(dir, spec, wake)) {
        auto_json json_t *marks = spent_marks(dir);
        return is_paused ? saved_write(keeper, marks, err)
                         : error_wrap(err, "the guest has written to its disk");
    }
    if (renameat(dir, SANDBOX_SPENT, dir, SANDBOX_SAVED) < 0)
        return error_set(err, errno, "put the saved state back");
    return file_sync(dir, ".", err);
}

void saved_recover(struct keeper *keeper, const struct vmm_spec *spec, const struct wake *wake)
{
    struct error err;

    if (wake->has_spent && suspend_again(keeper, spec, wake, &err) < 0)
        log_warning("the memory could not be kept: %s", err.text);
}
