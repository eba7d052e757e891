/* The calls that E2B's daemon serves in each sandbox: Connect RPC with JSON, and /files. */
#pragma once

#include "server/api/e2b/shared.h"

/* The flags of a route. */
enum envd_needs {
    UNARY = 1,
    STREAM = 2,
};

/* A streamed reply. A failure before its first message is reported by the dialect. */
int connect_send(struct api_request *request, json_t *message, struct error *err);
/* Ends it, with the failure unless that is NULL. One of a sandbox that is gone cuts the connection,
 * which is how the SDKs learn of that. */
int connect_end(struct api_request *request, const struct error *failure, struct error *err);
/* Waits for the descriptor, and meanwhile sends the keepalive. 0 if the client has left. */
int connect_await(struct api_request *request, int fd, const json_t *keepalive, struct error *err);

/* The account that the request names, for the caller to free. */
char *envd_user(const struct api_request *request);
/* The arguments of a file call for a path as E2B reads it, which may be NULL. */
json_t *envd_file_arguments(const struct api_request *request, const char *path);
json_t *envd_view_entry(const json_t *entry);
/* {NAME: VALUE}, or NULL if it has none. */
json_t *envd_view_notes(const json_t *entry);

e2b_handler envd_start, envd_connect, envd_list_processes, envd_send_input, envd_signal,
    envd_resize;
e2b_handler envd_stat, envd_make_folder, envd_move, envd_remove, envd_list;
e2b_handler envd_watch, envd_create_watcher, envd_poll_watcher;
e2b_handler envd_download, envd_upload;
