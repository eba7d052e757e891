/* The id of a node. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/uuid.h"

/* The id that the node's folder has had since its first start. No backup carries it. */
int identity_load(int node_dir, struct uuid *ret, struct error *err);
