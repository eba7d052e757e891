#include "node/admin/identity.h"

#include "protocol/codec/json.h"

#define IDENTITY_FILE "identity.json"
#define IDENTITY_FORMAT 1

int identity_load(int node_dir, struct uuid *ret, struct error *err)
{
    auto_json json_t *identity = NULL;

    if (json_read_file(node_dir, IDENTITY_FILE, IDENTITY_FORMAT, &identity, err) < 0) {
        if (err->code != ENOENT)
            return error_pass(err);
        identity = json_pack("{s:i, s:s}", "format", IDENTITY_FORMAT, "node", uuid_new().text);
        if (json_write_file(node_dir, IDENTITY_FILE, identity, SURVIVES_POWER_CUT, err) < 0)
            return error_pass(err);
    }
    if (!uuid_parse(json_get_text(identity, "node", NULL), ret))
        return error_say(err, EBADMSG,
                         "node/" IDENTITY_FILE " is damaged; remove it to start as a new node");
    return 0;
}
