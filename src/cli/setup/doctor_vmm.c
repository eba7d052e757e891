#include "cli/setup/doctor_vmm.h"

#include "lib/base/unix_socket.h"
#include "lib/vmm/cpu.h"
#include "lib/vmm/firecracker_build.h"
#include "lib/vmm/protections.h"
#include "lib/vmm/vmm.h"

#define SERVER_TIMEOUT_MS 30000

const struct node_runtime *doctor_ask_server(int home, struct arena *arena)
{
    struct error ignored;
    auto_fd int node = home < 0 ? -1 : unix_connect(home, "run/node.sock", &ignored);
    struct node_runtime *reply = ARENA_NEW(arena, struct node_runtime);

    if (node < 0 ||
        rpc_call(node, rpc_node_runtime(NULL, arena, reply), SERVER_TIMEOUT_MS, &ignored) < 0)
        return NULL;
    return reply;
}

static char *name_of(const struct vmm_build *build)
{
    return text_format("%s %s", build->vmm, build->version);
}

static void check_acceleration(struct findings *findings, const struct vmm_build *build,
                               const struct config *config)
{
    if (!vmm_build_uses_kvm(build)) {
        finding_add(findings, "acceleration", VERDICT_WARNING,
                    text_equal(config->accel, "tcg")
                        ? "take accel = tcg out of berth.conf"
                        : "turn on virtualisation in the firmware, or nested virtualisation for "
                          "this VM, so that the CPU has vmx or svm and /dev/kvm exists",
                    "emulation (TCG): guests run several times slower, and only the VMM's jail "
                    "is a security boundary");
        return;
    }
    finding_add(findings, "acceleration", VERDICT_OK, NULL, "KVM");
    if (cpu_counters_stay_reachable())
        finding_add(findings, "counters", VERDICT_WARNING,
                    "add kvm.enable_pmu=0 to the kernel's command line, and reboot",
                    "on AMD, KVM gives guests four performance counters that no VMM can hide");
    else
        finding_add(findings, "counters", VERDICT_OK, NULL, "guests have no performance counters");
}

static void judge_vmm(struct findings *findings, int node_dir, const struct config *config,
                      const struct node_runtime *server)
{
    struct vmm_preference wish = config_vmm_preference(config);
    struct vmm_build chosen = {0}, firecracker = {0};
    struct error err;

    if (vmm_choose_build(node_dir, &wish, &chosen, &err) < 0) {
        finding_add(findings, "vmm", VERDICT_PROBLEM, err.text, "no VMM can run (vmm %s, accel %s)",
                    config->vmm, config->accel);
        return;
    }

    const struct vmm_build *build = server ? &server->vmm : &chosen;
    auto_free char *name = name_of(build);
    auto_free char *next = name_of(&chosen);
    if (!message_equal(vmm_build_message(build), vmm_build_message(&chosen)))
        finding_add(findings, "vmm", VERDICT_WARNING, "restart the server",
                    "%s in the running server; one started now with no flags would use %s%s", name,
                    next, text_equal(name, next) ? ", as it is installed and set now" : "");
    else if (text_equal(build->vmm, VMM_QEMU) && vmm_build_uses_kvm(build) &&
             text_equal(wish.vmm, "auto") &&
             firecracker_choose_build(node_dir, wish.allow_unfiltered, &firecracker, &err) < 0)
        finding_add(findings, "vmm", VERDICT_WARNING, "run berth setup", "%s, since %s", name,
                    err.text);
    else
        finding_add(findings, "vmm", VERDICT_OK, NULL, "%s", name);
    check_acceleration(findings, build, config);
}

void doctor_check_vmm(struct findings *findings, int node_dir, const struct config *config,
                      const struct node_runtime *server)
{
    char path[] = "/tmp/berth-doctor-XXXXXX";
    struct error err;

    if (node_dir >= 0) {
        judge_vmm(findings, node_dir, config, server);
        return;
    }

    /* Choosing a VMM stores a copy of its files, and doctor must not create a home for them. */
    auto_fd int scratch = mkdtemp(path) ? folder_open(AT_FDCWD, path, &err)
                                        : error_set(&err, errno, "make a folder in /tmp");
    if (scratch < 0)
        finding_add(findings, "vmm", VERDICT_PROBLEM, "make room in /tmp", "%s", err.text);
    else
        judge_vmm(findings, scratch, config, server);
    (void)tree_remove(AT_FDCWD, path, &err);
}

void doctor_check_protections(struct findings *findings, const struct node_runtime *server)
{
    struct protection_list protections =
        server ? server->protections : vmm_try_protections(&findings->arena);

    FOR_EACH (protection, protections) {
        finding_add(findings, protection->name, protection->in_force ? VERDICT_OK : VERDICT_WARNING,
                    protection->mend ? protection->mend : "", "%s%s",
                    protection->in_force ? "" : "not in force: ",
                    protection->detail ? protection->detail : "");
    }
}
