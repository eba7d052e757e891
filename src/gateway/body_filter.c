#include "gateway/body_filter.h"

#include <strings.h>

#define SWITCHING_PROTOCOLS 101

static bool is_grpc(const struct http_message *head)
{
    static const char type[] = "application/grpc";
    const char *given = http_message_get(head, "content-type");

    return given && strncasecmp(given, type, strlen(type)) == 0 &&
           strchr("+;", given[strlen(type)]);
}

static void describe_as_decoded(struct http_message *head)
{
    http_message_remove(head, "content-encoding");
    http_message_remove(head, "content-length");
}

void body_filter_begin(struct body_filter *filter, const struct needles *needles,
                       struct http_message *head, struct buffer *out)
{
    const char *encoding = http_message_get(head, "content-encoding");
    const char *length_text = http_message_get(head, "content-length");
    int64_t length;

    *filter = (struct body_filter){.head = head, .masker = {needles}, .out = out};
    if (!needles->count)
        return;
    filter->framing.is_websocket = head->status == SWITCHING_PROTOCOLS;
    if (filter->framing.is_websocket || (is_grpc(head) && !encoding)) {
        filter->mode = BODY_FRAMED;
    } else if (encoding && (filter->decoder = decoder_new(encoding))) {
        bool has_length = length_text && text_to_integer(length_text, 0, INT64_MAX, &length);
        filter->mode = !has_length                 ? BODY_DECODED
                       : length <= HELD_BODY_LIMIT ? BODY_HELD
                                                   : BODY_WATCHED;
        if (!has_length)
            describe_as_decoded(head);
    }
}

static void pass_masked(void *context, struct bytes piece)
{
    struct body_filter *filter = context;

    filter->decoded += piece.len;
    masker_feed(&filter->masker, piece, false, filter->out);
}

static void only_look(void *context, struct bytes piece)
{
    struct body_filter *filter = context;
    auto_buffer struct buffer unwanted = {0};

    filter->decoded += piece.len;
    masker_feed(&filter->masker, piece, false, &unwanted);
}

static int refuse_secret(struct error *err)
{
    return error_say(err, EACCES, "a compressed response of over 1 MiB holds a secret");
}

/* Compressed input is held back while its decoded form may be the start of a secret. Input that
 * does not decode, such as a range of a compressed file, is masked as it is and passed on. */
static int watch(struct body_filter *filter, struct bytes input, struct error *err)
{
    size_t earlier = filter->held.len;

    buffer_append(&filter->held, input);
    filter->decoded = 0;
    int result = decoder_feed(filter->decoder, input, only_look, filter, err);
    if (filter->masker.found)
        return refuse_secret(err);
    if (result == -EBADMSG) {
        filter->masker.held.len = 0;
        filter->mode = BODY_PLAIN;
        masker_feed(&filter->masker, buffer_bytes(&filter->held), false, filter->out);
        return 0;
    }
    if (result < 0 || filter->held.len > HELD_BODY_LIMIT)
        return result < 0 ? result
                          : error_say(err, EFBIG, "the response's compression does not advance");

    size_t doubtful = filter->masker.held.len;
    size_t clean = !doubtful ? filter->held.len : doubtful <= filter->decoded ? earlier : 0;
    buffer_append(filter->out, bytes_of(filter->held.ptr, clean));
    buffer_drop_front(&filter->held, clean);
    return 0;
}

int body_filter_feed(struct body_filter *filter, struct bytes input, struct error *err)
{
    switch (filter->mode) {
    case BODY_FRAMED:
        return framing_feed(&filter->framing, &filter->masker, input, filter->out, err);
    case BODY_DECODED:
        return decoder_feed(filter->decoder, input, pass_masked, filter, err);
    case BODY_WATCHED:
        return watch(filter, input, err);
    case BODY_HELD:
        buffer_append(&filter->held, input);
        return filter->held.len > HELD_BODY_LIMIT
                   ? error_say(err, EBADMSG, "the response is longer than it says")
                   : 0;
    default:
        masker_feed(&filter->masker, input, false, filter->out);
        return 0;
    }
}

static int release_held(struct body_filter *filter, struct error *err)
{
    int result =
        decoder_feed(filter->decoder, buffer_bytes(&filter->held), pass_masked, filter, err);

    masker_feed(&filter->masker, bytes_of("", 0), true, filter->out);
    if (result == -EFBIG || (result < 0 && filter->masker.found)) {
        filter->out->len = 0;
        return result;
    }
    if (filter->masker.found) {
        describe_as_decoded(filter->head);
        return 0;
    }
    filter->out->len = 0;
    masker_feed(&filter->masker, buffer_bytes(&filter->held), true, filter->out);
    return 0;
}

int body_filter_end(struct body_filter *filter, struct error *err)
{
    if (filter->mode == BODY_HELD)
        return release_held(filter, err);
    if (filter->mode == BODY_WATCHED) {
        auto_buffer struct buffer unwanted = {0};

        masker_feed(&filter->masker, bytes_of("", 0), true, &unwanted);
        if (filter->masker.found)
            return refuse_secret(err);
        buffer_append(filter->out, buffer_bytes(&filter->held));
        return 0;
    }
    /* The guest gets this body decoded, so it could not notice by itself that the compressed stream
     * was cut short. */
    if (filter->mode == BODY_DECODED && filter->decoded && !decoder_is_at_end(filter->decoder))
        return error_say(err, EBADMSG, "the response's compression is cut short");
    masker_feed(&filter->masker, bytes_of("", 0), true, filter->out);
    return 0;
}

void body_filter_free(struct body_filter *filter)
{
    masker_free(&filter->masker);
    framing_free(&filter->framing);
    decoder_free(filter->decoder);
    buffer_free(&filter->held);
}
