/* The ETag of a network policy, which the server and the CLI must compute alike. */
#pragma once

#include "protocol/codec/codec.h"

/* A quoted digest of the policy as the client wrote it. The policy may be unset. */
const char *policy_tag(struct opaque policy, struct arena *arena);
