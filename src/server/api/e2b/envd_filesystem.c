/* envd's calls about files. As there, they are made with root's rights on a user's behalf. */
#include <libgen.h>

#include "protocol/reasons.h"
#include "server/api/e2b/envd.h"
#include "server/api/file_transfer.h"
#include "server/api/native/views.h"

#define DEPTH_LIMIT 512

static json_t *path_of(const char *path)
{
    path = path && *path == '~' && (!path[1] || path[1] == '/') ? path + 1 + strspn(path + 1, "/")
                                                                : path;
    return json_from_bytes(bytes_of_text(path && *path ? path : "."));
}

json_t *envd_file_arguments(const struct api_request *request, const char *path)
{
    auto_free char *user = envd_user(request);

    return json_pack("{so so sb sb}", "path", path_of(path), "user",
                     json_from_bytes(bytes_of_text(user)), "privileged", true, "detailed", true);
}

json_t *envd_view_notes(const json_t *entry)
{
    const json_t *notes = json_object_get(entry, "notes");
    json_t *view = notes ? json_object() : NULL;

    for (size_t i = 0; i < json_array_size(notes); i++) {
        const char *note = json_string_value(json_array_get(notes, i)),
                   *equals = strchrnul(note, '=');

        json_object_setn_new(view, note, equals - note, json_string(equals + (*equals == '=')));
    }
    return view;
}

static json_t *name_or_number(const json_t *entry, const char *name, const char *number)
{
    json_t *known = json_object_get(entry, name);

    return known ? json_incref(known)
                 : json_sprintf("%lld", (long long)json_get_integer(entry, number, 0));
}

json_t *envd_view_entry(const json_t *entry)
{
    const char *own_type = json_get_text(entry, "type", ""),
               *type = json_get_text(entry, "final_type", own_type);
    int64_t own_mode = json_get_integer(entry, "mode", 0);
    char permissions[] = "-rwxrwxrwx";

    permissions[0] = text_equal(own_type, "directory") ? 'd'
                     : text_equal(own_type, "symlink") ? 'L'
                                                       : '-';
    for (int bit = 0; bit < 9; bit++)
        permissions[9 - bit] = (char)(own_mode >> bit & 1 ? permissions[9 - bit] : '-');
    return json_pack("{sO sO ss so sI ss so so so ss* so*}", "name", json_object_get(entry, "name"),
                     "path", json_object_get(entry, "path"), "type",
                     text_equal(type, "directory") ? "FILE_TYPE_DIRECTORY"
                     : text_equal(type, "symlink") ? "FILE_TYPE_SYMLINK"
                                                   : "FILE_TYPE_FILE",
                     "size", json_sprintf("%lld", (long long)json_get_integer(entry, "size", 0)),
                     "mode", (json_int_t)(json_get_integer(entry, "final_mode", own_mode) & 0777),
                     "permissions", permissions, "owner", name_or_number(entry, "owner", "uid"),
                     "group", name_or_number(entry, "group", "gid"), "modifiedTime",
                     view_time(json_get_integer(entry, "modified_at_ms", 0)), "symlinkTarget",
                     json_get_text(entry, "final_path", json_get_text(entry, "target", NULL)),
                     "metadata", envd_view_notes(entry));
}

/* Takes more, which may be NULL. */
static int call_on(struct api_request *request, const char *call, const char *path, json_t *more,
                   json_t **ret, struct error *err)
{
    auto_json json_t *arguments = envd_file_arguments(request, path);

    (void)json_object_update_new(arguments, more);
    auto_fd int fd = file_call_open(request, call, arguments, ret, err);
    return fd < 0 ? fd : 0;
}

static int reply_entry(struct api_request *request, const char *path, struct error *err)
{
    auto_json json_t *found = NULL;

    if (call_on(request, "file.stat", path, NULL, &found, err) < 0)
        return error_pass(err);
    return reply_json(request, 200,
                      json_pack("{so}", "entry", envd_view_entry(json_object_get(found, "entry"))));
}

int envd_stat(struct api_request *request, struct error *err)
{
    return reply_entry(request, json_get_text(request->body, "path", NULL), err);
}

int envd_make_folder(struct api_request *request, struct error *err)
{
    const char *path = json_get_text(request->body, "path", NULL);
    auto_json json_t *found = NULL;

    if (call_on(request, "file.stat", path, NULL, &found, err) >= 0) {
        const json_t *entry = json_object_get(found, "entry");

        if (text_equal(json_get_text(entry, "final_type", json_get_text(entry, "type", NULL)),
                       "directory"))
            return error_refuse(err, EEXIST, REASON_NAME_TAKEN, "directory already exists: %s",
                                json_get_text(entry, "path", ""));
        return bad_value(err, "path", "already exists, and is not a directory");
    }
    if (call_on(request, "file.mkdir", path, json_pack("{sb}", "parents", true), NULL, err) < 0)
        return error_pass(err);
    return reply_entry(request, path, err);
}

int envd_move(struct api_request *request, struct error *err)
{
    const char *source = json_get_text(request->body, "source", NULL);
    const char *destination = json_get_text(request->body, "destination", "");
    auto_free char *parent = text_copy(destination);

    if (call_on(request, "file.stat", source, NULL, NULL, err) < 0 ||
        call_on(request, "file.mkdir", dirname(parent), json_pack("{sb}", "parents", true), NULL,
                err) < 0 ||
        call_on(request, "file.rename", source, json_pack("{so}", "new_path", path_of(destination)),
                NULL, err) < 0)
        return error_pass(err);
    return reply_entry(request, destination, err);
}

int envd_remove(struct api_request *request, struct error *err)
{
    if (call_on(request, "file.remove", json_get_text(request->body, "path", NULL),
                json_pack("{sb}", "recursive", true), NULL, err) < 0)
        return error_pass(err);
    return reply_json(request, 200, json_object());
}

int envd_list(struct api_request *request, struct error *err)
{
    int64_t depth = json_get_integer(request->body, "depth", 1);
    auto_json json_t *found = NULL;

    if (call_on(request, "file.list", json_get_text(request->body, "path", NULL),
                json_pack("{si}", "depth", depth > 0 ? (int)min_size(depth, DEPTH_LIMIT) : 1),
                &found, err) < 0)
        return error_pass(err);
    if (json_get_flag(found, "truncated", false))
        return bad_value(err, "path", "has more entries than one reply holds; list less deep");

    const json_t *entries = json_object_get(found, "entries");
    json_t *views = json_array();
    for (size_t i = 0; i < json_array_size(entries); i++)
        json_array_append_new(views, envd_view_entry(json_array_get(entries, i)));
    return reply_json(request, 200, json_pack("{so}", "entries", views));
}
