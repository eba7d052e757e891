/* A lane does one sandbox's operations, in order, and exists only while there are any.
 *
 * It is a state machine whose every wait has a deadline. That lets the thread of a request drive
 * it, with no hand-off, and leave it to a thread of its own only if the node takes longer than the
 * request will wait. */
#include <poll.h>
#include <sys/eventfd.h>

#include "server/control/operations/runner_steps.h"

static int64_t earlier(int64_t a, int64_t b)
{
    return a == FOREVER || (b != FOREVER && b < a) ? b : a;
}

enum wait_result {
    WAIT_READY,
    WAIT_AGAIN,
    WAIT_OUT_OF_TIME, /* the driving thread's, not the lane's */
};

static enum wait_result wait_for_turn(struct lane *lane, int64_t deadline)
{
    bool with_node = lane->phase == PHASE_SEND || lane->phase == PHASE_AWAIT;
    int64_t overtaken_at = with_node ? lane->overtaken_at : FOREVER;
    struct pollfd watch[] = {
        {lane->connection, POLLIN}, {lane->news_fd, POLLIN}, {lane->control->closing_fd, POLLIN}};
    eventfd_t count;

    if (deadline_left(overtaken_at) == 0)
        lane_give_way(lane);
    if (deadline_left(lane->not_before) == 0)
        return WAIT_READY;

    int64_t until = earlier(earlier(lane->not_before, overtaken_at), deadline);
    (void)poll(watch, COUNT_OF(watch), deadline_left(until));
    if (watch[0].revents)
        return WAIT_READY;
    if (watch[1].revents && eventfd_read(lane->news_fd, &count) == 0) {
        lane_look_behind(lane);
        return lane->phase == PHASE_AWAIT ? WAIT_AGAIN : WAIT_READY;
    }
    return deadline_left(deadline) == 0 ? WAIT_OUT_OF_TIME : WAIT_AGAIN;
}

/* Frees the lane, unless work may have come since its last look. */
static bool retire(struct lane *lane)
{
    struct stripe *stripe = stripe_of(lane->control, lane->sandbox.text);
    scoped_lock(&stripe->lock);

    if (lane->has_news && !lane->control->closing) {
        lane->has_news = false;
        return false;
    }
    struct lane **link = &stripe->lanes;
    while (*link != lane)
        link = &(*link)->next;
    *link = lane->next;
    pthread_cond_broadcast(&stripe->changed);

    job_free(&lane->job);
    close_fd(&lane->connection);
    close_fd(&lane->news_fd);
    free(lane);
    return true;
}

/* True if the lane is gone, false if the deadline came first. */
static bool drive(struct lane *lane, int64_t deadline, bool one_job)
{
    while (!lane->control->closing) {
        enum wait_result waited = wait_for_turn(lane, deadline);

        if (waited == WAIT_OUT_OF_TIME)
            return false;
        if (waited == WAIT_AGAIN)
            continue;
        if (one_job && lane->phase == PHASE_RECORD)
            deadline = deadline_after(0);
        if (!lane_step(lane) && retire(lane))
            return true;
    }
    return retire(lane);
}

static void *drive_to_end(void *lane)
{
    log_set_request(((struct lane *)lane)->request);
    drive(lane, FOREVER, false);
    return NULL;
}

/* Under the stripe's lock. */
static bool tell_news(const struct stripe *stripe, const char *sandbox)
{
    for (struct lane *lane = stripe->lanes; lane; lane = lane->next) {
        if (text_equal(lane->sandbox.text, sandbox)) {
            lane->has_news = true;
            (void)eventfd_write(lane->news_fd, 1);
            return true;
        }
    }
    return false;
}

void lane_nudge(struct control *control, const char *sandbox)
{
    struct stripe *stripe = stripe_of(control, sandbox);
    scoped_lock(&stripe->lock);

    (void)tell_news(stripe, sandbox);
}

/* NULL if the sandbox has a lane already, which is told to look at the store again. */
static struct lane *open_lane(struct control *control, const char *sandbox)
{
    struct stripe *stripe = stripe_of(control, sandbox);
    scoped_lock(&stripe->lock);

    if (tell_news(stripe, sandbox))
        return NULL;

    struct lane *lane = alloc_zeroed(sizeof(*lane));
    lane->control = control;
    text_set(lane->request, sizeof(lane->request), log_request());
    text_set(lane->sandbox.text, sizeof(lane->sandbox.text), sandbox);
    /* Without one the lane still works, but a delete cannot overtake the job at hand. */
    lane->news_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    lane->connection = -1;
    lane->overtaken_at = FOREVER;
    lane->next = stripe->lanes;
    stripe->lanes = lane;
    return lane;
}

void lane_work(struct control *control, const char *sandbox, int64_t deadline)
{
    struct lane *lane = open_lane(control, sandbox);

    if (lane && !drive(lane, deadline, true) && thread_start(drive_to_end, lane, NULL) < 0)
        drive_to_end(lane);
}

int lane_resume_all(struct control *control, enum sandbox_set set, struct error *err)
{
    auto_json json_t *unsettled = NULL;
    const char *sandbox;
    json_t *revision;

    if (store_survey(control->store, set, &unsettled, err) < 0)
        return error_pass(err);
    json_object_foreach (unsettled, sandbox, revision)
        lane_work(control, sandbox, deadline_after(0));
    return 0;
}

void lane_await_all(struct control *control)
{
    for (size_t i = 0; i < STRIPE_COUNT; i++) {
        struct stripe *stripe = &control->stripes[i];
        scoped_lock(&stripe->lock);

        while (stripe->lanes)
            condition_wait(&stripe->changed, &stripe->lock, FOREVER);
    }
}
