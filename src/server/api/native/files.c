#include "protocol/api/input_json.h"
#include "protocol/reasons.h"
#include "server/api/file_transfer.h"
#include "server/api/native/handlers.h"
#include "server/api/native/views.h"
#include "server/api/query.h"

#define BATCH_COUNT_LIMIT 256
#define BATCH_BYTES_LIMIT (3 * MIB)
#define DEPTH_LIMIT 512
#define OCTET_STREAM "application/octet-stream"

/* A change to make at most once for its idempotency key. */
struct change {
    struct api_request *request;
    const char *call;
    json_t *arguments; /* of a batch: an array of them */
    struct buffer *contents;
};

static json_t *arguments_for(struct input *input, const char *path_field, const char *user)
{
    const char *path = input_text(input, path_field, 1, PATH_LIMIT);

    input_require(input, path_field);
    return json_pack("{s:s*, s:s*}", "path", path, "user", user && *user ? user : NULL);
}

static json_t *read_arguments(struct input *input, const char *path_field)
{
    return arguments_for(input, path_field, input_text(input, "user", 0, USER_LIMIT));
}

static void copy_flag(json_t *arguments, struct input *input, const char *key, bool fallback)
{
    json_object_set_new(arguments, key, json_boolean(input_flag(input, key, fallback)));
}

static void copy_integer(json_t *arguments, struct input *input, const char *key, int64_t max,
                         int64_t fallback)
{
    json_object_set_new(arguments, key, json_integer(input_integer(input, key, 0, max, fallback)));
}

static int call_guest(struct api_request *request, const char *call, json_t *arguments,
                      json_t **ret, struct error *err)
{
    auto_fd int fd = file_call_open(request, call, arguments, ret, err);

    return fd < 0 ? fd : 0;
}

int native_stat(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    auto_json json_t *arguments = read_arguments(&input, "path");
    auto_json json_t *found = NULL;

    if (input_result(&input) < 0 || call_guest(request, "file.stat", arguments, &found, err) < 0)
        return error_pass(err);
    return reply_json(
        request, 200,
        json_pack("{s:o}", "entry", view_file_entry(json_object_get(found, "entry"))));
}

int native_list_files(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    auto_json json_t *arguments = read_arguments(&input, "path");
    auto_json json_t *found = NULL;
    int64_t depth = input_integer(&input, "depth", 0, INT64_MAX, 1);

    json_object_set_new(arguments, "depth",
                        json_integer(depth ? (json_int_t)min_size(depth, DEPTH_LIMIT) : 1));
    if (input_result(&input) < 0 || call_guest(request, "file.list", arguments, &found, err) < 0)
        return error_pass(err);

    json_t *entries = json_array(), *entry;
    size_t index;
    json_array_foreach (json_object_get(found, "entries"), index, entry)
        json_array_append_new(entries, view_file_entry(entry));
    return reply_json(request, 200,
                      json_pack("{s:o, s:b}", "entries", entries, "truncated",
                                json_get_flag(found, "truncated", false)));
}

int native_read(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    auto_json json_t *arguments = read_arguments(&input, "path");

    input_require(&input, "length");
    copy_integer(arguments, &input, "length", CONTENT_LIMIT, 0);
    copy_integer(arguments, &input, "offset", INT64_MAX / 2, 0);
    if (input_result(&input) < 0)
        return error_pass(err);
    return file_download(request, "file.read", arguments, OCTET_STREAM, err);
}

static int apply_once(const struct input *input, once_action action, struct change change,
                      struct error *err)
{
    struct api_request *request = change.request;
    json_t *result = NULL;

    if (input_result(input) < 0 ||
        control_once(request->control, &request->caller, &request->idempotency, action, &change,
                     &result, err) < 0)
        return error_pass(err);
    return reply_json(request, 200, result);
}

static int apply_call(void *context, json_t **ret, struct error *err)
{
    const struct change *change = context;

    if (call_guest(change->request, change->call, change->arguments, NULL, err) < 0)
        return error_pass(err);
    *ret = json_pack("{s:b}", "ok", true);
    return 0;
}

int native_mkdir(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    auto_json json_t *arguments = read_arguments(&input, "path");

    copy_flag(arguments, &input, "parents", true);
    return apply_once(&input, apply_call, (struct change){request, "file.mkdir", arguments}, err);
}

int native_remove(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    auto_json json_t *arguments = read_arguments(&input, "path");

    copy_flag(arguments, &input, "recursive", false);
    return apply_once(&input, apply_call, (struct change){request, "file.remove", arguments}, err);
}

int native_rename(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    auto_json json_t *arguments = read_arguments(&input, "old_path");

    input_require(&input, "new_path");
    json_object_set_new(arguments, "new_path",
                        json_string(input_text(&input, "new_path", 1, PATH_LIMIT)));
    return apply_once(&input, apply_call, (struct change){request, "file.rename", arguments}, err);
}

static json_t *read_write(struct input *entry, struct input *body, struct buffer *content)
{
    json_t *arguments = arguments_for(entry, "path", input_text(body, "user", 0, USER_LIMIT));

    input_require(entry, "data_base64");
    input_base64(entry, "data_base64", CONTENT_LIMIT, content);
    copy_flag(arguments, entry, "append", false);
    copy_flag(arguments, body, "parents", false);
    return arguments;
}

static int apply_write(void *context, json_t **ret, struct error *err)
{
    const struct change *change = context;

    return file_upload_bytes(change->request, change->arguments, buffer_bytes(change->contents),
                             ret, err);
}

int native_write(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    auto_buffer struct buffer content = {0};
    auto_json json_t *arguments = read_write(&input, &input, &content);

    return apply_once(&input, apply_write, (struct change){request, NULL, arguments, &content},
                      err);
}

static int write_entries(const struct change *change, struct error *err)
{
    json_t *arguments;
    size_t index;

    json_array_foreach (change->arguments, index, arguments) {
        json_object_set_new(arguments, "batched", json_true());
        if (file_upload_bytes(change->request, arguments, buffer_bytes(&change->contents[index]),
                              NULL, err) < 0) {
            (void)error_wrap(err, "entries[%zu] (those before it were written)", index);
            return index ? file_end_batch(change->request, error_pass(err), err) : error_pass(err);
        }
    }
    return file_end_batch(change->request, 0, err);
}

static int apply_batch(void *context, json_t **ret, struct error *err)
{
    const struct change *change = context;

    if (write_entries(change, err) < 0)
        return error_pass(err);
    *ret = json_pack("{s:i}", "files_written", (int)json_array_size(change->arguments));
    return 0;
}

int native_write_batch(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    json_t *entries = input_array(&input, "entries", 1, BATCH_COUNT_LIMIT), *entry;
    struct buffer contents[BATCH_COUNT_LIMIT] = {0};
    auto_json json_t *writes = json_array();
    size_t index, total = 0;

    input_require(&input, "entries");
    json_array_foreach (entries, index, entry) {
        struct input item = input_within(&input, "entries", entry);

        json_array_append_new(writes, read_write(&item, &input, &contents[index]));
        total += contents[index].len + strlen(json_get_text(entry, "path", ""));
    }
    if (total > BATCH_BYTES_LIMIT)
        input_reject(&input, "entries",
                     "must be at most %d bytes in all; use files/archive for more",
                     (int)BATCH_BYTES_LIMIT);

    int result =
        apply_once(&input, apply_batch, (struct change){request, NULL, writes, contents}, err);
    for (index = 0; index < json_array_size(entries); index++)
        buffer_free(&contents[index]);
    return result;
}

int native_watch_changes(struct api_request *request, struct error *err)
{
    return error_refuse(err, ENOTSUP, REASON_NOT_SUPPORTED,
                        "file change monitoring is not supported by this server; compare "
                        "modified_at in files:list, or run a watcher as a command");
}

static int copy_query_text(json_t *into, const struct http_target *target, const char *name,
                           struct error *err)
{
    const char *text;

    if (query_text(target, name, &text, err) < 0)
        return error_pass(err);
    if (text && json_object_set_new(into, name, json_string(text)) < 0)
        return bad_value(err, name, "must be UTF-8");
    return 0;
}

static int read_query(const struct http_target *target, json_t **ret, struct error *err)
{
    auto_json json_t *query = json_object();

    if (copy_query_text(query, target, "path", err) < 0 ||
        copy_query_text(query, target, "user", err) < 0)
        return error_pass(err);
    if (!json_object_get(query, "path"))
        return bad_value(err, "path", "must be given in the URL's query");

    struct input input = input_of(query, err);
    auto_json json_t *arguments = read_arguments(&input, "path");
    if (input_result(&input) < 0)
        return error_pass(err);
    *ret = take_pointer(arguments);
    return 0;
}

static int read_write_options(const struct http_target *target, json_t *arguments,
                              struct error *err)
{
    bool parents = false;
    const char *mode;

    if (query_flag(target, "parents", &parents, err) < 0 ||
        query_text(target, "mode", &mode, err) < 0)
        return error_pass(err);
    json_object_set_new(arguments, "parents", json_boolean(parents));
    if (!mode)
        return 0;
    if (!*mode || mode[strspn(mode, "01234567")] || strtol(mode, NULL, 8) > 07777)
        return bad_value(err, "mode", "must be octal permissions such as 644");
    json_object_set_new(arguments, "mode", json_integer(strtol(mode, NULL, 8)));
    return 0;
}

static int explain_failed_create(struct error *err)
{
    if (err->code == ENOSYS)
        return error_refuse(err, ENOSYS, REASON_AGENT_TOO_OLD,
                            "an older berth runs this sandbox, and cannot check If-None-Match; "
                            "upgrade its node, then stop and start it");
    if (err->code == EEXIST && error_is(err, REASON_GUEST_PATH))
        error_set_reason(err, REASON_FILE_EXISTS);
    return error_pass(err);
}

int native_upload(struct api_request *request, struct error *err)
{
    const struct http_target *target = &request->http->target;
    const char *condition = http_field(request->http->head, "If-None-Match");
    bool is_archive = request->route->variant == TRANSFER_ARCHIVE;
    const char *call = is_archive ? "file.unpack" : condition ? "file.create" : "file.write";
    auto_json json_t *arguments = NULL;
    json_t *result = NULL;

    if (condition && (is_archive || !text_equal(condition, "*")))
        return bad_value(err, "If-None-Match", "must be *, and goes only with files/content");
    if (read_query(target, &arguments, err) < 0 ||
        (!is_archive && read_write_options(target, arguments, err) < 0))
        return error_pass(err);
    if (file_upload(request, call, arguments, &result, err) < 0)
        return condition ? explain_failed_create(err) : error_pass(err);
    return reply_json(request, 200, result);
}

int native_download(struct api_request *request, struct error *err)
{
    auto_json json_t *arguments = NULL;

    if (read_query(&request->http->target, &arguments, err) < 0)
        return error_pass(err);
    if (request->route->variant == TRANSFER_ARCHIVE)
        return file_download(request, "file.pack", arguments, "application/x-tar", err);
    return file_download(request, "file.read", arguments, OCTET_STREAM, err);
}

int native_exchange_workspace(struct api_request *request, struct error *err)
{
    const struct http_target *target = &request->http->target;
    auto_json json_t *arguments = json_object();
    bool from_disk = false;

    if (copy_query_text(arguments, target, "user", err) < 0 ||
        query_flag(target, "from_disk", &from_disk, err) < 0)
        return error_pass(err);
    /* What is written to a copy of the disk is thrown away. A host has few helpers, which one
     * sandbox's token must not be able to hold. */
    if (from_disk ? *request->caller.sandbox.text : request->caller.is_read_only)
        return error_refuse(err, EACCES, REASON_FORBIDDEN,
                            from_disk ? "the token is for one sandbox, and needs that running"
                                      : "the token is read-only");
    json_object_set_new(arguments, "from_disk", json_boolean(from_disk));
    if (file_exchange(request, "file.workspace", arguments, OCTET_STREAM, err) == 0)
        return 0;
    return err->code == ENOSYS
               ? error_refuse(
                     err, ENOSYS, REASON_AGENT_TOO_OLD,
                     "an older berth runs this sandbox; upgrade its node, then stop and start it")
               : error_pass(err);
}
