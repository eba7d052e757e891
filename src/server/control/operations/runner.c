/* A runner is a state machine whose every wait has a deadline. So the thread of a request can drive
 * it, with no hand-off, and leaves it to a thread of its own only if the node takes longer than the
 * request will wait. */
#include "server/control/operations/runner.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "server/control/core/changes.h"
#include "server/control/operations/runner_steps.h"

static int64_t earlier(int64_t a, int64_t b)
{
    return a == FOREVER || (b != FOREVER && b < a) ? b : a;
}

enum wait_result {
    WAIT_READY,
    WAIT_AGAIN,
    WAIT_OUT_OF_TIME, /* the deadline of the driving thread has passed */
};

static enum wait_result wait_for_turn(struct runner *runner, int64_t deadline)
{
    bool with_node = runner->phase == PHASE_SEND || runner->phase == PHASE_AWAIT;
    int64_t overtaken_at = with_node ? runner->overtaken_at : FOREVER;
    struct pollfd watch[] = {{runner->connection, POLLIN},
                             {runner->news_fd, POLLIN},
                             {runner->control->closing_fd, POLLIN}};
    eventfd_t count;

    if (deadline_left(overtaken_at) == 0)
        runner_give_way(runner);
    if (deadline_left(runner->not_before) == 0)
        return WAIT_READY;

    int64_t until = earlier(earlier(runner->not_before, overtaken_at), deadline);
    (void)poll(watch, COUNT_OF(watch), deadline_left(until));
    if (watch[0].revents)
        return WAIT_READY;
    if (watch[1].revents && eventfd_read(runner->news_fd, &count) == 0) {
        runner_look_behind(runner);
        return runner->phase == PHASE_AWAIT ? WAIT_AGAIN : WAIT_READY;
    }
    return deadline_left(deadline) == 0 ? WAIT_OUT_OF_TIME : WAIT_AGAIN;
}

/* Frees the runner, unless work may have come since its last look. */
static bool retire(struct runner *runner)
{
    struct stripe *stripe = stripe_of(runner->control, runner->sandbox.text);
    scoped_lock(&stripe->lock);

    if (runner->has_news && !runner->control->closing) {
        runner->has_news = false;
        return false;
    }
    struct runner **link = &stripe->runners;
    while (*link != runner)
        link = &(*link)->next;
    *link = runner->next;
    pthread_cond_broadcast(&stripe->changed);

    job_free(&runner->job);
    close_fd(&runner->connection);
    close_fd(&runner->news_fd);
    free(runner);
    return true;
}

/* Has the runners of other sandboxes look again, if this one's last step has cleared their way. */
static void start_unblocked(struct runner *runner)
{
    FOR_EACH (sandbox, runner->unblocked)
        runner_work(runner->control, sandbox->text, deadline_after(0));
    runner->unblocked = (struct uuid_list){0};
}

/* True if the runner is gone, false if the deadline came first. */
static bool drive(struct runner *runner, int64_t deadline, bool one_job)
{
    while (!runner->control->closing) {
        enum wait_result waited = wait_for_turn(runner, deadline);

        if (waited == WAIT_OUT_OF_TIME)
            return false;
        if (waited == WAIT_AGAIN)
            continue;
        if (one_job && runner->phase == PHASE_RECORD)
            deadline = deadline_after(0);

        bool has_work = runner_step(runner);
        start_unblocked(runner);
        if (!has_work && retire(runner))
            return true;
    }
    return retire(runner);
}

static void *drive_to_end(void *runner)
{
    log_set_request(((struct runner *)runner)->request);
    drive(runner, FOREVER, false);
    return NULL;
}

/* False if the sandbox has no runner. This needs the stripe's lock. */
static bool tell_news(const struct stripe *stripe, const char *sandbox)
{
    for (struct runner *runner = stripe->runners; runner; runner = runner->next) {
        if (text_equal(runner->sandbox.text, sandbox)) {
            runner->has_news = true;
            (void)eventfd_write(runner->news_fd, 1);
            return true;
        }
    }
    return false;
}

void runner_hear_change(void *context, const char *sandbox)
{
    struct control *control = context;

    change_wake(control, sandbox);
    if (!sandbox)
        return;

    struct stripe *stripe = stripe_of(control, sandbox);
    scoped_lock(&stripe->lock);
    (void)tell_news(stripe, sandbox);
}

/* NULL if the sandbox has a runner already, which is told to look at the store again. */
static struct runner *open_runner(struct control *control, const char *sandbox)
{
    struct stripe *stripe = stripe_of(control, sandbox);
    scoped_lock(&stripe->lock);

    if (tell_news(stripe, sandbox))
        return NULL;

    struct runner *runner = alloc_zeroed(sizeof(*runner));
    runner->control = control;
    text_set(runner->request, sizeof(runner->request), log_request());
    text_set(runner->sandbox.text, sizeof(runner->sandbox.text), sandbox);
    /* Without one the runner still works, but a delete cannot overtake the job at hand. */
    runner->news_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    runner->connection = -1;
    runner->overtaken_at = FOREVER;
    runner->next = stripe->runners;
    stripe->runners = runner;
    return runner;
}

void runner_work(struct control *control, const char *sandbox, int64_t deadline)
{
    struct runner *runner = open_runner(control, sandbox);

    if (runner && !drive(runner, deadline, true) && thread_start(drive_to_end, runner, NULL) < 0)
        drive_to_end(runner);
}

int runner_resume_all(struct control *control, enum sandbox_set set, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct sandbox_revision_list sandboxes = {0};

    if (store_survey(control->store, set, &arena, &sandboxes, err) < 0)
        return error_pass(err);
    FOR_EACH (sandbox, sandboxes)
        runner_work(control, sandbox->id.text, deadline_after(0));
    return 0;
}

void runner_await_all(struct control *control)
{
    for (size_t i = 0; i < STRIPE_COUNT; i++) {
        struct stripe *stripe = &control->stripes[i];
        scoped_lock(&stripe->lock);

        while (stripe->runners)
            condition_wait(&stripe->changed, &stripe->lock, FOREVER);
    }
}
