/* vm.start, a keeper's first call: boot, restore or adopt a VM, and meet its guest. */
#include <stdio.h>

#include "keeper/monitor/disk_guard.h"
#include "keeper/monitor/fence.h"
#include "keeper/monitor/guest.h"
#include "keeper/monitor/saved.h"
#include "lib/policy/secrets.h"
#include "protocol/reasons.h"

#define ASSET_PATH_SIZE 96

struct asset_paths {
    char kernel[ASSET_PATH_SIZE];
    char initramfs[ASSET_PATH_SIZE];
    char image[ASSET_PATH_SIZE];
    char under[ASSET_PATH_SIZE];
    char modules[ASSET_PATH_SIZE];
};

static const char *asset_path(char ret[ASSET_PATH_SIZE], const json_t *owner, const char *key)
{
    (void)snprintf(ret, ASSET_PATH_SIZE, "../../assets/%s", json_get_text(owner, key, ""));
    return ret;
}

static struct vmm_spec describe_vm(const struct keeper *keeper, struct asset_paths *paths)
{
    const json_t *machine = keeper->machine;
    const json_t *template = json_object_get(machine, "template");
    const json_t *volumes = json_object_get(machine, "volumes");

    struct vmm_spec spec = {
        .dir = keeper->dir,
        .engine = json_object_get(machine, "engine"),
        .vcpus = (int)json_get_integer(machine, "vcpus", 0),
        .memory_mib = (int)json_get_integer(machine, "memory_mib", 0),
        .kernel = asset_path(paths->kernel, machine, "kernel"),
        .initramfs = asset_path(paths->initramfs, machine, "initramfs"),
        .modules = asset_path(paths->modules, machine, "modules"),
        .image = asset_path(paths->image, template, "image"),
        .under =
            json_object_get(template, "under") ? asset_path(paths->under, template, "under") : NULL,
        .disk = SANDBOX_DISK,
        .ends_with_thread = fence_is_in_use(),
    };
    for (size_t i = 0; i < json_array_size(volumes); i++) {
        const json_t *volume = json_array_get(volumes, i);
        int64_t slot = json_get_integer(volume, "slot", -1);
        if (slot >= 0 && slot < GUEST_VOLUME_SLOTS)
            spec.volumes[slot] = json_get_text(volume, "file", NULL);
    }
    return spec;
}

static json_t *placeholders_of(const json_t *secrets)
{
    json_t *variables = json_object();

    for (size_t i = 0; i < json_array_size(secrets); i++) {
        const json_t *secret = json_array_get(secrets, i);
        if (json_get_flag(secret, "attached", true))
            secret_add_variables(variables, json_get_text(secret, "name", ""),
                                 json_is_object(json_object_get(secret, "aws")));
    }
    return variables;
}

int keeper_apply_policy(struct keeper *keeper, const json_t *request, struct error *err)
{
    const json_t *policy = json_object_get(request, "policy");

    if (!policy)
        return 0;
    if (network_set_policy(keeper->network, policy, json_object_get(request, "operator"), err) < 0)
        return error_pass(err);

    auto_json json_t *earlier = keeper->placeholders;
    keeper->placeholders = placeholders_of(json_object_get(policy, "secrets"));
    keeper->placeholders_are_new |= !json_equal(earlier, keeper->placeholders);
    return 0;
}

static int apply_rates(struct keeper *keeper, const json_t *request, struct error *err)
{
    const json_t *rates = json_object_get(request, "rates");

    return vmm_limit(keeper->vmm,
                     &(struct vmm_rates){json_get_integer(rates, "disk_bytes", 0),
                                         json_get_integer(rates, "disk_operations", 0),
                                         json_get_integer(rates, "network_bytes", 0)},
                     err);
}

static int start_new(struct keeper *keeper, struct vmm_spec *spec, const json_t *request,
                     struct wake *wake, struct error *err)
{
    const char *snapshot = json_get_text(request, "restore", NULL);

    /* The policy comes first, since a restored guest's processes connect as soon as they run. */
    if (network_make_namespaces(&spec->namespaces, err) < 0 ||
        network_start(keeper->dir, spec->namespaces, &keeper->network, err) < 0 ||
        keeper_apply_policy(keeper, request, err) < 0)
        return error_pass(err);
    if (!snapshot) {
        if (fence_admit(err) < 0 || vmm_boot(spec, &keeper->vmm, err) < 0 || fence_guard(err) < 0 ||
            apply_rates(keeper, request, err) < 0 ||
            guest_connect(keeper, GUEST_BOOT_TIMEOUT_MS, err) < 0)
            return error_pass(err);
        return guest_trust(keeper, err);
    }
    if (vmm_restore(spec, snapshot, &keeper->vmm, err) < 0 ||
        apply_rates(keeper, request, err) < 0 || fence_admit(err) < 0 || fence_guard(err) < 0 ||
        (text_equal(snapshot, SANDBOX_SAVED) && saved_spend(keeper, spec, wake, err) < 0) ||
        vmm_resume(keeper->vmm, err) < 0)
        return error_pass(err);
    return guest_connect(keeper, GUEST_ANSWER_TIMEOUT_MS, err);
}

/* A paused guest must run for a moment to meet its new keeper. */
static int start_adopted(struct keeper *keeper, struct vmm_spec *spec, const json_t *request,
                         struct error *err)
{
    struct namespaces namespaces;
    bool paused = false;

    if (fence_is_in_use())
        return error_say(err, ESRCH, "on a cluster's node, a VM ends with its keeper");
    if (vmm_adopt(spec, &keeper->vmm, &namespaces, &paused, err) < 0 ||
        network_start(keeper->dir, namespaces, &keeper->network, err) < 0 ||
        keeper_apply_policy(keeper, request, err) < 0 ||
        (paused && vmm_resume(keeper->vmm, err) < 0))
        return error_pass(err);
    return guest_connect(keeper, GUEST_ANSWER_TIMEOUT_MS, err);
}

static enum guest_history history_of(const json_t *request)
{
    const char *word = json_get_text(request, "history", "fresh");
    const json_t *template = json_object_get(json_object_get(request, "machine"), "template");

    /* Such a base holds a command that is running, as a fork's source may. */
    if (text_equal(word, "fresh") && json_object_get(request, "restore") &&
        json_object_get(template, "start"))
        return HISTORY_BRANCHED;
    return text_equal(word, "continued")  ? HISTORY_CONTINUED
           : text_equal(word, "branched") ? HISTORY_BRANCHED
                                          : HISTORY_FRESH;
}

static int start(struct keeper *keeper, struct vmm_spec *spec, const json_t *request,
                 struct wake *wake, struct error *err)
{
    const json_t *identity = json_object_get(request, "identity");
    const json_t *output = json_object_get(request, "output");
    struct output_limits limits = {json_get_integer(output, "process_bytes", 0),
                                   json_get_integer(output, "sandbox_bytes", 0)};
    bool adopt = json_get_flag(request, "adopt", false);

    if ((adopt ? start_adopted(keeper, spec, request, err)
               : start_new(keeper, spec, request, wake, err)) < 0 ||
        (identity && guest_prepare(keeper, identity, err) < 0) ||
        processes_start(keeper->dir, keeper->link, history_of(request), limits, &keeper->processes,
                        err) < 0 ||
        (!identity && !json_get_flag(request, "helper", false) && guest_warm_up(keeper, err) < 0))
        return error_pass(err);

    bool paused = adopt && file_exists(keeper->dir, PAUSED_MARK);
    if (paused && guest_freeze(keeper, err) < 0)
        return error_pass(err);
    int result = thread_start(keeper_watch_vm, keeper, NULL);
    if (result == 0)
        result = thread_start(disk_guard_run, keeper, NULL);
    if (result < 0)
        return error_set(err, result, "watch the VM");
    keeper_set_state(keeper, paused ? KEEPER_PAUSED : KEEPER_RUNNING);
    return 0;
}

int keeper_start_vm(void *context, struct call *call, struct error *err)
{
    struct keeper *keeper = context;

    if (keeper->machine)
        return error_refuse(err, EBUSY, REASON_WRONG_STATE, "this keeper already has a VM");
    keeper->machine = json_incref(json_object_get(call->request, "machine"));
    keeper->claimed = json_object_get(call->request, "identity") != NULL;
    keeper->disk_reserve_bytes = json_get_integer(call->request, "disk_reserve_bytes", 0);

    struct asset_paths paths;
    struct vmm_spec spec = describe_vm(keeper, &paths);
    struct wake wake = {0};
    if (start(keeper, &spec, call->request, &wake, err) < 0) {
        saved_recover(keeper, &spec, &wake);
        keeper_end(keeper);
        return error_pass(err);
    }
    return 0;
}
