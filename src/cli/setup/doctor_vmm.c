#include "cli/setup/doctor_vmm.h"

#include "cli/setup/requirements.h"
#include "lib/base/unix_socket.h"
#include "lib/vmm/cpu.h"
#include "lib/vmm/firecracker_engine.h"
#include "lib/vmm/protections.h"
#include "lib/vmm/vmm.h"
#include "protocol/codec/untyped_call.h"

#define SERVER_TIMEOUT_MS 30000

json_t *doctor_ask_server(int home)
{
    struct error ignored;
    auto_fd int node = home < 0 ? -1 : unix_connect(home, "run/node.sock", &ignored);
    json_t *reply = NULL;

    if (node >= 0)
        (void)channel_call(node, "node.runtime", NULL, &reply, SERVER_TIMEOUT_MS, &ignored);
    return reply;
}

static bool has_word(const json_t *engine, const char *key, const char *word)
{
    return text_equal(json_get_text(engine, key, ""), word);
}

static char *name_of(const json_t *engine)
{
    return text_format("%s %s", json_get_text(engine, "vmm", ""),
                       json_get_text(engine, "version", ""));
}

static void check_acceleration(json_t *findings, const json_t *engine, const struct config *config)
{
    if (!has_word(engine, "accel", "kvm")) {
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

static void judge_engine(json_t *findings, int node_dir, const struct config *config,
                         const json_t *running)
{
    struct engine_wish wish = config_engine_wish(config);
    auto_json json_t *chosen = NULL, *firecracker = NULL;
    struct error err;

    if (vmm_choose_engine(node_dir, &wish, &chosen, &err) < 0) {
        finding_add(findings, "vmm", VERDICT_PROBLEM, err.text, "no VMM can run (vmm %s, accel %s)",
                    config->vmm, config->accel);
        return;
    }

    const json_t *engine = running ? running : chosen;
    auto_free char *name = name_of(engine);
    auto_free char *next = name_of(chosen);
    if (!json_equal(engine, chosen))
        finding_add(findings, "vmm", VERDICT_WARNING, "restart the server",
                    "%s in the running server; one started now with no flags would use %s%s", name,
                    next, text_equal(name, next) ? ", as it is installed and set now" : "");
    else if (has_word(engine, "vmm", "qemu") && has_word(engine, "accel", "kvm") &&
             text_equal(wish.vmm, "auto") &&
             firecracker_engine(node_dir, wish.allow_unfiltered, &firecracker, &err) < 0)
        finding_add(findings, "vmm", VERDICT_WARNING, "run berth setup", "%s, since %s", name,
                    err.text);
    else
        finding_add(findings, "vmm", VERDICT_OK, NULL, "%s", name);
    check_acceleration(findings, engine, config);
}

void doctor_check_vmm(json_t *findings, int node_dir, const struct config *config,
                      const json_t *server)
{
    char path[] = "/tmp/berth-doctor-XXXXXX";
    struct error err;

    if (node_dir >= 0) {
        judge_engine(findings, node_dir, config, json_object_get(server, "engine"));
        return;
    }

    /* Choosing an engine stores a copy of it, which must not be the start of a home. */
    auto_fd int scratch = mkdtemp(path) ? folder_open(AT_FDCWD, path, &err)
                                        : error_set(&err, errno, "make a folder in /tmp");
    if (scratch < 0)
        finding_add(findings, "vmm", VERDICT_PROBLEM, "make room in /tmp", "%s", err.text);
    else
        judge_engine(findings, scratch, config, json_object_get(server, "engine"));
    (void)tree_remove(AT_FDCWD, path, &err);
}

void doctor_check_protections(json_t *findings, const json_t *server)
{
    auto_json json_t *protections =
        server ? json_incref(json_object_get(server, "protections")) : vmm_protections();
    const json_t *protection;
    size_t i;

    json_array_foreach (protections, i, protection) {
        bool in_force = json_get_flag(protection, "in_force", false);

        finding_add(findings, json_get_text(protection, "name", ""),
                    in_force ? VERDICT_OK : VERDICT_WARNING, json_get_text(protection, "mend", ""),
                    "%s%s",
                    in_force ? "" : "not in force: ", json_get_text(protection, "detail", ""));
    }
}
