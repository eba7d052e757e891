#include "node/remote/heartbeat.h"

#include <stdatomic.h>

#include "protocol/node/documents.h"

#define HEARTBEAT_FILE "heartbeat.json"

int64_t heartbeat_raise(const struct node *node, int64_t beats)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int64_t highest = -1;
    struct node_heartbeat stored = {0}, next = {beats};
    struct error ignored;

    scoped_lock(&lock);
    if (highest < 0) {
        (void)document_read(node->dir, HEARTBEAT_FILE, NULL, node_heartbeat_target(&stored),
                            &ignored);
        highest = stored.beats;
    }
    if (beats <= highest)
        return highest;
    highest = beats;
    /* A lease must not wait for a sync, or fail on a full disk. Any one node's file is enough. */
    (void)document_write(node->dir, HEARTBEAT_FILE, node_heartbeat_message(&next), SURVIVES_CRASH,
                         &ignored);
    return highest;
}

static _Atomic bool is_storing;
static _Atomic int64_t stored_at_ms;

static void *store(void *argument)
{
    const struct node *node = argument;
    struct node_heartbeat heartbeat = {heartbeat_raise(node, 0)};
    struct error ignored;

    (void)bucket_put_document(&(struct bucket_session){node->bucket, .is_hurried = true},
                              HEARTBEAT_FILE, node_heartbeat_message(&heartbeat), BUCKET_REPLACE,
                              &ignored);
    stored_at_ms = clock_steady_ms();
    is_storing = false;
    return NULL;
}

void heartbeat_store_later(const struct node *node, int64_t interval_ms)
{
    if (node->bucket && clock_steady_ms() - stored_at_ms >= interval_ms &&
        !atomic_exchange(&is_storing, true) && thread_start(store, (void *)node, NULL) < 0)
        is_storing = false;
}

int heartbeat_fetch(const struct node *node, const struct bucket_session *session,
                    struct error *err)
{
    struct node_heartbeat stored = {0};

    if (bucket_get_document(session, HEARTBEAT_FILE, NULL, node_heartbeat_target(&stored), err) < 0)
        return err->code == ENOENT ? 0 : error_pass(err);
    (void)heartbeat_raise(node, stored.beats);
    return 0;
}
