/* The one list of settings. Each is a key of berth.conf and a flag of the commands that its group
 * names. To add one, add a row here and a member to struct config.
 *
 *   ROW(name, its value in the help, the help, member, reader, more members of struct setting...)
 *
 * config.c has the readers. .preset is the default, written as in berth.conf; without it the member
 * starts as zero or NULL. */
#pragma once

/* clang-format off */

/* For berth serve. */
#define SERVE_SETTINGS(ROW)                                                                        \
    ROW("listen", "ADDR:PORT", "where to listen; loopback by default",                             \
        listen, set_listen)                                                                        \
    ROW("domain", "NAME", "a port's host name is PORT-ID.NAME (default: localhost)",               \
        domain, set_domain, .preset = "localhost")                                                 \
    ROW("tls-cert", "FILE", "speak TLS, with this PEM chain",                                      \
        tls_certificate, set_file)                                                                 \
    ROW("tls-key", "FILE", "its PEM key",                                                          \
        tls_key, set_file)                                                                         \
    ROW("database", "URL", "be a replica on this PostgreSQL; a password goes in PGPASSWORD",       \
        database, set_database)                                                                    \
    ROW("node", "HOST:PORT", "nodes, at each address of that name; repeatable",                    \
        node_addresses, add_node)                                                                  \
    ROW("node-lease", "SECONDS", "how long a node runs sandboxes with no word from a replica",     \
        node_lease_s, set_number, 3, 1800, .preset = "30")

/* For berth node. */
#define NODE_SETTINGS(ROW)                                                                         \
    ROW("listen", "ADDR:PORT", "where servers reach it (default: 127.0.0.1:7421)",                 \
        listen, set_listen)                                                                        \
    ROW("node-name", "NAME", "what `berth node ls` calls it (default: the host's name)",           \
        node_name, set_name)

/* For berth serve and berth node. */
#define HOST_SETTINGS(ROW)                                                                         \
    ROW("cluster-ca", "FILE", "in a cluster: the PEM certificate of its CA",                       \
        cluster_ca, set_file)                                                                      \
    ROW("cluster-cert", "FILE", "this server's or node's PEM certificate",                         \
        cluster_certificate, set_file)                                                             \
    ROW("cluster-key", "FILE", "its PEM key",                                                      \
        cluster_key, set_file)                                                                     \
    ROW("pool", "N", "warm sandboxes to keep ready",                                               \
        pool, set_number, 0, 256, .preset = "2")                                                   \
    ROW("cgroup", "DIR", "a delegated cgroup for sandboxes, in place of the server's own",         \
        cgroup, set_file)                                                                          \
    ROW("resolve", "NAME=ADDR", "send a name to an address, even a private one; repeatable",       \
        network.resolve, add_resolve)                                                              \
    ROW("open-range", "CIDR", "a private range that policies may allow; repeatable",               \
        network.open_ranges, add_range)                                                            \
    ROW("upstream-ca", "FILE", "more certificates to trust for outside hosts",                     \
        network.upstream_ca, set_ca_file)                                                          \
    ROW("upstream-proxy", "URL", "an HTTP proxy for outside hosts; a password goes in berth.conf", \
        network.proxy, set_proxy)                                                                  \
    ROW("ceiling-allow", "DEST", "no sandbox reaches more than these; repeatable",                 \
        ceiling_allow, add_destination)                                                            \
    ROW("ceiling-deny", "DEST", "no sandbox reaches these; repeatable",                            \
        ceiling_deny, add_destination)                                                             \
    ROW("max-connections", "N", "open connections of each sandbox",                                \
        max_connections, set_number, 1, POLICY_CONNECTION_LIMIT, .preset = "1024")                 \
    ROW("max-sandboxes", "N", "live VMs at once",                                                  \
        max_sandboxes, set_number, 1, 10000, .preset = "256")                                      \
    ROW("max-memory", "MIB", "memory promised to live VMs in all",                                 \
        max_memory_mib, set_number, 0, GIB)                                                        \
    ROW("memory-reserve", "MIB", "real memory to keep free, by suspending sandboxes",              \
        memory_reserve_mib, set_number, 0, GIB)                                                    \
    ROW("disk-reserve", "MIB", "free disk below which no VM is started",                           \
        disk_reserve_mib, set_number, 0, GIB)                                                      \
    ROW("log-format", "WORD", "text or json",                                                      \
        log_format, set_word, .words = {"text", "json"})                                           \
    ROW("log-requests", "WORD", "yes for a line about each request",                               \
        log_requests, set_word, .words = {"yes", "no"})                                            \
    ROW("cache", "MIB", "disk for image layers and build steps",                                   \
        cache_mib, set_number, 0, GIB, .preset = "20480")                                          \
    ROW("max-image", "MIB", "the files of one template",                                           \
        max_image_mib, set_number, 1, MIB, .preset = "65536")                                      \
    ROW("process-output", "MIB", "output kept of each command",                                    \
        process_output_mib, set_number, 1, MIB, .preset = "64")                                    \
    ROW("sandbox-output", "MIB", "output kept of each sandbox",                                    \
        sandbox_output_mib, set_number, 1, MIB, .preset = "1024")                                  \
    ROW("disk-rate", "MIB", "disk traffic of each sandbox in a second",                            \
        disk_rate_mib, set_number, 0, MIB)                                                         \
    ROW("disk-iops", "N", "disk requests of each sandbox in a second",                             \
        disk_iops, set_number, 0, GIB)                                                             \
    ROW("network-rate", "MIB", "network traffic of each sandbox in a second",                      \
        network_rate_mib, set_number, 0, MIB)

/* For berth serve, berth node and berth setup. */
#define MACHINE_SETTINGS(ROW)                                                                      \
    ROW("vmm", "NAME", "auto, firecracker or qemu",                                                \
        vmm, set_word, .words = {"auto", "firecracker", "qemu"}, .preset = "auto")                 \
    ROW("accel", "NAME", "auto, kvm or tcg (emulation)",                                           \
        accel, set_word, .words = {"auto", "kvm", "tcg"}, .preset = "auto")                        \
    ROW("unfiltered-firecracker", "HOW", "allow or refuse a build with no seccomp filter",         \
        unfiltered_firecracker, set_word, .words = {"allow", "refuse"})                            \
    ROW("cpus", "N", "CPUs of a sandbox that names none",                                          \
        cpus, set_number, 1, 32, .preset = "1")                                                    \
    ROW("memory", "MIB", "memory of a sandbox that names none",                                    \
        memory_mib, set_number, 128, 64 * KIB, .preset = "512")                                    \
    ROW("disk", "MIB", "disk of a sandbox that names none",                                        \
        disk_mib, set_number, DISK_MIN_MIB, DISK_MAX_MIB, .preset = "8192")                        \
    ROW("bucket", "URL", "an S3 bucket that nodes share, with an optional prefix",                 \
        bucket_url, set_bucket)                                                                    \
    ROW("bucket-region", "NAME", "its region (default: us-east-1)",                                \
        bucket_region, set_region, .preset = "us-east-1")                                          \
    ROW("bucket-credentials", "FILE", "its key pair (default: the AWS_* variables)",               \
        bucket_credentials, set_file)                                                              \
    ROW("secret-key", "FILE", "the key that seals secrets, the same on all nodes",                 \
        secret_key, set_file)

/* For berth setup. */
#define SETUP_SETTINGS(ROW)                                                                        \
    ROW("mirror", "URL", "a Debian mirror to take packages from",                                  \
        mirror, set_mirror)

/* clang-format on */
