/* What a sandbox's idle policy and time limit say is due. This only computes. */
#pragma once

#include "server/store/records.h"

struct idle_verdict {
    bool acts;
    enum operation_kind action;
    bool wants_sample;    /* a stage depends on the guest's own activity */
    int64_t next_look_ms; /* or 0 for never */
};

struct idle_verdict idle_judge(const struct sandbox_record *sandbox, int64_t now);
/* When the sandbox's time limit, or else its timeout, is due; 0 if neither is. */
int64_t idle_expiry(const struct sandbox_record *sandbox);
/* Checks the times of a policy's stages. */
int idle_validate(const struct idle_policy *idle, struct error *err);
