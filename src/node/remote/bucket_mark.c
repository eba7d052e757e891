#include "node/remote/bucket_mark.h"

#include "node/bucket/migration.h"
#include "node/remote/mirror.h"
#include "node/sandbox/vault.h"
#include "protocol/reasons.h"

#define MARK "bucket.json"
#define MARK_FORMAT 2
/* No project has such a name. */
#define PROOF_OWNER "/bucket"
#define ORIGIN MIRROR_FOLDER "/origin.json"
#define ID_SIZE 128

struct proof {
    char id[ID_SIZE]; /* empty if there is no mark */
    bool is_encrypted;
};

static int open_proof(const struct node *node, const json_t *mark, struct proof *ret,
                      struct error *err)
{
    const char *sealed = json_get_text(mark, "proof", "");
    auto_json json_t *opened = NULL;

    if (vault_unseal(node, PROOF_OWNER, sealed, &opened, err) < 0)
        return error_say(err, EKEYREJECTED,
                         "secret-key %s is not the key that the bucket was begun with; give every "
                         "node the same file",
                         node->config->secret_key);
    text_set(ret->id, sizeof(ret->id), json_get_text(opened, "id", sealed));
    ret->is_encrypted = json_object_get(opened, "id") && !json_get_flag(opened, "migrating", false);
    return 0;
}

static int seal_proof(const struct node *node, const struct proof *proof, json_t **ret_mark,
                      struct error *err)
{
    auto_json json_t *opened =
        json_pack("{ss sb}", "id", proof->id, "migrating", !proof->is_encrypted);
    json_t *sealed = NULL;

    if (vault_seal(node, PROOF_OWNER, opened, &sealed, err) < 0)
        return error_pass(err);
    *ret_mark = json_pack("{si so}", "format", MARK_FORMAT, "proof", sealed);
    return 0;
}

static int write_mark(const struct node *node, const struct visit *visit, const struct proof *proof,
                      bool replaces, struct error *err)
{
    auto_json json_t *mark = NULL;

    if (seal_proof(node, proof, &mark, err) < 0)
        return error_pass(err);
    return bucket_put_plain_json(visit, MARK, mark, replaces, err);
}

/* Gives the mark that stands, which may be another node's. */
static int read_or_begin(const struct node *node, const struct visit *visit, json_t **ret,
                         struct error *err)
{
    struct proof proof = {.is_encrypted = true};
    int result = bucket_get_plain_json(visit, MARK, MARK_FORMAT, ret, err);

    if (result != -ENOENT)
        return result;
    text_set(proof.id, sizeof(proof.id), uuid_new().text);
    if (write_mark(node, visit, &proof, false, err) < 0 && err->code != EEXIST)
        return error_pass(err);
    return bucket_get_plain_json(visit, MARK, MARK_FORMAT, ret, err);
}

/* Leaves the proof empty if the home has no mark that the secret key opens. True if the mark came
 * from the URL that is set now. */
static bool read_origin(const struct node *node, struct proof *ret)
{
    auto_json json_t *origin = NULL;
    struct error ignored;

    *ret = (struct proof){0};
    return json_read_file(node->dir, ORIGIN, MARK_FORMAT, &origin, &ignored) >= 0 &&
           open_proof(node, origin, ret, &ignored) >= 0 &&
           json_equal(json_object_get(origin, "bucket"), node->config->bucket);
}

/* A migration vouches for whatever it finds. So whoever can write to the bucket might put an old
 * mark back, with objects of their own, in the hope that the operator migrates it again. */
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

int bucket_mark_join(const struct node *node, const struct visit *visit, json_t **ret_mark,
                     struct error *err)
{
    auto_json json_t *mark = NULL;
    struct proof proof;

    if (read_or_begin(node, visit, &mark, err) < 0 || open_proof(node, mark, &proof, err) < 0 ||
        (!proof.is_encrypted && check_not_reverted(node, &proof, err) < 0))
        return error_pass(err);
    if (!proof.is_encrypted)
        return error_say(
            err, EPROTONOSUPPORT,
            "the bucket is not encrypted yet; end every node, run `berth cluster "
            "encrypt-bucket` in the home of one that has used the bucket, and then "
            "start them. If that has been done, do not repeat it: somebody has put an older " MARK
            " back");
    if (bucket_put_plain_json(visit, MARK, mark, false, err) >= 0)
        return error_say(err, ENOTSUP,
                         "the bucket's server ignores If-None-Match on a PUT, so nodes could not "
                         "agree on a certificate authority; upgrade it");
    if (err->code != EEXIST)
        return error_pass(err);
    *ret_mark = take_pointer(mark);
    return 0;
}

int bucket_mark_remember(const struct node *node, json_t *mark, struct error *err)
{
    auto_fd int folder = folder_make(node->dir, MIRROR_FOLDER, 0700, err);
    auto_json json_t *before = NULL;

    if (folder < 0 ||
        json_read_file(node->dir, ORIGIN, MARK_FORMAT, &before, err) == -EPROTONOSUPPORT)
        return error_pass(err);
    json_object_set(mark, "bucket", node->config->bucket);
    return json_equal(mark, before)
               ? 0
               : json_write_file(node->dir, ORIGIN, mark, SURVIVES_POWER_CUT, err);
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
    struct visit visit = {node->bucket};

    /* From here on, nodes of the release that wrote format 1 do not start either. */
    proof->is_encrypted = false;
    if (write_mark(node, &visit, proof, true, err) < 0)
        return error_pass(err);

    int count = migration_encrypt_all(&visit, err);
    proof->is_encrypted = true;
    return count < 0 || write_mark(node, &visit, proof, true, err) < 0 ? error_pass(err) : count;
}

int bucket_mark_migrate(const struct node *node, bool trusts_bucket, struct error *err)
{
    struct visit visit = {node->bucket};
    auto_json json_t *found = NULL, *joined = NULL;
    struct proof proof;
    int count = 0;

    if (bucket_get_plain_json(&visit, MARK, MARK_FORMAT, &found, err) < 0 ||
        open_proof(node, found, &proof, err) < 0 ||
        (!proof.is_encrypted && !trusts_bucket && check_may_migrate(node, &proof, err) < 0))
        return error_pass(err);
    if (!proof.is_encrypted || trusts_bucket)
        count = migrate(node, &proof, err);
    if (count < 0 || bucket_mark_join(node, &visit, &joined, err) < 0 ||
        bucket_mark_remember(node, joined, err) < 0)
        return error_pass(err);
    return count;
}
