#include "lib/http/parser.h"

#include <llhttp.h>
#include <strings.h>

#define METHOD_LIMIT 32

struct http_parser {
    llhttp_t machine;
    enum http_stage stage;
    struct http_head head;
    char method[METHOD_LIMIT + 1];
    bool has_method;
    bool answers_head;
    bool has_status_line;
    struct buffer text; /* the target, then each name and value, all terminated */
    size_t field_count;
    size_t overhead; /* bytes since the start, or since the last byte of the body */
    struct buffer *body;
};

static int on_text(llhttp_t *machine, const char *at, size_t length)
{
    struct http_parser *parser = machine->data;

    if (parser->stage != HTTP_IN_HEAD)
        return 0;
    if (memchr(at, 0, length))
        return -1;
    buffer_append(&parser->text, bytes_of(at, length));
    return 0;
}

static int on_text_end(llhttp_t *machine)
{
    struct http_parser *parser = machine->data;
    struct buffer *text = &parser->text;

    if (parser->stage != HTTP_IN_HEAD)
        return 0;
    while (text->len && (text->ptr[text->len - 1] == ' ' || text->ptr[text->len - 1] == '\t'))
        text->len--;
    buffer_append_integer(text, 1, 0);
    return 0;
}

/* A status line can end with no reason phrase, and then no callback says that it has. */
static void end_status_line(struct http_parser *parser)
{
    if (parser->machine.type == HTTP_RESPONSE && !parser->has_status_line)
        buffer_append_integer(&parser->text, 1, 0);
    parser->has_status_line = true;
}

static int on_field_text(llhttp_t *machine, const char *at, size_t length)
{
    end_status_line(machine->data);
    return on_text(machine, at, length);
}

static int on_field_end(llhttp_t *machine)
{
    struct http_parser *parser = machine->data;

    if (parser->stage == HTTP_IN_HEAD && ++parser->field_count > HTTP_FIELD_LIMIT)
        return -1;
    return on_text_end(machine);
}

static const char *text_after(const char *text)
{
    return text + strlen(text) + 1;
}

static int on_head_end(llhttp_t *machine)
{
    struct http_parser *parser = machine->data;
    struct http_head *head = &parser->head;

    if (machine->http_major != 1 || machine->content_length > INT64_MAX)
        return -1;
    end_status_line(parser);
    const char *text = head->target = (const char *)parser->text.ptr;
    for (; head->field_count < parser->field_count; head->field_count++) {
        head->fields[head->field_count].name = text = text_after(text);
        head->fields[head->field_count].value = text = text_after(text);
    }
    head->method = parser->method;
    head->body_length = machine->flags & F_CHUNKED ? -1 : (int64_t)machine->content_length;
    head->is_http_1_0 = machine->http_minor == 0;
    head->keep_alive = !head->is_http_1_0 && llhttp_should_keep_alive(machine);
    head->status = machine->status_code;
    if (head->status && !(machine->flags & F_CONTENT_LENGTH))
        head->body_length = -1;
    parser->stage = HTTP_IN_BODY;
    /* To llhttp, 1 means that no body follows. */
    return head->status && (parser->answers_head || head->status < 200 || head->status == 204 ||
                            head->status == 304);
}

static int on_body(llhttp_t *machine, const char *at, size_t length)
{
    struct http_parser *parser = machine->data;

    buffer_append(parser->body, bytes_of(at, length));
    return 0;
}

static int on_message_end(llhttp_t *machine)
{
    struct http_parser *parser = machine->data;

    parser->stage = HTTP_COMPLETE;
    return HPE_PAUSED;
}

static struct http_parser *parser_new(llhttp_type_t type)
{
    static const llhttp_settings_t settings = {
        .on_url = on_text,
        .on_url_complete = on_text_end,
        .on_status = on_text,
        .on_header_field = on_field_text,
        .on_header_field_complete = on_text_end,
        .on_header_value = on_text,
        .on_header_value_complete = on_field_end,
        .on_headers_complete = on_head_end,
        .on_body = on_body,
        .on_message_complete = on_message_end,
    };
    struct http_parser *parser = alloc_zeroed(sizeof(*parser));

    llhttp_init(&parser->machine, type, &settings);
    parser->machine.data = parser;
    return parser;
}

struct http_parser *http_parser_new(void)
{
    return parser_new(HTTP_REQUEST);
}

struct http_parser *http_parser_new_response(bool answers_head)
{
    struct http_parser *parser = parser_new(HTTP_RESPONSE);

    parser->has_method = true;
    parser->answers_head = answers_head;
    return parser;
}

bool http_parser_finish(struct http_parser *parser)
{
    if (parser->stage == HTTP_IN_BODY)
        (void)llhttp_finish(&parser->machine);
    return parser->stage == HTTP_COMPLETE;
}

void http_parser_free(struct http_parser *parser)
{
    if (parser)
        buffer_free(&parser->text);
    free(parser);
}

/* llhttp refuses a method that it does not know, and its releases know different ones. A request's
 * framing does not depend on its method, so that is read here and llhttp is always told POST. */
static int feed_method(struct http_parser *parser, struct bytes *input, struct error *err)
{
    size_t length = strlen(parser->method);
    char next = (char)input->ptr[0];
    bool is_blank_line = !length && (next == '\r' || next == '\n');

    if (next == ' ' && length) {
        parser->has_method = llhttp_execute(&parser->machine, "POST ", 5) == HPE_OK;
    } else if (length < METHOD_LIMIT && ((next >= 'A' && next <= 'Z') || next == '-')) {
        parser->method[length] = next;
    } else if (!is_blank_line || parser->overhead + METHOD_LIMIT >= HTTP_HEAD_LIMIT - 1) {
        return error_say(err, EBADMSG, "the request is not valid HTTP/1.1: it has no method");
    }
    parser->overhead++;
    *input = bytes_of(input->ptr + 1, input->len - 1);
    return 0;
}

/* Never passes more than the limit has room for, so a head cannot end beyond it. */
static int feed_piece(struct http_parser *parser, struct bytes *input, struct error *err)
{
    size_t length = min_size(input->len, HTTP_HEAD_LIMIT - parser->overhead);
    size_t body_before = parser->body->len;
    bool was_in_head = parser->stage == HTTP_IN_HEAD;
    const char *start = (const char *)input->ptr;

    if (!length)
        return error_say(err, EMSGSIZE, "the message's head or trailer is larger than %d KiB",
                         (int)(HTTP_HEAD_LIMIT / KIB));
    llhttp_errno_t fault = llhttp_execute(&parser->machine, start, length);
    if (parser->field_count > HTTP_FIELD_LIMIT)
        return error_say(err, EMSGSIZE, "the message has more than %d headers", HTTP_FIELD_LIMIT);
    if (parser->stage == HTTP_COMPLETE)
        length = llhttp_get_error_pos(&parser->machine) - start;
    else if (fault != HPE_OK)
        return error_say(err, EBADMSG, "the message is not valid HTTP/1.1: %s",
                         llhttp_get_error_reason(&parser->machine));

    bool advanced =
        parser->body->len > body_before || was_in_head != (parser->stage == HTTP_IN_HEAD);
    parser->overhead = advanced ? 0 : parser->overhead + length;
    *input = bytes_of(input->ptr + length, input->len - length);
    return 0;
}

int http_parser_feed(struct http_parser *parser, struct bytes *input, struct buffer *body,
                     struct error *err)
{
    parser->body = body;
    while (input->len && parser->stage != HTTP_COMPLETE)
        if ((parser->has_method ? feed_piece : feed_method)(parser, input, err) < 0)
            return error_pass(err);
    return (int)parser->stage;
}

const struct http_head *http_parser_head(const struct http_parser *parser)
{
    return &parser->head;
}

const char *http_field(const struct http_head *head, const char *name)
{
    for (size_t i = 0; i < head->field_count; i++)
        if (strcasecmp(head->fields[i].name, name) == 0)
            return head->fields[i].value;
    return NULL;
}

bool http_items_next(struct http_items *items, struct bytes *ret)
{
    while (!items->rest || !*(items->rest += strspn(items->rest, ", \t"))) {
        if (items->next_field == items->head->field_count)
            return false;
        const struct http_field *field = &items->head->fields[items->next_field++];
        items->rest = strcasecmp(field->name, items->name) == 0 ? field->value : NULL;
    }

    size_t length = strcspn(items->rest, ",;");
    while (length && strchr(" \t", items->rest[length - 1]))
        length--;
    *ret = bytes_of(items->rest, length);
    items->rest += strcspn(items->rest, ",");
    return true;
}

bool http_field_has(const struct http_head *head, const char *name, const char *item)
{
    struct http_items items = {head, name};
    struct bytes found;

    while (http_items_next(&items, &found))
        if (found.len == strlen(item) && strncasecmp((const char *)found.ptr, item, found.len) == 0)
            return true;
    return false;
}
