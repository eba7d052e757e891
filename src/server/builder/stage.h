/* The state of a build and of its stages.
 *
 * A stage is a template's images and a disk over them. Each step that changes files has a key,
 * which covers all that led to it, and the node caches the disk under that key. So a stage boots
 * its build VM only for the first step that the cache lacks. */
#pragma once

#include "lib/dockerfile/dockerfile.h"
#include "server/builder/build.h"

struct stage {
    struct build *build;
    const struct instruction *from; /* NULL if the stage stands for an image in a --from */
    const char *name;               /* or NULL */
    bool is_done;

    /* These come from the template that the stage began with. */
    struct template_images images;
    const struct start_command *start;
    struct sandbox_size resources;
    bool is_from_scratch;

    /* Instructions change these. */
    struct variables env, arguments, labels;
    char *user, *workdir; /* owned; or NULL */
    struct text_list shell;
    struct digest key; /* of its last step, or empty */

    int build_vm; /* a connection that keeps the VM alive, or -1 */
    struct uuid build_vm_id;
};

struct build {
    const struct job *job;
    const struct build_request *request;
    struct arena arena; /* for what lasts as long as the build */
    struct dockerfile dockerfile;
    struct sandbox_size vm_size;
    struct stage preamble; /* holds the arguments from before the first FROM */
    /* First come the declared stages, and then those that stand for an image in a --from. */
    struct stage stages[2 * STAGE_LIMIT];
    size_t stage_count, declared_count;
};

void stage_free(struct stage *stage);
/* Starts the stage where another one ended. */
void stage_inherit(struct stage *stage, const struct stage *parent);

/* How the stage expands words: its environment outranks its arguments. */
struct expansion stage_expansion(const struct stage *stage);
/* The caller frees the result. */
int stage_expand(const struct stage *stage, const char *word, char **ret, struct error *err);
/* The first value of an instruction's flag, expanded; or NULL. */
int stage_flag(const struct stage *stage, const struct instruction *instruction, const char *name,
               struct arena *arena, const char **ret, struct error *err);
/* The absolute form of a path, which may be relative to the stage's working folder. */
const char *stage_path(const struct stage *stage, const char *path, struct arena *arena);

/* A copy in which U+FFFD stands for what is not UTF-8. */
const char *word_repaired(const char *word, struct arena *arena);
