/* How a keeper and its gateway talk: one JSON object in each packet of a SOCK_SEQPACKET socket,
 * with at most one descriptor. An old keeper may start a newer gateway, so it passes
 * GATEWAY_PROTOCOL as the one argument.
 *
 * On the control socket:
 *   keeper   {type: "policy"} and a memory file with {rules}. Always the first message.
 *   gateway  {type: "dial", host, port} and a ticket: one end of a new socket pair.
 *   gateway  {type: "refused", host, port, why}; port is 0 for a lookup.
 *   gateway  {type: "failed", why}, as it gives up starting.
 *
 * On a ticket:
 *   keeper   {type: "connected"} and the socket. It hangs up to refuse, or later to cut.
 *   gateway  {type: "finished"} after a clean end. Hanging up without it resets the connection. */
#pragma once

#include "base/json.h"

#define GATEWAY_PROTOCOL "1"
#define GATEWAY_PORT 1025 /* where the redirect sends every TCP connection */
#define GATEWAY_DNS_PORT 53
#define GATEWAY_CONNECTION_LIMIT 1024

/* The descriptors that the gateway starts with. The keeper holds the two sockets open, so that the
 * guest's packets wait while a gateway starts. */
enum gateway_descriptor {
    GATEWAY_FD_CONTROL = 3,
    GATEWAY_FD_LISTENER,
    GATEWAY_FD_DNS,
    GATEWAY_FD_NAMES,
    GATEWAY_FD_NET_NAMESPACE,
    GATEWAY_FD_USER_NAMESPACE, /* closed when berth runs as root */
    GATEWAY_FD_END,
};

/* These give 0 or a negative errno. */
int packet_pair(int ret[2]);
/* Releases message. fd may be -1. */
int packet_send(int socket, json_t *message, int fd, int timeout_ms);
/* -ECONNRESET once the peer is gone. *ret_fd is -1 if none came; with NULL it is dropped. */
int packet_receive(int socket, json_t **ret, int *ret_fd, int timeout_ms);

static inline bool packet_is(const json_t *message, const char *type)
{
    return text_equal(json_get_text(message, "type", ""), type);
}
