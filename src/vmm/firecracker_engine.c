#include "vmm/firecracker_engine.h"

#include <linux/audit.h>
#include <linux/seccomp.h>

#include "base/program.h"
#include "vmm/accel.h"
#include "vmm/driver.h"
#include "vmm/engine_files.h"
#include "vmm/firecracker_root.h"

/* Changes whenever the content chosen below does. */
#define RECIPE "firecracker1"
#define CHOICE "firecracker.json"
#define CHOICE_FORMAT 1
#define BINARY_LIMIT GIB
/* The API's, the devices' and the vCPUs'. */
#define THREAD_KINDS 3
#define LOADER_NAME "/lib64/ld-linux-x86-64.so.2"
#define LOADER_NAME_WITHIN (4 * KIB)

static const char *const mount_points[] = {FIRECRACKER_KERNEL,    FIRECRACKER_INITRAMFS,
                                           FIRECRACKER_MEMORY,    FIRECRACKER_STATE,
                                           FIRECRACKER_IMAGE,     FIRECRACKER_DISK,
                                           FIRECRACKER_MODULES,   FIRECRACKER_UNDER,
                                           (FIRECRACKER_RUN "/"), "dev/"};

int firecracker_check_version(const char *banner, char **ret, struct error *err)
{
    const char *mark = strstr(banner, "Firecracker v");
    const char *start = mark ? mark + strlen("Firecracker v") : "";
    auto_free char *version = text_format(
        "%.*s", (int)min_size(strspn(start, "0123456789.-abcdefghijklmnopqrstuvwxyz"), 32), start);

    if (!*version)
        return error_say(err, ENOEXEC, "it is not Firecracker: --version names no version");
    if (text_equal(version, "1.16.0"))
        return error_say(err, ENOTSUP,
                         "Firecracker 1.16.0 can hang its guest's link after a restore; use "
                         "1.16.1, which `berth setup --rebuild` downloads");
    if ((!text_starts_with(version, "1.15.") && !text_starts_with(version, "1.16.")) ||
        strchr(version, '-'))
        return error_say(err, ENOTSUP,
                         "berth supports Firecracker 1.15 and 1.16, not %s; `berth setup "
                         "--rebuild` downloads one",
                         version);
    *ret = take_pointer(version);
    return 0;
}

static bool is_instruction(const struct sock_filter *found, uint16_t code, uint32_t constant)
{
    return found->code == code && found->k == constant;
}

/* Each filter is stored as BPF that begins by checking the architecture. A real one traps the
 * calls that it does not list. */
bool firecracker_has_filters(struct bytes binary)
{
    struct sock_filter found;
    size_t filter_start = SIZE_MAX;
    int trapping = 0;

    for (size_t at = 0; at + sizeof(found) <= binary.len; at++) {
        memcpy(&found, binary.ptr + at, sizeof(found));
        if (is_instruction(&found, BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64)) {
            filter_start = at;
        } else if (filter_start != SIZE_MAX &&
                   is_instruction(&found, BPF_RET | BPF_K, SECCOMP_RET_TRAP) &&
                   (at - filter_start) % sizeof(found) == 0 &&
                   at - filter_start < BPF_MAXINSNS * sizeof(found)) {
            filter_start = SIZE_MAX;
            trapping++;
        }
    }
    return trapping >= THREAD_KINDS;
}

static int check_filtered(const json_t *choice, bool allow_unfiltered, struct error *err)
{
    if (json_get_flag(choice, "filtered", false) || allow_unfiltered)
        return 0;
    return error_say(err, EPERM,
                     "this Firecracker has an empty seccomp filter, as debug and glibc builds do; "
                     "use a release build, or set unfiltered-firecracker = allow");
}

static int copy_binary(int node_dir, const char *program, struct bytes binary, json_t **ret,
                       struct error *err)
{
    auto_json json_t *content = json_pack("{s:s}", FIRECRACKER_PROGRAM, program);
    auto_buffer struct buffer banner = {0};
    auto_free char *version = NULL;
    bool is_dynamic = memmem(binary.ptr, min_size(binary.len, LOADER_NAME_WITHIN), LOADER_NAME,
                             sizeof(LOADER_NAME));

    if (program_run(AT_FDCWD, (const char *[]){program, "--version", NULL}, &banner, err) < 0 ||
        firecracker_check_version(buffer_text(&banner), &version, err) < 0 ||
        (is_dynamic && engine_files_add_libraries(content, program, err) < 0))
        return error_pass(err);
    for (size_t i = 0; i < COUNT_OF(mount_points); i++)
        json_object_set_new(content, mount_points[i], json_string(""));
    for (int slot = 0; slot < GUEST_VOLUME_SLOTS; slot++) {
        auto_free char *mount_point = text_format(FIRECRACKER_VOLUME "%d", slot);
        json_object_set_new(content, mount_point, json_string(""));
    }
    return engine_files_store(node_dir, RECIPE, version, content, ret, err);
}

static int examine(int node_dir, const char *program, json_t **ret, struct error *err)
{
    auto_buffer struct buffer binary = {0};
    json_t *choice = engine_files_find(node_dir, RECIPE, program);

    if (file_read(AT_FDCWD, program, BINARY_LIMIT, &binary, err) < 0 ||
        (!choice && copy_binary(node_dir, program, buffer_bytes(&binary), &choice, err) < 0)) {
        json_decref(choice);
        return error_pass(err);
    }
    json_object_set_new(choice, "format", json_integer(CHOICE_FORMAT));
    json_object_set_new(choice, "filtered",
                        json_boolean(firecracker_has_filters(buffer_bytes(&binary))));
    *ret = choice;
    return 0;
}

int firecracker_install(int node_dir, const char *program, bool allow_unfiltered, struct error *err)
{
    auto_json json_t *choice = NULL;

    if (examine(node_dir, program, &choice, err) < 0 ||
        check_filtered(choice, allow_unfiltered, err) < 0)
        return error_pass(err);
    return json_write_file(node_dir, CHOICE, choice, SURVIVES_POWER_CUT, err);
}

static int find_choice(int node_dir, json_t **ret, struct error *err)
{
    if (json_read_file(node_dir, CHOICE, CHOICE_FORMAT, ret, err) != -ENOENT)
        return *ret ? 0 : error_pass(err);

    auto_free char *program = program_find(FIRECRACKER_PROGRAM);
    if (!program)
        return error_refuse(err, ENOPKG, "no_firecracker",
                            "Firecracker is not installed; `berth setup` downloads it");
    return examine(node_dir, program, ret, err) < 0 ? error_wrap(err, "%s", program) : 0;
}

int firecracker_engine(int node_dir, bool allow_unfiltered, json_t **ret, struct error *err)
{
    auto_json json_t *choice = NULL;
    auto_free char *host_cpu = accel_host_cpu();

    if (find_choice(node_dir, &choice, err) < 0 ||
        check_filtered(choice, allow_unfiltered, err) < 0)
        return error_pass(err);
    *ret =
        json_pack("{s:s, s:s, s:s, s:s, s:i, s:s}", "vmm", "firecracker", "accel", "kvm", "version",
                  json_get_text(choice, "version", ""), "files", json_get_text(choice, "files", ""),
                  "devices", FIRECRACKER_DEVICES_VERSION, "host_cpu", host_cpu);
    return 0;
}
