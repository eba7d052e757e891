#include "server/builder/job.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>

#include "protocol/images/cache_calls.h"
#include "server/control/resources/access.h"

#define PULSE_MS 1000
#define FRAME_TIMEOUT_MS (300 * 1000)
#define PIECE_LIMIT (256 * KIB)
/* A job keeps what it uses from being collected, so it must end. */
#define JOB_LIMIT_HOURS 6

/* These belong to the job that runs on this thread. */
static _Thread_local int64_t job_deadline = FOREVER, next_token_check;

int job_check_name(const char *name, struct error *err)
{
    auto_free char *copy = text_copy(name);
    char *tag = copy;

    if (catalog_check_name("name", strsep(&tag, ":"), err) < 0)
        return error_pass(err);
    return tag ? catalog_check_name("tag", tag, err) : 0;
}

int job_begin(const struct job *job, struct error *err)
{
    if (job->name && (job_check_name(job->name, err) < 0 ||
                      control_check_template_change(job->caller, job->name, err) < 0))
        return error_pass(err);
    if (control_check_room_for_template(job->control, job->caller, err) < 0)
        return error_pass(err);
    job_deadline = deadline_after(JOB_LIMIT_HOURS * 3600 * 1000);
    return job_stream(job, rpc_cache_hold(&(struct cache_owner){job->caller->project}, NULL, NULL),
                      err);
}

int job_say(const struct job *job, struct error *err, const char *format, ...)
{
    char line[512];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    return job->report(job->context, NEWS_PROGRESS, bytes_of_text(line), err);
}

/* Revoking a token cuts its connections, but a job in the background has none. So a job checks. */
static int check_token(const struct job *job, struct error *err)
{
    struct credential credential = job->caller->credential;

    if (deadline_left(next_token_check))
        return 0;
    next_token_check = deadline_after(PULSE_MS / 2);
    return control_check_credential(job->control, &credential, err) == -EACCES ? error_pass(err)
                                                                               : 0;
}

int job_await(const struct job *job, int fd, struct error *err)
{
    while (deadline_left(job_deadline)) {
        if (check_token(job, err) < 0)
            return error_pass(err);
        if (io_wait(fd, POLLIN, deadline_after(PULSE_MS)) != -ETIMEDOUT)
            return 0;
        if (job->report(job->context, NEWS_PULSE, bytes_of(NULL, 0), err) < 0)
            return error_pass(err);
    }
    job_deadline = FOREVER;
    return error_refuse(err, EINVAL, REASON_BUILD_FAILED,
                        "an import or a build may take at most %d hours", JOB_LIMIT_HOURS);
}

int job_stream(const struct job *job, struct rpc rpc, struct error *err)
{
    auto_fd int fd = control_send_for_template(job->control, job->caller, rpc, err);

    if (fd < 0 || job_await(job, fd, err) < 0 || rpc_await(fd, rpc, FRAME_TIMEOUT_MS, err) < 0)
        return error_pass(err);
    return take_fd(&fd);
}

int job_call(const struct job *job, struct rpc rpc, struct error *err)
{
    auto_fd int fd = job_stream(job, rpc, err);

    return fd < 0 ? fd : 0;
}

int job_send(const struct job *job, int fd, struct bytes data, struct error *err)
{
    for (struct bytes piece;
         data.len && bytes_take(&data, min_size(data.len, PIECE_LIMIT), &piece);) {
        if (check_token(job, err) < 0 ||
            job->report(job->context, NEWS_PULSE, bytes_of(NULL, 0), err) < 0 ||
            channel_upload(fd, FRAME_DATA, piece, FRAME_TIMEOUT_MS, err) < 0)
            return error_pass(err);
    }
    return 0;
}

int job_finish(const struct job *job, int fd, struct message ret, struct error *err)
{
    if (channel_upload(fd, FRAME_END, bytes_of(NULL, 0), FRAME_TIMEOUT_MS, err) < 0 ||
        job_await(job, fd, err) < 0)
        return error_pass(err);
    return channel_await_reply(fd, NULL, ret, FRAME_TIMEOUT_MS, err);
}
