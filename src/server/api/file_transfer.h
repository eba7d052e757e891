/* Moves file content between HTTP and the request's sandbox, in pieces, whatever its size. Each rpc
 * is a call of protocol/guest_calls/file.h. */
#pragma once

#include "protocol/guest_calls/file.h"
#include "server/api/request.h"

/* Makes the call on the request's sandbox, or else on its snapshot, and returns the connection. */
int file_call_open(struct api_request *request, struct rpc rpc, struct error *err);
/* The same on a copy of the disk, so the sandbox need not run. */
int file_call_open_on_disk(struct api_request *request, struct rpc rpc, struct error *err);
/* As file_call_open, for a call that ends with its first reply. */
int file_call(struct api_request *request, struct rpc rpc, struct error *err);

/* Replies 200 with the call's data. A failure after the first byte leaves the reply unfinished. */
int file_download(struct api_request *request, struct rpc rpc, const char *media_type,
                  struct error *err);
/* The same from a connection whose data frames come next. */
int file_relay(struct api_request *request, int fd, const char *media_type, struct error *err);

/* The steps of an upload, on the connection of its call. Here and below, ret may be NULL. */
int file_send_data(int fd, struct bytes data, struct error *err);
int file_finish_upload(int fd, struct file_totals *ret, struct error *err);

/* A whole upload: the first sends the request's body, and the second is a file.write. */
int file_upload(struct api_request *request, struct rpc rpc, struct file_totals *ret,
                struct error *err);
int file_upload_bytes(struct api_request *request, const struct file_arguments *arguments,
                      struct bytes content, struct file_totals *ret, struct error *err);

/* Sends the request's body on the connection, and replies 200 with the data that comes back. */
int file_exchange(struct api_request *request, int fd, const char *media_type, struct error *err);

/* Makes all writes that were marked as batched durable, even if a later one has failed. result is
 * the batch's, and is passed on unless it is a success and the sync fails. */
int file_end_batch(struct api_request *request, int result, struct error *err);
