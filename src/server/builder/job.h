/* A job is one import or one build. It runs on its caller's thread, and leaves nothing behind if it
 * fails. These functions report its progress and make its calls to the node. */
#pragma once

#include "lib/config/config.h"
#include "protocol/call.h"
#include "protocol/images/job_options.h"
#include "server/control/resources/templates.h"

enum job_news {
    NEWS_PULSE, /* there is no news; this comes about once a second */
    NEWS_PROGRESS,
    NEWS_OUTPUT, /* of a command */
};

struct job {
    struct control *control;
    const struct caller *caller;
    const struct config *config;
    const char *authorities; /* more certificates to trust, as PEM */
    /* If this fails, the job ends. */
    int (*report)(void *context, enum job_news news, struct bytes text, struct error *err);
    void *context;

    const char *name;              /* of the new template: NAME or NAME:TAG */
    struct template_wishes wishes; /* they outrank the image's labels */
    struct registry_logins credentials;
    bool allows_http;
    bool pulls; /* import an image even if it has been imported before */
};

/* Checks NAME or NAME:TAG. */
int job_check_name(const char *name, struct error *err);

/* Returns a descriptor. While it is open, the node removes nothing that the job makes or finds. */
int job_begin(const struct job *job, struct error *err);
__attribute__((format(printf, 3, 4))) int job_say(const struct job *job, struct error *err,
                                                  const char *format, ...);
/* Waits for something to read, as long as the job may take. */
int job_await(const struct job *job, int fd, struct error *err);

/* Both make a call for the caller's project, which they add to the request, and wait for its reply.
 * The first returns the connection. */
int job_stream(const struct job *job, struct rpc rpc, struct error *err);
int job_call(const struct job *job, struct rpc rpc, struct error *err);
/* Sends data on such a connection. */
int job_send(const struct job *job, int fd, struct bytes data, struct error *err);
/* Sends the end of the data, and waits for the last reply, which can have no text or list. */
int job_finish(const struct job *job, int fd, struct message ret, struct error *err);
