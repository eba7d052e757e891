/* The tools. All their text is written for a model. */
#pragma once

#include "cli/mcp/session.h"

/* Of one reply's text. */
#define MCP_TEXT_LIMIT (16 * KIB)

enum parameter_kind {
    TEXT,
    COUNT, /* from 0 */
    OWNED, /* the id of a sandbox or a snapshot of this session */
};

struct parameter {
    const char *name;
    enum parameter_kind kind;
    const char *description;
    bool is_optional;
};

struct tool_call {
    struct mcp_session *session;
    struct client *client;
    const json_t *arguments; /* checked against the parameters */
    const char *sandbox;
    struct buffer text; /* of the reply */
    json_t *image;      /* or NULL */
    bool has_failed;    /* the reply is an error, though it has more to show than the cause */
};

struct tool {
    const char *name;
    int (*run)(struct tool_call *call, struct error *err);
    const char *description;
    struct parameter parameters[5];
    bool only_reads;
};

#define SANDBOX_PARAMETER {"sandbox", OWNED, "An id from `create` or `fork`."}
#define OFFSET_PARAMETER {"offset", COUNT, "The byte to start at; 0 by default.", true}

/* Each ends with a tool that has no name. */
extern const struct tool mcp_sandbox_tools[], mcp_command_tools[], mcp_file_tools[];

/* Keeps one page of a stream of any length. Starts as {offset}. */
struct page {
    int64_t offset;
    int64_t total;
    struct buffer content;
};

int page_take(void *page, struct bytes piece, struct error *err);
/* Adds the content to the reply, says how to get the rest with that tool, and frees the page. */
void page_finish(struct page *page, struct tool_call *call, const char *tool);
/* The page of a text that the call's offset asks for. */
void reply_paged(struct tool_call *call, struct bytes text, const char *tool);

/* POSTs to a path below the call's sandbox, and takes the body. */
int tool_post(struct tool_call *call, const char *below, json_t *body, json_t **ret,
              struct error *err);
