/* /files: a file's content, down and up. */
#include <ctype.h>
#include <strings.h>

#include "lib/http/multipart.h"
#include "protocol/link/file_ops.h"
#include "server/api/e2b/envd.h"
#include "server/api/file_transfer.h"
#include "server/api/gunzip.h"

#define NOTE_FIELD "X-Metadata-"
#define FILES_LIMIT 10000

int envd_download(struct api_request *request, struct error *err)
{
    auto_json json_t *arguments =
        envd_file_arguments(request, http_query(&request->http->target, "path"));

    return file_download(request, "file.read", arguments, "application/octet-stream", err);
}

struct upload {
    struct api_request *request;
    json_t *notes;
    json_t *written;   /* the reply */
    json_t *arguments; /* of the file in progress, */
    int fd;            /* and its connection */
    struct multipart parts;
};

static void upload_free(struct upload *upload)
{
    json_decref(upload->notes);
    json_decref(upload->written);
    json_decref(upload->arguments);
    close_fd(&upload->fd);
    multipart_free(&upload->parts);
}

static int read_notes(const struct http_head *head, json_t *notes, struct error *err)
{
    size_t total = 0;

    for (const struct http_field *field = head->fields; field < head->fields + head->field_count;
         field++) {
        if (strncasecmp(field->name, NOTE_FIELD, strlen(NOTE_FIELD)) != 0)
            continue;

        auto_free char *note = text_format("%s=%s", field->name + strlen(NOTE_FIELD), field->value);
        for (char *at = note; *at != '='; at++)
            *at = (char)tolower((unsigned char)*at);
        if ((total += strlen(NOTE_PREFIX) + strlen(note)) > NOTES_LIMIT ||
            json_array_append_new(notes, json_string(note)) < 0)
            return bad_value(err, "metadata", "must be UTF-8, and at most %d bytes in all",
                             NOTES_LIMIT);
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
    if (json_array_size(upload->written) == FILES_LIMIT)
        return bad_value(err, "file", "may be given at most %d times", FILES_LIMIT);
    json_decref(upload->arguments);
    upload->arguments = envd_file_arguments(upload->request, path ? path : filename);
    /* Most uploads are of one file, which the guest can sync more cheaply than a batch. */
    json_object_update_new(upload->arguments,
                           json_pack("{sb sO sb}", "parents", true, "notes", upload->notes,
                                     "batched", json_array_size(upload->written) > 0));
    upload->fd = file_call_open(upload->request, "file.write", upload->arguments, NULL, err);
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
    auto_json json_t *found = NULL;

    if (fd < 0)
        return 0;
    if (file_finish_upload(fd, NULL, err) < 0 ||
        control_call(request->control, &request->caller, request->sandbox.text, "file.stat",
                     upload->arguments, &found, err) < 0)
        return error_pass(err);

    const json_t *entry = json_object_get(found, "entry");
    return json_array_append_new(upload->written,
                                 json_pack("{sO sO ss so*}", "name", json_object_get(entry, "name"),
                                           "path", json_object_get(entry, "path"), "type", "file",
                                           "metadata", envd_view_notes(entry)));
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
        request, json_array(), json_array(),
        NULL,    -1,           {begin_file, take_content, end_file, &upload}};
    bool has_parts = http_field_has(head, "Content-Type", "multipart/form-data");
    bool is_gzip = http_field_has(head, "Content-Encoding", "gzip");
    auto_gunzip struct gunzip gunzip = {0};

    if (read_notes(head, upload.notes, err) < 0 ||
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
        (json_array_size(upload.written) > 1 && file_end_batch(request, 0, err) < 0))
        return error_pass(err);
    return reply_json(request, 200, take_pointer(upload.written));
}
