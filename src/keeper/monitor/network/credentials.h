/* What a gateway needs to open TLS and cannot get by itself. Both answer on the ticket, as
 * protocol/gateway/packets.h says, and take the operator's settings. */
#pragma once

#include "protocol/codec/json.h"

/* settings.authority is a path from dir. berth-signer reads it, so its key is never here. */
void credentials_send_leaf(int dir, const json_t *settings, const char *host, int reply_socket);
/* The host's own roots, and those in the file settings.upstream_ca. */
void credentials_send_roots(const json_t *settings, int reply_socket);
