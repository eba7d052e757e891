#include "server/control/watch/node_watch.h"

#include <poll.h>

#include "lib/base/log.h"
#include "server/control/nodes/node_client.h"
#include "server/control/operations/runner.h"
#include "server/control/watch/node_lease.h"
#include "server/control/watch/reports.h"

#define FRAME_TIMEOUT_MS 30000
#define FIRST_RETRY_MS 5
#define LAST_RETRY_MS 500
#define STAGGER_MS 15
#define MOST_STAGGER_MS 15000

/* False when control is closing. */
static bool wait_for_input(const struct control *control, int fd, int timeout_ms)
{
    struct pollfd watch[] = {{fd, POLLIN}, {control->closing_fd, POLLIN}};

    while (poll(watch, COUNT_OF(watch), timeout_ms) < 0 && errno == EINTR)
        continue;
    return !control->closing;
}

static int reconcile(struct report_source *source, int fd, struct error *err)
{
    struct control *control = source->link->control;
    auto_arena struct arena arena = {0};
    struct sandbox_revision_list expected = {0};
    struct watch_reply reply = {0};
    struct rpc rpc = rpc_node_watch(NULL, &arena, &reply);

    /* The store is asked first, so a sandbox that is created after the node has made its list does
     * not count as missing. */
    if ((control->cluster
             ? store_survey_node(control->store, source->link->id.text, &arena, &expected, err)
             : store_survey(control->store, SANDBOXES_CREATED, &arena, &expected, err)) < 0 ||
        rpc_send(fd, rpc, err) < 0)
        return error_pass(err);
    if (!wait_for_input(control, fd, FOREVER))
        return error_say(err, ECANCELED, "closing");
    if (rpc_await(fd, rpc, FRAME_TIMEOUT_MS, err) < 0)
        return error_pass(err);
    return reports_take_list(source, reply.sandboxes, expected, err);
}

/* An error ends the connection. A report that could not be stored then comes again, with the next
 * full list. */
static int take_next_report(struct report_source *source, int fd, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct sandbox_report report = {0};

    if (channel_receive_message(fd, &arena, sandbox_report_target(&report), FRAME_TIMEOUT_MS, err) <
            0 ||
        (reports_take(source, &report, err) < 0 && err->code != EBUSY))
        return error_pass(err);
    return 0;
}

/* These two follow one connection to its end, and return true if the node was up meanwhile. */

static bool follow_lone_node(struct report_source *source, int fd, struct error *err)
{
    struct control *control = source->link->control;

    if (reconcile(source, fd, err) < 0 || runner_resume_all(control, SANDBOXES_UNSETTLED, err) < 0)
        return false;
    node_link_set_up(source->link, true);
    while (wait_for_input(control, fd, FOREVER) && take_next_report(source, fd, err) == 0)
        continue;
    node_link_set_up(source->link, false);
    return true;
}

static bool follow_cluster_node(struct report_source *source, int fd, struct error *err)
{
    auto_node_lease struct node_lease lease = {source->link, .fd = -1};

    if (node_lease_greet(&lease, err) < 0 || reconcile(source, fd, err) < 0 ||
        node_lease_admit(&lease, err) < 0)
        return false;
    node_link_set_up(source->link, true);
    while (wait_for_input(source->link->control, fd, deadline_left(lease.renew_at)) &&
           node_lease_check_database(&lease, err) == 0) {
        if (deadline_left(lease.renew_at)
                ? take_next_report(source, fd, err) < 0
                : node_lease_renew(&lease, err) < 0 || reports_check_reserves(source, err) < 0)
            break;
    }
    node_link_set_up(source->link, false);
    return true;
}

/* If a large cluster's handshakes were all begun at once, they would all time out. */
static int stagger_ms(struct node_links *links)
{
    scoped_lock(&links->lock);
    size_t others_away = links->count - links->up.count - 1;

    return others_away < links->count
               ? (int)arc4random_uniform(min_size(others_away * STAGGER_MS, MOST_STAGGER_MS))
               : 0;
}

static void *watch(void *argument)
{
    struct node_link *link = argument;
    struct control *control = link->control;
    int delay_ms = 0;
    int complaint = 0; /* the code of the last failure that was logged */

    while (!link->unwanted && wait_for_input(control, -1, delay_ms + stagger_ms(control->nodes))) {
        auto_report_source struct report_source source = {link};
        struct error err = {0};
        auto_fd int fd = node_client_dial_address(control, link->address, &err);

        delay_ms = (int)min_size(2 * delay_ms + FIRST_RETRY_MS, LAST_RETRY_MS);
        if (fd >= 0 &&
            (control->cluster ? follow_cluster_node : follow_lone_node)(&source, fd, &err)) {
            delay_ms = FIRST_RETRY_MS;
            complaint = 0;
        }
        node_link_release_id(link);
        if (!control->closing &&
            (fd >= 0 ? err.code != complaint : !complaint && delay_ms == LAST_RETRY_MS)) {
            log_warning("follow the node%s%s: %s", *link->address ? " at " : "", link->address,
                        err.text);
            complaint = err.code;
        }
    }
    link->ended = !control->closing;
    return NULL;
}

/* This needs the lock. */
static int add_link(struct control *control, const char *address, struct error *err)
{
    struct node_links *links = control->nodes;
    struct node_link *link = alloc_zeroed(sizeof(*link));

    link->control = control;
    text_set(link->address, sizeof(link->address), address);
    int result = thread_start(watch, link, &link->thread);
    if (result < 0) {
        node_link_free(link);
        return error_set(err, result, "start a thread");
    }
    links->items = (struct node_link **)alloc_resize((void *)links->items, links->count + 1,
                                                     sizeof(*links->items));
    links->items[links->count++] = link;
    return 0;
}

int node_watch_set_addresses(struct control *control, const struct hash_map *addresses,
                             struct error *err)
{
    struct node_links *links = control->nodes;
    auto_hash_map struct hash_map watched = {0};
    size_t kept = 0;

    scoped_lock(&links->lock);
    for (size_t i = 0; i < links->count; i++) {
        struct node_link *link = links->items[i];

        if (link->ended) {
            pthread_join(link->thread, NULL);
            node_link_free(link);
            continue;
        }
        link->unwanted = !hash_map_has(addresses, link->address);
        (void)hash_map_set(&watched, link->address, NULL);
        links->items[kept++] = link;
    }
    links->count = kept;

    HASH_MAP_FOR_EACH (address, addresses) {
        if (!hash_map_has(&watched, address->key) && add_link(control, address->key, err) < 0)
            return error_pass(err);
    }
    return 0;
}

void node_watch_await_all(struct control *control)
{
    for (size_t i = 0; i < control->nodes->count; i++)
        pthread_join(control->nodes->items[i]->thread, NULL);
}
