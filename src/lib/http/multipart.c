#include "lib/http/multipart.h"

#include <strings.h>

#include "protocol/reasons.h"

#define BOUNDARY_LIMIT 200
#define HEAD_LIMIT (16 * KIB)

static int refuse(const char *fault, struct error *err)
{
    return error_refuse(err, EINVAL, REASON_BAD_REQUEST, "the multipart body %s", fault);
}

void multipart_free(struct multipart *parser)
{
    free(parser->delimiter);
    buffer_free(&parser->held);
}

/* The caller frees it; NULL if it is missing. Browsers write a quote as %22, and others as \". */
static char *parameter_of(const char *field, const char *name)
{
    while ((field = strchr(field, ';'))) {
        auto_buffer struct buffer value = {0};

        field += 1 + strspn(field + 1, " \t");
        bool is_wanted = strncasecmp(field, name, strlen(name)) == 0 && field[strlen(name)] == '=';
        field += strcspn(field, "=;");
        field += *field == '=';

        bool is_quoted = *field == '"';
        for (field += is_quoted; *field && !strchr(is_quoted ? "\"" : "; \r", *field); field++) {
            bool is_encoded = text_starts_with(field, "%22");

            field += is_encoded
                         ? 2
                         : text_starts_with(field, "\\\\") ||
                               (text_starts_with(field, "\\\"") && field[2] && field[2] != ';');
            buffer_append(&value, bytes_of(is_encoded ? "\"" : field, 1));
        }
        if (is_wanted)
            return text_copy(buffer_text(&value));
    }
    return NULL;
}

int multipart_begin(struct multipart *parser, const char *content_type, struct error *err)
{
    auto_free char *boundary = parameter_of(content_type, "boundary");

    if (!boundary || !*boundary || strlen(boundary) > BOUNDARY_LIMIT)
        return refuse("needs a boundary in its Content-Type", err);
    parser->delimiter = text_format("\r\n--%s", boundary);
    buffer_printf(&parser->held, "\r\n");
    return 0;
}

/* These two give 1 if they moved on to another stage. */
static int read_head(struct multipart *parser, struct bytes *rest, struct error *err)
{
    const uint8_t *end = memmem(rest->ptr, rest->len, "\r\n\r\n", 4);
    struct bytes head;

    if (rest->len >= 2 && memcmp(rest->ptr, "--", 2) == 0) {
        parser->stage = MULTIPART_WHOLE;
        return 1;
    }
    if (!end || !bytes_take(rest, end + 4 - rest->ptr, &head))
        return rest->len > HEAD_LIMIT ? refuse("has a part with too long a head", err) : 0;

    auto_free char *text = bytes_to_text(head);
    char *field = strcasestr(text, "\r\nContent-Disposition:");
    if (!field)
        return refuse("has a part with no Content-Disposition", err);
    field[2 + strcspn(field + 2, "\r")] = '\0';

    auto_free char *name = parameter_of(field, "name"), *filename = parameter_of(field, "filename");
    parser->stage = MULTIPART_CONTENT;
    return parser->begin(parser->context, name ? name : "", filename, err) < 0 ? error_pass(err)
                                                                               : 1;
}

static int read_content(struct multipart *parser, struct bytes *rest, struct error *err)
{
    size_t length = strlen(parser->delimiter);
    const uint8_t *end = memmem(rest->ptr, rest->len, parser->delimiter, length);
    bool is_in_part = parser->stage == MULTIPART_CONTENT;
    struct bytes piece;

    /* The last bytes may be the start of the delimiter. */
    if (bytes_take(rest, end ? (size_t)(end - rest->ptr) : rest->len - min_size(rest->len, length),
                   &piece) &&
        is_in_part && piece.len && parser->take(parser->context, piece, err) < 0)
        return error_pass(err);
    if (!end || !bytes_take(rest, length, &piece))
        return 0;
    parser->stage = MULTIPART_HEAD;
    return is_in_part && parser->end(parser->context, err) < 0 ? error_pass(err) : 1;
}

int multipart_feed(struct multipart *parser, struct bytes input, struct error *err)
{
    int result = 1;

    if (parser->stage == MULTIPART_WHOLE)
        return 0;
    if (!input.len)
        return refuse("ends early", err);
    buffer_append(&parser->held, input);

    struct bytes rest = buffer_bytes(&parser->held);
    while (result > 0 && parser->stage != MULTIPART_WHOLE)
        result = parser->stage == MULTIPART_HEAD ? read_head(parser, &rest, err)
                                                 : read_content(parser, &rest, err);
    buffer_drop_front(&parser->held, parser->held.len - rest.len);
    return result < 0 ? result : 0;
}
