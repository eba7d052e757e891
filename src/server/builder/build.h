/* A template from a Dockerfile. Its commands run in VMs of their own, under a network policy. */
#pragma once

#include "server/builder/context.h"
#include "server/builder/job.h"

/* All but the first two may be NULL or false. */
struct build_request {
    const struct context *context;
    struct bytes dockerfile;
    const char *target;      /* a stage's name; by default the last */
    const json_t *arguments; /* {NAME: VALUE}, for ARG */
    const json_t *rules;     /* NULL is closed */
    const json_t *secrets;   /* names */
    bool skips_cache;
};

/* Needs a job that has begun. */
int build_template(const struct job *job, const struct build_request *request, json_t **ret,
                   struct error *err);
