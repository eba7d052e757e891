#include "lib/vmm/qemu_build.h"

#include <libgen.h>

#include "lib/base/program.h"
#include "lib/vmm/cpu.h"
#include "lib/vmm/engine_files.h"
#include "lib/vmm/qemu_command.h"

#define PROGRAM "qemu-system-x86_64"
/* Changes whenever the content chosen below does. */
#define RECIPE "qemu1"
/* x86-64-v2 with AES. AVX is left out: it is emulated slowly, and libc would use it everywhere. */
#define EMULATED_CPU "Westmere-v1,+rdrand,+rdtscp,+fsgsbase"

static const char *const firmware[] = {"qboot.rom", "pvh.bin", "linuxboot_dma.bin"};
static const char *const mount_points[] = {QEMU_MEMORY, QEMU_STATE_PIPE, QEMU_KERNEL,
                                           QEMU_INITRAMFS, "dev/"};
/* Some builds before 10.0 keep the emulator in a module. Relative to the installation's prefix. */
static const char *const modules[] = {"lib/x86_64-linux-gnu/qemu/accel-tcg-x86_64.so",
                                      "lib64/qemu/accel-tcg-x86_64.so",
                                      "lib/qemu/accel-tcg-x86_64.so"};

int qemu_check_version(const char *banner, char **ret, struct error *err)
{
    const char *mark = strstr(banner, "version ");
    const char *version = mark ? mark + strlen("version ") : "";
    int length = (int)min_size(strspn(version, "0123456789."), 32);
    char *rest;
    long major = strtol(version, &rest, 10);

    if (!length || *rest != '.')
        return error_say(err, ENOEXEC, PROGRAM " --version names no version");
    if (major < 8 || (major == 8 && strtol(rest + 1, NULL, 10) < 2))
        return error_say(err, ENOPKG,
                         "QEMU %.*s is too old: before 8.2 it opens shared memory files for "
                         "writing; on Debian 12, install qemu-system-x86 from bookworm-backports",
                         length, version);
    *ret = text_format("%.*s", length, version);
    return 0;
}

static int add_firmware(struct arena *arena, struct text_map *content, const char *folders,
                        const char *name, struct error *err)
{
    auto_free char *lines = text_copy(folders);
    char *rest = NULL;

    for (char *line = strtok_r(lines, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        auto_free char *source = text_format("%s/%s", line, name);
        auto_free char *target = text_format(QEMU_FIRMWARE "/%s", name);
        if (access(source, R_OK) == 0) {
            text_map_set(arena, content, target, source);
            return 0;
        }
    }
    return error_say(err, ENOPKG, "QEMU's firmware %s is missing; install qemu-system-data", name);
}

static void add_modules(struct arena *arena, struct text_map *content, const char *program)
{
    auto_free char *path = text_copy(program);
    const char *folder = dirname(path);

    for (size_t i = 0; i < COUNT_OF(modules); i++) {
        auto_free char *source = text_format("%s/../%s", folder, modules[i]);
        auto_free char *target = text_format("usr/%s", modules[i]);
        if (access(source, R_OK) == 0)
            text_map_set(arena, content, target, source);
    }
}

static int copy_installation(int node_dir, const char *program, struct vmm_build *ret,
                             struct error *err)
{
    auto_arena struct arena arena = {0};
    struct text_map content = {0};
    auto_buffer struct buffer banner = {0};
    auto_buffer struct buffer folders = {0};
    auto_free char *version = NULL;

    text_map_set(&arena, &content, QEMU_PROGRAM, program);
    if (program_run(AT_FDCWD, (const char *[]){program, "--version", NULL}, &banner, err) < 0 ||
        qemu_check_version(buffer_text(&banner), &version, err) < 0 ||
        program_run(AT_FDCWD, (const char *[]){program, "-L", "help", NULL}, &folders, err) < 0 ||
        engine_files_add_libraries(&arena, &content, program, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < COUNT_OF(firmware); i++) {
        if (add_firmware(&arena, &content, buffer_text(&folders), firmware[i], err) < 0)
            return error_pass(err);
    }
    add_modules(&arena, &content, program);
    for (size_t i = 0; i < COUNT_OF(mount_points); i++)
        text_map_set(&arena, &content, mount_points[i], "");
    return engine_files_store(node_dir, RECIPE, version, content, ret, err);
}

int qemu_choose_build(int node_dir, bool kvm, struct vmm_build *ret, struct error *err)
{
    auto_free char *found = program_find(PROGRAM);
    auto_free char *program = found ? realpath(found, NULL) : NULL;
    if (!program)
        return error_say(err, ENOPKG, "QEMU is not installed; install qemu-system-x86");

    struct vmm_build build = {
        .vmm = VMM_QEMU, .machine = "microvm", .devices = QEMU_DEVICES_VERSION};
    text_set(build.accel, sizeof(build.accel), kvm ? ACCEL_KVM : ACCEL_TCG);
    text_set(build.cpu, sizeof(build.cpu), kvm ? CPU_FOR_QEMU : EMULATED_CPU);
    if ((!engine_files_find(node_dir, RECIPE, program, &build) &&
         copy_installation(node_dir, program, &build, err) < 0) ||
        (kvm && cpu_describe(&build, err) < 0))
        return error_pass(err);
    *ret = build;
    return 0;
}
