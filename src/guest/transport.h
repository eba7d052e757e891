#pragma once

#include "protocol/link/link.h"

/* Serves the link on the device that the kernel's command line names. Returns only an error. */
int transport_serve(struct link *link, struct error *err);
