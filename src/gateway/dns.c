#include "gateway/dns.h"

#include <errno.h>

#define FLAG_REPLY 0x8000
#define FLAG_OPCODE 0x7800
#define FLAG_RECURSION_DESIRED 0x0100
#define FLAG_RECURSION_AVAILABLE 0x0080
#define CLASS_INTERNET 1
#define POINTER_TO_QUESTION 0xc00c
#define TIME_TO_LIVE 60

/* A length above 63 is a compression pointer or reserved; a lone question needs neither. */
static enum dns_code take_name(struct bytes *in, char ret[NAME_SIZE])
{
    char dotted[NAME_SIZE];
    size_t used = 0;
    bool has_inner_dot = false;

    for (;;) {
        uint64_t length;
        struct bytes label;
        if (!bytes_take_integer(in, 1, &length) || length > 63 || !bytes_take(in, length, &label))
            return DNS_MALFORMED;
        if (!length)
            break;
        if (used + length >= sizeof(dotted))
            return DNS_MALFORMED;
        has_inner_dot |= memchr(label.ptr, '.', length) != NULL;
        memcpy(dotted + used, label.ptr, length);
        used += length;
        dotted[used++] = '.';
    }
    return !has_inner_dot && name_parse(bytes_of(dotted, used), ret) ? DNS_OK : DNS_NO_SUCH_NAME;
}

int dns_parse_query(struct bytes message, struct dns_query *ret)
{
    uint64_t id, flags, questions, type, class;
    struct bytes other_counts;

    if (!bytes_take_integer(&message, 2, &id) || !bytes_take_integer(&message, 2, &flags) ||
        !bytes_take_integer(&message, 2, &questions) || !bytes_take(&message, 6, &other_counts) ||
        (flags & FLAG_REPLY))
        return -EBADMSG;
    *ret = (struct dns_query){.id = id, .flags = flags};
    if (flags & FLAG_OPCODE)
        return DNS_NOT_IMPLEMENTED;

    const uint8_t *start = message.ptr;
    enum dns_code code = questions == 1 ? take_name(&message, ret->name) : DNS_MALFORMED;
    if (code == DNS_MALFORMED || !bytes_take_integer(&message, 2, &type) ||
        !bytes_take_integer(&message, 2, &class))
        return DNS_MALFORMED;
    ret->type = type;
    ret->question = bytes_of(start, message.ptr - start);
    return class == CLASS_INTERNET ? (int)code : DNS_NOT_IMPLEMENTED;
}

void dns_write_reply(const struct dns_query *query, enum dns_code code, uint32_t address,
                     struct buffer *reply)
{
    uint16_t echoed = query->flags & (FLAG_OPCODE | FLAG_RECURSION_DESIRED);

    buffer_append_integer(reply, 2, query->id);
    buffer_append_integer(reply, 2, FLAG_REPLY | FLAG_RECURSION_AVAILABLE | echoed | code);
    buffer_append_integer(reply, 2, query->question.len > 0);
    buffer_append_integer(reply, 2, address != 0);
    /* With no SOA record, a negative answer is not cached, and a new policy works at once. */
    buffer_append_integer(reply, 4, 0);
    if (query->question.len)
        buffer_append(reply, query->question);
    if (!address)
        return;
    buffer_append_integer(reply, 2, POINTER_TO_QUESTION);
    buffer_append_integer(reply, 2, DNS_TYPE_A);
    buffer_append_integer(reply, 2, CLASS_INTERNET);
    buffer_append_integer(reply, 4, TIME_TO_LIVE);
    buffer_append_integer(reply, 2, sizeof(address));
    buffer_append_integer(reply, 4, address);
}
