/* Dockerfiles and their words. No I/O. Faults have the reason "bad_dockerfile". */
#pragma once

#include "protocol/codec/json.h"
#include "protocol/reasons.h"

#define DOCKERFILE_LIMIT MIB
#define INSTRUCTION_LIMIT 2000
#define STAGE_LIMIT 64
#define WORD_LIMIT (256 * KIB)

#define bad_dockerfile(err, ...) error_refuse(err, EINVAL, REASON_BAD_DOCKERFILE, __VA_ARGS__)

/* Gives {escape, instructions: [{line, keyword, flags: {NAME: [VALUE]}, text, list?, heredocs}]}.
 * keyword is in upper case, text is what follows the flags, and list is that as an array of strings
 * if it is one. A heredoc is {name, content, expands}. An error names its line. */
int dockerfile_parse(struct bytes text, json_t **ret, struct error *err);

/* Splits at spaces that are not quoted, and changes nothing else. */
json_t *words_split(const char *text, char escape);

struct expansion {
    const json_t *variables;
    char escape;
    bool keeps_quotes; /* as in a heredoc */
};

/* Replaces variables and removes quotes. The caller frees the result. */
int word_expand(const char *word, const struct expansion *how, char **ret, struct error *err);

/* The name in a word such as <<-"EOF", for the caller to free; or NULL if it opens no heredoc. */
char *heredoc_name(const char *word);
