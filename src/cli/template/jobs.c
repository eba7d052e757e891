#include "cli/template/jobs.h"

#include <stdio.h>

#include "cli/client/replies.h"
#include "cli/template/docker_login.h"
#include "cli/terminal/print.h"
#include "protocol/reasons.h"

struct follower {
    int files; /* This comes first, because read_descriptor gets the same context. */
    struct arena *arena;
    struct buffer unread;
    bool has_ended;
    struct job_event last; /* the event that ended the job */
};

ssize_t read_descriptor(void *context, void *into, size_t size, struct error *err)
{
    ssize_t count = read(*(int *)context, into, size);

    return count < 0 ? error_set(err, errno, "read what is to be sent") : count;
}

static int take_event(void *context, struct server_event given, struct error *err)
{
    struct follower *follower = context;
    auto_arena struct arena arena = {0};
    struct job_event event = {0};

    if (event_decode(given, &arena, job_event_target(&event), err) < 0)
        return error_pass(err);
    if (event.type == JOB_EVENT_PROGRESS) {
        auto_free char *line = text_sanitized(event.message ? event.message : "");
        fprintf(stderr, "%s\n", line);
    } else if (event.type == JOB_EVENT_OUTPUT) {
        if (event.data.len)
            (void)fwrite(event.data.ptr, 1, event.data.len, stderr);
    } else if (!follower->has_ended) {
        follower->has_ended = true;
        follower->last = event;
        arena_take(follower->arena, &arena);
    }
    return 0;
}

static int follow(void *context, struct bytes piece, struct error *err)
{
    struct follower *follower = context;

    return events_feed(&follower->unread, piece, take_event, follower, err);
}

/* An import sends its options as the body. A build's body is its files, so it uses a header. */
static int try_job(struct client *client, struct message options, int files, struct arena *arena,
                   struct variant_view *ret, struct error *err)
{
    auto_buffer struct buffer header = {0};
    struct follower follower = {files, arena};
    const struct job_event *last = &follower.last;
    struct request request = {"POST", .single_try = true, .write_reply = follow,
                              .context = &follower};

    if (files < 0) {
        request.path = "/v1/templates:import";
        request.body = options;
    } else {
        (void)lseek(files, 0, SEEK_SET);
        buffer_printf(&header, "X-Berth-Options: ");
        message_encode(options, ENCODE_ASCII, &header);
        request.path = "/v1/templates:build";
        request.header = buffer_text(&header);
        request.read_body = read_descriptor;
    }

    int result = client_send(client, &request, err);
    buffer_free(&follower.unread);
    if (result < 0)
        return error_pass(err);
    if (!last->template)
        return stream_error(last->code, last->message, last->retryable, last->details, err);
    *ret = *last->template;
    return 0;
}

/* err has a job's failure. If a registry refused the job and the user has a login for it that was
 * not tried yet, this adds the login and returns 0. */
static int add_login(struct registry_logins *logins, struct arena *arena, struct error *err)
{
    const char *end = strstr(err->text, ": ");
    struct registry_login login = {
        arena_text_of_bytes(arena, bytes_of(err->text, end ? end - err->text : 0))};
    struct error refusal = *err;

    if (!error_is(err, REASON_REGISTRY_UNAUTHORIZED))
        return error_pass(err);
    FOR_EACH (tried, *logins) {
        if (text_equal(tried->host, login.host))
            return error_pass(err);
    }

    int found = docker_login_find(login.host, arena, &login.credential, err);
    if (found == 0)
        *err = refusal;
    if (found <= 0)
        return error_pass(err);
    LIST_ADD(arena, logins, login);
    return 0;
}

/* job points into options, so each try sends the logins that are known by then. */
static int run_job(struct client *client, struct message options, struct job_options *job,
                   int files, struct arena *arena, struct variant_view *ret, struct error *err)
{
    if (client_await_server(client, err) < 0)
        return error_pass(err);
    do {
        if (try_job(client, options, files, arena, ret, err) == 0)
            return 0;
        /* With these reasons berth would exit with 126 or 127, but it is the build that failed. */
        if (error_is(err, REASON_COMMAND_NOT_FOUND) || error_is(err, REASON_COMMAND_NOT_EXECUTABLE))
            *err->reason = '\0';
    } while (add_login(&job->registry_credentials, arena, err) == 0);
    return error_pass(err);
}

int job_build(struct client *client, struct build_options options, int files, struct arena *arena,
              struct variant_view *ret, struct error *err)
{
    return run_job(client, build_options_message(&options), &options.job, files, arena, ret, err);
}

int job_import(struct client *client, struct import_body body, struct arena *arena,
               struct variant_view *ret, struct error *err)
{
    return run_job(client, import_body_message(&body), &body.job, -1, arena, ret, err);
}
