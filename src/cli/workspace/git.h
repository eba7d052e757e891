/* Runs git so that it starts no hook, monitor or transport, whatever its settings say. The callers
 * use only commands that apply no filter either. */
#pragma once

#include "lib/base/file.h"

struct git_call {
    const char *folder;  /* where it runs */
    const char *git_dir; /* or NULL to find the one in folder */
    bool is_scratch;     /* the repository is berth's own or absent, so no user's settings apply */
    const char *const *variables; /* NAME=VALUE, ended by NULL; or NULL */
    struct bytes input;
    const char *input_file;  /* read in place of input */
    struct buffer *output;   /* is emptied first; or NULL */
    const char *output_file; /* written in place of output */
    bool answers_by_status;  /* an exit code up to 127 is returned, and is no error */
    int cpu_limit_s;         /* for hostile input; it bounds the memory too */
};

int git_run_words(const struct git_call *call, const char *const *words, struct error *err);
#define git_run(call, err, ...)                                                                    \
    git_run_words(&(call), (const char *const[]){__VA_ARGS__, NULL}, err)

/* Gives the output without its last line break, or NULL if git exits with an error code. */
int git_ask_words(const struct git_call *call, const char *const *words, char **ret,
                  struct error *err);
#define git_ask(call, ret, err, ...)                                                               \
    git_ask_words(&(call), (const char *const[]){__VA_ARGS__, NULL}, ret, err)

/* Returns the next field of an output, which it ends with a NUL in place. After the last it returns
 * NULL. */
char *git_next_field(struct buffer *output, size_t *position, char separator);

/* A git that answers questions for as long as it is open. Starts as GIT_SESSION_CLOSED. */
struct git_session {
    pid_t pid;
    int socket;
    int errors;
};

#define GIT_SESSION_CLOSED {0, -1, -1}

int git_session_open(struct git_session *session, const struct git_call *call,
                     const char *const *words, struct error *err);
/* Sends the question with its NUL, and reads an answer of so many fields that end with one. */
int git_session_ask(struct git_session *session, const char *question, size_t field_count,
                    struct buffer *answer, struct error *err);
void git_session_close(struct git_session *session);
