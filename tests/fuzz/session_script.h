/* Drives a session with bytes from both sides. A secret must never reach the guest. */
#pragma once

#include "gateway/session.h"

#define SECRET "Zq7-kx93-vbn2-Wm41-ty65-Hd08"
#define POLICY                                                                                     \
    "{\"rules\": [{\"action\": \"allow\", \"to\": \"a.test\", \"path\": \"/open\"}],"              \
    " \"secrets\": [{\"name\": \"KEY\", \"value\": \"" SECRET "\", \"hosts\": [\"a.test\"],"       \
    " \"paths\": [\"/v1\"], \"query_parameters\": [\"k\"]}, {\"name\": \"AWS\", \"hosts\": "       \
    "[\"a.test\"], \"paths\": [\"/s3\"],"                                                          \
    " \"aws\": {\"access_key_id\": \"AKIDEXAMPLE\", \"secret_access_key\": \"other-value\"}}]}"
/* Stands for a placeholder, or from the upstream for the secret, which a fuzzer cannot guess. */
#define WORD_MARK 0xfe
#define PAIR_MARK 0xfd

static struct view *the_view(void *unused)
{
    static struct view *view;

    if (!view) {
        auto_arena struct arena arena = {0};
        struct sandbox_policy policy = {0};

        (void)sandbox_policy_decode(bytes_of_text(POLICY), &arena, &policy, &(struct error){0});
        view = view_new(&policy, NULL);
    }
    if (view->access.secrets.count != 2)
        abort();
    return view_hold(view);
}

static void drop_entry(void *unused, const struct network_entry *entry, int64_t number)
{
    (void)message_size(network_entry_message(entry));
}

static int accept_entry(void *unused, const struct network_entry *entry, int64_t number,
                        struct error *err)
{
    (void)message_size(network_entry_message(entry));
    return 0;
}

static void feed_piece(struct session *session, enum side side, struct bytes piece)
{
    auto_buffer struct buffer input = {0};
    char word[PLACEHOLDER_SIZE], pair[PLACEHOLDER_SIZE];

    secret_placeholder("KEY", word);
    secret_placeholder("AWS", pair);
    for (const uint8_t *at = piece.ptr; at < piece.ptr + piece.len; at++) {
        const char *text = *at == PAIR_MARK ? pair : side == SIDE_GUEST ? word : SECRET;
        buffer_append(&input,
                      *at == WORD_MARK || *at == PAIR_MARK ? bytes_of_text(text) : bytes_of(at, 1));
    }
    if (input.len)
        session->feed(session, side, buffer_bytes(&input));
}

/* The script is pieces: a byte whose top bit is the side and whose rest is a length, and so many
 * bytes. A length of 0 ends that side. Both sides first send their opening. */
static void run_script(struct session *(*make)(struct proxy *), const struct bytes openings[2],
                       struct bytes script)
{
    struct proxy proxy = {.to = {"a.test", true, .port = 443},
                          .is_tls = true,
                          .current_view = the_view,
                          .announce = accept_entry,
                          .report = drop_entry};
    struct session *session = make(&proxy);
    bool ended[2] = {false, false};
    struct bytes head, piece;

    feed_piece(session, SIDE_GUEST, openings[SIDE_GUEST]);
    feed_piece(session, SIDE_UPSTREAM, openings[SIDE_UPSTREAM]);
    while (session->state == SESSION_OPEN && bytes_take(&script, 1, &head) &&
           bytes_take(&script, min_size(*head.ptr & 127, script.len), &piece)) {
        enum side side = *head.ptr >> 7;

        if (ended[side] || session->is_blocked[side])
            continue;
        ended[side] = !piece.len;
        if (piece.len)
            feed_piece(session, side, piece);
        else
            session->end(session, side);
        session->out[SIDE_UPSTREAM].len = 0;
        session->advance(session);
    }
    struct buffer *seen = &session->out[SIDE_GUEST];
    /* Frames pass with their headers, which a script can make of the secret's bytes. */
    if (!strstr(buffer_text(seen), "HTTP/1.1 101") && !strcasestr(buffer_text(seen), "grpc") &&
        memmem(buffer_text(seen), seen->len, SECRET, strlen(SECRET)))
        abort();
    session->free(session);
}
