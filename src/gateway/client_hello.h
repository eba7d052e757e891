/* Finds the server name in a TLS ClientHello, however it is cut into records. No I/O. */
#pragma once

#include "lib/base/bytes.h"

#define CLIENT_HELLO_LIMIT (64 * KIB)

struct client_hello {
    struct buffer record;  /* the start of a record that has not all come */
    struct buffer message; /* the content of the whole ones */
    size_t fed;
};

/* Takes the next bytes of a connection. -EAGAIN until the hello is whole, -EMSGSIZE past the limit,
 * -EBADMSG if it is malformed or has two names. The name is borrowed from hello, and may be empty.
 */
int client_hello_feed(struct client_hello *hello, struct bytes bytes, struct bytes *ret_name);
void client_hello_free(struct client_hello *hello);
