/* The server's settings. lib/config/settings.h lists their names, limits and defaults. */
#pragma once

#include "lib/vmm/vmm.h"
#include "protocol/config/bucket_url.h"
#include "protocol/policy/network_policy.h"
#include "protocol/policy/sandbox_policy.h"

/* Text that is not set and has no default is NULL. Paths are absolute. */
struct config {
    const char *listen; /* ADDRESS:PORT; without it the server finds a port on loopback */
    const char *domain; /* under which ports have host names */
    const char *tls_certificate, *tls_key;
    const char *log_format, *log_requests;
    const char *mirror; /* of Debian, for berth setup */

    const char *vmm, *accel;
    const char *unfiltered_firecracker; /* "allow" or "refuse" */
    const char *cgroup;
    int64_t pool; /* how many warm sandboxes are kept ready */

    /* The size of a sandbox that names none. */
    int64_t cpus, memory_mib, disk_mib;

    /* The limits of the host. */
    int64_t max_sandboxes;  /* with a live VM */
    int64_t max_memory_mib; /* promised to live VMs in all; 0 for four times the host's memory */
    int64_t memory_reserve_mib, disk_reserve_mib; /* 0 for a share of the whole */
    int64_t cache_mib;                            /* of image layers and build steps */
    int64_t max_image_mib;                        /* of a template's files */

    /* The limits of each sandbox. A rate is for one second, and 0 is no limit. */
    int64_t max_connections;
    int64_t process_output_mib, sandbox_output_mib;
    int64_t disk_rate_mib, disk_iops, network_rate_mib;

    /* Outbound traffic. The node adds network.authority for each sandbox. If ceiling_allow has any
     * destination, no policy allows more. */
    struct operator_settings network;
    struct policy_destination_list ceiling_allow, ceiling_deny;

    /* A cluster. */
    const char *database;            /* a URL, which makes the server a replica */
    struct text_list node_addresses; /* each is HOST:PORT */
    int64_t node_lease_s;
    const char *node_name; /* without it, the host's */
    const char *cluster_ca, *cluster_certificate, *cluster_key;
    const struct bucket_url *bucket_url; /* or NULL */
    const char *bucket_region;
    const char *bucket_credentials; /* a path; without it they come from the environment */
    const char *secret_key;         /* a path; without it the node has a key of its own */

    /* Every value that config_set has accepted, in order. */
    struct {
        LIST_MEMBERS(struct text_pair);
    } given;
    struct arena arena;
};

/* The defaults, then berth.conf if there is one. Errors name the line. */
int config_load(int home, struct config *ret, struct error *err);
/* config_load's two parts. Neither reads berth.conf. */
struct config config_defaults(void);
int config_parse(struct config *config, struct bytes text, struct error *err);
/* key is a flag's name without its dashes. List keys add to what is there. */
int config_set(struct config *config, const char *key, const char *value, struct error *err);
void config_free(struct config *config);

#define auto_config __attribute__((cleanup(config_free)))

bool config_has_setting(const char *name);

/* These carry the settings to another program of the same release, which imports them over the
 * defaults. The bytes may hold passwords. They are not JSON, since a path need not be UTF-8. */
void config_export(const struct config *config, struct buffer *into);
int config_import(struct config *config, struct bytes exported, struct error *err);

/* Makes this process log as log-format says. */
void config_apply_log_format(const struct config *config);

/* max-memory, with its default worked out. */
int64_t config_memory_limit_mib(const struct config *config);

/* Borrows from config. */
struct vmm_preference config_vmm_preference(const struct config *config);

/* The rules above every sandbox's. */
int config_compile_ceiling(const struct config *config, struct arena *arena, struct rule_list *ret,
                           struct error *err);
