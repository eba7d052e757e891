/* Plain TCP to a session's port, as binary WebSocket messages or, after "Upgrade: tcp", unframed.
 */
#pragma once

#include "lib/http/websocket.h"
#include "server/api/request.h"

/* socket is NULL unless the WebSocket's handshake was answered before the token came. */
int native_tunnel(struct api_request *request, struct websocket *socket, struct error *err);
