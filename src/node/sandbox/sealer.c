#include "node/sandbox/sealer.h"

#include <sys/resource.h>

#include "lib/base/hash_map.h"
#include "lib/base/log.h"
#include "lib/snapshot/snapshot.h"
#include "protocol/keeper/folder.h"

/* A snapshot is often taken for a fork, which should not have to share the disk with this. */
#define DELAY_MS 2000
#define LOWEST_PRIORITY 19

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t added = PTHREAD_COND_INITIALIZER;
static struct hash_map due; /* a set of paths */

void sealer_add(const char *path)
{
    scoped_lock(&lock);

    (void)hash_map_set(&due, path, NULL);
    pthread_cond_signal(&added);
}

static void add_each(const struct node *node, const char *folder, const char *inner)
{
    auto_dir DIR *listing = folder_list(node->dir, folder);

    for (const char *name; (name = folder_next(listing));) {
        auto_free char *path = text_format("%s/%s%s", folder, name, inner);
        sealer_add(path);
    }
}

void sealer_add_all(const struct node *node)
{
    add_each(node, SNAPSHOTS_FOLDER, "");
    add_each(node, SANDBOXES_FOLDER, "/" SANDBOX_SAVED);
}

static struct hash_map await_due(void)
{
    scoped_lock(&lock);

    while (!due.count)
        pthread_cond_wait(&added, &lock);

    struct hash_map taken = due;
    due = (struct hash_map){0};
    return taken;
}

static void *seal_forever(void *argument)
{
    const struct node *node = argument;
    struct error err;

    (void)setpriority(PRIO_PROCESS, gettid(), LOWEST_PRIORITY);
    for (;;) {
        auto_hash_map struct hash_map paths = await_due();

        clock_sleep_ms(DELAY_MS);
        HASH_MAP_FOR_EACH (entry, &paths) {
            const char *path = entry->key;

            /* One that was woken or deleted meanwhile is no failure. */
            if (snapshot_seal(node->dir, path, &err) < 0 && file_exists(node->dir, path))
                log_warning("add the checksums of %s: %s", path, err.text);
        }
    }
    return NULL;
}

int sealer_start(const struct node *node, struct error *err)
{
    sealer_add_all(node);

    int result = thread_start(seal_forever, (void *)node, NULL);
    return result < 0 ? error_set(err, result, "start a thread") : 0;
}
