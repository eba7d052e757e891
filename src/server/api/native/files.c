/* The files of a sandbox or a snapshot. */
#include "protocol/api/files.h"
#include "protocol/api/page.h"
#include "server/api/file_transfer.h"
#include "server/api/native/routes.h"
#include "server/api/query.h"

#define DEPTH_LIMIT 512
#define OCTET_STREAM "application/octet-stream"

/* The variant of an upload's or a download's route. */
enum transfer_kind {
    TRANSFER_CONTENT,
    TRANSFER_ARCHIVE
};

static struct file_arguments arguments_of(const struct path_body *file)
{
    return (struct file_arguments){.path = file->path, .user = file->user};
}

static struct file_view view_file(const struct file_entry *entry)
{
    return (struct file_view){
        .path = entry->path,
        .name = entry->name,
        .file_type = file_type_names[entry->type],
        .size_bytes = entry->size,
        .mode = entry->mode,
        .modified_at_ms = entry->modified_at_ms,
        .owner_uid = entry->uid,
        .owner_gid = entry->gid,
        .symlink_target = entry->target,
        .link_count = entry->links,
    };
}

static struct written_view view_totals(const struct file_totals *totals)
{
    return (struct written_view){totals->files_written, some_integer(totals->bytes_written)};
}

static int stat_file(struct api_request *request, struct error *err)
{
    struct file_entry_reply found = {0};
    struct path_body body = {0};

    if (request_decode(request, path_body_target(&body), err) < 0)
        return error_pass(err);

    struct file_arguments arguments = arguments_of(&body);
    if (file_call(request, rpc_file_stat(&arguments, &request->arena, &found), err) < 0)
        return error_pass(err);

    struct stat_view view = {view_file(&found.entry)};
    return reply_message(request, 200, stat_view_message(&view));
}

static int list_files(struct api_request *request, struct error *err)
{
    struct file_listing found = {0};
    struct list_body body = {0};

    if (request_decode(request, list_body_target(&body), err) < 0)
        return error_pass(err);

    struct file_arguments arguments = arguments_of(&body.file);
    arguments.depth = some_integer(body.depth ? (int64_t)min_size(body.depth, DEPTH_LIMIT) : 1);
    if (file_call(request, rpc_file_list(&arguments, &request->arena, &found), err) < 0)
        return error_pass(err);

    struct listing_view view = {.truncated = found.truncated};
    FOR_EACH (entry, found.entries)
        LIST_ADD(&request->arena, &view.entries, view_file(entry));
    return reply_message(request, 200, listing_view_message(&view));
}

static int read_file_part(struct api_request *request, struct error *err)
{
    struct read_body body = {0};

    if (request_decode(request, read_body_target(&body), err) < 0)
        return error_pass(err);

    struct file_arguments arguments = arguments_of(&body.file);
    arguments.length = some_integer(body.length);
    arguments.offset = some_integer(body.offset);
    return file_download(request, rpc_file_read(&arguments, NULL, NULL), OCTET_STREAM, err);
}

/* Runs the action at most once for the request's idempotency key. The action fills the view, which
 * is the reply to this request and to its repeats. */
static int reply_once(struct api_request *request, once_action action, void *context,
                      struct message view, struct error *err)
{
    if (control_once(request->control, &request->caller, &request->idempotency, action, context,
                     &request->arena, view, err) < 0)
        return error_pass(err);
    return reply_message(request, 200, view);
}

struct plain_change {
    struct api_request *request;
    struct rpc rpc;
};

static int apply_plain_change(void *context, struct error *err)
{
    const struct plain_change *change = context;

    return file_call(change->request, change->rpc, err);
}

static int call_once(struct api_request *request, struct rpc rpc, struct error *err)
{
    struct ok_view view = {true};

    return reply_once(request, apply_plain_change, &(struct plain_change){request, rpc},
                      ok_view_target(&view), err);
}

static int make_folder(struct api_request *request, struct error *err)
{
    struct mkdir_body body = {0};

    if (request_decode(request, mkdir_body_target(&body), err) < 0)
        return error_pass(err);

    struct file_arguments arguments = arguments_of(&body.file);
    arguments.parents = flag_or(body.parents, true);
    return call_once(request, rpc_file_mkdir(&arguments, NULL, NULL), err);
}

static int remove_file(struct api_request *request, struct error *err)
{
    struct remove_body body = {0};

    if (request_decode(request, remove_body_target(&body), err) < 0)
        return error_pass(err);

    struct file_arguments arguments = arguments_of(&body.file);
    arguments.recursive = body.recursive;
    return call_once(request, rpc_file_remove(&arguments, NULL, NULL), err);
}

static int rename_file(struct api_request *request, struct error *err)
{
    struct rename_body body = {0};

    if (request_decode(request, rename_body_target(&body), err) < 0)
        return error_pass(err);

    struct file_arguments arguments = {
        .path = body.old_path, .user = body.user, .new_path = body.new_path};
    return call_once(request, rpc_file_rename(&arguments, NULL, NULL), err);
}

struct writes {
    struct api_request *request;
    struct file_arguments shared; /* by all entries */
    struct write_entry_list entries;
    struct written_view view;
};

static int write_entry(const struct writes *writes, const struct write_entry *entry,
                       struct file_totals *ret, struct error *err)
{
    struct file_arguments arguments = writes->shared;

    arguments.path = entry->path;
    arguments.append = entry->append;
    return file_upload_bytes(writes->request, &arguments, entry->data, ret, err);
}

static int apply_write(void *context, struct error *err)
{
    struct writes *writes = context;
    struct file_totals totals = {0};

    if (write_entry(writes, writes->entries.items, &totals, err) < 0)
        return error_pass(err);
    writes->view = view_totals(&totals);
    return 0;
}

static int write_file(struct api_request *request, struct error *err)
{
    struct write_body body = {0};

    if (request_decode(request, write_body_target(&body), err) < 0)
        return error_pass(err);

    struct writes writes = {
        request, {.user = body.user, .parents = body.parents}, {&body.entry, 1}};
    return reply_once(request, apply_write, &writes, written_view_target(&writes.view), err);
}

static int apply_batch(void *context, struct error *err)
{
    struct writes *writes = context;

    for (size_t i = 0; i < writes->entries.count; i++) {
        if (write_entry(writes, &writes->entries.items[i], NULL, err) < 0) {
            (void)error_wrap(err, "entries[%zu] (those before it were written)", i);
            return i ? file_end_batch(writes->request, error_pass(err), err) : error_pass(err);
        }
    }
    writes->view.files_written = (int64_t)writes->entries.count;
    return file_end_batch(writes->request, 0, err);
}

static int write_batch(struct api_request *request, struct error *err)
{
    struct write_batch_body body = {0};

    if (request_decode(request, write_batch_body_target(&body), err) < 0)
        return error_pass(err);

    struct writes writes = {
        request, {.user = body.user, .parents = body.parents, .batched = true}, body.entries};
    return reply_once(request, apply_batch, &writes, written_view_target(&writes.view), err);
}

static int watch_changes(struct api_request *request, struct error *err)
{
    return error_refuse(err, ENOTSUP, REASON_NOT_SUPPORTED,
                        "file change monitoring is not supported by this server; compare "
                        "modified_at in files:list, or run a watcher as a command");
}

/* The query has the members of a struct path_body, with the same limits. */
static int read_query(struct api_request *request, struct file_arguments *ret, struct error *err)
{
    const struct http_target *target = &request->http->target;
    struct path_body given = {0}, checked = {0};

    if (query_utf8(target, "path", &given.path, err) < 0 ||
        query_utf8(target, "user", &given.user, err) < 0)
        return error_pass(err);
    if (!given.path)
        return bad_value(err, "path", "must be given in the URL's query");

    const char *as_body = message_text(path_body_message(&given), &request->arena);
    if (client_text_read(bytes_of_text(as_body), &request->arena, path_body_target(&checked), err) <
        0)
        return error_pass(err);
    *ret = arguments_of(&checked);
    return 0;
}

static int read_write_options(const struct http_target *target, struct file_arguments *arguments,
                              struct error *err)
{
    const char *mode;

    if (query_flag(target, "parents", &arguments->parents, err) < 0 ||
        query_text(target, "mode", &mode, err) < 0)
        return error_pass(err);
    if (!mode)
        return 0;
    if (!*mode || mode[strspn(mode, "01234567")] || strtol(mode, NULL, 8) > 07777)
        return bad_value(err, "mode", "must be octal permissions such as 644");
    arguments->mode = some_integer(strtol(mode, NULL, 8));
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

static int upload(struct api_request *request, struct error *err)
{
    const char *condition = http_field(request->http->head, "If-None-Match");
    bool is_archive = request->route->variant == TRANSFER_ARCHIVE;
    struct file_arguments arguments = {0};
    struct file_totals totals = {0};

    if (condition && (is_archive || !text_equal(condition, "*")))
        return bad_value(err, "If-None-Match", "must be *, and goes only with files/content");
    if (read_query(request, &arguments, err) < 0 ||
        (!is_archive && read_write_options(&request->http->target, &arguments, err) < 0))
        return error_pass(err);

    struct rpc rpc = is_archive  ? rpc_file_unpack(&arguments, NULL, NULL)
                     : condition ? rpc_file_create(&arguments, NULL, NULL)
                                 : rpc_file_write(&arguments, NULL, NULL);
    if (file_upload(request, rpc, &totals, err) < 0)
        return condition ? explain_failed_create(err) : error_pass(err);

    struct written_view view = view_totals(&totals);
    return reply_message(request, 200, written_view_message(&view));
}

static int download(struct api_request *request, struct error *err)
{
    struct file_arguments arguments = {0};

    if (read_query(request, &arguments, err) < 0)
        return error_pass(err);
    if (request->route->variant == TRANSFER_ARCHIVE)
        return file_download(request, rpc_file_pack(&arguments, NULL, NULL), "application/x-tar",
                             err);
    return file_download(request, rpc_file_read(&arguments, NULL, NULL), OCTET_STREAM, err);
}

static int exchange_workspace(struct api_request *request, struct error *err)
{
    const struct http_target *target = &request->http->target;
    struct file_arguments arguments = {0};
    bool from_disk = false;

    if (query_utf8(target, "user", &arguments.user, err) < 0 ||
        query_flag(target, "from_disk", &from_disk, err) < 0)
        return error_pass(err);
    /* A read-only token may work on a copy of the disk, since what it writes there is thrown away.
     * A token for one sandbox may not, since it could then occupy a host's few helper VMs. */
    if (from_disk ? *request->caller.sandbox.text : request->caller.is_read_only)
        return error_refuse(err, EACCES, REASON_FORBIDDEN,
                            from_disk ? "the token is for one sandbox, and needs that running"
                                      : "the token is read-only");

    struct rpc rpc = rpc_file_workspace(&arguments, NULL, NULL);
    auto_fd int fd =
        from_disk ? file_call_open_on_disk(request, rpc, err) : file_call_open(request, rpc, err);
    if (fd >= 0 && file_exchange(request, fd, OCTET_STREAM, err) == 0)
        return 0;
    return err->code == ENOSYS
               ? error_refuse(
                     err, ENOSYS, REASON_AGENT_TOO_OLD,
                     "an older berth runs this sandbox; upgrade its node, then stop and start it")
               : error_pass(err);
}

const struct route native_file_routes[] = {
    {"POST", SNAPSHOT "/files:stat", stat_file, BODY, .rights = ONLY_READS},
    {"POST", SNAPSHOT "/files:list", list_files, BODY, .rights = ONLY_READS},
    {"GET", SNAPSHOT "/files/content", download, .variant = TRANSFER_CONTENT},
    {"GET", SNAPSHOT "/files/archive", download, .variant = TRANSFER_ARCHIVE},
    {"POST", SANDBOX "/files:stat", stat_file, BODY, .rights = FOR_SANDBOX | ONLY_READS},
    {"POST", SANDBOX "/files:list", list_files, BODY, .rights = FOR_SANDBOX | ONLY_READS},
    {"POST", SANDBOX "/files:read", read_file_part, BODY, .rights = FOR_SANDBOX | ONLY_READS},
    {"POST", SANDBOX "/files:write", write_file, KEY | WRITE_BODY, .rights = FOR_SANDBOX},
    {"POST", SANDBOX "/files:write_batch", write_batch, KEY | BATCH_BODY, .rights = FOR_SANDBOX},
    {"POST", SANDBOX "/files:mkdir", make_folder, KEY | BODY, .rights = FOR_SANDBOX},
    {"POST", SANDBOX "/files:remove", remove_file, KEY | BODY, .rights = FOR_SANDBOX},
    {"POST", SANDBOX "/files:rename", rename_file, KEY | BODY, .rights = FOR_SANDBOX},
    {"POST", SANDBOX "/files:changes_enable", watch_changes},
    {"POST", SANDBOX "/files:changes_disable", watch_changes},
    {"POST", SANDBOX "/files:modified", watch_changes},
    {"PUT", SANDBOX "/files/content", upload, .variant = TRANSFER_CONTENT, .rights = FOR_SANDBOX},
    {"GET", SANDBOX "/files/content", download, .variant = TRANSFER_CONTENT, .rights = FOR_SANDBOX},
    {"PUT", SANDBOX "/files/archive", upload, .variant = TRANSFER_ARCHIVE, .rights = FOR_SANDBOX},
    {"GET", SANDBOX "/files/archive", download, .variant = TRANSFER_ARCHIVE, .rights = FOR_SANDBOX},
    {"POST", SANDBOX "/workspace", exchange_workspace, .rights = FOR_SANDBOX | FOR_READERS},
    {NULL},
};
