#include "guest/files.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>

#include "guest/file_content.h"
#include "guest/file_entry.h"
#include "guest/file_pack.h"
#include "guest/file_request.h"
#include "guest/file_unpack.h"
#include "guest/file_walk.h"
#include "guest/file_watch.h"
#include "guest/paths.h"
#include "protocol/reasons.h"

/* Ends an operation that changed the names in the folder that holds the request's path. */
static int sync_and_confirm(struct file_request *request, struct error *err)
{
    return file_request_sync_parent(request, request->path, err) < 0
               ? error_pass(err)
               : file_request_confirm(request, err);
}

static int serve_stat(struct stream *stream, struct bytes fields, struct error *err)
{
    auto_request struct file_request request = {0};
    auto_buffer struct buffer reply = {0};
    struct stat status;

    if (file_request_open(&request, stream, fields, err) < 0)
        return error_pass(err);
    if (lstat(request.path, &status) < 0)
        return path_error(err, errno, "look up", request.path);

    auto_free char *target =
        S_ISLNK(status.st_mode) ? file_link_target(AT_FDCWD, request.path) : NULL;
    file_entry_add(&reply, request.path, &status, target,
                   fields_integer(fields, FILE_DETAILED, false));
    return stream_reply(stream, buffer_bytes(&reply), err);
}

struct listing {
    struct stream *stream;
    int64_t depth;
    bool is_detailed;
    struct buffer batch;
    size_t bytes_sent;
    size_t count;
    bool truncated;
};

static int send_batch(struct listing *listing, struct error *err)
{
    int result =
        stream_send(listing->stream, MESSAGE_FIELDS, buffer_bytes(&listing->batch), FOREVER, err);

    listing->bytes_sent += listing->batch.len;
    listing->batch.len = 0;
    return result;
}

static int list_item(void *context, const struct walk_item *item, struct error *err)
{
    struct listing *listing = context;

    /* Leave room for the batch that is not sent yet, and for one more entry. */
    bool full = listing->count == FILE_LIST_LIMIT ||
                listing->bytes_sent + 2 * LINK_CHUNK > FILE_LIST_BYTES_LIMIT;
    if (full || strlen(item->path) >= PATH_MAX) {
        listing->truncated = true;
        return full ? WALK_STOP : WALK_PAST;
    }

    auto_free char *target =
        S_ISLNK(item->status.st_mode) ? file_link_target(item->folder, item->name) : NULL;
    file_entry_add(&listing->batch, item->path, &item->status, target, listing->is_detailed);
    listing->count++;
    if (listing->batch.len >= LINK_CHUNK / 2 && send_batch(listing, err) < 0)
        return error_pass(err);
    return item->depth < listing->depth ? WALK_INTO : WALK_PAST;
}

static int serve_list(struct stream *stream, struct bytes fields, struct error *err)
{
    auto_request struct file_request request = {0};
    struct listing listing = {stream, fields_integer(fields, FILE_DEPTH, 1),
                              fields_integer(fields, FILE_DETAILED, false)};
    struct walker walker = {.visit = list_item, .context = &listing, .skips_unreadable = true};

    if (file_request_open(&request, stream, fields, err) < 0)
        return error_pass(err);
    int result = file_walk(request.path, &walker, err);
    fields_add_integer(&listing.batch, FILE_TRUNCATED, listing.truncated);
    if (result == 0)
        result = send_batch(&listing, err);
    buffer_free(&listing.batch);
    return result < 0 ? result : file_request_send_end(&request, err);
}

static int serve_mkdir(struct stream *stream, struct bytes fields, struct error *err)
{
    auto_request struct file_request request = {0};

    if (file_request_open(&request, stream, fields, err) < 0)
        return error_pass(err);
    int result = file_make_folder(request.path, fields_integer(fields, FILE_PARENTS, false));
    return result < 0 ? path_error(err, result, "create", request.path)
                      : sync_and_confirm(&request, err);
}

static int remove_item(void *context, const struct walk_item *item, struct error *err)
{
    int flags = S_ISDIR(item->status.st_mode) ? AT_REMOVEDIR : 0;

    if (unlinkat(item->folder, item->name, flags) < 0 && errno != ENOENT)
        return path_error(err, errno, "remove", item->path);
    return WALK_PAST;
}

static int remove_or_enter(void *context, const struct walk_item *item, struct error *err)
{
    return S_ISDIR(item->status.st_mode) ? WALK_INTO : remove_item(context, item, err);
}

/* Like rm, this refuses "/", "." and "..", which are most likely mistakes. */
static bool is_root_or_dots(struct bytes fields)
{
    auto_free char *given = fields_text(fields, FILE_PATH);
    const char *last = basename(given);

    return text_equal(last, "/") || text_equal(last, ".") || text_equal(last, "..");
}

static int serve_remove(struct stream *stream, struct bytes fields, struct error *err)
{
    auto_request struct file_request request = {0};
    const struct walker walker = {.visit = remove_or_enter, .leave = remove_item};

    if (file_request_open(&request, stream, fields, err) < 0)
        return error_pass(err);
    if (is_root_or_dots(fields))
        return error_refuse(err, EINVAL, REASON_GUEST_PATH,
                            "will not remove \"/\", \".\" or \"..\"; give the folder's own name");

    struct walk_item top = {AT_FDCWD, request.path, request.path};
    if (lstat(request.path, &top.status) < 0)
        return errno == ENOENT ? sync_and_confirm(&request, err)
                               : path_error(err, errno, "remove", request.path);
    if (S_ISDIR(top.status.st_mode) && fields_integer(fields, FILE_RECURSIVE, false) &&
        file_walk(request.path, &walker, err) < 0)
        return error_pass(err);
    return remove_item(NULL, &top, err) < 0 ? error_pass(err) : sync_and_confirm(&request, err);
}

static int serve_rename(struct stream *stream, struct bytes fields, struct error *err)
{
    auto_request struct file_request request = {0};
    auto_free char *new_path = NULL;

    if (file_request_open(&request, stream, fields, err) < 0 ||
        file_request_path(&request, FILE_NEW_PATH, &new_path, err) < 0)
        return error_pass(err);
    if (rename(request.path, new_path) == 0)
        return file_request_sync_parent(&request, new_path, err) < 0
                   ? error_pass(err)
                   : sync_and_confirm(&request, err);

    int code = errno;
    auto_free char *both = text_format("%s to %s", request.path, new_path);
    return path_error(err, code, "rename", both);
}

static int serve_change(struct stream *stream, struct bytes fields, struct error *err)
{
    auto_request struct file_request request = {0};
    int64_t uid = fields_integer(fields, FILE_UID, -1), gid = fields_integer(fields, FILE_GID, -1);
    int64_t mode = fields_integer(fields, FILE_MODE, -1);

    if (file_request_open(&request, stream, fields, err) < 0)
        return error_pass(err);
    if (((uid >= 0 || gid >= 0) && chown(request.path, (uid_t)uid, (gid_t)gid) < 0) ||
        (mode >= 0 && chmod(request.path, mode & 07777) < 0))
        return path_error(err, errno, "change", request.path);
    return file_request_confirm(&request, err);
}

const struct link_handler file_handlers[] = {
    {LINK_FILE_STAT, serve_stat},
    {LINK_FILE_LIST, serve_list},
    {LINK_FILE_MKDIR, serve_mkdir},
    {LINK_FILE_REMOVE, serve_remove},
    {LINK_FILE_RENAME, serve_rename},
    {LINK_FILE_READ, file_serve_read},
    {LINK_FILE_PACK, file_serve_pack},
    {LINK_FILE_WRITE, file_serve_write},
    {LINK_FILE_UNPACK, file_serve_unpack},
    {LINK_FILE_WATCH, file_serve_watch},
    {LINK_FILE_CHANGE, serve_change},
    {LINK_FILE_CREATE, file_serve_create},
    {0},
};
