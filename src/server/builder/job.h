/* An import or a build. It runs on its caller's thread, and ends without a trace if that fails. */
#pragma once

#include "lib/config/config.h"
#include "lib/registry/route.h"
#include "protocol/images/template.h"
#include "server/control/resources/templates.h"

enum job_news {
    NEWS_PULSE, /* nothing; it comes about once a second */
    NEWS_PROGRESS,
    NEWS_OUTPUT, /* of a command */
};

struct job {
    struct control *control;
    const struct caller *caller;
    const struct config *config;
    const char *authorities; /* more to trust, as PEM */
    /* A failure ends the job. */
    int (*report)(void *context, enum job_news news, struct bytes text, struct error *err);
    void *context;

    const char *name; /* NAME or NAME:TAG */
    /* {start?, ready?, timeout_ms?, vcpus?, memory_mib?, disk_mib?}. The first two are argvs, and
     * an empty start means none. They outrank the image's labels. */
    json_t *wishes;
    const json_t *credentials; /* {HOST: CREDENTIAL}, as in lib/registry/client.h */
    bool allows_http;
    bool pulls; /* an image again, though it has been imported */
};

/* Returns a descriptor. While it is open, nothing that the job makes or finds is removed. */
int job_begin(const struct job *job, struct error *err);
__attribute__((format(printf, 3, 4))) int job_say(const struct job *job, struct error *err,
                                                  const char *format, ...);
/* Waits for something to read, as long as the job may take. */
int job_await(const struct job *job, int fd, struct error *err);

/* Both take the reference to the arguments, and ret may be NULL. The first returns the connection.
 */
int job_stream(const struct job *job, const char *call, json_t *arguments, json_t **ret,
               struct error *err);
int job_call(const struct job *job, const char *call, json_t *arguments, json_t **ret,
             struct error *err);
/* Sends data on such a connection. The second sends its end, and gives the last reply. */
int job_send(const struct job *job, int fd, struct bytes data, struct error *err);
int job_finish(const struct job *job, int fd, json_t **ret, struct error *err);

/* Gives a template that has its images and settings the job's name and wishes, tries its start
 * command, and adds it. labels is {NAME: VALUE} or NULL. */
int job_publish(const struct job *job, json_t *template, const json_t *labels, json_t **ret,
                struct error *err);
/* A command for a shell, or a JSON array, as an argv. */
json_t *argv_of_text(const char *text);
int job_check_name(const char *name, struct error *err);
