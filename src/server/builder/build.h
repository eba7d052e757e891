/* A template from a Dockerfile. Its commands run in VMs of their own, under a network policy. */
#pragma once

#include "protocol/policy/rules.h"
#include "server/builder/context.h"
#include "server/builder/job.h"

/* All but the first two may be zero. */
struct build_request {
    const struct context *context;
    struct bytes dockerfile;
    const char *target;        /* a stage's name; by default the last */
    struct text_map arguments; /* for ARG */
    struct rule_list rules;    /* without any, the network is closed */
    struct text_list secrets;  /* names */
    bool skips_cache;
};

/* Needs a job that has begun. */
int build_template(const struct job *job, const struct build_request *request, struct arena *arena,
                   struct template *ret, struct error *err);
