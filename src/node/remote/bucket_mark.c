#include "node/remote/bucket_mark.h"

#include "node/bucket/migration.h"
#include "node/remote/mirror.h"
#include "node/sandbox/vault.h"

#define MARK "bucket.json"
/* No project has such a name. */
#define PROOF_OWNER "/bucket"
#define ORIGIN MIRROR_FOLDER "/origin.json"
#define ID_SIZE 128

struct proof {
    char id[ID_SIZE]; /* empty if there is no mark */
    bool is_encrypted;
};

static int open_proof(const struct node *node, const struct bucket_mark *mark, struct proof *ret,
                      struct error *err)
{
    auto_arena struct arena arena = {0};
    struct bucket_proof opened = {0};

    if (vault_unseal(node, PROOF_OWNER, mark->proof, &arena, bucket_proof_target(&opened), err) < 0)
        return error_say(err, EKEYREJECTED,
                         "secret-key %s is not the key that the bucket was begun with; give every "
                         "node the same file",
                         node->config->secret_key);
    text_set(ret->id, sizeof(ret->id), opened.id ? opened.id : mark->proof);
    ret->is_encrypted = opened.id && !opened.migrating;
    return 0;
}

static int write_mark(const struct node *node, const struct bucket_session *session,
                      const struct proof *proof, enum bucket_writing writing, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct bucket_proof opened = {proof->id, !proof->is_encrypted};
    struct bucket_mark mark = {BUCKET_MARK_FORMAT};

    if (vault_seal(node, PROOF_OWNER, bucket_proof_message(&opened), &arena, &mark.proof, err) < 0)
        return error_pass(err);
    return bucket_put_plain_document(session, MARK, bucket_mark_message(&mark), writing, err);
}

static int read_mark(const struct bucket_session *session, struct arena *arena,
                     struct bucket_mark *ret, struct error *err)
{
    return bucket_get_plain_document(session, MARK, arena, bucket_mark_target(ret), err);
}

/* If two nodes begin a bucket at once, both get the mark that was written first. */
static int read_or_begin(const struct node *node, const struct bucket_session *session,
                         struct arena *arena, struct bucket_mark *ret, struct error *err)
{
    struct proof proof = {.is_encrypted = true};
    int result = read_mark(session, arena, ret, err);

    if (result != -ENOENT)
        return result;
    text_set(proof.id, sizeof(proof.id), uuid_new().text);
    if (write_mark(node, session, &proof, BUCKET_CREATE, err) < 0 && err->code != EEXIST)
        return error_pass(err);
    return read_mark(session, arena, ret, err);
}

/* Leaves the proof empty if the home has no mark that the secret key opens. True if the mark came
 * from the URL that is set now. */
static bool read_origin(const struct node *node, struct proof *ret)
{
    auto_arena struct arena arena = {0};
    struct bucket_mark origin = {0};
    struct error ignored;

    *ret = (struct proof){0};
    return document_read(node->dir, ORIGIN, &arena, bucket_mark_target(&origin), &ignored) >= 0 &&
           open_proof(node, &origin, ret, &ignored) >= 0 &&
           message_equal(bucket_url_message(origin.bucket),
                         bucket_url_message(node->config->bucket_url));
}

/* A migration encrypts whatever it finds, which is trusted from then on. So whoever can write to
 * the bucket might put an old mark back, with objects of their own, in the hope that the operator
 * migrates it again. */
static int check_not_reverted(const struct node *node, const struct proof *found, struct error *err)
{
    struct proof known;
    bool is_same_url = read_origin(node, &known);

    if (!known.is_encrypted || !(is_same_url || text_equal(known.id, found->id)))
        return 0;
    return error_refuse(err, EBADMSG, REASON_BUCKET_DAMAGED,
                        "this node has known the bucket as encrypted, but somebody has put an "
                        "older " MARK " back; find out who can write to the bucket, and then "
                        "delete that object, which the node writes again");
}

int bucket_mark_join(const struct node *node, const struct bucket_session *session,
                     struct arena *arena, struct bucket_mark *ret, struct error *err)
{
    struct bucket_mark mark = {0};
    struct proof proof;

    if (read_or_begin(node, session, arena, &mark, err) < 0 ||
        open_proof(node, &mark, &proof, err) < 0 ||
        (!proof.is_encrypted && check_not_reverted(node, &proof, err) < 0))
        return error_pass(err);
    if (!proof.is_encrypted)
        return error_say(
            err, EPROTONOSUPPORT,
            "the bucket is not encrypted yet; end every node, run `berth cluster "
            "encrypt-bucket` in the home of one that has used the bucket, and then "
            "start them. If that has been done, do not repeat it: somebody has put an older " MARK
            " back");
    if (bucket_put_plain_document(session, MARK, bucket_mark_message(&mark), BUCKET_CREATE, err) >=
        0)
        return error_say(err, ENOTSUP,
                         "the bucket's server ignores If-None-Match on a PUT, so nodes could not "
                         "agree on a certificate authority; upgrade it");
    if (err->code != EEXIST)
        return error_pass(err);
    *ret = mark;
    return 0;
}

int bucket_mark_remember(const struct node *node, struct bucket_mark mark, struct error *err)
{
    auto_fd int folder = folder_make(node->dir, MIRROR_FOLDER, 0700, err);
    auto_arena struct arena arena = {0};
    struct bucket_mark before = {0};

    if (folder < 0 || document_read(node->dir, ORIGIN, &arena, bucket_mark_target(&before), err) ==
                          -EPROTONOSUPPORT)
        return error_pass(err);
    mark.bucket = node->config->bucket_url;
    if (message_equal(bucket_mark_message(&mark), bucket_mark_message(&before)))
        return 0;
    return document_write(node->dir, ORIGIN, bucket_mark_message(&mark), SURVIVES_POWER_CUT, err);
}

char *bucket_mark_recall(const struct node *node)
{
    struct proof known;

    return read_origin(node, &known) && known.is_encrypted ? text_copy(known.id) : NULL;
}

static int check_may_migrate(const struct node *node, const struct proof *found, struct error *err)
{
    struct proof known;

    if (check_not_reverted(node, found, err) < 0)
        return error_pass(err);
    (void)read_origin(node, &known);
    if (text_equal(known.id, found->id))
        return 0;
    return error_say(err, EPERM,
                     "this home has not used the bucket, so it cannot tell whether that has been "
                     "encrypted before; run this in the home of a node that has. If none is left, "
                     "and you trust all that lies in the bucket, add --trust-bucket");
}

static int migrate(const struct node *node, struct proof *proof, struct error *err)
{
    struct bucket_session session = {node->bucket};

    /* From here on, nodes of the release that wrote format 1 do not start either. */
    proof->is_encrypted = false;
    if (write_mark(node, &session, proof, BUCKET_REPLACE, err) < 0)
        return error_pass(err);

    int count = migration_encrypt_all(&session, err);
    proof->is_encrypted = true;
    return count < 0 || write_mark(node, &session, proof, BUCKET_REPLACE, err) < 0 ? error_pass(err)
                                                                                   : count;
}

int bucket_mark_migrate(const struct node *node, bool trusts_bucket, struct error *err)
{
    struct bucket_session session = {node->bucket};
    auto_arena struct arena arena = {0};
    struct bucket_mark found = {0}, joined = {0};
    struct proof proof;
    int count = 0;

    if (read_mark(&session, &arena, &found, err) < 0 || open_proof(node, &found, &proof, err) < 0 ||
        (!proof.is_encrypted && !trusts_bucket && check_may_migrate(node, &proof, err) < 0))
        return error_pass(err);
    if (!proof.is_encrypted || trusts_bucket)
        count = migrate(node, &proof, err);
    if (count < 0 || bucket_mark_join(node, &session, &arena, &joined, err) < 0 ||
        bucket_mark_remember(node, joined, err) < 0)
        return error_pass(err);
    return count;
}
