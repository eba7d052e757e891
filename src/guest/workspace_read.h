/* Lists and reads the working folder. */
#pragma once

#include "guest/file_request.h"
#include "protocol/link/workspace_ops.h"

/* The RECORD_ENTRY of a file, with no path. */
struct record workspace_entry_of(const struct stat *status);

/* These append their answers to out, and send what has gathered there. */
int workspace_scan(struct file_request *request, char *const *skipped, size_t skipped_count,
                   struct buffer *out, struct error *err);
int workspace_read(struct file_request *request, int top, const struct record *record,
                   struct buffer *out, struct error *err);
