/* The encryption of the bucket's objects. */
#include "lib/base/io.h"
#include "node/bucket/cipher.h"
#include "unit.h"

#define HEADER 40
#define CHUNK (CIPHER_CHUNK_SIZE + 16)

static const uint8_t cluster_key[CIPHER_KEY_SIZE] = {1}, other_key[CIPHER_KEY_SIZE] = {2};
static uint8_t content[3 * CIPHER_CHUNK_SIZE + 1];
static struct error err;

static struct buffer encrypted(size_t size)
{
    auto_cipher struct cipher cipher = {cluster_key, "name"};
    struct buffer object = {0};

    cipher_encrypt(&cipher, bytes_of(content, size / 3), false, &object);
    cipher_encrypt(&cipher, bytes_of(content + size / 3, size - size / 3), true, &object);
    return object;
}

/* The size of the content. Whatever comes out, even before a failure, must be the true start. */
static int decrypt_as(const uint8_t *key, const char *name, struct bytes object)
{
    auto_cipher struct cipher cipher = {key, name};
    auto_buffer struct buffer output = {0};
    struct bytes piece;
    int result = 0;

    while (result == 0 && bytes_take(&object, 37, &piece))
        result = cipher_decrypt(&cipher, piece, false, &output, &err);
    if (result == 0)
        result = cipher_decrypt(&cipher, object, true, &output, &err);
    assert_memory_equal(buffer_text(&output), content, output.len);
    return result < 0 ? result : (int)output.len;
}

static int decrypt(struct bytes object)
{
    return decrypt_as(cluster_key, "name", object);
}

static void content_of_any_size_comes_back(void **state)
{
    static const size_t sizes[] = {
        0, 1, CIPHER_CHUNK_SIZE - 1, CIPHER_CHUNK_SIZE, CIPHER_CHUNK_SIZE + 1, sizeof(content)};

    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        auto_buffer struct buffer object = encrypted(sizes[i]);

        assert_int_equal(object.len, cipher_object_size((int64_t)sizes[i]));
        assert_int_equal(decrypt(buffer_bytes(&object)), sizes[i]);
        assert_null(memmem(object.ptr, object.len, content, 16));
    }
}

static void an_object_opens_only_under_its_name_and_key(void **state)
{
    auto_buffer struct buffer object = encrypted(100);

    assert_int_equal(decrypt_as(cluster_key, "nam", buffer_bytes(&object)), -EBADMSG);
    assert_int_equal(decrypt_as(other_key, "name", buffer_bytes(&object)), -EBADMSG);
    assert_int_equal(decrypt(bytes_of_text("{\"format\": 1}")), -EBADMSG);
    assert_string_equal(err.text, "it is not encrypted");
}

static void every_changed_byte_and_every_cut_is_refused(void **state)
{
    auto_buffer struct buffer object = encrypted(100);

    for (size_t i = 0; i < object.len; i++) {
        assert_int_equal(decrypt(bytes_of(object.ptr, i)), -EBADMSG);
        object.ptr[i] ^= 1;
        assert_int_equal(decrypt(buffer_bytes(&object)), -EBADMSG);
        object.ptr[i] ^= 1;
    }
    buffer_append(&object, bytes_of("", 1));
    assert_int_equal(decrypt(buffer_bytes(&object)), -EBADMSG);
}

static void chunks_cannot_be_dropped_moved_or_mixed(void **state)
{
    /* Digits are chunks of the object, and letters those of another with its name and content. */
    static const char *const orders[] = {"0123", "012",   "013",  "3",
                                         "1023", "00123", "0b23", "012d"};
    auto_buffer struct buffer object = encrypted(sizeof(content));
    auto_buffer struct buffer other = encrypted(sizeof(content));

    for (size_t i = 0; i < COUNT_OF(orders); i++) {
        auto_buffer struct buffer forged = {0};

        buffer_append(&forged, bytes_of(object.ptr, HEADER));
        for (const char *at = orders[i]; *at; at++) {
            size_t offset = HEADER + (size_t)(*at - (*at < 'a' ? '0' : 'a')) * CHUNK;

            buffer_append(&forged, bytes_of((*at < 'a' ? object.ptr : other.ptr) + offset,
                                            min_size(CHUNK, object.len - offset)));
        }
        assert_int_equal(decrypt(buffer_bytes(&forged)), i ? -EBADMSG : (int)sizeof(content));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(content_of_any_size_comes_back),
        cmocka_unit_test(an_object_opens_only_under_its_name_and_key),
        cmocka_unit_test(every_changed_byte_and_every_cut_is_refused),
        cmocka_unit_test(chunks_cannot_be_dropped_moved_or_mixed),
    };

    random_fill(content, sizeof(content));
    return cmocka_run_group_tests(tests, NULL, NULL);
}
