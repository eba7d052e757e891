#include "server/api/e2b/envd_filesystem.h"

#include <libgen.h>

#include "protocol/e2b/loose_body.h"
#include "server/api/e2b/envd_guest.h"
#include "server/api/file_transfer.h"

#define DEPTH_LIMIT 512

static struct envd_path_body read_body(struct api_request *request)
{
    struct envd_path_body body = {0};

    loose_body_read(request->body, &request->arena, envd_path_body_target(&body));
    return body;
}

static int stat_path(struct api_request *request, const char *path, struct file_entry_reply *ret,
                     struct error *err)
{
    struct file_arguments arguments = envd_file_arguments(request, path);

    return file_call(request, rpc_file_stat(&arguments, &request->arena, ret), err);
}

static int make_folders(struct api_request *request, const char *path, struct error *err)
{
    struct file_arguments arguments = envd_file_arguments(request, path);

    arguments.parents = true;
    return file_call(request, rpc_file_mkdir(&arguments, NULL, NULL), err);
}

static int reply_entry(struct api_request *request, const char *path, struct error *err)
{
    struct file_entry_reply found = {0};

    if (stat_path(request, path, &found, err) < 0)
        return error_pass(err);

    struct envd_entry_reply reply = {envd_view_entry(&found.entry, &request->arena)};
    return reply_message(request, 200, envd_entry_reply_message(&reply));
}

int envd_stat(struct api_request *request, struct error *err)
{
    return reply_entry(request, read_body(request).path, err);
}

int envd_make_folder(struct api_request *request, struct error *err)
{
    const char *path = read_body(request).path;
    struct file_entry_reply found = {0};
    const struct file_entry *entry = &found.entry;

    if (stat_path(request, path, &found, err) < 0)
        return make_folders(request, path, err) < 0 ? error_pass(err)
                                                    : reply_entry(request, path, err);
    if ((entry->final_type ? entry->final_type : entry->type) == FILE_TYPE_DIRECTORY)
        return error_refuse(err, EEXIST, REASON_NAME_TAKEN, "directory already exists: %s",
                            entry->path);
    return bad_value(err, "path", "already exists, and is not a directory");
}

int envd_move(struct api_request *request, struct error *err)
{
    struct envd_move_body body = {0};

    loose_body_read(request->body, &request->arena, envd_move_body_target(&body));

    auto_free char *parent = text_copy(body.destination ? body.destination : "");
    struct file_arguments rename = envd_file_arguments(request, body.source);
    rename.new_path = envd_path(body.destination);
    if (stat_path(request, body.source, NULL, err) < 0 ||
        make_folders(request, dirname(parent), err) < 0 ||
        file_call(request, rpc_file_rename(&rename, NULL, NULL), err) < 0)
        return error_pass(err);
    return reply_entry(request, body.destination, err);
}

int envd_remove(struct api_request *request, struct error *err)
{
    struct file_arguments arguments = envd_file_arguments(request, read_body(request).path);

    arguments.recursive = true;
    if (file_call(request, rpc_file_remove(&arguments, NULL, NULL), err) < 0)
        return error_pass(err);
    return reply_message(request, 200, empty_message(&(struct empty){0}));
}

int envd_list(struct api_request *request, struct error *err)
{
    struct arena *arena = &request->arena;
    struct envd_path_body body = read_body(request);
    struct file_arguments arguments = envd_file_arguments(request, body.path);
    struct file_listing found = {0};
    struct envd_listing listing = {0};

    arguments.depth = some_integer(body.depth > 0 ? (int64_t)min_size(body.depth, DEPTH_LIMIT) : 1);
    if (file_call(request, rpc_file_list(&arguments, arena, &found), err) < 0)
        return error_pass(err);
    if (found.truncated)
        return bad_value(err, "path", "has more entries than one reply holds; list less deep");
    FOR_EACH (entry, found.entries)
        LIST_ADD(arena, &listing.entries, envd_view_entry(entry, arena));
    return reply_message(request, 200, envd_listing_message(&listing));
}
