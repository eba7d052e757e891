/* From options to the API's description of a sandbox. Nothing here calls the server. */
#pragma once

#include "cli/terminal/arguments.h"
#include "protocol/codec/json.h"

#define LIFETIME_OPTION {"max-lifetime", 0, "DURATION", "delete it after so long, whatever it does"}
#define ROOM_OPTION {"wait", 0, "DURATION", "if the host is full, stand in line for so long"}

extern const struct option_rule create_options[];

/* Checks create_options, and makes the API's Create of them. */
int sandbox_describe(const struct arguments *arguments, json_t **ret, struct error *err);
/* Adds each --env to the object's "env". */
int add_environment(const struct arguments *arguments, json_t *object, struct error *err);
int add_variables(const struct arguments *arguments, const char *option, json_t *object,
                  const char *key, struct error *err);
/* Adds each --label to its "metadata". */
int add_labels(const struct arguments *arguments, json_t *object, struct error *err);
/* Adds "resources" for --cpus, --memory and --disk. */
int add_resources(const struct arguments *arguments, json_t *description, struct error *err);
/* Adds what those of LIFETIME_OPTION and ROOM_OPTION that were given say. */
int add_times(const struct arguments *arguments, json_t *description, struct error *err);
/* Adds a "network_policy" if there is an --allow or a --deny. */
int add_policy(const struct arguments *arguments, json_t *description, struct error *err);

/* Gives the DST of a --copy, and its SRC for the caller to free. */
const char *split_copy(const char *pair, char **ret_source);
/* As the API takes it. what names the option for an error. */
int parse_duration(const char *what, const char *text, json_t **ret, struct error *err);
/* Sets the member to the option's values, if it has any. */
int add_option_list(const struct arguments *arguments, const char *option, json_t *object,
                    const char *key, struct error *err);
/* The same with its last value. */
int add_option_text(const struct arguments *arguments, const char *option, json_t *object,
                    const char *key, struct error *err);
