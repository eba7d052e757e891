#include "node/sandbox/sealer.h"

#include <sys/resource.h>

#include "lib/base/log.h"
#include "lib/base/thread.h"
#include "lib/snapshot/snapshot.h"
#include "protocol/keeper/folder.h"

/* The forks that follow many a snapshot should have the disk to themselves. */
#define DELAY_MS 2000
#define LOWEST_PRIORITY 19

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t added = PTHREAD_COND_INITIALIZER;
static json_t *due; /* a set of paths, or NULL */

void sealer_add(const char *path)
{
    scoped_lock(&lock);

    if (!due)
        due = json_object();
    json_object_set(due, path, json_true());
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

static json_t *await_due(void)
{
    scoped_lock(&lock);

    while (!due)
        pthread_cond_wait(&added, &lock);
    return take_pointer(due);
}

static void *seal_forever(void *argument)
{
    const struct node *node = argument;
    const char *path;
    json_t *unused;
    struct error err;

    (void)setpriority(PRIO_PROCESS, gettid(), LOWEST_PRIORITY);
    for (;;) {
        auto_json json_t *paths = await_due();

        clock_sleep_ms(DELAY_MS);
        json_object_foreach (paths, path, unused) {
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
