#include "node/heartbeat.h"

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
