#pragma once

#include "lib/base/error.h"

/* Leaves the worker its descriptors and its sandbox's output logs. Returns as confine() does. */
int worker_confine(struct error *err);
