/* Serves LINK_FILE_WATCH: sends the changes in a folder as they happen. */
#pragma once

#include "protocol/link/link.h"

int file_serve_watch(struct stream *stream, struct bytes fields, struct error *err);
