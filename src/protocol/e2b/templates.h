/* The bodies and views of E2B's templates, tags and builds. protocol/api/body.h says how a body is
 * read. */
#pragma once

#include "protocol/images/job_options.h"
#include "protocol/store/build_plan.h"

struct e2b_template_view {
    const char *template_id;
    struct uuid build_id;
    int64_t vcpus, memory_mib, disk_mib;
    bool is_public;
    struct text_list aliases, names;
    int64_t created_at_ms, updated_at_ms;
    struct opaque created_by, last_spawned_at; /* always null */
    int64_t spawn_count, build_count;
    const char *envd_version, *build_status;
};

struct e2b_template_list {
    LIST_MEMBERS(struct e2b_template_view);
};

struct e2b_alias_view {
    const char *template_id;
    bool is_public;
};

struct e2b_tag_view {
    const char *tag;
    struct uuid build_id;
    int64_t created_at_ms;
};

struct e2b_tag_list {
    LIST_MEMBERS(struct e2b_tag_view);
};

struct e2b_add_tags_body {
    const char *target; /* NAME or NAME:TAG */
    struct text_list tags;
};

struct e2b_tags_added {
    struct uuid build_id;
    struct text_list tags;
};

struct e2b_delete_tags_body {
    const char *name;
    struct text_list tags;
};

/* The request for a build, which is started by a later call. A size of 0 is not given. */
struct e2b_build_body {
    const char *name; /* NAME or NAME:TAG; or NULL */
    struct text_list tags;
    int64_t vcpus, memory_mib;
};

struct e2b_build_requested {
    const char *template_id;
    struct uuid build_id;
    bool is_public;
    struct text_list names, tags, aliases;
};

struct e2b_upload_offer {
    bool is_present; /* the files have been uploaded already */
    const char *url;
};

/* Text that is missing, or of the wrong type, is "". */
struct e2b_step {
    const char *type;
    struct text_list args;
    const char *files_hash;
    bool force;
};

/* The body that starts a build. It can only be read, and is never stored, since it may hold a
 * registry's password. What it lacks is NULL. */
struct e2b_recipe {
    const char *from_image, *from_template;
    const struct registry_credential *credential; /* for from_image */
    const char *start_command, *ready_command;
    bool force;
    struct {
        LIST_MEMBERS(struct e2b_step);
    } steps;
};

struct e2b_build_failure {
    const char *message;
};

struct e2b_build_progress {
    const char *template_id, *build_id, *status;
    struct text_list logs; /* always empty */
    struct build_line_list entries;
    const struct e2b_build_failure *reason; /* or NULL */
};

MESSAGE(e2b_template_view);
MESSAGE(e2b_template_list);
MESSAGE(e2b_alias_view);
MESSAGE(e2b_tag_view);
MESSAGE(e2b_tag_list);
MESSAGE(e2b_add_tags_body);
MESSAGE(e2b_tags_added);
MESSAGE(e2b_delete_tags_body);
MESSAGE(e2b_build_body);
MESSAGE(e2b_build_requested);
MESSAGE(e2b_upload_offer);
MESSAGE(e2b_recipe);
MESSAGE(e2b_build_failure);
MESSAGE(e2b_build_progress);
