/* Commands that prepare a cluster. */
#include "cli/commands.h"
#include "cli/print.h"
#include "cluster/keys.h"

static int make_certificates(const struct arguments *arguments, struct error *err)
{
    const char *path = arguments->operands[0];
    auto_fd int dir = folder_make(AT_FDCWD, path, 0700, err);

    if (dir < 0 || cluster_keys_make(dir, err) < 0)
        return error_wrap(err, "make certificates in %s", path);
    print_notice("wrote ca.pem, server.pem, server.key, node.pem and node.key in %s", path);
    return 0;
}

const struct command cluster_commands[] = {
    {.name = "cluster certs",
     .synopsis = "DIR",
     .summary = "Make the certificates by which servers and nodes know each other",
     .details =
         "Each server takes ca.pem, server.pem and server.key as cluster-ca, cluster-cert and\n"
         "cluster-key. Each node takes ca.pem, node.pem and node.key, and must not have\n"
         "server.key. They last 10 years.",
     .min_operands = 1,
     .max_operands = 1,
     .run = make_certificates},
    {0},
};
