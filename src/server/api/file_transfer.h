/* File content between HTTP and the request's sandbox, in pieces, whatever its size. call and
 * arguments are those of docs/protocols.md. */
#pragma once

#include "server/api/request.h"

/* Makes the call on the request's sandbox, or else its snapshot, and returns the connection. */
int file_call_open(struct api_request *request, const char *call, json_t *arguments, json_t **ret,
                   struct error *err);

/* Replies 200 with the data. A failure after the first byte leaves the reply unfinished. */
int file_download(struct api_request *request, const char *call, json_t *arguments,
                  const char *media_type, struct error *err);
/* The same from a connection whose data frames come next. */
int file_relay(struct api_request *request, int fd, const char *media_type, struct error *err);

/* The steps of an upload, on the connection of its call. */
int file_send_data(int fd, struct bytes data, struct error *err);
int file_finish_upload(int fd, json_t **ret, struct error *err);

/* These two give the call's second reply. The first sends the request's body. */
int file_upload(struct api_request *request, const char *call, json_t *arguments, json_t **ret,
                struct error *err);
int file_upload_bytes(struct api_request *request, json_t *arguments, struct bytes content,
                      json_t **ret, struct error *err);

/* Sends the request's body, and replies 200 with the data that comes back. */
int file_exchange(struct api_request *request, const char *call, json_t *arguments,
                  const char *media_type, struct error *err);

/* Makes the writes that were marked "batched" durable, all at once and even if a later one has
 * failed. Passes on the batch's result. */
int file_end_batch(struct api_request *request, int result, struct error *err);
