/* What the node and a keeper agree on. The keeper runs in its sandbox's folder, and the files there
 * tell a new node or a new keeper what is true. */
#pragma once

#define KEEPER_SOCKET "keeper.sock"
#define KEEPER_LOG "keeper.log"
/* Locked for as long as a keeper lives; holds its pid. */
#define KEEPER_LOCK "keeper.lock"

/* The gateway's table of synthetic addresses, which only grows. Snapshots copy it. */
#define NETWORK_NAMES_FILE "names"

#define SANDBOX_DISK "disk"
/* A snapshot that goes with the disk. While it exists the sandbox is suspended, and any VM is
 * stale. It is renamed to SANDBOX_SPENT before the guest runs again. */
#define SANDBOX_SAVED "saved"
#define SANDBOX_SPENT "spent"
/* In a saved state: a reason of protocol/eviction.h. */
#define EVICTED_MARK "displaced"
/* In a saved state that a rollback made: the guest goes on from another point than its logs. */
#define ROLLBACK_MARK "rolled-back"
/* A snapshot being written. */
#define SANDBOX_DRAFT "draft"
/* Present while the guest is meant to be paused, as against paused for a save. */
#define PAUSED_MARK "paused"
/* Why there is no VM; see protocol/keeper/ended.h. */
#define SANDBOX_ENDED "ended.json"

/* The free room that a guest needs to go on after a full disk, given the node's reserve. */
#define DISK_ROOM_TO_GO_ON(reserve) ((reserve) / 4 * 3)

/* The descriptors that a keeper starts with. */
enum keeper_descriptor {
    KEEPER_LISTENER_FD = 3,
    KEEPER_LOCK_FD,
    /* A pipe that closes when the node dies. A keeper with no sandbox yet ends then. */
    KEEPER_NODE_FD,
};
