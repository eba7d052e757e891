/* The names of projects, templates and tags. */
#pragma once

#include "lib/base/error.h"

#define DEFAULT_PROJECT "default"
#define DEFAULT_TEMPLATE "base"
#define DEFAULT_TAG "latest"
#define CATALOG_NAME_LIMIT 128

/* Each such name becomes one step of a path, so this refuses one that could be more or less. kind
 * is what the error calls it. */
int catalog_check_name(const char *kind, const char *name, struct error *err);
