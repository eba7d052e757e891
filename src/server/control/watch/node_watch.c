/* Follows a node's node.watch, so that each state shown is true. Whenever the node comes up, its
 * full list of sandboxes is reconciled with the store. In a cluster this also renews the node's
 * lease. */
#include <poll.h>

#include "lib/base/log.h"
#include "protocol/codec/untyped_call.h"
#include "server/control/internal.h"
#include "server/control/nodes/node_links.h"
#include "server/control/watch/reports.h"

#define BEATS_IN_A_LEASE 10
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

static int reconcile(const struct node_link *node_link, int fd, struct error *err)
{
    struct control *control = node_link->control;
    auto_json json_t *expected = NULL;
    auto_json json_t *result = NULL;

    /* Asked first: a sandbox created after the node made its list is not missing. */
    if ((control->node_connector
             ? store_survey_node(control->store, node_link->id.text, &expected, err)
             : store_survey(control->store, SANDBOXES_CREATED, &expected, err)) < 0 ||
        channel_request(fd, "node.watch", NULL, err) < 0)
        return error_pass(err);
    if (!wait_for_input(control, fd, FOREVER))
        return error_say(err, ECANCELED, "closing");
    if (channel_await(fd, &result, FRAME_TIMEOUT_MS, err) < 0)
        return error_pass(err);

    if (reports_take_list(node_link, json_object_get(result, "sandboxes"), expected, err) < 0)
        return error_pass(err);
    return control->node_connector ? 0 : runner_resume_all(control, SANDBOXES_UNSETTLED, err);
}

/* The lease is in the node's own time, counted from what its clock last read. */
static int beat(struct node_link *node_link, int fd, struct error *err)
{
    struct control *control = node_link->control;
    auto_json json_t *grant = json_object(), *info = NULL;
    int64_t until;

    if (liveness_grant(control, node_link->id.text, &until, err) < 0)
        return error_pass(err);
    pthread_mutex_lock(&control->lock);
    int64_t offset = json_get_integer(node_link->info, "clock_ms", 0) - node_link->heard_at;
    json_object_set_new(grant, "heartbeat", json_integer(control->heartbeat));
    /* One node is enough to keep it in the bucket. */
    if (control->leads && text_equal(json_object_iter_key(json_object_iter(control->up_node_links)),
                                     node_link->id.text))
        json_object_set_new(grant, "store_every_ms", json_integer(control->lease_ms));
    pthread_mutex_unlock(&control->lock);

    if (until)
        json_object_set_new(grant, "until_ms", json_integer(until + offset));
    if (channel_send_json(fd, grant, FRAME_TIMEOUT_MS, err) < 0 ||
        channel_await(fd, &info, (int)control->lease_ms / 3, err) < 0)
        return error_pass(err);
    node_link_note_info(node_link, info);
    return 0;
}

/* Returns the connection on which the lease is renewed. */
static int greet(struct node_link *node_link, struct node_row *ret, struct error *err)
{
    auto_fd int fd = node_client_dial_address(node_link->control, node_link->address, err);
    auto_json json_t *info = NULL;
    struct uuid id;

    if (fd < 0 || channel_call(fd, "node.lease", NULL, &info, FRAME_TIMEOUT_MS, err) < 0)
        return error_pass(err);
    if (!uuid_parse(json_get_text(info, "node", NULL), &id))
        return error_say(err, EPROTO, "the node has no id");
    if (!node_link_claim_id(node_link, &id, info))
        return error_say(err, EEXIST,
                         "another node has its id, %s; end the one whose home is a copy", id.text);
    return liveness_greet(node_link->control, info, ret, err) < 0 ? error_pass(err) : take_fd(&fd);
}

/* A report that cannot be stored is fetched again, with the full list. */
static void follow(struct node_link *node_link, int fd, int heart, uint64_t rewinds,
                   struct error *err)
{
    struct control *control = node_link->control;
    int interval_ms = heart < 0 ? FOREVER : (int)control->lease_ms / BEATS_IN_A_LEASE;

    for (int64_t due = deadline_after(interval_ms);
         wait_for_input(control, fd, deadline_left(due));) {
        auto_json json_t *status = NULL;

        if (control->rewinds != rewinds) {
            (void)error_say(err, ESTALE, "the database has gone back in time");
            return;
        }
        if (!deadline_left(due)) {
            if (beat(node_link, heart, err) < 0 || reports_check_reserves(node_link, err) < 0)
                return;
            due = deadline_after(interval_ms);
        } else if (channel_receive_json(fd, &status, FRAME_TIMEOUT_MS, err) < 0 ||
                   (reports_take_status(node_link, status, NULL, err) < 0 && err->code != EBUSY)) {
            return;
        }
    }
}

/* True if the node was up. */
static bool watch_once(struct node_link *node_link, int fd, struct error *err)
{
    struct control *control = node_link->control;
    uint64_t rewinds = control->rewinds;
    struct node_row greeted;
    auto_fd int heart = control->node_connector ? greet(node_link, &greeted, err) : -1;

    if ((control->node_connector && heart < 0) || reconcile(node_link, fd, err) < 0 ||
        (control->node_connector &&
         (liveness_admit(control, &greeted, err) < 0 || beat(node_link, heart, err) < 0)))
        return false;
    node_link_set_up(node_link, true);
    follow(node_link, fd, heart, rewinds, err);
    node_link_set_up(node_link, false);
    return true;
}

/* A large cluster's handshakes, if all were begun at once, would all time out. */
static int stagger_ms(struct control *control)
{
    scoped_lock(&control->lock);
    size_t others_away = control->node_link_count - json_object_size(control->up_node_links) - 1;

    return others_away < control->node_link_count
               ? (int)arc4random_uniform(min_size(others_away * STAGGER_MS, MOST_STAGGER_MS))
               : 0;
}

void *node_watch_run(void *argument)
{
    struct node_link *node_link = argument;
    struct control *control = node_link->control;
    int delay_ms = 0;
    int complaint = 0; /* the code of the last failure that was logged */

    while (!node_link->unwanted && wait_for_input(control, -1, delay_ms + stagger_ms(control))) {
        struct error err = {0};
        auto_fd int fd = node_client_dial_address(control, node_link->address, &err);

        delay_ms = (int)min_size(2 * delay_ms + FIRST_RETRY_MS, LAST_RETRY_MS);
        if (fd >= 0 && watch_once(node_link, fd, &err)) {
            delay_ms = FIRST_RETRY_MS;
            complaint = 0;
        }
        node_link_release_id(node_link);
        if (!control->closing &&
            (fd >= 0 ? err.code != complaint : !complaint && delay_ms == LAST_RETRY_MS)) {
            log_warning("follow the node%s%s: %s", *node_link->address ? " at " : "",
                        node_link->address, err.text);
            complaint = err.code;
        }
    }
    node_link->ended = !control->closing;
    return NULL;
}
