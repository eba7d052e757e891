#include "node/sandbox/vault.h"

#include <openssl/evp.h>
#include <stdio.h>

#include "lib/authority/authority.h"
#include "lib/base/base64.h"
#include "lib/base/uuid.h"
#include "protocol/node/documents.h"

#define SEALED_FORMAT 1
#define KEY_SIZE 32
#define KEY_FILE_LIMIT (4 * KIB)
#define NONCE_SIZE 12
#define TAG_SIZE 16
#define HEAD_SIZE (1 + NONCE_SIZE)

/* berth setup may be making the same file at the same time, and the first one made must stay. */
static int write_unless_there(int dir, const char *name, struct message document, struct error *err)
{
    auto_free char *draft = text_format("%s.%s", name, uuid_new().text);

    if (document_write(dir, draft, document, SURVIVES_POWER_CUT, err) < 0)
        return error_pass(err);
    if (renameat2(dir, draft, dir, name, RENAME_NOREPLACE) < 0)
        (void)unlinkat(dir, draft, 0);
    return file_sync(dir, ".", err);
}

static int make_key(const struct node *node, struct error *err)
{
    auto_buffer struct buffer text = {0};
    uint8_t key[KEY_SIZE];

    random_fill(key, sizeof(key));
    base64_encode(bytes_of(key, sizeof(key)), &text);

    struct secret_key_document document = {buffer_text(&text)};
    return write_unless_there(node->dir, VAULT_KEY_FILE, secret_key_document_message(&document),
                              err);
}

/* A key's file is JSON. One from an operator may also be bare base64. */
static int read_key(int dir, const char *path, struct buffer *key, struct error *err)
{
    auto_buffer struct buffer text = {0};
    auto_arena struct arena arena = {0};

    if (file_read(dir, path, KEY_FILE_LIMIT, &text, err) < 0)
        return error_pass(err);

    struct secret_key_document stored = {buffer_text(&text)};
    if (*stored.key == '{' &&
        document_decode(buffer_bytes(&text), path, &arena, secret_key_document_target(&stored),
                        err) == -EPROTONOSUPPORT)
        return error_pass(err);

    const char *encoded = stored.key;
    if (base64_decode(bytes_of(encoded, strcspn(encoded, " \r\n")), key) && key->len == KEY_SIZE)
        return 0;
    if (dir == AT_FDCWD)
        return error_say(err, EBADMSG,
                         "secret-key %s is neither a copy of node/" VAULT_KEY_FILE
                         " nor %d bytes in base64",
                         path, KEY_SIZE);
    return error_say(err, EBADMSG,
                     VAULT_KEY_FILE
                     " is damaged; put a copy back, or delete it and set each secret again");
}

static int load_key(const struct node *node, bool may_make, struct buffer *key, struct error *err)
{
    if (node->config->secret_key)
        return read_key(AT_FDCWD, node->config->secret_key, key, err);
    if (may_make && !file_exists(node->dir, VAULT_KEY_FILE) && make_key(node, err) < 0)
        return error_pass(err);
    return read_key(node->dir, VAULT_KEY_FILE, key, err);
}

int vault_read_key(const struct node *node, struct buffer *key, struct error *err)
{
    return load_key(node, false, key, err);
}

bool vault_has_one_key(const struct node *node)
{
    auto_buffer struct buffer own = {0};
    auto_buffer struct buffer used = {0};
    struct error ignored;

    return !file_exists(node->dir, VAULT_KEY_FILE) ||
           (read_key(node->dir, VAULT_KEY_FILE, &own, &ignored) == 0 &&
            load_key(node, false, &used, &ignored) == 0 &&
            !CRYPTO_memcmp(own.ptr, used.ptr, KEY_SIZE));
}

/* Works in place on a whole sealed message, and sets or checks its tag. */
static int run_cipher(const struct node *node, const char *owner, bool seals,
                      struct buffer *message, struct error *err)
{
    auto_buffer struct buffer key = {0};

    if (load_key(node, seals, &key, err) < 0)
        return error_pass(err);

    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    uint8_t *body = message->ptr + HEAD_SIZE, *tag = message->ptr + message->len - TAG_SIZE;
    int length;
    bool done =
        cipher &&
        EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, key.ptr, message->ptr + 1, seals) &&
        EVP_CipherUpdate(cipher, NULL, &length, (const uint8_t *)owner, (int)strlen(owner)) &&
        EVP_CipherUpdate(cipher, body, &length, body, (int)(tag - body)) &&
        (seals || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, TAG_SIZE, tag)) &&
        EVP_CipherFinal_ex(cipher, tag, &length) &&
        (!seals || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, TAG_SIZE, tag));
    EVP_CIPHER_CTX_free(cipher);
    return done ? 0 : error_say(err, EBADMSG, "it does not fit " VAULT_KEY_FILE);
}

int vault_seal(const struct node *node, const char *owner, struct message secret,
               struct arena *arena, const char **ret, struct error *err)
{
    auto_buffer struct buffer message = {0};
    auto_buffer struct buffer text = {0};
    uint8_t head[HEAD_SIZE] = {SEALED_FORMAT}, tag[TAG_SIZE] = {0};

    random_fill(head + 1, NONCE_SIZE);
    buffer_append(&message, bytes_of(head, sizeof(head)));
    message_encode(secret, ENCODE_COMPACT, &message);
    buffer_append(&message, bytes_of(tag, sizeof(tag)));
    if (run_cipher(node, owner, true, &message, err) < 0)
        return error_pass(err);
    base64_encode(buffer_bytes(&message), &text);
    *ret = arena_text_of_bytes(arena, buffer_bytes(&text));
    return 0;
}

int vault_unseal(const struct node *node, const char *owner, const char *sealed,
                 struct arena *arena, struct message ret, struct error *err)
{
    auto_buffer struct buffer message = {0};

    if (!base64_decode(bytes_of_text(sealed), &message) || message.len < HEAD_SIZE + TAG_SIZE ||
        message.ptr[0] != SEALED_FORMAT)
        return error_say(err, EBADMSG, "it is damaged, or from a newer berth");
    if (run_cipher(node, owner, false, &message, err) < 0)
        return error_pass(err);
    return message_decode(bytes_of(message.ptr + HEAD_SIZE, message.len - HEAD_SIZE - TAG_SIZE),
                          arena, ret, err);
}

struct digest vault_authority_file(const char *project)
{
    struct digest file;

    digest_of(bytes_of_text(project), file.hex);
    return file;
}

int vault_authority(const struct node *node, const char *project, struct arena *arena,
                    struct authority *ret, struct error *err)
{
    auto_fd int folder = folder_make(node->dir, AUTHORITIES_FOLDER, 0700, err);
    struct digest file = vault_authority_file(project);
    struct authority made = {0};

    if (folder < 0 || (!file_exists(folder, file.hex) &&
                       (authority_new(arena, &made, err) < 0 ||
                        write_unless_there(folder, file.hex, authority_message(&made), err) < 0)))
        return error_pass(err);
    return document_read(folder, file.hex, arena, authority_target(ret), err);
}

int vault_forget_authority(const struct node *node, const char *project, struct error *err)
{
    auto_free char *path = text_format(AUTHORITIES_FOLDER "/%s", vault_authority_file(project).hex);

    return tree_remove(node->dir, path, err);
}
