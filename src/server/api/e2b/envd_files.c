#include "server/api/e2b/envd_files.h"

#include <ctype.h>
#include <strings.h>

#include "lib/base/utf8.h"
#include "lib/http/multipart.h"
#include "protocol/link/file_ops.h"
#include "server/api/e2b/envd_guest.h"
#include "server/api/file_transfer.h"
#include "server/api/gunzip.h"
#include "server/control/resources/guest_calls.h"

#define NOTE_FIELD "X-Metadata-"
#define FILES_LIMIT 10000

int envd_download(struct api_request *request, struct error *err)
{
    struct file_arguments arguments =
        envd_file_arguments(request, http_query(&request->http->target, "path"));

    return file_download(request, rpc_file_read(&arguments, NULL, NULL), "application/octet-stream",
                         err);
}

struct upload {
    struct api_request *request;
    struct text_list notes;
    struct envd_written_files written;
    /* These two are of the file in progress. The connection is -1 between files. */
    struct file_arguments arguments;
    int fd;
    struct multipart parts;
};

static void upload_free(struct upload *upload)
{
    close_fd(&upload->fd);
    multipart_free(&upload->parts);
}

static int read_notes(struct api_request *request, struct text_list *notes, struct error *err)
{
    const struct http_head *head = request->http->head;
    size_t total = 0;

    *notes = (struct text_list){arena_alloc(&request->arena, 0)};
    for (const struct http_field *field = head->fields; field < head->fields + head->field_count;
         field++) {
        if (strncasecmp(field->name, NOTE_FIELD, strlen(NOTE_FIELD)) != 0)
            continue;

        auto_free char *note = text_format("%s=%s", field->name + strlen(NOTE_FIELD), field->value);
        for (char *at = note; *at != '='; at++)
            *at = (char)tolower((unsigned char)*at);
        if ((total += strlen(NOTE_PREFIX) + strlen(note)) > NOTES_LIMIT || !text_is_utf8(note))
            return bad_value(err, "metadata", "must be UTF-8, and at most %d bytes in all",
                             NOTES_LIMIT);
        text_list_add(&request->arena, notes, note);
    }
    return 0;
}

static int begin_file(void *context, const char *name, const char *filename, struct error *err)
{
    struct upload *upload = context;
    const char *path = http_query(&upload->request->http->target, "path");

    if (!text_equal(name, "file"))
        return 0;
    if (!path && !filename)
        return bad_value(err, "path", "must be given in the URL's query");
    if (upload->written.count == FILES_LIMIT)
        return bad_value(err, "file", "may be given at most %d times", FILES_LIMIT);
    upload->arguments = envd_file_arguments(upload->request, path ? path : filename);
    upload->arguments.parents = true;
    upload->arguments.notes = upload->notes;
    /* The first file is no part of the batch. Most uploads have no other, and the guest can sync
     * one file more cheaply than a batch. */
    upload->arguments.batched = upload->written.count > 0;
    upload->fd =
        file_call_open(upload->request, rpc_file_write(&upload->arguments, NULL, NULL), err);
    return upload->fd < 0 ? error_pass(err) : 0;
}

static int take_content(void *context, struct bytes piece, struct error *err)
{
    const struct upload *upload = context;

    return upload->fd < 0 ? 0 : file_send_data(upload->fd, piece, err);
}

static int end_file(void *context, struct error *err)
{
    struct upload *upload = context;
    struct api_request *request = upload->request;
    auto_fd int fd = take_fd(&upload->fd);
    struct file_entry_reply found = {0};

    if (fd < 0)
        return 0;
    if (file_finish_upload(fd, NULL, err) < 0 ||
        control_call(request->control, &request->caller, request->sandbox.text,
                     rpc_file_stat(&upload->arguments, &request->arena, &found), err) < 0)
        return error_pass(err);
    LIST_ADD(&request->arena, &upload->written,
             {found.entry.name, found.entry.path, "file",
              envd_view_notes(&found.entry, &request->arena)});
    return 0;
}

static int take_body(void *context, struct bytes piece, struct error *err)
{
    struct upload *upload = context;

    return !piece.len                ? 0
           : upload->parts.delimiter ? multipart_feed(&upload->parts, piece, err)
                                     : take_content(upload, piece, err);
}

int envd_upload(struct api_request *request, struct error *err)
{
    const struct http_head *head = request->http->head;
    __attribute__((cleanup(upload_free))) struct upload upload = {
        request, .fd = -1, .parts = {begin_file, take_content, end_file, &upload}};
    bool has_parts = http_field_has(head, "Content-Type", "multipart/form-data");
    bool is_gzip = http_field_has(head, "Content-Encoding", "gzip");
    auto_gunzip struct gunzip gunzip = {0};

    if (read_notes(request, &upload.notes, err) < 0 ||
        (has_parts ? multipart_begin(&upload.parts, http_field(head, "Content-Type"), err)
                   : begin_file(&upload, "file", NULL, err)) < 0)
        return error_pass(err);
    for (struct bytes piece = {.len = 1}; piece.len;) {
        if (request_read_piece(request, &piece, err) < 0 ||
            (is_gzip ? gunzip_feed(&gunzip, piece, take_body, &upload, err)
                     : take_body(&upload, piece, err)) < 0)
            return error_pass(err);
    }
    if ((has_parts ? multipart_feed(&upload.parts, bytes_of(NULL, 0), err)
                   : end_file(&upload, err)) < 0 ||
        (upload.written.count > 1 && file_end_batch(request, 0, err) < 0))
        return error_pass(err);
    return reply_message(request, 200, envd_written_files_message(&upload.written));
}
