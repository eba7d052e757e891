/* Reading and writing one file. */
#pragma once

#include "protocol/link/link.h"

int file_serve_read(struct stream *stream, struct bytes fields, struct error *err);
int file_serve_write(struct stream *stream, struct bytes fields, struct error *err);
int file_serve_create(struct stream *stream, struct bytes fields, struct error *err);
