/* The keys under which a node caches the disk after each step of a build. A key hashes all that
 * decides the step's result, as JSON that must never change: caches of earlier releases use it. */
#pragma once

#include "protocol/guest_calls/process.h"
#include "protocol/images/template.h"

/* Files that match a pattern or, if that is NULL, one file with this name and content. */
struct copy_source {
    const char *pattern;
    const char *name, *content;
};

struct copy_source_list {
    LIST_MEMBERS(struct copy_source);
};

/* What a COPY, an ADD or a mount copies, and how. */
struct copy_spec {
    struct copy_source_list sources;
    struct text_list excludes; /* patterns */
    const char *destination;   /* absolute */
    bool is_into_folder;
    const char *owner; /* or NULL */
    int64_t mode;      /* a negative one keeps each file's */
    bool keeps_parents;
};

struct copy_inputs {
    const struct copy_spec *spec;
    /* For a copy from another stage, these are its last key and its images. Otherwise they are the
     * digest of what is copied, and NULL. */
    struct digest origin;
    const struct template_images *origin_images;
};

struct mount_inputs {
    struct text_map options;
    struct copy_inputs copy; /* its spec is NULL if the mount starts empty */
};

struct mount_inputs_list {
    LIST_MEMBERS(struct mount_inputs);
};

enum step_kind {
    STEP_WORKDIR,
    STEP_COPY,
    STEP_ADD,
    STEP_RUN,
};

struct step_inputs {
    enum step_kind kind;

    /* These two are of a WORKDIR. The user may be NULL. */
    const char *folder, *user;

    struct copy_inputs copy; /* of a COPY or an ADD */

    /* These three are of a RUN. The script has no items unless it is run as a file. */
    const struct process_spec *command;
    struct copy_source_list script;
    struct mount_inputs_list mounts;
};

/* previous is the key of the step before, or empty. False if some text is not UTF-8. */
bool step_key(const struct digest *previous, const struct template_images *images, int64_t disk_mib,
              const struct step_inputs *step, struct digest *ret);
