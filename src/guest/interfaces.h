#pragma once

#include "lib/base/error.h"

/* Brings up lo, and eth0 with the addresses of protocol/link/guest_machine.h. */
int interfaces_start(struct error *err);
