/* For the bodies of which E2B's own daemon checks nothing. */
#pragma once

#include "protocol/api/body.h"

/* Reads a body whose fields are all LENIENT: a member of the wrong type counts as missing. */
void loose_body_read(struct client_body body, struct arena *arena, struct message ret);
