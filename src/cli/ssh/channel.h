/* One SSH channel. A child process does its work, much as `berth exec` or `berth forward` would,
 * and this module moves the bytes between the channel and the child. */
#pragma once

/* Despite its name, this macro hides libssh's legacy names, which clash with berth's. */
#define LIBSSH_LEGACY_0_4
#include <libssh/callbacks.h>
#include <libssh/server.h>
#include <poll.h>

#include "lib/base/memory.h"

#define CHANNEL_WATCHED 4

struct channel;

/* user may be NULL. */
struct channel *channel_of_session(ssh_channel ssh, const char *sandbox, const char *user);
struct channel *channel_of_port(ssh_channel ssh, const char *sandbox, int port);
/* channel may be NULL. A command that still runs gets SIGHUP. */
void channel_free(struct channel *channel);

/* Moves bytes without waiting, and returns whether anything moved. */
bool channel_move(struct channel *channel);
bool channel_has_ended(const struct channel *channel);
void channel_watch(const struct channel *channel, struct pollfd ret[CHANNEL_WATCHED]);
