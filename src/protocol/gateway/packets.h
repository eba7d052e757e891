/* How a keeper and its gateway talk: one message in each packet of a SOCK_SEQPACKET socket, with at
 * most one descriptor. An old keeper may start a newer gateway, so it passes GATEWAY_PROTOCOL as
 * the one argument, and both ends ignore types and fields that they do not know.
 * The keeper's monitor sends PACKET_POLICY. Its dialler sends and reads all the others.
 *
 * A request that needs an answer carries a reply socket: one end of a new socket pair. Content that
 * may not fit in a packet comes as a memory file, which is read from its offset, and that must be
 * 0. */
#pragma once

#include "lib/base/seqpacket.h"
#include "protocol/policy/network_log.h"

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

enum packet_type {
    PACKET_UNKNOWN,

    /* From the keeper, on the control socket. */
    PACKET_POLICY, /* with a memory file of a struct sandbox_policy; it always comes first */

    /* From the gateway, on the control socket. */
    PACKET_DIAL,   /* host, port and reading, with a reply socket */
    PACKET_SIGN,   /* host, with a reply socket */
    PACKET_ROOTS,  /* with a reply socket */
    PACKET_REPORT, /* an entry for the network log */
    /* The entry so far of a request that is about to go upstream. Its report will have the same
     * request number. If it has a reply socket, the keeper closes that once the entry is stored. */
    PACKET_BEGIN,
    PACKET_FAILED, /* why, as the gateway gives up */

    /* From the keeper, on the reply socket of a dial. The guest may be shown why. */
    PACKET_CONNECTED,   /* with the connected socket */
    PACKET_REFUSED,     /* why: the rules, the guard or a cap. It also refuses a sign or roots. */
    PACKET_UNREACHABLE, /* why */
    PACKET_OUTDATED,    /* the policy now needs more reading, so the gateway must decide afresh */
    PACKET_CUT,         /* why, some time after PACKET_CONNECTED. Hanging up cuts too. */

    /* From the gateway, on the reply socket of a dial, after a clean end. Hanging up without it
     * resets the connection. */
    PACKET_FINISHED,

    /* From the keeper, on the reply socket of a sign or roots. Its memory file has a key and a
     * certificate for the host, or all the roots that upstreams are verified against. */
    PACKET_PEM,
};

struct gateway_packet {
    enum packet_type type;
    /* A report and a begin use all of it. Other types use only its host, port or why. */
    struct network_entry entry;
    int64_t request; /* pairs a report with its begin; otherwise 0 */
    int reading;     /* the enum reading that the gateway's policy gave a dial */
};

MESSAGE(gateway_packet);

/* Opens whatever the codec needs from the filesystem, before a process is confined. */
void packets_prepare(void);

/* These give 0 or a negative errno. fd may be -1. */
int packet_send(int socket, const struct gateway_packet *message, int fd, int timeout_ms);
/* The same, with the content in a memory file and no wait. */
int packet_send_file(int socket, const struct gateway_packet *message, struct bytes content);
/* -ECONNRESET once the peer is gone. *ret_fd is -1 if none came; with NULL it is dropped. */
int packet_receive(int socket, struct arena *arena, struct gateway_packet *ret, int *ret_fd,
                   int timeout_ms);
