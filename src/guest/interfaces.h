#pragma once

#include "base/error.h"

/* Brings up lo, and eth0 with the addresses of wire/machine.h. */
int interfaces_start(struct error *err);
