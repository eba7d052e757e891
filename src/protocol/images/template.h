/* A template: the images and settings that a sandbox starts from.
 *
 * The catalog stores one as a document, and each machine holds a copy. Template digests and the
 * keys of boot snapshots hash its canonical JSON, so a member that is missing must stay missing,
 * and an empty one empty: env.items is NULL without "env", and not NULL for "env": {}. */
#pragma once

#include "protocol/images/names.h"
#include "protocol/images/size.h"

#define TEMPLATE_FORMAT 1
#define DIGEST_SCHEME "sha256:"
#define READY_TIMEOUT_LIMIT_MS (1800 * 1000)

/* Both are assets. image lies over under, which may be empty. */
struct template_images {
    struct digest image, under;
};

/* A command that runs before the boot snapshot is taken. ready is repeated until it succeeds. */
struct start_command {
    struct text_list argv, ready;
    int64_t timeout_ms;
};

/* Only images.image is always there: the machine of a build's VM has the images and nothing else.
 */
struct template
{
    const char *name, *tag;
    struct text_list aliases;

    /* The digest covers these. */
    struct template_images images;
    struct text_map env;
    const char *user;                  /* or NULL */
    const char *workdir;               /* or NULL, and then commands start in their user's home */
    const struct start_command *start; /* or NULL */
    struct sandbox_size resources;     /* the defaults of its sandboxes */

    /* Of an imported image: its reference, the digests of its unpacked layers, and how many of
     * those are in images.under. */
    const char *source;
    struct digest_list layers;
    int64_t under_layers;

    /* The catalog sets these. */
    int format;
    const char *digest; /* DIGEST_SCHEME and a SHA-256 */
    int64_t size_bytes, created_at_ms;
};

struct template_list {
    LIST_MEMBERS(struct template);
};

MESSAGE(template_images);
MESSAGE(start_command);
MESSAGE(template);

/* The value for the member digest. */
const char *template_compute_digest(const struct template *template, struct arena *arena);

/* Appends the assets that must stay while the template does. NULL has none. */
void template_assets(const struct template *template, struct arena *arena,
                     struct digest_list *into);
