/* What envd's calls into a guest have in common. As in E2B, a file call has root's rights, and what
 * it makes belongs to the request's user. Results are in the request's arena. */
#pragma once

#include "protocol/e2b/envd_files.h"
#include "protocol/guest_calls/file.h"
#include "server/api/e2b/handler.h"

/* The account that the request names, or the default one. */
const char *envd_user(struct api_request *request);
/* A path that is NULL, empty or starts with "~" is taken from the user's home. */
const char *envd_path(const char *path);
struct file_arguments envd_file_arguments(struct api_request *request, const char *path);

/* These two borrow from the entry, and put the rest in the arena that they are given. */
struct envd_entry envd_view_entry(const struct file_entry *entry, struct arena *arena);
struct text_map envd_view_notes(const struct file_entry *entry, struct arena *arena);
