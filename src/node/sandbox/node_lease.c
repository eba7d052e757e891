#include "node/sandbox/node_lease.h"

#include "node/sandbox/keeper_client.h"
#include "protocol/lease.h"

/* A lease cannot be shortened, so one that was computed from the wrong clock must be refused. */
#define LONGEST_LEASE_MS ((int64_t)3600 * 1000)

static struct lease_file file = {.fd = -1};
static pthread_mutex_t renewal_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int64_t until_ms;

static bool any_keeper_lives(const struct node *node)
{
    auto_dir DIR *listing = folder_list(node->sandboxes_dir, ".");
    struct error ignored;

    for (const char *name; (name = folder_next(listing));) {
        auto_fd int dir = folder_open(node->sandboxes_dir, name, &ignored);
        auto_fd int keeper = keeper_find(dir);

        if (keeper >= 0)
            return true;
    }
    return false;
}

int node_lease_start(const struct node *node, bool is_leased, struct error *err)
{
    /* A keeper looks for the lease once, when it starts. */
    if (file_exists(node->dir, LEASE_FILE) != is_leased && any_keeper_lives(node))
        return error_say(err, EBUSY, "%s",
                         is_leased ? "this home has live sandboxes of berth serve; start that, and "
                                     "suspend them with berth shutdown"
                                   : "this home has live sandboxes of berth node; start that, and "
                                     "drain it");
    if (!is_leased)
        return tree_remove(node->dir, LEASE_FILE, err);
    if (lease_open(node->dir, LEASE_FILE, O_RDWR | O_CREAT, &file, err) < 0)
        return error_pass(err);
    until_ms = lease_read(&file);
    return 0;
}

int node_lease_admit(struct call *call, struct optional_integer valid_until_ms, struct error *err)
{
    struct lifecycle_request rollback = {0};

    if (integer_or(valid_until_ms, INT64_MAX) <= clock_boot_ms())
        return error_refuse(err, EAGAIN, REASON_FENCED,
                            "the call came after its server's own lease had run out");
    if (file.fd < 0 || clock_boot_ms() < until_ms || !call_has(call->id, NEEDS_LEASE))
        return 0;
    /* A rollback that leaves its sandbox suspended runs no VM. */
    if (call->id == CALL_SANDBOX_ROLLBACK &&
        call_decode(call, lifecycle_request_target(&rollback), err) < 0)
        return error_pass(err);
    return flag_or(rollback.run, true) ? error_fenced(err) : 0;
}

void node_lease_describe(struct node_info *info)
{
    info->clock_ms = clock_boot_ms();
    if (file.fd < 0)
        return;
    info->boot = file.boot;
    info->until_ms = some_integer(until_ms);
}

int node_lease_extend(const struct lease_grant *grant, struct error *err)
{
    int64_t wanted = grant->until_ms;
    scoped_lock(&renewal_lock);

    if (file.fd < 0)
        return error_say(err, EINVAL, "only berth node takes a lease");
    if ((grant->boot && !text_equal(grant->boot, file.boot.text)) ||
        wanted > clock_boot_ms() + LONGEST_LEASE_MS)
        return error_refuse(err, EINVAL, REASON_WRONG_CLOCK,
                            "a lease lasts at most an hour, by the clock of this boot; read "
                            "clock_ms again");
    if (wanted <= until_ms)
        return 0;
    if (lease_write(&file, wanted, err) < 0)
        return error_pass(err);
    until_ms = wanted;
    return 0;
}
