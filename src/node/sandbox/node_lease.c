#include "node/sandbox/node_lease.h"

#include "node/sandbox/keeper_client.h"
#include "protocol/lease.h"
#include "protocol/reasons.h"

/* A lease cannot be taken back, so one from the wrong clock must not be taken. */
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

int node_lease_admit(const json_t *request, struct error *err)
{
    static const char *const running[] = {"sandbox.create", "sandbox.start", "sandbox.wake",
                                          "bench.open"};
    const char *call = json_get_text(request, "call", "");

    if (json_get_integer(request, "valid_until_ms", INT64_MAX) <= clock_boot_ms())
        return error_refuse(err, EAGAIN, REASON_FENCED,
                            "the call came after its server's own lease had run out");
    if (file.fd < 0 || clock_boot_ms() < until_ms)
        return 0;
    bool runs = text_equal(call, "sandbox.rollback") && json_get_flag(request, "run", true);
    for (size_t i = 0; i < COUNT_OF(running); i++)
        runs |= text_equal(call, running[i]);
    return runs ? error_fenced(err) : 0;
}

void node_lease_describe(json_t *into)
{
    json_object_set_new(into, "clock_ms", json_integer(clock_boot_ms()));
    if (file.fd < 0)
        return;
    json_object_set_new(into, "boot", json_string(file.boot.text));
    json_object_set_new(into, "until_ms", json_integer(until_ms));
}

int node_lease_extend(const json_t *grant, struct error *err)
{
    int64_t wanted = json_get_integer(grant, "until_ms", 0);
    scoped_lock(&renewal_lock);

    if (file.fd < 0)
        return error_say(err, EINVAL, "only berth node takes a lease");
    if (!text_equal(json_get_text(grant, "boot", file.boot.text), file.boot.text) ||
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
