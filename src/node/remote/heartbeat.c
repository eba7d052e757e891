#include "node/remote/heartbeat.h"

#include <stdatomic.h>

#include "lib/base/thread.h"

#define HEARTBEAT_FILE "heartbeat.json"
#define HEARTBEAT_FORMAT 1

int64_t heartbeat_raise(const struct node *node, int64_t beats)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int64_t highest = -1;
    auto_json json_t *stored = NULL, *next = NULL;
    struct error ignored;

    scoped_lock(&lock);
    if (highest < 0) {
        (void)json_read_file(node->dir, HEARTBEAT_FILE, HEARTBEAT_FORMAT, &stored, &ignored);
        highest = json_get_integer(stored, "beats", 0);
    }
    if (beats <= highest)
        return highest;
    highest = beats;
    /* A lease must not wait for a sync, or fail on a full disk. Any one node's file is enough. */
    next = json_pack("{si sI}", "format", HEARTBEAT_FORMAT, "beats", (json_int_t)beats);
    (void)json_write_file(node->dir, HEARTBEAT_FILE, next, SURVIVES_CRASH, &ignored);
    return highest;
}

static _Atomic bool is_storing;
static _Atomic int64_t stored_at_ms;

static void *store(void *argument)
{
    const struct node *node = argument;
    auto_json json_t *document = json_pack("{si sI}", "format", HEARTBEAT_FORMAT, "beats",
                                           (json_int_t)heartbeat_raise(node, 0));
    struct error ignored;

    (void)bucket_put_json(&(struct visit){node->bucket, .is_hurried = true}, HEARTBEAT_FILE,
                          document, &ignored);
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

int heartbeat_fetch(const struct node *node, const struct visit *visit, struct error *err)
{
    auto_json json_t *document = NULL;

    if (bucket_get_json(visit, HEARTBEAT_FILE, HEARTBEAT_FORMAT, &document, err) < 0)
        return err->code == ENOENT ? 0 : error_pass(err);
    (void)heartbeat_raise(node, json_get_integer(document, "beats", 0));
    return 0;
}
