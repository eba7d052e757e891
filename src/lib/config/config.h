/* The server's settings. Each is a key in the home's berth.conf and a flag of berth serve. */
#pragma once

#include "lib/vmm/vmm.h"
#include "protocol/codec/json.h"

struct config {
    char *listen; /* ADDRESS:PORT, or NULL for loopback and whichever port server_run finds */
    char *vmm;
    char *accel;
    char *unfiltered_firecracker; /* "allow", "refuse" or NULL */
    char *upstream_ca;            /* or NULL */
    char *cgroup;                 /* or NULL */
    char *domain;                 /* under which ports have host names */
    char *tls_certificate;        /* paths; both or neither */
    char *tls_key;
    char *cluster_ca; /* paths, or NULL */
    char *cluster_certificate;
    char *cluster_key;
    char *mirror;          /* for berth setup; NULL for Debian's own */
    json_t *resolve;       /* {NAME: ADDRESS} */
    json_t *open_ranges;   /* [CIDR]: private ranges that a policy may allow */
    json_t *ceiling_allow; /* destinations; if there are any, no policy allows more */
    json_t *ceiling_deny;
    json_t *upstream_proxy; /* or NULL */
    json_t *bucket;         /* as in lib/config/bucket_url.h, or NULL */
    char *bucket_region;
    char *bucket_credentials; /* a path, or NULL for the environment's */
    char *secret_key;         /* a path, or NULL for the node's own key */
    int64_t max_connections;  /* of each sandbox */
    int64_t pool;             /* warm sandboxes kept ready */
    int64_t cpus;             /* of a sandbox that names none, as are the next two */
    int64_t memory_mib;
    int64_t disk_mib;
    int64_t max_sandboxes;  /* with a live VM */
    int64_t max_memory_mib; /* promised to live VMs in all; 0 for four times the host's memory */
    int64_t memory_reserve_mib; /* these two are 0 for a share of the whole */
    int64_t disk_reserve_mib;
    char *database; /* a URL, which makes the server a replica of a cluster; or NULL */
    json_t *nodes;  /* [HOST:PORT] */
    int64_t node_lease_s;
    char *node_name;  /* or NULL for the host's */
    char *log_format; /* these two may be NULL */
    char *log_requests;
    int64_t cache_mib;     /* of image layers and build steps */
    int64_t max_image_mib; /* of a template's files */
    int64_t process_output_mib;
    int64_t sandbox_output_mib;
    int64_t
        disk_rate_mib; /* of each sandbox, for one second, as are the next two; 0 for no limit */
    int64_t disk_iops;
    int64_t network_rate_mib;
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

/* max-memory, with its default worked out. */
int64_t config_memory_limit_mib(const struct config *config);

/* Borrows from config. */
struct engine_wish config_engine_wish(const struct config *config);

/* The rules above every sandbox's. */
int config_compile_ceiling(const struct config *config, json_t **ret, struct error *err);
