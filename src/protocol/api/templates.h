/* The native API's requests and views for templates, and the events of an import or a build. */
#pragma once

#include "protocol/api/errors.h"
#include "protocol/api/page.h"
#include "protocol/api/resources.h"
#include "protocol/images/job_options.h"
#include "protocol/images/oci.h"

/* What an import, a build and a tag share. In these bodies, a member that is zero is left out. */
struct job_options {
    struct resources_body resources;
    int64_t ready_timeout_ms;
    const char *name;
    struct registry_logins registry_credentials;
    bool insecure, pull;
    /* Each is a command for a shell, or the text of a JSON array. A client may also send the array
     * itself, which is read as its text. */
    const char *ready, *start;
};

/* POST /v1/templates:import, with an image or with layers. */
struct import_body {
    struct job_options job;
    const char *image;
    const struct oci_config *config;
    struct text_list layers; /* "sha256:HEX" */
};

/* The header X-Berth-Options of POST /v1/templates:build. */
struct build_options {
    struct job_options job;
    struct text_map build_args;
    const char *target;
    struct text_list secrets;
    bool no_cache;
    struct opaque network_policy;
    const char *dockerfile;
};

/* POST /v1/templates:tag */
struct tag_body {
    struct job_options job;
    const char *source;
};

MESSAGE(job_options);
MESSAGE(import_body);
MESSAGE(build_options);
MESSAGE(tag_body);

/* One tag of a template. */
struct variant_view {
    const char *reference, *content_hash;
    const char *runtime; /* always NULL */
    const char *arch;
    int64_t built_at_ms, artifact_size_bytes;
    const char *source; /* or NULL */
    struct resources_view resources;
    struct text_list start, ready;
    struct opaque whole;
};

struct template_view {
    const char *name;
    struct text_list aliases;
    const char *description; /* always NULL */
    int64_t created_at_ms, updated_at_ms;
    struct {
        LIST_MEMBERS(struct variant_view);
    } variants;
    struct opaque whole;
};

enum job_event_type {
    JOB_EVENT_UNKNOWN, /* from a newer server */
    JOB_EVENT_PROGRESS,
    JOB_EVENT_OUTPUT,
    JOB_EVENT_DONE,
    JOB_EVENT_ERROR,
};

/* An event has only the members that its type needs. */
struct job_event {
    enum job_event_type type;
    const char *code;                    /* error */
    const char *message;                 /* progress, error */
    struct optional_flag retryable;      /* error */
    const struct error_details *details; /* error */
    struct bytes data;                   /* output */
    const struct variant_view *template; /* done */
};

const char *job_event_type_name(enum job_event_type type);

/* GET /v1/layers/{digest} */
struct layer_found_view {
    bool found;
};

/* POST /v1/layers */
struct layer_view {
    const char *digest;
};

MESSAGE(variant_view);
MESSAGE(template_view);
MESSAGE(job_event);
MESSAGE(layer_found_view);
MESSAGE(layer_view);
PAGE_OF(template_view);
