/* What the tools share: the state of one call, and the cutting of a long reply into pages. All the
 * text of a reply is written for a model. */
#pragma once

#include "cli/mcp/session.h"
#include "protocol/cli/mcp.h"

/* The most text that one reply shows. */
#define MCP_TEXT_LIMIT (16 * KIB)

struct tool_call {
    struct mcp_session *session;
    struct client *client;
    struct arena *arena;            /* lasts until the reply has been sent */
    struct mcp_arguments arguments; /* checked against the tool's parameters */

    struct buffer text;       /* the reply */
    struct mcp_content image; /* the reply in place of text, if it has a type */
    bool has_failed;          /* the reply counts as an error, though text is shown as usual */
};

typedef int tool_runner(struct tool_call *call, struct error *err);

/* Keeps one page of a stream of any length. */
struct page {
    int64_t offset; /* where the page starts in the stream */
    int64_t total;  /* the stream's length so far */
    struct buffer content;
};

/* Returns an empty page that starts at the call's argument `offset`. */
struct page page_for(const struct tool_call *call);
int page_take(void *page, struct bytes piece, struct error *err);
/* Adds the content to the reply, says how to get the rest with that tool, and frees the page. */
void page_finish(struct page *page, struct tool_call *call, const char *tool);
/* Does all three for a text that is at hand. */
void reply_paged(struct tool_call *call, struct bytes text, const char *tool);

/* POSTs to the path of the call's sandbox with suffix after it. ret may be NO_MESSAGE. */
int tool_post(struct tool_call *call, const char *suffix, struct message body, struct message ret,
              struct error *err);
