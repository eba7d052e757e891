/* What the parts of a build share.
 *
 * A stage is a template's images and a disk over them. Each step that changes files has a key,
 * which covers all that led to it, and the disk is cached under that key. So a VM, its bench, is
 * only booted for the first step that the cache lacks. */
#pragma once

#include "lib/dockerfile/dockerfile.h"
#include "lib/image/catalog.h"
#include "server/builder/build.h"

struct stage {
    struct build *build;
    const json_t *from; /* its instruction */
    size_t first;       /* the index of that */
    char *name;         /* or NULL */
    bool is_done;

    json_t *template; /* as it stands: the images it began with, and its settings */
    json_t *arguments, *labels, *shell;
    bool is_from_scratch;
    char key[DIGEST_SIZE]; /* of its last step, or empty */

    int build_vm; /* a connection that holds the VM, or -1 */
    struct uuid build_vm_id;
};

struct build {
    const struct job *job;
    const struct build_request *request;
    const json_t *instructions;
    char escape;
    json_t *arguments;                    /* from before the first FROM */
    json_t *resources;                    /* of a bench */
    struct stage stages[2 * STAGE_LIMIT]; /* then those that stand for an image in a --from */
    size_t stage_count, declared_count;
};

/* build.c */

/* The stage or image that a --from names, built if it has not been. */
int stage_find_source(struct stage *stage, const char *name, struct stage **ret, struct error *err);
/* The stage's arguments and, outranking them, its environment. */
json_t *stage_variables(const struct stage *stage);
/* The caller frees the results. A flag that is missing gives NULL. */
int stage_expand(const struct stage *stage, const char *word, char **ret, struct error *err);
int stage_flag(const struct stage *stage, const json_t *instruction, const char *name, size_t index,
               char **ret, struct error *err);
/* From the working folder, if the path is relative. */
char *stage_path(const struct stage *stage, const char *path);

/* bench.c */

/* Does the step, unless the cache has its result. description, which it takes, is all that decides
 * that besides the steps before. */
typedef int (*step_action)(struct stage *stage, void *context, struct error *err);
int stage_step(struct stage *stage, json_t *description, step_action act, void *context,
               struct error *err);
/* As job_stream and job_call, on the stage's bench, which they boot if need be. */
int build_vm_stream(struct stage *stage, const char *call, json_t *arguments, json_t **ret,
                    struct error *err);
int build_vm_call(struct stage *stage, const char *call, json_t *arguments, json_t **ret,
                  struct error *err);
/* Takes the arguments of process.start. An exit code other than 0 is an error. */
int build_vm_run(struct stage *stage, json_t *start, struct error *err);

/* copy.c */

/* What is NULL, 0 or false asks for nothing. */
struct copy_plan {
    struct stage *from; /* NULL for the context */
    json_t *sources;    /* patterns, or {name, content} for text */
    json_t *excludes;
    const char *destination; /* absolute */
    bool is_into_folder;
    const char *owner;
    int64_t mode; /* negative keeps each file's */
    bool keeps_parents;
};

/* All that decides the copy's result. */
int copy_describe(struct stage *stage, const struct copy_plan *plan, json_t **ret,
                  struct error *err);
int copy_perform(struct stage *stage, void *plan, struct error *err);
int copy_make_folder(struct stage *stage, const char *path, const char *owner, int64_t mode,
                     struct error *err);
int copy_parse_mode(const char *text, int64_t *ret, struct error *err);

/* These carry out an instruction; the first both COPY and ADD. */
int stage_copy(struct stage *stage, const json_t *instruction, struct error *err);
int stage_run(struct stage *stage, const json_t *instruction, struct error *err);
