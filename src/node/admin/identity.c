#include "node/admin/identity.h"

#include "protocol/node/documents.h"

#define IDENTITY_FILE "identity.json"

int identity_load(int node_dir, struct uuid *ret, struct error *err)
{
    struct node_identity identity = {0};

    if (document_read(node_dir, IDENTITY_FILE, NULL, node_identity_target(&identity), err) < 0) {
        if (err->code != ENOENT)
            return error_pass(err);
        identity.node = uuid_new();
        if (document_write(node_dir, IDENTITY_FILE, node_identity_message(&identity),
                           SURVIVES_POWER_CUT, err) < 0)
            return error_pass(err);
    }
    if (!*identity.node.text)
        return error_say(err, EBADMSG,
                         "node/" IDENTITY_FILE " is damaged; remove it to start as a new node");
    *ret = identity.node;
    return 0;
}
