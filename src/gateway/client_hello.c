#include "gateway/client_hello.h"

#include <errno.h>

#define RECORD_HANDSHAKE 22
#define HANDSHAKE_CLIENT_HELLO 1
#define EXTENSION_SERVER_NAME 0
#define VERSION_AND_RANDOM_SIZE 34

/* A run of bytes behind a length of the given width. */
static bool take_vector(struct bytes *in, size_t width, struct bytes *ret)
{
    uint64_t length;

    return bytes_take_integer(in, width, &length) && bytes_take(in, length, ret);
}

static bool read_server_name(struct bytes extension, struct bytes *ret)
{
    struct bytes list;
    uint64_t type;

    return take_vector(&extension, 2, &list) && !extension.len &&
           bytes_take_integer(&list, 1, &type) && type == 0 && take_vector(&list, 2, ret) &&
           ret->len && !list.len;
}

static int find_name(struct bytes body, struct bytes *ret)
{
    struct bytes fixed, session, ciphers, compression;
    struct bytes extensions = {0};
    struct bytes name = {0};

    if (!bytes_take(&body, VERSION_AND_RANDOM_SIZE, &fixed) || !take_vector(&body, 1, &session) ||
        !take_vector(&body, 2, &ciphers) || !take_vector(&body, 1, &compression) ||
        (body.len && !take_vector(&body, 2, &extensions)) || body.len)
        return -EBADMSG;
    while (extensions.len) {
        struct bytes extension;
        uint64_t type;
        if (!bytes_take_integer(&extensions, 2, &type) || !take_vector(&extensions, 2, &extension))
            return -EBADMSG;
        if (type == EXTENSION_SERVER_NAME && (name.len || !read_server_name(extension, &name)))
            return -EBADMSG;
    }
    *ret = name;
    return 0;
}

static int read_message(struct bytes message, struct bytes *ret_name)
{
    struct bytes body;
    uint64_t type;

    if (!bytes_take_integer(&message, 1, &type) || type != HANDSHAKE_CLIENT_HELLO)
        return -EBADMSG;
    return take_vector(&message, 3, &body) ? find_name(body, ret_name) : -EAGAIN;
}

int client_hello_feed(struct client_hello *hello, struct bytes bytes, struct bytes *ret_name)
{
    size_t room = CLIENT_HELLO_LIMIT - hello->fed;

    bytes.len = min_size(bytes.len, room);
    hello->fed += bytes.len;
    buffer_append(&hello->record, bytes);

    struct bytes rest = buffer_bytes(&hello->record);
    while (rest.len) {
        struct bytes after = rest;
        struct bytes type_and_version, content;
        if (rest.ptr[0] != RECORD_HANDSHAKE)
            return -EBADMSG;
        if (!bytes_take(&after, 3, &type_and_version) || !take_vector(&after, 2, &content))
            break;
        buffer_append(&hello->message, content);
        int result = read_message(buffer_bytes(&hello->message), ret_name);
        if (result != -EAGAIN)
            return result;
        rest = after;
    }
    if (rest.len < hello->record.len)
        buffer_drop_front(&hello->record, hello->record.len - rest.len);
    return bytes.len == room ? -EMSGSIZE : -EAGAIN;
}

void client_hello_free(struct client_hello *hello)
{
    buffer_free(&hello->record);
    buffer_free(&hello->message);
}
