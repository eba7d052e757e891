#include "protocol/gateway/packets.h"

#include "protocol/codec/schema.h"

static const char *const types[] = {
    "",          "policy",  "dial",        "sign",     "roots", "report",   "begin", "failed",
    "connected", "refused", "unreachable", "outdated", "cut",   "finished", "pem",   NULL};

SCHEMA(gateway_packet,
       FIELDS(ENUM(type, types, OPTIONAL | LENIENT), EMBED(entry, network_entry),
              FIELD(request, OPTIONAL | LENIENT), FIELD(reading, OPTIONAL | LENIENT)));

/* The seed of jansson's hash tables comes from /dev/urandom. */
void packets_prepare(void)
{
    json_object_seed(0);
}

int packet_send(int socket, const struct gateway_packet *message, int fd, int timeout_ms)
{
    auto_buffer struct buffer text = {0};

    gateway_packet_encode(message, &text);
    if (text.len > GATEWAY_PACKET_LIMIT)
        return -EMSGSIZE;
    return seqpacket_send(socket, buffer_bytes(&text), fd < 0 ? NO_FDS : FD_LIST(fd), timeout_ms);
}

int packet_send_file(int socket, const struct gateway_packet *message, struct bytes content)
{
    auto_fd int fd = memory_file_new(content);

    return fd < 0 ? fd : packet_send(socket, message, fd, 0);
}

int packet_receive(int socket, struct arena *arena, struct gateway_packet *ret, int *ret_fd,
                   int timeout_ms)
{
    char text[GATEWAY_PACKET_LIMIT];
    auto_fd int fd = -1;
    struct error err;
    ssize_t got = seqpacket_receive_optional_fd(socket, text, sizeof(text), &fd, timeout_ms);

    if (got < 0)
        return (int)got;
    if (gateway_packet_decode(bytes_of(text, got), arena, ret, &err) < 0)
        return -EBADMSG;
    if (ret_fd)
        *ret_fd = take_fd(&fd);
    return 0;
}
