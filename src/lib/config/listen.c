#include "lib/config/listen.h"

#include <arpa/inet.h>
#include <strings.h>

#include "lib/base/bytes.h"

bool listen_parse(const char *text, union socket_address *ret)
{
    const char *colon = strrchr(text, ':');
    union socket_address address = {.v6 = {0}};
    int64_t port;

    if (!colon || !text_to_integer(colon + 1, 0, UINT16_MAX, &port))
        return false;

    bool bracketed = text[0] == '[' && colon[-1] == ']';
    size_t margin = bracketed ? 1 : 0;
    auto_free char *host = bytes_to_text(bytes_of(text + margin, colon - text - 2 * margin));
    const char *numeric = strcasecmp(host, "localhost") == 0 ? "127.0.0.1" : host;

    address.any.sa_family = bracketed ? AF_INET6 : AF_INET;
    if (inet_pton(address.any.sa_family, numeric,
                  bracketed ? (void *)&address.v6.sin6_addr : (void *)&address.v4.sin_addr) != 1)
        return false;
    listen_set_port(&address, (int)port);
    *ret = address;
    return true;
}

int listen_port(const union socket_address *address)
{
    return ntohs(address->any.sa_family == AF_INET ? address->v4.sin_port : address->v6.sin6_port);
}

void listen_set_port(union socket_address *address, int port)
{
    if (address->any.sa_family == AF_INET)
        address->v4.sin_port = htons(port);
    else
        address->v6.sin6_port = htons(port);
}

char *listen_url(const union socket_address *address)
{
    char host[INET6_ADDRSTRLEN];

    if (address->any.sa_family == AF_INET) {
        inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof(host));
        return text_format("http://%s:%d", text_equal(host, "0.0.0.0") ? "127.0.0.1" : host,
                           listen_port(address));
    }
    inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof(host));
    return text_format("http://[%s]:%d", text_equal(host, "::") ? "::1" : host,
                       listen_port(address));
}
