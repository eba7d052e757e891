/* Sends a file or a folder as a tar archive. */
#pragma once

#include "protocol/link/link.h"

int file_serve_pack(struct stream *stream, struct bytes fields, struct error *err);
