/* An encrypted object: as the bucket might give it, and as berth wrote it but for one change. */
#include "node/bucket/cipher.h"

static const uint8_t cluster_key[CIPHER_KEY_SIZE] = {1};

static int decrypt(struct bytes object, size_t step, struct buffer *content)
{
    auto_cipher struct cipher cipher = {cluster_key, "name"};
    struct bytes piece;
    struct error err;

    while (bytes_take(&object, step, &piece)) {
        if (cipher_decrypt(&cipher, piece, false, content, &err) < 0)
            return error_pass(&err);
    }
    return cipher_decrypt(&cipher, object, true, content, &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_cipher struct cipher cipher = {cluster_key, "name"};
    auto_buffer struct buffer content = {0};
    auto_buffer struct buffer object = {0};
    auto_buffer struct buffer output = {0};
    struct bytes rest = bytes_of(data, size);
    uint64_t step, padding, place;

    if (!bytes_take_integer(&rest, 2, &step) || !bytes_take_integer(&rest, 3, &padding) ||
        !bytes_take_integer(&rest, 3, &place))
        return 0;
    if (decrypt(rest, ++step, &output) != -EBADMSG || output.len)
        abort();

    /* The padding lets a short input reach the ends of chunks. */
    padding %= 3 * CIPHER_CHUNK_SIZE;
    memset(buffer_reserve(&content, padding), 'x', padding);
    buffer_commit(&content, padding);
    buffer_append(&content, rest);
    cipher_encrypt(&cipher, buffer_bytes(&content), true, &object);
    if ((int64_t)object.len != cipher_object_size((int64_t)content.len) ||
        decrypt(buffer_bytes(&object), step, &output) < 0 || output.len != content.len ||
        memcmp(output.ptr, content.ptr, content.len) != 0)
        abort();

    place %= object.len;
    if (decrypt(bytes_of(object.ptr, place), step, &output) != -EBADMSG)
        abort();
    object.ptr[place] ^= 1;
    if (decrypt(buffer_bytes(&object), step, &output) != -EBADMSG)
        abort();
    return 0;
}
