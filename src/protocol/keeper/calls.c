#include "protocol/keeper/calls.h"

#include "protocol/codec/schema.h"

static const char *const history_names[] = {"", "fresh", "continued", "branched", NULL};

SCHEMA(hand_over, FIELDS(FIELD(handed_over, OPTIONAL)));

SCHEMA(vm_policy,
       FIELDS(POINTER(policy, sandbox_policy, OPTIONAL),
              POINTER(operator_settings, operator_settings, OPTIONAL, .key = "operator")));

SCHEMA(output_limits, FIELDS(FIELD(process_bytes), FIELD(sandbox_bytes)));

SCHEMA(vmm_rates, FIELDS(FIELD(disk_bytes), FIELD(disk_operations), FIELD(network_bytes)));

SCHEMA(vm_start,
       FIELDS(OBJECT(machine, machine, OPTIONAL), POINTER(identity, guest_identity, OPTIONAL),
              ENUM(history, history_names, OPTIONAL), EMBED(network, vm_policy),
              FIELD(restore, OPTIONAL), FIELD(adopt, OPTIONAL), FIELD(helper, OPTIONAL),
              OBJECT(output, output_limits, OPTIONAL), OBJECT(rates, vmm_rates, OPTIONAL),
              FIELD(disk_reserve_bytes, OPTIONAL)));

SCHEMA(vm_status, FIELDS(FIELD(paused)));

SCHEMA(vm_watch, FIELDS(FIELD(disk_reserve_bytes, OPTIONAL)));

SCHEMA(vm_condition, FIELDS(FIELD(condition)));

/* A companion is an array of its two or three texts. */
static json_t *encode_companion(const void *value)
{
    const struct snapshot_companion *companion = value;

    return json_pack("[s s s*]", companion->path, companion->name, companion->place);
}

static int decode_companion(const json_t *in, struct arena *arena, void *ret, struct error *err)
{
    struct text_list texts = {0};

    if (message_from_json(in, arena, text_list_target(&texts), err) < 0)
        return error_pass(err);
    if (texts.count < 2)
        return error_refuse(err, EINVAL, REASON_BAD_VALUE, "a companion has a path and a name");
    *(struct snapshot_companion *)ret = (struct snapshot_companion){
        texts.items[0], texts.items[1], texts.count > 2 ? texts.items[2] : NULL};
    return 0;
}

CUSTOM_SCHEMA(snapshot_companion, .encode = encode_companion, .decode = decode_companion);

SCHEMA(vm_snapshot, FIELDS(LIST(companions, snapshot_companion, OPTIONAL)));

SCHEMA(vm_copy_disk, FIELDS(FIELD(end_processes, OPTIONAL)));

SCHEMA(vm_suspend, FIELDS(FIELD(hurry, OPTIONAL), FIELD(evicted, OPTIONAL, .key = "displaced")));

SCHEMA(vm_stop, FIELDS(FIELD(kill, OPTIONAL)));
