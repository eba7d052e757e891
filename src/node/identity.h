#pragma once

#include "base/error.h"
#include "base/uuid.h"

/* The id that the node's folder has had since its first start. No backup carries it. */
int identity_load(int node_dir, struct uuid *ret, struct error *err);
