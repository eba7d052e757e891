/* Sandboxes, with their metrics, logs and snapshots, as E2B's clients expect to see them. An id is
 * a UUID without its dashes. */
#pragma once

#include "protocol/e2b/errors.h"
#include "protocol/e2b/sandbox_bodies.h"

/* The newest version of E2B's daemon that the SDKs test for. */
#define ENVD_VERSION "0.6.4"

struct e2b_sandbox_identity {
    const char *sandbox_id, *template_id, *alias, *client_id, *envd_version, *domain;
};

/* Both are NULL for a caller that may not have them. */
struct e2b_access_tokens {
    const char *envd, *traffic;
};

/* The reply to a create or a connect. */
struct e2b_sandbox_access {
    struct e2b_sandbox_identity identity;
    struct e2b_access_tokens tokens;
};

struct e2b_sandbox_summary {
    struct e2b_sandbox_identity identity;
    int64_t started_at_ms, end_at_ms;
    int64_t vcpus, memory_mib, disk_mib;
    const char *state; /* "running" or "paused" */
    struct text_map metadata;
    struct e2b_mount_list mounts;
    struct opaque paused_retention, expires_at; /* always null */
};

struct e2b_sandbox_list {
    LIST_MEMBERS(struct e2b_sandbox_summary);
};

struct e2b_lifecycle {
    bool auto_resume;
    const char *on_timeout; /* "kill" or "pause" */
};

struct e2b_sandbox_detail {
    struct e2b_sandbox_summary summary;
    bool has_internet;
    struct e2b_network_view network;
    struct e2b_lifecycle lifecycle;
    struct e2b_access_tokens tokens;
};

/* One of the two is set. */
struct e2b_fork_outcome {
    const struct e2b_sandbox_access *sandbox;
    const struct e2b_error *error;
};

struct e2b_fork_outcomes {
    LIST_MEMBERS(struct e2b_fork_outcome);
};

struct e2b_metrics_sample {
    int64_t time_ms, time_s;
    double cpu_percent;
    int64_t memory_used, memory_total, memory_cache; /* in bytes, as are the next two */
    int64_t disk_used, disk_total;
    int64_t vcpus;
};

struct e2b_metrics_samples {
    LIST_MEMBERS(struct e2b_metrics_sample);
};

struct e2b_log_line {
    int64_t time_ms;
    const char *line;
};

struct e2b_log_entry {
    int64_t time_ms;
    const char *message, *level;
    struct empty fields;
};

struct e2b_log_entries {
    LIST_MEMBERS(struct e2b_log_entry);
};

/* Both versions give the same log twice. */
struct e2b_logs_v1 {
    struct {
        LIST_MEMBERS(struct e2b_log_line);
    } lines;
    struct e2b_log_entries entries;
};

struct e2b_logs_v2 {
    struct e2b_log_entries logs, entries;
};

struct e2b_snapshot_view {
    const char *snapshot_id;
    struct text_list names;
};

struct e2b_snapshot_list {
    LIST_MEMBERS(struct e2b_snapshot_view);
};

MESSAGE(e2b_sandbox_identity);
MESSAGE(e2b_access_tokens);
MESSAGE(e2b_sandbox_access);
MESSAGE(e2b_sandbox_summary);
MESSAGE(e2b_sandbox_list);
MESSAGE(e2b_lifecycle);
MESSAGE(e2b_sandbox_detail);
MESSAGE(e2b_fork_outcome);
MESSAGE(e2b_fork_outcomes);
MESSAGE(e2b_metrics_sample);
MESSAGE(e2b_metrics_samples);
MESSAGE(e2b_log_line);
MESSAGE(e2b_log_entry);
MESSAGE(e2b_logs_v1);
MESSAGE(e2b_logs_v2);
MESSAGE(e2b_snapshot_view);
MESSAGE(e2b_snapshot_list);

/* berth's metadata can also hold numbers and booleans, and E2B's only text. */
struct text_map e2b_metadata_of(struct opaque metadata, struct arena *arena);
