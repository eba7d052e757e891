#pragma once

#include "lib/base/error.h"

/* Leaves the dialler the host's network and resolver, and its sandbox's network log. Returns as
 * confine() does. */
int dialler_confine(struct error *err);
