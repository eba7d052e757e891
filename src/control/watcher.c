/* Follows node.watch, so that each state shown is true. Whenever the node comes up, its full list
 * of sandboxes is reconciled with the store. */
#include <poll.h>

#include "base/log.h"
#include "base/unix_socket.h"
#include "control/internal.h"
#include "control/progress.h"
#include "control/standing.h"
#include "wire/channel.h"

#define FRAME_TIMEOUT_MS 30000
#define FIRST_RETRY_MS 5
#define LAST_RETRY_MS 500

struct report {
    const char *sandbox;
    const json_t *status; /* NULL if the node does not have the sandbox */
    /* For the full list: the row's revision before the list was asked for. If it is still that,
     * the list is the later word, even from a node whose revisions were set back. */
    const json_t *revision_before;
};

enum finding {
    FINDING_NONE,
    FINDING_CHANGE,
    FINDING_WORK,
    FINDING_STRAY,
};

static int queue_leftover_delete(struct store *store, const struct standing *standing,
                                 struct error *err)
{
    struct operation_record operation;
    struct backlog backlog;

    if (store_get_backlog(store, standing->id.text, &backlog, err) < 0)
        return error_pass(err);
    if (backlog.count == 0 &&
        progress_queue(store, standing, OPERATION_DELETE, NULL, &operation, err) < 0)
        return error_pass(err);
    return FINDING_WORK;
}

static bool says_the_same(const struct standing *standing, const json_t *status)
{
    return json_get_integer(status, "revision", 0) == standing->revision &&
           text_equal(json_get_text(status, "state", NULL), sandbox_state_name(standing->observed));
}

static int write_report(struct store *store, void *context, struct error *err)
{
    const struct report *report = context;
    struct standing standing;
    int found = store_get_standing(store, report->sandbox, &standing, err);

    if (found <= 0)
        return found < 0 ? found : report->status ? FINDING_STRAY : FINDING_NONE;
    if (standing.observed == SANDBOX_DELETED)
        return report->status ? queue_leftover_delete(store, &standing, err) : FINDING_NONE;

    bool unchanged =
        report->revision_before && json_integer_value(report->revision_before) == standing.revision;
    if (report->status) {
        if (unchanged && !says_the_same(&standing, report->status))
            standing.revision = -1;
        if (!standing_observe(&standing, report->status))
            return FINDING_NONE;
    } else {
        if (!unchanged || standing.revision == INT64_MAX || standing.desired == SANDBOX_DELETED)
            return FINDING_NONE;
        log_warning("the node no longer has sandbox %s", report->sandbox);
        standing_lose(&standing);
    }
    if (standing_save(store, &standing, err) < 0)
        return error_pass(err);
    return standing_needs_restart(&standing) ? FINDING_WORK : FINDING_CHANGE;
}

/* A row is on disk before the node hears of its sandbox, and stays after the delete. So a sandbox
 * with no row at all means that the database is new, or older than the node's files. */
static void note_stray(struct control *control, const char *sandbox)
{
    scoped_lock(&control->lock);

    if (!json_object_get(control->strays, sandbox))
        log_warning("the database does not know sandbox %s, so it is left alone; restore "
                    "control/berth.db, or shut down and remove node/sandboxes/%s",
                    sandbox, sandbox);
    json_object_set_new(control->strays, sandbox, json_true());
}

static int take_report(struct control *control, struct report *report, struct error *err)
{
    int finding = store_transact(control->store, TRANSACTION_ESSENTIAL, write_report, report, err);

    if (finding == FINDING_STRAY)
        note_stray(control, report->sandbox);
    if (finding == FINDING_WORK)
        lane_work(control, report->sandbox, deadline_after(0));
    if (finding == FINDING_WORK || finding == FINDING_CHANGE)
        change_announce(control, report->sandbox);
    return finding < 0 ? finding : 0;
}

/* Strikes the sandbox off expected, which may be NULL. */
static int take_status(struct control *control, const json_t *status, json_t *expected,
                       struct error *err)
{
    struct uuid id;

    if (!uuid_parse(json_get_text(status, "sandbox", NULL), &id))
        return 0;

    struct report report = {id.text, status, json_object_get(expected, id.text)};
    int result = take_report(control, &report, err);
    json_object_del(expected, id.text);
    return result;
}

/* False when control is closing. */
static bool wait_for_input(const struct control *control, int fd, int timeout_ms)
{
    struct pollfd watch[] = {{fd, POLLIN}, {control->closing_fd, POLLIN}};

    while (poll(watch, COUNT_OF(watch), timeout_ms) < 0 && errno == EINTR)
        continue;
    return !control->closing;
}

static int reconcile(struct control *control, int fd, struct error *err)
{
    auto_json json_t *expected = NULL;
    auto_json json_t *result = NULL;
    const char *sandbox;
    json_t *value;
    size_t i;

    /* Asked first: a sandbox created after the node made its list is not missing. */
    if (store_survey(control->store, SANDBOXES_CREATED, &expected, err) < 0 ||
        channel_request(fd, "node.watch", NULL, err) < 0)
        return error_pass(err);
    if (!wait_for_input(control, fd, FOREVER))
        return error_say(err, ECANCELED, "closing");
    if (channel_await(fd, &result, FRAME_TIMEOUT_MS, err) < 0)
        return error_pass(err);

    json_t *statuses = json_object_get(result, "sandboxes");
    if (!json_is_array(statuses))
        return error_say(err, EPROTO, "the node's list of sandboxes is malformed");
    json_array_foreach (statuses, i, value) {
        if (take_status(control, value, expected, err) < 0)
            return error_pass(err);
    }
    json_object_foreach (expected, sandbox, value) {
        if (take_report(control, &(struct report){sandbox, NULL, value}, err) < 0)
            return error_pass(err);
    }
    return lane_resume_all(control, err);
}

static void follow(struct control *control, int fd, struct error *err)
{
    while (wait_for_input(control, fd, FOREVER)) {
        auto_json json_t *status = NULL;

        if (channel_receive_json(fd, &status, FRAME_TIMEOUT_MS, err) < 0 ||
            take_status(control, status, NULL, err) < 0)
            return;
    }
}

void *watcher_run(void *argument)
{
    struct control *control = argument;
    int delay_ms = 0;
    bool complained = false;

    while (wait_for_input(control, -1, delay_ms)) {
        struct error err = {0};
        auto_fd int fd = unix_connect(control->socket_dir, NODE_SOCKET, &err);

        delay_ms = (int)min_size(2 * delay_ms + FIRST_RETRY_MS, LAST_RETRY_MS);
        if (fd >= 0 && reconcile(control, fd, &err) == 0) {
            node_client_set_up(control, true);
            follow(control, fd, &err);
            node_client_set_up(control, false);
            delay_ms = FIRST_RETRY_MS;
            complained = false;
        }
        if (!complained && !control->closing && (fd >= 0 || delay_ms == LAST_RETRY_MS)) {
            log_warning("follow the node: %s", err.text);
            complained = true;
        }
    }
    return NULL;
}
