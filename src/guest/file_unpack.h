/* Unpacks a tar archive in a folder. The kernel confines each entry's path to that folder, and its
 * last step is replaced, never followed, so no order of links leads outside. */
#pragma once

#include "protocol/link/link.h"

int file_serve_unpack(struct stream *stream, struct bytes fields, struct error *err);
