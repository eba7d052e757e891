/* How a keeper and its gateway talk: one JSON object in each packet of a SOCK_SEQPACKET socket,
 * with at most one descriptor. An old keeper may start a newer gateway, so it passes
 * GATEWAY_PROTOCOL as the one argument. Both ends ignore types and fields that they do not know.
 *
 * On the control socket:
 *   keeper   {type: "policy"} and a memory file: {sandbox, rules, ceiling?, secrets}, as
 *            lib/policy/access.h loads it. Always comes first.
 *   gateway  {type: "dial", host, port, reading} and a ticket: one end of a new socket pair.
 *            reading is the enum reading that the gateway's policy gave it.
 *   gateway  {type: "sign", host} or {type: "roots"}, and a ticket.
 *   gateway  {type: "report", ...}: an entry for the log, as lib/network_log/network_log.h has
 * them. gateway  {type: "begin", request, ...}: the entry so far of a request that is about to be
 * sent on. Its report has the same number as request. If a ticket comes with it, the keeper hangs
 * up on that once it has stored the entry. gateway  {type: "failed", why}, as it gives up.
 *
 * On the ticket of a dial:
 *   keeper   {type: "connected"} and the socket; {type: "refused", why} for the rules, the guard
 *            or a cap; {type: "unreachable", why}; or {type: "outdated"} if the policy now needs
 *            more reading. The guest may be shown why.
 *   keeper   {type: "cut", why}, later. Hanging up cuts too.
 *   gateway  {type: "finished"} after a clean end. Hanging up without it resets the connection.
 *
 * On the ticket of a sign or roots:
 *   keeper   {type: "pem"} and a memory file: a key and a certificate for the host, or all the
 * roots that upstreams are verified against. Or {type: "refused", why}.
 *
 * A memory file is read from its offset, which must be 0. */
#pragma once

#include "protocol/codec/json.h"

#define GATEWAY_PROTOCOL "1"
#define GATEWAY_PORT 1025 /* where the redirect sends every TCP connection */
#define GATEWAY_DNS_PORT 53
#define GATEWAY_CONNECTION_LIMIT 1024
#define GATEWAY_PACKET_LIMIT 32768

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
/* The same, with the content in a memory file and no wait. */
int packet_send_file(int socket, json_t *message, struct bytes content);
/* -ECONNRESET once the peer is gone. *ret_fd is -1 if none came; with NULL it is dropped. */
int packet_receive(int socket, json_t **ret, int *ret_fd, int timeout_ms);

static inline bool packet_is(const json_t *message, const char *type)
{
    return text_equal(json_get_text(message, "type", ""), type);
}
