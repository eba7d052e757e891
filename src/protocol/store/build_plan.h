/* The stored parts of a build that an E2B client prepares and follows over several calls. */
#pragma once

#include "protocol/codec/codec.h"

struct build_size {
    int64_t vcpus, memory_mib;
};

/* A tar file in the build cache. */
struct build_files {
    struct digest layer;
    int64_t bytes;
};

struct build_upload {
    const char *hash; /* the client's name for the files */
    struct build_files files;
};

/* The column builds.plan. */
struct build_plan {
    struct text_list tags;
    struct build_size size;
    struct {
        LIST_MEMBERS(struct build_upload);
    } uploads;
};

/* In the form in which E2B's API shows it. */
struct build_line {
    const char *timestamp, *level, *message;
};

/* The column build_logs.lines. */
struct build_line_list {
    LIST_MEMBERS(struct build_line);
};

MESSAGE(build_size);
MESSAGE(build_files);
MESSAGE(build_upload);
MESSAGE(build_plan);
MESSAGE(build_line);
MESSAGE(build_line_list);

/* NULL if the plan has no upload of that hash. */
struct build_upload *build_plan_find_upload(const struct build_plan *plan, const char *hash);
