/* The words of a Dockerfile's instructions: quotes, variables and the names of heredocs. */
#pragma once

#include "lib/dockerfile/variables.h"
#include "protocol/reasons.h"

#define WORD_LIMIT (256 * KIB)

#define bad_dockerfile(err, ...) error_refuse(err, EINVAL, REASON_BAD_DOCKERFILE, __VA_ARGS__)

/* Splits at spaces that are not quoted, and changes nothing else. */
struct text_list words_split(const char *text, char escape, struct arena *arena);

struct expansion {
    const struct variables *variables;
    const struct variables *defaults; /* for names that variables lacks; or NULL */
    char escape;
    bool keeps_quotes; /* as in a heredoc */
};

/* Replaces variables and removes quotes. The caller frees the result. It may not be UTF-8, because
 * ${NAME#PATTERN} can cut a character in two. */
int word_expand(const char *word, const struct expansion *how, char **ret, struct error *err);

/* The name in a word such as <<-"EOF", for the caller to free; or NULL if it opens no heredoc. */
char *heredoc_name(const char *word);
