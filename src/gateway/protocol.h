/* How a keeper and its gateway talk: one JSON object in each packet of a SOCK_SEQPACKET socket,
 * with at most one descriptor. An old keeper may start a newer gateway, so it passes
 * GATEWAY_PROTOCOL as the one argument. Both ends ignore types and fields that they do not know.
 *
 * On the control socket:
 *   keeper   {type: "policy", revision} and a memory file with the *policy*. Always comes first.
 *   gateway  {type: "applied", revision}, once no byte moves under an older policy. A gateway
 *            that cannot read a policy closes the network, and fails.
 *   gateway  {type: "dial", host, port} and a ticket: one end of a new socket pair.
 *   gateway  {type: "sign", host, key} and a ticket. host is a name or an address, and key a P-256
 *            public key in PEM. A gateway has one key, and asks again for a host after an hour or
 *            a new policy.
 *   gateway  {type: "roots"} and a ticket, before its first TLS to an upstream under each policy.
 *   gateway  {type: "report", ...}: a *report*.
 *   gateway  {type: "failed", why}, as it gives up.
 *
 * On the ticket of a dial:
 *   keeper   {type: "connected"} and the socket; or {type: "refused", why, rule?} for the rules,
 *            the guard or a cap; or {type: "unreachable", why}. The guest may be shown why.
 *   keeper   {type: "cut", why, rule?}, later. Hanging up cuts too.
 *   gateway  {type: "finished"} after a clean end. Hanging up without it resets the connection.
 *
 * On the ticket of a sign or roots:
 *   keeper   {type: "pem"} and a memory file: the leaf and then any intermediates, or all the roots
 *            that upstreams are verified against. Or {type: "refused", why}.
 *
 * A memory file is read from its offset, which must be 0.
 *
 * The *policy* is {sandbox?, rules?, secrets?, limits?, retired?}:
 *   sandbox  the id that a refusal puts in "berth net allow ID HOST"
 *   rules    as policy/rules.h loads them
 *   secrets  as policy/secrets.h loads them, with their values
 *   limits   {connections?, bytes_per_second?}: for the sandbox, each direction; 0 sets none
 *   retired  [VALUE]: former values of secrets, to be masked. A gateway also remembers those that
 *            it has held, so this is for one that starts after a rotation.
 *
 * A *report* is one entry of the network log. The gateway makes them all, also for what the keeper
 * told it on a ticket. None holds a secret's value, a query string or a header.
 *   kind      "lookup", "connection" or "request"
 *   verdict   "allowed", "refused", "failed" (allowed, but it did not work), or for a connection
 *             that was allowed earlier, at its end: "closed" or "cut"
 *   host      a name or an address
 *   port?     but for a lookup
 *   rule?     the rule that decided, as text; absent if none matched
 *   why?      unless allowed or closed
 *   connection?        a number that ties a connection's reports and its requests together
 *   opened?            true if the connection's requests are read, and reported
 *   method?, path?, status?, secrets?: [NAME]     for a request, reported when it ends
 *   sent?, received?   bytes from and to the guest; for a request, of its bodies */
#pragma once

#include "base/json.h"

#define GATEWAY_PROTOCOL "1"
#define GATEWAY_PORT 1025 /* where the redirect sends every TCP connection */
#define GATEWAY_DNS_PORT 53
#define GATEWAY_CONNECTION_LIMIT 1024
#define GATEWAY_PACKET_LIMIT 8192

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
