#include "lib/cluster/keys.h"

#include "lib/authority/authority.h"
#include "lib/cluster/trust.h"

#define PEM_LIMIT (4 * MIB)

int cluster_keys_read(const struct config *config, struct cluster_keys *into, struct error *err)
{
    if (!config->cluster_ca || !config->cluster_certificate || !config->cluster_key)
        return error_say(err, EINVAL,
                         "give cluster-ca, cluster-cert and cluster-key; `berth cluster certs DIR` "
                         "makes them");
    if (file_read(AT_FDCWD, config->cluster_ca, PEM_LIMIT, &into->ca, err) < 0 ||
        file_read(AT_FDCWD, config->cluster_certificate, PEM_LIMIT, &into->chain, err) < 0 ||
        file_read(AT_FDCWD, config->cluster_key, PEM_LIMIT, &into->key, err) < 0)
        return error_pass(err);
    return 0;
}

void cluster_keys_free(struct cluster_keys *keys)
{
    if (keys->key.len)
        explicit_bzero(keys->key.ptr, keys->key.len);
    buffer_free(&keys->ca);
    buffer_free(&keys->chain);
    buffer_free(&keys->key);
}

int cluster_keys_load_node_trust(const struct config *config, SSL_CTX **ret, struct error *err)
{
    auto_cluster_keys struct cluster_keys keys = {0};

    if (cluster_keys_read(config, &keys, err) < 0)
        return error_pass(err);
    return trust_new(ROLE_NODE, buffer_bytes(&keys.ca), buffer_bytes(&keys.chain),
                     buffer_bytes(&keys.key), ret, err);
}

int cluster_keys_make(int dir, struct error *err)
{
    auto_cluster_keys struct cluster_keys server = {0};
    auto_cluster_keys struct cluster_keys node = {0};
    auto_arena struct arena arena = {0};
    struct authority authority = {0};

    if (authority_new(&arena, &authority, err) < 0 ||
        authority_sign_role(&authority, "berth server", "clientAuth", &server.key, &server.chain,
                            err) < 0 ||
        authority_sign_role(&authority, "berth node", "serverAuth", &node.key, &node.chain, err) <
            0)
        return error_pass(err);

    const struct {
        const char *name;
        struct bytes content;
        mode_t mode;
    } files[] = {
        {"ca.pem", bytes_of_text(authority.certificate), 0644},
        {"server.pem", buffer_bytes(&server.chain), 0644},
        {"server.key", buffer_bytes(&server.key), 0600},
        {"node.pem", buffer_bytes(&node.chain), 0644},
        {"node.key", buffer_bytes(&node.key), 0600},
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (file_exists(dir, files[i].name))
            return error_say(err, EEXIST, "%s is there already; name another folder",
                             files[i].name);
    }
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (file_replace(dir, files[i].name, files[i].content, files[i].mode, SURVIVES_POWER_CUT,
                         err) < 0)
            return error_pass(err);
    }
    return 0;
}
