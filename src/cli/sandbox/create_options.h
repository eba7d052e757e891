/* Turns the options that describe a sandbox into the API's request. Nothing here calls the server.
 */
#pragma once

#include "cli/terminal/arguments.h"
#include "protocol/api/sandboxes.h"

#define LIFETIME_OPTION {"max-lifetime", 0, "DURATION", "delete it after so long, whatever it does"}
#define ROOM_OPTION {"wait", 0, "DURATION", "if the host is full, stand in line for so long"}

extern const struct option_rule create_options[];

/* The request for a sandbox, and what the server must be asked about before that is complete. */
struct new_sandbox {
    struct create_body body;
    const char *image;             /* to import, and to use as the template; or NULL */
    struct text_list volume_names; /* one for each of the body's mounts, which have no id yet */
};

/* Checks and reads all of create_options. */
int sandbox_describe(const struct arguments *arguments, struct arena *arena,
                     struct new_sandbox *ret, struct error *err);

/* The rest reads those of the options that other commands have too. */

/* Adds the variables of each --env-file, and then of each --env. */
int read_environment(const struct arguments *arguments, struct arena *arena, struct text_map *into,
                     struct error *err);
/* Adds each --label. */
int read_labels(const struct arguments *arguments, struct arena *arena, struct text_map *into,
                struct error *err);
/* Reads --cpus, --memory and --disk. */
int read_size(const struct arguments *arguments, struct sandbox_size *ret, struct error *err);
/* Reads --policy, or --allow and --deny. It leaves ret alone if none of them was given. */
int read_policy(const struct arguments *arguments, struct arena *arena, struct opaque *ret,
                struct error *err);

/* Returns the DST of a --copy, and gives its SRC for the caller to free. */
const char *split_copy(const char *pair, char **ret_source);
