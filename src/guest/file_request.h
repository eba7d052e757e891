/* One request for a file operation: the user that it acts as, its path, and its stream to the
 * host. */
#pragma once

#include "guest/account.h"
#include "lib/base/file.h"
#include "protocol/link/fields.h"
#include "protocol/link/file_ops.h"
#include "protocol/link/link.h"

/* While one is open, this thread alone has the account's permissions. */
struct file_request {
    struct stream *stream;
    struct bytes fields;
    struct account account;
    char *path; /* absolute, with no "." step and no slash at the end */
    bool has_switched_user;
    enum file_durability durability;
    bool is_confined;
    int outer_root; /* while it is confined */
    bool is_synced;
    struct buffer message; /* the host's latest */
};

#define auto_request __attribute__((cleanup(file_request_close)))

/* request starts as {0}, and must be closed even after a failure. */
int file_request_open(struct file_request *request, struct stream *stream, struct bytes fields,
                      struct error *err);
void file_request_close(struct file_request *request);
/* A path of the request in the form of request->path, to free. */
int file_request_path(const struct file_request *request, enum file_tag tag, char **ret,
                      struct error *err);
/* Whether the path was written so that it can only mean a folder: "a/", "a/." or "a/..". */
bool file_request_names_folder(const struct file_request *request);

/* Gives the thread root's capabilities for the rest of the request. What it creates still belongs
 * to the account. */
bool file_request_gain_privilege(const struct file_request *request);
/* If the request asks for durability, the first syncs the path, and the second the folder that
 * holds it. */
int file_request_sync(struct file_request *request, const char *path, struct error *err);
int file_request_sync_parent(struct file_request *request, const char *path, struct error *err);

/* The only answer of a change that takes no data. */
int file_request_confirm(struct file_request *request, struct error *err);
/* The first answer of a download, which describes the file, and that of an upload, which is
 * empty. */
int file_request_announce(struct file_request *request, const struct stat *status,
                          struct error *err);
int file_request_accept(struct file_request *request, struct error *err);
/* 1 with a piece of an upload, 0 at its end, or an error. The context is the request, which
 * makes this a source for struct tar_reader. */
int file_request_receive(void *context, struct bytes *ret, struct error *err);
int file_request_send(struct file_request *request, struct bytes data, struct error *err);
int file_request_send_end(struct file_request *request, struct error *err);
int file_request_report(struct file_request *request, int64_t files, int64_t bytes,
                        struct error *err);
