#include "guest/diff.h"

#include <sys/mount.h>

#include "guest/tree_diff.h"
#include "guest/volumes.h"
#include "guest/workspace.h"
#include "lib/patch/patch.h"
#include "protocol/link/diff_ops.h"
#include "protocol/link/fields.h"
#include "protocol/link/guest_machine.h"

#define SIDES_FOLDER "/run/berth/review"

static char *side_path(int side, const char *name)
{
    return text_format(SIDES_FOLDER "/%d/%s", side, name);
}

/* Mounts a side's root as its guest saw it, but read-only: the upper folder of its disk becomes one
 * more lower layer. */
static int mount_side(int side, struct bytes request, struct diff_tree *ret, struct error *err)
{
    auto_free char *image = side_path(side, "image");
    auto_free char *under = side_path(side, "under");
    auto_free char *disk = side_path(side, "disk");
    auto_free char *upper = side_path(side, "disk/upper");
    auto_free char *root = side_path(side, "root");
    int64_t filled = fields_integer(request, HELPER_FILLED_SLOTS, 0);
    bool has_disk = filled >> side & 1;
    bool has_under = filled >> HELPER_UNDER_SLOT(side) & 1;
    bool is_overlay = has_disk || has_under;
    auto_free char *options =
        text_format("lowerdir=%s%s%s%s%s,redirect_dir=follow", has_disk ? upper : "",
                    has_disk ? ":" : "", image, has_under ? ":" : "", has_under ? under : "");

    if (volume_mount(HELPER_IMAGE_SLOT(side), "erofs", image, err) < 0 ||
        (has_under && volume_mount(HELPER_UNDER_SLOT(side), "erofs", under, err) < 0) ||
        (has_disk && volume_mount(side, "ext4", disk, err) < 0))
        return error_pass(err);
    if (is_overlay && (mkdir(root, 0755) < 0 ||
                       mount("overlay", root, "overlay", MS_RDONLY | MS_NODEV, options) < 0))
        return error_set(err, errno, "put the disk's changes over the image");
    ret->root = text_copy(is_overlay ? root : image);
    ret->upper = has_disk ? take_pointer(upper) : NULL;
    return 0;
}

static int enter(struct stream *stream, struct bytes request, struct error *err)
{
    auto_diff_tree struct diff_tree tree = {0};
    auto_free char *disk = side_path(0, "disk");

    if (mount_side(0, request, &tree, err) < 0)
        return error_pass(err);
    workspace_use_disk(open(disk, O_PATH | O_CLOEXEC), false);
    if (chdir(tree.root) < 0 || chroot(".") < 0)
        return error_set(err, errno, "enter the root");
    return stream_reply(stream, bytes_of(NULL, 0), err);
}

struct report {
    struct stream *stream;
    bool is_patch;
    struct buffer pending;
};

static int send_pending(struct report *report, struct error *err)
{
    struct bytes rest = buffer_bytes(&report->pending), piece;

    /* Only a patch is ever split here. A batch of changes is sent long before it reaches this
     * size. */
    while (rest.len && bytes_take(&rest, min_size(rest.len, LINK_CHUNK), &piece)) {
        if (stream_send(report->stream, report->is_patch ? MESSAGE_DATA : MESSAGE_FIELDS, piece,
                        FOREVER, err) < 0)
            return error_pass(err);
    }
    report->pending.len = 0;
    return 0;
}

static void add_change(struct buffer *fields, const struct change *change)
{
    const struct stat *status = change->after ? change->after : change->before;
    auto_buffer struct buffer entry = {0};

    if (!status)
        return;
    fields_add_text(&entry, CHANGE_PATH, change->path);
    fields_add_integer(&entry, CHANGE_KIND,
                       !change->before  ? CHANGE_ADDED
                       : !change->after ? CHANGE_DELETED
                                        : CHANGE_CHANGED);
    fields_add_integer(&entry, CHANGE_MODE, status->st_mode);
    fields_add_integer(&entry, CHANGE_SIZE, S_ISDIR(status->st_mode) ? 0 : status->st_size);
    fields_add(fields, DIFF_CHANGE, buffer_bytes(&entry));
}

static int report_change(void *context, const struct change *change, struct error *err)
{
    struct report *report = context;

    if (!report->is_patch)
        add_change(&report->pending, change);
    else if (patch_append(&report->pending, change, err) < 0)
        return error_pass(err);
    return report->pending.len < LINK_CHUNK / 2 ? 0 : send_pending(report, err);
}

static int diff(struct stream *stream, struct bytes request, struct error *err)
{
    auto_diff_tree struct diff_tree before = {0};
    auto_diff_tree struct diff_tree after = {0};
    auto_free char *path = fields_text(request, DIFF_PATH);
    auto_free char *excluded = fields_text(request, DIFF_EXCLUDED);
    struct report report = {stream, fields_integer(request, DIFF_PATCH, false)};
    struct tree_diff job = {.before = &before,
                            .after = &after,
                            .same_image = fields_integer(request, DIFF_SAME_IMAGE, false),
                            .within = path ? path : "/",
                            .excluded = excluded,
                            .report = report_change,
                            .context = &report};

    bool failed = mount_side(0, request, &before, err) < 0 ||
                  mount_side(1, request, &after, err) < 0 || tree_diff_run(&job, err) < 0 ||
                  send_pending(&report, err) < 0;
    buffer_free(&report.pending);
    return failed ? error_pass(err)
                  : stream_send(stream, MESSAGE_END, bytes_of(NULL, 0), FOREVER, err);
}

static int replay(struct stream *stream, struct bytes request, struct error *err)
{
    if (volume_mount(0, "ext4", SIDES_FOLDER, err) < 0)
        return error_pass(err);
    if (umount(SIDES_FOLDER) < 0)
        return error_set(err, errno, "unmount the volume");
    return stream_reply(stream, bytes_of(NULL, 0), err);
}

const struct link_handler helper_handlers[] = {
    {LINK_HELPER_ENTER, enter},
    {LINK_DIFF, diff},
    {LINK_HELPER_REPLAY, replay},
    {0},
};
