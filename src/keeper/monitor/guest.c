#include "keeper/monitor/guest.h"

#include "keeper/monitor/disk_guard.h"
#include "keeper/monitor/fence.h"
#include "lib/base/log.h"
#include "protocol/lease.h"
#include "protocol/link/fields.h"
#include "protocol/link/system_ops.h"
#include "protocol/reasons.h"

#define SYNC_TIMEOUT_MS 20000
#define CONNECT_ATTEMPTS 5
#define ENTROPY_BYTES 64

int guest_connect(struct keeper *keeper, int timeout_ms, struct error *err)
{
    int64_t deadline = deadline_after(timeout_ms);
    struct error account;

    /* A guest that has just resumed may reset a pipe that was opened a moment too soon. */
    for (int attempt = 0; attempt < CONNECT_ATTEMPTS; attempt++) {
        int pipe = vmm_open_link(keeper->vmm, deadline_left(deadline), err);
        if (pipe >= 0 && link_connect(keeper->link, pipe, deadline_left(deadline), err) >= 0)
            return 0;
        if (pipe < 0 || err->code != ECONNRESET)
            break;
    }
    vmm_explain(keeper->vmm, &account);
    return error_refuse(err, EIO, REASON_GUEST_FAULT, "the guest did not answer (%s): %s",
                        err->text, account.text);
}

/* As link_call. The disk's guard cannot get the lock meanwhile, so this does its work. */
static int call_guest(struct keeper *keeper, uint16_t operation, const struct buffer *fields,
                      int timeout_ms, struct error *err)
{
    int64_t deadline = deadline_after(timeout_ms);
    auto_stream struct stream *stream = NULL;
    auto_buffer struct buffer reply = {0};
    int result;

    if (link_open_within(keeper->link, operation, buffer_bytes(fields), timeout_ms, &stream, err) <
        0)
        return error_pass(err);
    while ((result = stream_receive(stream, &reply, DISK_GLANCE_MS, err)) == -ETIMEDOUT) {
        if (keeper->state != KEEPER_STARTING && disk_guard_intervene(keeper))
            return error_disk_full(err);
        if (!deadline_left(deadline))
            return error_say(err, ETIMEDOUT, "no answer came in %d s", timeout_ms / 1000);
    }
    return result < 0 ? result : 0;
}

static void add_environment(struct buffer *fields, json_t *env)
{
    const char *name;
    json_t *value;

    json_object_foreach (env, name, value) {
        auto_free char *entry =
            text_format("%s=%s", name, json_is_string(value) ? json_string_value(value) : "");
        fields_add_text(fields, PREPARE_ENV, entry);
    }
}

static void add_volumes(struct buffer *fields, const json_t *volumes)
{
    for (size_t i = 0; i < json_array_size(volumes); i++) {
        const json_t *volume = json_array_get(volumes, i);
        auto_buffer struct buffer entry = {0};

        fields_add_integer(&entry, VOLUME_SLOT, json_get_integer(volume, "slot", -1));
        fields_add_text(&entry, VOLUME_MOUNT, json_get_text(volume, "mount", ""));
        fields_add(fields, PREPARE_VOLUME, buffer_bytes(&entry));
    }
}

static void add_identity(struct buffer *fields, const struct keeper *keeper)
{
    const json_t *machine = keeper->machine, *identity = keeper->identity;
    const json_t *template = json_object_get(machine, "template");
    const char *user = json_get_text(template, "user", "");
    const char *workdir = json_get_text(template, "workdir", "");

    fields_add_text(fields, PREPARE_HOSTNAME, json_get_text(identity, "hostname", "berth"));
    add_environment(fields, json_object_get(template, "env"));
    add_environment(fields, json_object_get(identity, "env"));
    add_environment(fields, keeper->placeholders);
    if (*user)
        fields_add_text(fields, PREPARE_USER, user);
    if (*workdir)
        fields_add_text(fields, PREPARE_WORKDIR, workdir);
    add_volumes(fields, json_object_get(machine, "volumes"));
}

int guest_prepare(struct keeper *keeper, const json_t *identity, struct error *err)
{
    auto_buffer struct buffer fields = {0};
    uint8_t entropy[ENTROPY_BYTES];

    random_fill(entropy, sizeof(entropy));
    fields_add(&fields, PREPARE_ENTROPY, bytes_of(entropy, sizeof(entropy)));
    if (identity) {
        json_decref(keeper->identity);
        keeper->identity = json_deep_copy(identity);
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
    const json_t *authority = json_object_get(keeper->machine, "authority");
    auto_buffer struct buffer fields = {0};

    fields_add_text(&fields, TRUST_CERTIFICATE, json_get_text(authority, "certificate", ""));
    fields_add_text(&fields, TRUST_HASH, json_get_text(authority, "hash", ""));
    fields_add_integer(&fields, TRUST_FOR_BUILD, json_get_flag(keeper->machine, "builds", false));
    if (link_call(keeper->link, LINK_TRUST, buffer_bytes(&fields), NULL, GUEST_ANSWER_TIMEOUT_MS,
                  err) < 0)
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

int guest_freeze(struct keeper *keeper, struct error *err)
{
    if (keeper_is_frozen(keeper))
        return 0;
    if (fence_has_halted())
        return error_fenced(err);
    if (vmm_pause(keeper->vmm, err) < 0)
        return error_pass(err);
    fence_note_cpus_stopped();
    if (vmm_pause_cuts_link(keeper->vmm))
        link_disconnect(keeper->link);
    return 0;
}

static int thaw(struct keeper *keeper, struct error *err)
{
    keeper->waits_for_disk = disk_guard_objects(keeper);
    keeper->is_fenced = !fence_lets_cpus_start();
    if (keeper->waits_for_disk)
        fence_note_cpus_stopped();
    if (keeper_is_frozen(keeper))
        return 0;
    if (vmm_resume(keeper->vmm, err) < 0)
        return error_pass(err);
    if (vmm_pause_cuts_link(keeper->vmm) && guest_connect(keeper, GUEST_ANSWER_TIMEOUT_MS, err) < 0)
        return error_pass(err);
    /* One that was frozen again is prepared at its next thaw. */
    return guest_prepare(keeper, NULL, err) < 0 && !keeper->waits_for_disk ? error_pass(err) : 0;
}

int guest_thaw_or_fail(struct keeper *keeper, struct error *err)
{
    if (thaw(keeper, err) >= 0)
        return 0;
    keeper_record_end(keeper, "failed", "guest_fault", err->text);
    keeper_end(keeper);
    return error_pass(err);
}

int guest_warm_up(struct keeper *keeper, struct error *err)
{
    /* As long as a short id, so that it takes the path that a claim will. */
    static const char *const names[] = {"sandbox-cool", "sandbox-warm"};

    /* Twice, since the first time takes paths of its own, and misses some of the usual ones. */
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        auto_json json_t *identity = json_pack("{s:s}", "hostname", names[i]);

        if (guest_prepare(keeper, identity, err) < 0 ||
            processes_warm_up(keeper->processes, err) < 0)
            return error_pass(err);
    }
    return 0;
}
