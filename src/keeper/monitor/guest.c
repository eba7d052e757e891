#include "keeper/monitor/guest.h"

#include <poll.h>

#include "keeper/monitor/ending.h"
#include "keeper/monitor/fence.h"
#include "keeper/monitor/freeze.h"
#include "lib/base/log.h"
#include "protocol/condition.h"
#include "protocol/link/fields.h"
#include "protocol/link/link.h"
#include "protocol/link/system_ops.h"
#include "protocol/reasons.h"

#define SYNC_TIMEOUT_MS 20000
/* Warming up runs two commands. */
#define WARM_UP_TIMEOUT_MS 120000
#define ENTROPY_BYTES 64

int guest_connect(struct keeper *keeper, int timeout_ms, struct error *err)
{
    struct error account;

    if (vmm_connect_link(keeper->vmm, timeout_ms, err) >= 0)
        return 0;
    vmm_explain(keeper->vmm, &account);
    return error_refuse(err, EIO, REASON_GUEST_FAULT, "the guest did not answer (%s): %s",
                        err->text, account.text);
}

/* As worker_call_guest. The disk's guard cannot get the lock meanwhile, so this does its work. */
static int call_guest(struct keeper *keeper, uint16_t operation, const struct buffer *fields,
                      int timeout_ms, struct error *err)
{
    int64_t deadline = deadline_after(timeout_ms);
    auto_fd int pending =
        worker_begin_guest_call(keeper->worker, operation, buffer_bytes(fields), timeout_ms, err);

    if (pending < 0)
        return error_pass(err);
    while (deadline_left(deadline) &&
           io_wait(pending, POLLIN, deadline_after(DISK_GLANCE_MS)) == -ETIMEDOUT) {
        if (keeper->state != KEEPER_STARTING && freeze_if_disk_is_too_full(keeper))
            return error_disk_full(err);
    }
    return child_await(keeper->worker->child, pending, 0, NULL, err);
}

static void add_environment(struct buffer *fields, struct text_map env)
{
    FOR_EACH (variable, env) {
        auto_free char *entry = text_format("%s=%s", variable->key, variable->value);
        fields_add_text(fields, PREPARE_ENV, entry);
    }
}

static void add_volumes(struct buffer *fields, struct machine_volume_list volumes)
{
    FOR_EACH (volume, volumes) {
        auto_buffer struct buffer entry = {0};

        fields_add_integer(&entry, VOLUME_SLOT, volume->slot);
        fields_add_text(&entry, VOLUME_MOUNT, volume->mount ? volume->mount : "");
        fields_add(fields, PREPARE_VOLUME, buffer_bytes(&entry));
    }
}

static void add_identity(struct buffer *fields, const struct keeper *keeper)
{
    const struct template *template = &keeper->machine.template;

    fields_add_text(fields, PREPARE_HOSTNAME,
                    keeper->identity.hostname ? keeper->identity.hostname : "berth");
    add_environment(fields, template->env);
    add_environment(fields, keeper->identity.env);
    add_environment(fields, keeper->placeholders);
    if (template->user && *template->user)
        fields_add_text(fields, PREPARE_USER, template->user);
    if (template->workdir && *template->workdir)
        fields_add_text(fields, PREPARE_WORKDIR, template->workdir);
    add_volumes(fields, keeper->machine.volumes);
}

int guest_prepare(struct keeper *keeper, const struct guest_identity *identity, struct error *err)
{
    auto_buffer struct buffer fields = {0};
    uint8_t entropy[ENTROPY_BYTES];

    random_fill(entropy, sizeof(entropy));
    fields_add(&fields, PREPARE_ENTROPY, bytes_of(entropy, sizeof(entropy)));
    if (identity) {
        arena_free(&keeper->identity_arena);
        keeper->identity = guest_identity_clone(identity, &keeper->identity_arena);
    }
    if (identity || keeper->placeholders_are_new)
        add_identity(&fields, keeper);
    fields_add_integer(&fields, PREPARE_WALL_NS, clock_wall_ns());
    if (call_guest(keeper, LINK_PREPARE, &fields, GUEST_ANSWER_TIMEOUT_MS, err) < 0)
        return error_say(err, EIO, "prepare the guest: %s", err->text);
    keeper->placeholders_are_new = false;
    return 0;
}

int guest_trust(struct keeper *keeper, struct error *err)
{
    const struct public_authority *authority = &keeper->machine.authority;
    auto_buffer struct buffer fields = {0};

    fields_add_text(&fields, TRUST_CERTIFICATE,
                    authority->certificate ? authority->certificate : "");
    fields_add_text(&fields, TRUST_HASH, authority->hash ? authority->hash : "");
    fields_add_integer(&fields, TRUST_FOR_BUILD, keeper->machine.is_for_build);
    if (worker_call_guest(keeper->worker, LINK_TRUST, buffer_bytes(&fields),
                          GUEST_ANSWER_TIMEOUT_MS, err) < 0)
        return error_say(err, EIO, "give the guest its project's certificate: %s", err->text);
    return 0;
}

int guest_sync(struct keeper *keeper, bool for_stop, struct error *err)
{
    auto_buffer struct buffer fields = {0};

    if (for_stop)
        fields_add_integer(&fields, SYNC_FOR_STOP, 1);
    if (!keeper_is_frozen(keeper) && !fence_has_halted() &&
        call_guest(keeper, LINK_SYNC, &fields, SYNC_TIMEOUT_MS, err) < 0)
        log_warning("the guest did not sync its disk: %s", err->text);
    return keeper->waits_for_disk ? error_disk_full(err) : 0;
}

static int thaw(struct keeper *keeper, struct error *err)
{
    keeper->waits_for_disk = disk_is_too_full(keeper);
    keeper->is_fenced = !fence_lets_cpus_start();
    if (keeper->waits_for_disk)
        fence_note_cpus_stopped();
    if (keeper_is_frozen(keeper))
        return 0;
    if (vmm_resume(keeper->vmm, err) < 0)
        return error_pass(err);
    if (vmm_pause_cuts_link(keeper->vmm) && guest_connect(keeper, GUEST_ANSWER_TIMEOUT_MS, err) < 0)
        return error_pass(err);
    /* A guest that was frozen again is prepared at its next thaw. */
    return guest_prepare(keeper, NULL, err) < 0 && !keeper->waits_for_disk ? error_pass(err) : 0;
}

int guest_thaw_or_fail(struct keeper *keeper, struct error *err)
{
    if (thaw(keeper, err) >= 0)
        return 0;
    keeper_record_end(keeper, ENDED_FAILED, REASON_GUEST_FAULT, err->text);
    keeper_end(keeper);
    return error_pass(err);
}

int guest_warm_up(struct keeper *keeper, struct error *err)
{
    /* As long as a short id, so that it takes the path that a claim will. */
    static const char *const names[] = {"sandbox-cool", "sandbox-warm"};

    /* Twice, since the first time takes paths of its own, and misses some of the usual ones. */
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct keeper_command rehearse = {COMMAND_WARM_UP, .timeout_ms = WARM_UP_TIMEOUT_MS};

        if (guest_prepare(keeper, &(struct guest_identity){names[i]}, err) < 0 ||
            worker_do(keeper->worker, rehearse, err) < 0)
            return error_pass(err);
    }
    return 0;
}
