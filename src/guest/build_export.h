/* Serves LINK_BUILD_EXPORT. It reads the root as commands see it, without its mounts, and looks at
 * the overlay's layers only to learn what may have changed. */
#pragma once

#include "protocol/link/link.h"

int build_serve_export(struct stream *stream, struct bytes request, struct error *err);
