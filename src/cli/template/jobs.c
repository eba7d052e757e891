#include "cli/template/jobs.h"

#include <stdio.h>

#include "cli/client/replies.h"
#include "cli/template/docker_login.h"
#include "cli/terminal/print.h"
#include "protocol/reasons.h"

struct follower {
    int files; /* first, for read_descriptor */
    struct buffer unparsed;
    json_t *last; /* the event that ends it */
};

ssize_t read_descriptor(void *context, void *into, size_t size, struct error *err)
{
    ssize_t count = read(*(int *)context, into, size);

    return count < 0 ? error_set(err, errno, "read what is to be sent") : count;
}

static int follow(void *context, struct bytes piece, struct error *err)
{
    struct follower *follower = context;

    buffer_append(&follower->unparsed, piece);
    struct bytes rest = buffer_bytes(&follower->unparsed);
    for (;;) {
        auto_buffer struct buffer output = {0};
        auto_json json_t *event = NULL;
        int got = event_take(&rest, &event, err);
        const char *type = json_get_text(event, "type", "");

        if (got <= 0) {
            buffer_drop_front(&follower->unparsed, follower->unparsed.len - rest.len);
            return got;
        }
        if (text_equal(type, "progress")) {
            auto_free char *line = text_sanitized(json_get_text(event, "message", ""));
            fprintf(stderr, "%s\n", line);
        } else if (text_equal(type, "output")) {
            if (base64_decode(bytes_of_text(json_get_text(event, "data_base64", "")), &output))
                (void)fwrite(buffer_text(&output), 1, output.len, stderr);
        } else if (!follower->last) {
            follower->last = take_pointer(event);
        }
    }
}

static int try_job(struct client *client, const json_t *options, int files, json_t **ret,
                   struct error *err)
{
    auto_free char *text = json_dumps(options, JSON_COMPACT | JSON_ENSURE_ASCII);
    auto_free char *header = text_format("X-Berth-Options: %s", text);
    struct follower follower = {files};
    struct request request = {"POST",
                              "/v1/templates:import",
                              options,
                              .single_try = true,
                              .write_reply = follow,
                              .context = &follower};

    if (files >= 0) {
        (void)lseek(files, 0, SEEK_SET);
        request.path = "/v1/templates:build";
        request.body = NULL;
        request.header = header;
        request.read_body = read_descriptor;
    }
    int result = client_call(client, &request, NULL, err);
    auto_json json_t *last = follower.last;
    buffer_free(&follower.unparsed);
    if (result < 0)
        return error_pass(err);
    if (!json_object_get(last, "template"))
        return refusal_to_error(0, last, err);
    *ret = json_incref(json_object_get(last, "template"));
    return 0;
}

int job_build(struct client *client, json_t *options, int files, json_t **ret, struct error *err)
{
    json_t *credentials = json_object();

    json_object_set_new(options, "registry_credentials", credentials);
    /* The server is waited for first, since a job is never repeated blindly. */
    if (client_get(client, NULL, err, "/v1/server") < 0)
        return error_pass(err);
    while (try_job(client, options, files, ret, err) < 0) {
        const char *end = strstr(err->text, ": ");
        auto_free char *host = bytes_to_text(bytes_of(err->text, end ? end - err->text : 0));
        json_t *credential = NULL;
        struct error refusal = *err;

        /* A guest's command that was not found is a failed build. */
        if (text_starts_with(err->reason, "command_not_"))
            *err->reason = '\0';
        if (!error_is(err, REASON_REGISTRY_UNAUTHORIZED) || json_object_get(credentials, host) ||
            docker_login_find(host, &credential, err) < 0)
            return error_pass(err);
        if (!credential) {
            *err = refusal;
            return error_pass(err);
        }
        json_object_set_new(credentials, host, credential);
    }
    return 0;
}

int job_import(struct client *client, json_t *options, json_t **ret, struct error *err)
{
    return job_build(client, options, -1, ret, err);
}
