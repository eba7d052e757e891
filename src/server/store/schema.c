/* The tables. A migration that has been released never changes: add another to the list. A column
 * that holds JSON has its struct in protocol/store. */
#include "server/store/sql.h"

static const char first_tables[] =
    "CREATE TABLE migrations (version BIGINT PRIMARY KEY, applied_at BIGINT NOT NULL);"

    "CREATE TABLE sandboxes ("
    "  id TEXT PRIMARY KEY, project TEXT NOT NULL, short_id TEXT NOT NULL, name TEXT,"
    "  state TEXT NOT NULL, desired TEXT NOT NULL, observed TEXT NOT NULL,"
    "  revision BIGINT NOT NULL DEFAULT 0, activity TEXT, holds_vm BIGINT NOT NULL,"
    "  reason TEXT NOT NULL DEFAULT '', message TEXT,"
    "  vmm TEXT NOT NULL DEFAULT '', accel TEXT NOT NULL DEFAULT '',"
    "  template TEXT NOT NULL, template_digest TEXT NOT NULL,"
    "  requested_vcpus BIGINT NOT NULL, requested_memory_mib BIGINT NOT NULL,"
    "  requested_disk_mib BIGINT NOT NULL,"
    "  vcpus BIGINT NOT NULL, memory_mib BIGINT NOT NULL, disk_mib BIGINT NOT NULL,"
    "  created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL, deleted_at BIGINT,"
    "  accessed_at BIGINT NOT NULL, command_at BIGINT NOT NULL, guest_at BIGINT NOT NULL,"
    "  idle_due_at BIGINT, snapshot_due_at BIGINT, origin TEXT,"
    "  schedule TEXT, idle TEXT, volumes TEXT, metadata TEXT, policy TEXT, rules TEXT, env TEXT,"
    "  secrets TEXT);"
    "CREATE INDEX sandboxes_by_origin ON sandboxes (origin) WHERE origin IS NOT NULL;"
    "CREATE INDEX sandboxes_idle_due ON sandboxes (idle_due_at) WHERE idle_due_at IS NOT NULL;"
    "CREATE INDEX sandboxes_snapshot_due ON sandboxes (snapshot_due_at)"
    "  WHERE snapshot_due_at IS NOT NULL;"
    "CREATE INDEX sandboxes_by_age ON sandboxes (project, id) WHERE deleted_at IS NULL;"
    "CREATE INDEX sandboxes_by_name ON sandboxes (project, name) WHERE name IS NOT NULL;"
    "CREATE INDEX sandboxes_by_short_id ON sandboxes (project, short_id);"
    "CREATE INDEX sandboxes_holding_vm ON sandboxes (memory_mib) WHERE holds_vm = 1;"
    "CREATE INDEX sandboxes_deleted ON sandboxes (deleted_at) WHERE deleted_at IS NOT NULL;"

    /* place orders a sandbox's unfinished operations, whatever the clock does. For an operation on
     * a volume, sandbox holds the volume's id. */
    "CREATE TABLE operations ("
    "  id TEXT PRIMARY KEY, project TEXT NOT NULL, sandbox TEXT NOT NULL, place BIGINT NOT NULL,"
    "  kind TEXT NOT NULL, state TEXT NOT NULL, result TEXT,"
    "  failure_code BIGINT, failure_reason TEXT, failure_text TEXT,"
    "  created_at BIGINT NOT NULL, started_at BIGINT, completed_at BIGINT,"
    "  updated_at BIGINT NOT NULL, snapshot TEXT, arguments TEXT);"
    "CREATE INDEX operations_awaiting ON operations (snapshot) WHERE completed_at IS NULL;"
    "CREATE INDEX operations_unfinished ON operations (sandbox, place) WHERE completed_at IS NULL;"
    "CREATE INDEX operations_ended ON operations (completed_at) WHERE completed_at IS NOT NULL;"

    "CREATE TABLE operation_events ("
    "  operation TEXT NOT NULL REFERENCES operations (id) ON DELETE CASCADE,"
    "  sequence BIGINT NOT NULL, project TEXT NOT NULL, type TEXT NOT NULL,"
    "  sandbox TEXT NOT NULL, position BIGINT NOT NULL, state TEXT,"
    "  created_at BIGINT NOT NULL, PRIMARY KEY (operation, sequence));"
    "CREATE INDEX operation_events_by_sandbox ON operation_events (sandbox, position);"

    /* A snapshot has its template and size from its sandbox's row, which outlasts it. */
    "CREATE TABLE snapshots ("
    "  id TEXT PRIMARY KEY, project TEXT NOT NULL, short_id TEXT NOT NULL, name TEXT,"
    "  sandbox TEXT NOT NULL, kind TEXT NOT NULL, state TEXT NOT NULL, failure TEXT,"
    "  size_bytes BIGINT NOT NULL DEFAULT 0, created_at BIGINT NOT NULL, deleted_at BIGINT,"
    "  has_files BIGINT NOT NULL DEFAULT 1, heritage TEXT);"
    "CREATE INDEX snapshots_by_age ON snapshots (project, id) WHERE deleted_at IS NULL;"
    "CREATE INDEX snapshots_by_sandbox ON snapshots (sandbox, id);"
    "CREATE INDEX snapshots_with_files ON snapshots (kind) WHERE has_files = 1;"

    "CREATE TABLE volumes ("
    "  id TEXT PRIMARY KEY, project TEXT NOT NULL, short_id TEXT NOT NULL, name TEXT,"
    "  state TEXT NOT NULL, size_mib BIGINT NOT NULL,"
    "  created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL);"
    "CREATE INDEX volumes_by_age ON volumes (project, id);"

    "CREATE TABLE mounts ("
    "  volume TEXT NOT NULL, sandbox TEXT NOT NULL, project TEXT NOT NULL, mount TEXT NOT NULL,"
    "  read_only BIGINT NOT NULL, PRIMARY KEY (volume, sandbox));"
    "CREATE INDEX mounts_by_sandbox ON mounts (sandbox);"

    /* sandbox is empty for a project's secret. Only a node can open sealed. */
    "CREATE TABLE secrets ("
    "  project TEXT NOT NULL, sandbox TEXT NOT NULL, name TEXT NOT NULL, sealed TEXT NOT NULL,"
    "  description TEXT NOT NULL, PRIMARY KEY (sandbox, project, name));"

    "CREATE TABLE credential_references ("
    "  id TEXT PRIMARY KEY, project TEXT NOT NULL, request TEXT NOT NULL, secret TEXT NOT NULL,"
    "  UNIQUE (project, request));"

    "CREATE TABLE sessions ("
    "  id TEXT PRIMARY KEY, project TEXT NOT NULL, sandbox TEXT NOT NULL, process TEXT NOT NULL,"
    "  pty BIGINT NOT NULL, has_stdin BIGINT NOT NULL,"
    "  created_at BIGINT NOT NULL, expires_at BIGINT NOT NULL, start TEXT);"
    "CREATE INDEX sessions_by_expiry ON sessions (expires_at);"
    "CREATE INDEX sessions_unstarted ON sessions (sandbox) WHERE start IS NOT NULL;"

    "CREATE TABLE attach_tokens ("
    "  hash TEXT PRIMARY KEY, project TEXT NOT NULL, session TEXT NOT NULL,"
    "  expires_at BIGINT NOT NULL);"
    "CREATE INDEX attach_tokens_by_session ON attach_tokens (session);"
    "CREATE INDEX attach_tokens_by_expiry ON attach_tokens (expires_at);"

    "CREATE TABLE receipts ("
    "  project TEXT NOT NULL, key_hash TEXT NOT NULL, request_hash TEXT NOT NULL,"
    "  expires_at BIGINT NOT NULL, result TEXT NOT NULL, PRIMARY KEY (project, key_hash));"
    "CREATE INDEX receipts_by_expiry ON receipts (expires_at);";

/* A session with a port attaches to that, and not to a process. A row of ports with the port 0
 * stands for all that have none. */
static const char ingress_tables[] =
    "ALTER TABLE sessions ADD COLUMN port BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sessions ADD COLUMN protocol TEXT NOT NULL DEFAULT '';"
    "CREATE INDEX sessions_by_sandbox ON sessions (sandbox, id);"

    "CREATE TABLE ports ("
    "  sandbox TEXT NOT NULL, port BIGINT NOT NULL, project TEXT NOT NULL, access TEXT NOT NULL,"
    "  host TEXT, created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL, PRIMARY KEY (sandbox, "
    "port));";

/* The default project needs no row until it has quotas. */
static const char project_tables[] =
    "CREATE TABLE projects (name TEXT PRIMARY KEY, quotas TEXT NOT NULL, created_at BIGINT NOT "
    "NULL);"

    "CREATE TABLE tokens ("
    "  id TEXT PRIMARY KEY, hash TEXT NOT NULL UNIQUE, project TEXT NOT NULL, name TEXT,"
    "  sandbox TEXT, read_only BIGINT NOT NULL, created_at BIGINT NOT NULL,"
    "  expires_at BIGINT NOT NULL);";

/* waits is 1 while an operation is in the capacity queue. A change's sequence is at least its time
 * in microseconds, so that it still rises after old ones were collected. */
static const char maintenance_tables[] =
    "ALTER TABLE sandboxes ADD COLUMN lifetime BIGINT;"
    "ALTER TABLE sandboxes ADD COLUMN ends_at BIGINT;"
    "CREATE INDEX sandboxes_ending ON sandboxes (ends_at) WHERE ends_at IS NOT NULL;"
    "CREATE INDEX sandboxes_astray ON sandboxes (updated_at)"
    "  WHERE desired = 'running' AND reason <> '';"
    "ALTER TABLE operations ADD COLUMN waits BIGINT NOT NULL DEFAULT 0;"
    "CREATE INDEX operations_in_line ON operations (id) WHERE waits = 1 AND completed_at IS NULL;"

    "CREATE TABLE state_changes ("
    "  sequence BIGINT PRIMARY KEY, project TEXT NOT NULL, sandbox TEXT NOT NULL, name TEXT,"
    "  state TEXT NOT NULL, reason TEXT NOT NULL, message TEXT, created_at BIGINT NOT NULL);";

/* On a lone host these tables are empty, and each node is ''. server/store/cluster.h explains the
 * rest. */
static const char cluster_tables[] =
    "CREATE TABLE nodes ("
    "  id TEXT PRIMARY KEY, name TEXT NOT NULL, status TEXT NOT NULL, turn BIGINT NOT NULL,"
    "  draining BIGINT NOT NULL, changed_at BIGINT NOT NULL);"
    "CREATE TABLE replicas (id TEXT PRIMARY KEY, beat BIGINT NOT NULL, lease BIGINT NOT NULL);"

    "ALTER TABLE sandboxes ADD COLUMN node TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE sandboxes ADD COLUMN worker TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE sandboxes ADD COLUMN custody BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN copy_key TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE sandboxes ADD COLUMN copy_class TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE sandboxes ADD COLUMN copied_at BIGINT NOT NULL DEFAULT 0;"
    "CREATE INDEX sandboxes_by_node ON sandboxes (node) WHERE node <> '' AND deleted_at IS NULL;"
    "CREATE INDEX sandboxes_uncopied ON sandboxes (updated_at) WHERE node <> '' AND custody = 0"
    "  AND volumes IS NULL AND state IN ('suspended', 'stopped');"

    "ALTER TABLE snapshots ADD COLUMN node TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE snapshots ADD COLUMN copy_class TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE snapshots ADD COLUMN copied_at BIGINT NOT NULL DEFAULT 0;"
    "CREATE INDEX snapshots_uncopied ON snapshots (node)"
    "  WHERE node <> '' AND copied_at = 0 AND has_files = 1;"

    "ALTER TABLE volumes ADD COLUMN node TEXT NOT NULL DEFAULT '';";

static const char recovery_tables[] =
    "ALTER TABLE nodes ADD COLUMN old_lease BIGINT NOT NULL DEFAULT 0;"
    "CREATE INDEX sandboxes_unfetched ON sandboxes (copy_key) WHERE custody = 2;";

/* A row of build_logs holds a JSON array of lines, of which the last has the number `last`. */
static const char build_tables[] =
    "CREATE TABLE builds ("
    "  id TEXT PRIMARY KEY, project TEXT NOT NULL, name TEXT NOT NULL, status TEXT NOT NULL,"
    "  worker TEXT NOT NULL, failure TEXT, plan TEXT NOT NULL, updated_at BIGINT NOT NULL);"
    "CREATE TABLE build_logs ("
    "  build TEXT NOT NULL REFERENCES builds (id) ON DELETE CASCADE, last BIGINT NOT NULL,"
    "  lines TEXT NOT NULL, PRIMARY KEY (build, last));";

/* token is as in a struct credential. A session from before this has none, and ends with the next
 * revocation in its project.
 *
 * server/store/cluster.h explains replaced_copies and the heartbeat. The copies that were replaced
 * before there was such a table are those whose keys sort before first_copy_key. */
static const char revocation_and_copy_tables[] =
    "CREATE TABLE revocations (sequence BIGINT PRIMARY KEY, subject TEXT NOT NULL);"
    "ALTER TABLE sessions ADD COLUMN token TEXT NOT NULL DEFAULT '';"
    "CREATE INDEX sessions_by_token ON sessions (token);"
    "ALTER TABLE attach_tokens ADD COLUMN token TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE projects ADD COLUMN template_mib BIGINT NOT NULL DEFAULT 0;"
    "CREATE TABLE replaced_copies ("
    "  sandbox TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE, copy_key TEXT NOT NULL,"
    "  PRIMARY KEY (sandbox, copy_key));"
    "ALTER TABLE sandboxes ADD COLUMN first_copy_key TEXT NOT NULL DEFAULT '';"
    "UPDATE sandboxes SET first_copy_key = copy_key WHERE copy_key LIKE 'sandboxes/%';"
    "CREATE TABLE heartbeat (id BIGINT PRIMARY KEY, beats BIGINT NOT NULL);";

/* Version N is the first N of these. */
static const char *const migrations[] = {
    first_tables,   ingress_tables,  project_tables, maintenance_tables,
    cluster_tables, recovery_tables, build_tables,   revocation_and_copy_tables};

static bool read_version(struct row *row, void *version)
{
    *(int64_t *)version = row_integer(row);
    return false;
}

int schema_check(struct store *store, struct error *err)
{
    int64_t version = 0;
    int found = sql_has_table(store, "migrations", err);

    if (found <= 0)
        return found;
    if (sql_query(store, "SELECT MAX(version) FROM migrations", NO_VALUES, read_version, &version,
                  err) < 0)
        return error_pass(err);
    if (version < 0 || version > (int64_t)COUNT_OF(migrations))
        return error_say(err, EPROTONOSUPPORT,
                         "it has version %lld, and this berth reads up to %zu; upgrade berth",
                         (long long)version, COUNT_OF(migrations));
    return (int)version;
}

static int apply_migrations(struct store *store, void *context, struct error *err)
{
    int version = schema_check(store, err);

    if (version < 0)
        return version;
    for (; version < (int)COUNT_OF(migrations); version++) {
        if (sql_script(store, migrations[version], err) < 0 ||
            sql_change(store, "INSERT INTO migrations (version, applied_at) VALUES ($1, $2)",
                       VALUES(INTEGER(version + 1), INTEGER(clock_wall_ms())), err) < 0)
            return error_wrap(err, "migrate to version %d", version + 1);
    }
    return 0;
}

int schema_migrate(struct store *store, struct error *err)
{
    return store_transact(store, TRANSACTION_ESSENTIAL, apply_migrations, NULL, err);
}
