/* Parses a Dockerfile into its instructions. This does no I/O. */
#pragma once

#include "lib/dockerfile/words.h"

#define DOCKERFILE_LIMIT MIB
#define INSTRUCTION_LIMIT 2000
#define STAGE_LIMIT 64

struct heredoc {
    const char *name, *content;
    bool expands; /* its name was not quoted */
};

struct heredoc_list {
    LIST_MEMBERS(struct heredoc);
};

/* All its text is UTF-8. */
struct instruction {
    int line;
    const char *keyword;   /* in upper case */
    struct text_map flags; /* in their order; a name may come more than once */
    const char *text;      /* what follows the flags */
    struct text_list
        list; /* the text as a JSON array of strings; its items are NULL if it is none */
    struct heredoc_list heredocs;
};

struct instruction_list {
    LIST_MEMBERS(struct instruction);
};

struct dockerfile {
    char escape;
    struct instruction_list instructions;
};

/* A fault has REASON_BAD_DOCKERFILE, and its text names the line. */
int dockerfile_parse(struct bytes text, struct arena *arena, struct dockerfile *ret,
                     struct error *err);
