#include "lib/vmm/firecracker_build.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>

#include "lib/base/program.h"
#include "lib/vmm/cpu.h"
#include "lib/vmm/engine_files.h"
#include "lib/vmm/firecracker_root.h"
#include "protocol/link/guest_machine.h"
#include "protocol/reasons.h"

/* Changes whenever the content chosen below does. */
#define RECIPE "firecracker1"
#define FAILED "firecracker-failed"
#define SERIES "1.16."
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

/* 1.16.0 can hang a guest's link after a restore. */
static int check_supported(const char *version, struct error *err)
{
    int64_t patch;

    if (text_starts_with(version, SERIES) &&
        text_to_integer(version + strlen(SERIES), 1, INT32_MAX, &patch))
        return 0;
    return error_say(err, ENOTSUP,
                     "berth supports Firecracker 1.16.1 and later 1.16, not %s; `berth setup` "
                     "downloads 1.16.1",
                     version);
}

int firecracker_check_version(const char *banner, char **ret, struct error *err)
{
    const char *mark = strstr(banner, "Firecracker v");
    const char *start = mark ? mark + strlen("Firecracker v") : "";
    auto_free char *version = text_format(
        "%.*s", (int)min_size(strspn(start, "0123456789.-abcdefghijklmnopqrstuvwxyz"), 32), start);

    if (!*version)
        return error_say(err, ENOEXEC, "it is not Firecracker: --version names no version");
    if (check_supported(version, err) < 0)
        return error_pass(err);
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

static int refuse_binary(struct error *err)
{
    return error_refuse(err, ENOTSUP, REASON_NO_FIRECRACKER, "%s", err->text);
}

static int check_usable(const struct firecracker_binary *binary, bool allow_unfiltered,
                        struct error *err)
{
    if (check_supported(binary->version, err) < 0)
        return refuse_binary(err);
    if (binary->filtered || allow_unfiltered)
        return 0;
    return error_refuse(err, EPERM, REASON_NO_FIRECRACKER,
                        "this Firecracker has an empty seccomp filter, as debug and glibc builds "
                        "do; use a release build, or set unfiltered-firecracker = allow");
}

static int copy_binary(int node_dir, const char *program, struct bytes binary,
                       struct vmm_build *ret, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct text_map content = {0};
    auto_buffer struct buffer banner = {0};
    auto_free char *version = NULL;
    bool is_dynamic = memmem(binary.ptr, min_size(binary.len, LOADER_NAME_WITHIN), LOADER_NAME,
                             sizeof(LOADER_NAME));

    text_map_set(&arena, &content, FIRECRACKER_PROGRAM, program);
    if (program_run(AT_FDCWD, (const char *[]){program, "--version", NULL}, &banner, err) < 0 ||
        firecracker_check_version(buffer_text(&banner), &version, err) < 0 ||
        (is_dynamic && engine_files_add_libraries(&arena, &content, program, err) < 0))
        return refuse_binary(err);
    for (size_t i = 0; i < COUNT_OF(mount_points); i++)
        text_map_set(&arena, &content, mount_points[i], "");
    for (int slot = 0; slot < GUEST_VOLUME_SLOTS; slot++)
        text_map_set(&arena, &content, arena_format(&arena, FIRECRACKER_VOLUME "%d", slot), "");
    return engine_files_store(node_dir, RECIPE, version, content, ret, err);
}

int firecracker_examine(int node_dir, const char *program, bool allow_unfiltered,
                        struct firecracker_binary *ret, struct error *err)
{
    auto_buffer struct buffer content = {0};
    struct vmm_build copy = {0};

    if (file_read(AT_FDCWD, program, BINARY_LIMIT, &content, err) < 0)
        return refuse_binary(err);
    if (!engine_files_find(node_dir, RECIPE, program, &copy) &&
        copy_binary(node_dir, program, buffer_bytes(&content), &copy, err) < 0)
        return error_pass(err);

    struct firecracker_binary binary = {.format = FIRECRACKER_BINARY_FORMAT,
                                        .filtered =
                                            firecracker_has_filters(buffer_bytes(&content))};
    text_set(binary.files, sizeof(binary.files), copy.files);
    text_set(binary.version, sizeof(binary.version), copy.version);
    if (check_usable(&binary, allow_unfiltered, err) < 0)
        return error_pass(err);
    *ret = binary;
    return 0;
}

int firecracker_find_on_path(int node_dir, bool allow_unfiltered, struct firecracker_binary *ret,
                             struct error *err)
{
    auto_free char *program = program_find(FIRECRACKER_PROGRAM);

    if (!program)
        return error_refuse(err, ENOPKG, REASON_NO_FIRECRACKER,
                            "Firecracker is not installed; `berth setup` downloads it");
    if (firecracker_examine(node_dir, program, allow_unfiltered, ret, err) < 0)
        return error_wrap(err, "%s", program);
    ret->on_path = true;
    return 0;
}

int firecracker_read_installed(int node_dir, struct firecracker_binary *ret, struct error *err)
{
    auto_arena struct arena arena = {0};

    return document_read(node_dir, FIRECRACKER_INSTALLED, &arena, firecracker_binary_target(ret),
                         err);
}

int firecracker_find(int node_dir, bool allow_unfiltered, struct firecracker_binary *ret,
                     struct error *err)
{
    struct firecracker_binary binary = {0};
    int result = firecracker_read_installed(node_dir, &binary, err);

    if (result == -ENOENT)
        return firecracker_find_on_path(node_dir, allow_unfiltered, ret, err);
    if (result < 0 || check_usable(&binary, allow_unfiltered, err) < 0)
        return error_pass(err);
    *ret = binary;
    return 0;
}

int firecracker_build_of(const struct firecracker_binary *binary, struct vmm_build *ret,
                         struct error *err)
{
    struct vmm_build build = {
        .vmm = VMM_FIRECRACKER, .accel = ACCEL_KVM, .devices = FIRECRACKER_DEVICES_VERSION};

    text_set(build.files, sizeof(build.files), binary->files);
    text_set(build.version, sizeof(build.version), binary->version);
    if (cpu_describe(&build, err) < 0)
        return error_pass(err);
    *ret = build;
    return 0;
}

int firecracker_choose_build(int node_dir, bool allow_unfiltered, struct vmm_build *ret,
                             struct error *err)
{
    struct firecracker_binary binary = {0};
    auto_buffer struct buffer why = {0};

    if (firecracker_find(node_dir, allow_unfiltered, &binary, err) < 0)
        return error_pass(err);
    auto_free char *failure = text_format(FAILED "/%s", binary.files);
    if (file_read(node_dir, failure, sizeof(err->text), &why, err) == 0)
        return error_refuse(err, ENOTSUP, REASON_NO_FIRECRACKER,
                            "Firecracker failed its trial in `berth setup`: %s", buffer_text(&why));
    return firecracker_build_of(&binary, ret, err);
}

int firecracker_accept(int node_dir, const struct firecracker_binary *binary, struct error *err)
{
    if (document_write(node_dir, FIRECRACKER_INSTALLED, firecracker_binary_message(binary),
                       SURVIVES_POWER_CUT, err) < 0)
        return error_pass(err);
    return firecracker_forget_failure(node_dir, binary->files, err);
}

int firecracker_set_aside(int node_dir, const char *files, const char *why, struct error *err)
{
    auto_fd int folder = folder_make(node_dir, FAILED, 0700, err);

    if (folder < 0)
        return error_pass(err);
    return file_replace(folder, files, bytes_of_text(why), 0600, SURVIVES_POWER_CUT, err);
}

int firecracker_forget_failure(int node_dir, const char *files, struct error *err)
{
    auto_free char *failure = text_format(FAILED "/%s", files);

    return tree_remove(node_dir, failure, err);
}

char *firecracker_stamp(int node_dir)
{
    auto_free char *installed = engine_files_stamp(node_dir, FIRECRACKER_INSTALLED);
    auto_free char *failed = engine_files_stamp(node_dir, FAILED);
    auto_free char *program = installed ? NULL : program_find(FIRECRACKER_PROGRAM);
    auto_free char *on_path = program ? engine_files_stamp(AT_FDCWD, program) : NULL;

    return text_format("%s,%s,%s", installed ? installed : "", failed ? failed : "",
                       on_path ? on_path : "");
}
