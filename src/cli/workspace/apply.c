#include "cli/workspace/apply.h"

#include <stdio.h>

#include "cli/terminal/signals.h"
#include "lib/base/copy.h"

#define EXECUTABLE (S_IXUSR | S_IXGRP | S_IXOTH)

/* A file that is there keeps its owner and permissions, but for the right to execute it. */
static void inherit(int fd, const struct step *step, int parent, const char *name)
{
    bool is_executable = step->result.kind == KIND_EXECUTABLE;
    struct stat old = {.st_mode = step->mode};

    if (fstatat(parent, name, &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(old.st_mode))
        (void)!fchown(fd, old.st_uid, old.st_gid);
    mode_t mode =
        S_ISREG(step->mode) && step->base.kind != step->result.kind ? step->mode : old.st_mode;
    if (!S_ISREG(mode))
        return;
    if (is_executable != !!(mode & S_IXUSR))
        mode = is_executable ? mode | S_IXUSR | (mode & 0044) >> 2 : mode & ~EXECUTABLE;
    (void)fchmod(fd, mode & 0777);
}

static int draft_file(int objects, const struct step *step, int parent, const char *name,
                      struct error *err)
{
    auto_fd int source = objects_open(objects, &step->result, err);
    if (source < 0)
        return error_pass(err);

    auto_fd int fd = openat(parent, PULL_DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                            step->result.kind == KIND_EXECUTABLE ? 0777 : 0666);
    if (fd < 0)
        return error_set(err, errno, "create a file beside it");
    inherit(fd, step, parent, name);

    int result = ftruncate(fd, step->result.size) < 0
                     ? -errno
                     : file_lay_over(source, fd, step->result.size);
    if (result == 0 && close(take_fd(&fd)) < 0)
        result = -errno;
    return result < 0 ? error_set(err, result, "write") : 0;
}

static int draft_link(int objects, const struct step *step, int parent, struct error *err)
{
    auto_buffer struct buffer target = {0};

    if (objects_read(objects, &step->result, &target, err) < 0)
        return error_pass(err);
    return symlinkat(buffer_text(&target), parent, PULL_DRAFT) < 0
               ? error_set(err, errno, "make a link")
               : 0;
}

static bool needs_clearing(const struct step *step)
{
    return step->target.kind != KIND_NONE &&
           !(version_has_content(&step->target) && version_has_content(&step->result));
}

/* A folder that still holds something stays, unless a file is to take its place. */
static int clear(const struct folder *folder, const struct step *step, struct error *err)
{
    bool is_folder = step->target.kind == KIND_FOLDER;
    const char *name;
    auto_fd int parent = workspace_open_parent(folder->top, step->row->path, &name);

    if (parent < 0)
        return error_set(err, parent, "open its folder");
    if (folder_check_unchanged(step->row, parent, err) < 0)
        return error_pass(err);
    if (unlinkat(parent, name, is_folder ? AT_REMOVEDIR : 0) < 0 &&
        !(is_folder && step->result.kind == KIND_NONE))
        return error_set(err, errno, "remove");
    step->row->host = (struct side){.is_current = true};
    return 0;
}

static int create(const struct folder *folder, const struct step *step, struct error *err)
{
    const char *name;
    auto_fd int parent = workspace_open_parent(folder->top, step->row->path, &name);

    if (parent < 0)
        return error_set(err, parent, "open its folder");
    if (step->result.kind == KIND_FOLDER)
        return mkdirat(parent, name, S_ISDIR(step->mode) ? (step->mode & 0777) | S_IRWXU : 0777) < 0
                   ? error_set(err, errno, "make a folder")
                   : 0;

    int result = step->result.kind == KIND_LINK
                     ? draft_link(folder->objects, step, parent, err)
                     : draft_file(folder->objects, step, parent, name, err);
    if (result == 0)
        result = folder_check_unchanged(step->row, parent, err);
    if (result == 0 && renameat(parent, PULL_DRAFT, parent, name) < 0)
        result = error_set(err, errno, "replace it");
    if (result < 0)
        (void)unlinkat(parent, PULL_DRAFT, 0);
    return result;
}

/* First clears, children before parents, and then creates in the other order. */
int plan_apply(const struct plan *plan, struct error *err)
{
    size_t count = plan->count;

    for (size_t turn = 0; turn < 2 * count; turn++) {
        bool clears = turn < count;
        const struct step *step = &plan->steps[clears ? count - 1 - turn : turn - count];

        if (step->outcome != OUTCOME_APPLY ||
            (clears ? !needs_clearing(step) : step->result.kind == KIND_NONE))
            continue;
        if (signals_check(err) < 0)
            return error_pass(err);
        if ((clears ? clear : create)(plan->folder, step, err) < 0)
            return err->code == ESTALE ? error_pass(err)
                                       : error_wrap(err, "%.300s", step->row->path);
    }
    return syncfs(plan->folder->top) < 0 ? error_set(err, errno, "sync %s", plan->folder->path) : 0;
}
