#include "unit.h"

#include <sys/inotify.h>

#include "keeper/worker/console.h"
#include "keeper/worker/qmp.h"
#include "lib/base/unix_socket.h"
#include "lib/vmm/accel.h"
#include "lib/vmm/cpu.h"
#include "lib/vmm/engine_files.h"
#include "lib/vmm/memory_image.h"
#include "lib/vmm/qemu_build.h"
#include "protocol/codec/json.h"
#include "protocol/host_class.h"

#define PLAIN_CPU "model\t\t: 1\nflags\t\t: fpu svm_lock xvmx sse2\nvmx flags\t: vmx ept\n"
#define VIRTUALIZING_CPU "model\t\t: 1\nflags\t\t: fpu sse2 svm\n"

static char scratch[] = "/tmp/berth-vmm-XXXXXX";
static struct error err;

static char *scratch_file(const char *name, const char *content)
{
    char *path = text_format("%s/%s", scratch, name);

    assert_int_equal(
        file_replace(AT_FDCWD, path, bytes_of_text(content), 0600, SURVIVES_CRASH, &err), 0);
    return path;
}

static void test_kvm_is_opened_only_with_the_cpu_flag(void **state)
{
    auto_free char *stand_in = scratch_file("kvm", "");
    auto_fd int opens = inotify_init1(IN_NONBLOCK);
    struct inotify_event event;

    assert_true(inotify_add_watch(opens, stand_in, IN_OPEN) >= 0);
    assert_int_equal(accel_choose_from("auto", PLAIN_CPU, stand_in, &err), 0);
    assert_int_equal(accel_choose_from("kvm", PLAIN_CPU, stand_in, &err), -ENOTSUP);
    assert_int_equal(accel_choose_from("tcg", VIRTUALIZING_CPU, stand_in, &err), 0);
    assert_int_equal(accel_choose_from("fast", VIRTUALIZING_CPU, stand_in, &err), -EINVAL);
    assert_int_equal(read(opens, &event, sizeof(event)), -1);

    assert_int_equal(accel_choose_from("auto", VIRTUALIZING_CPU, stand_in, &err), 1);
    assert_int_equal(read(opens, &event, sizeof(event)), sizeof(event));
}

static void test_a_missing_device_falls_back_and_a_forbidden_one_stops(void **state)
{
    auto_free char *stand_in = scratch_file("forbidden", "");
    auto_free char *missing = text_format("%s/missing", scratch);
    bool root = geteuid() == 0;

    assert_int_equal(accel_choose_from("auto", VIRTUALIZING_CPU, missing, &err), 0);
    assert_int_equal(accel_choose_from("kvm", VIRTUALIZING_CPU, missing, &err), -ENOTSUP);

    assert_int_equal(chmod(stand_in, 0), 0);
    assert_true(!root || seteuid(65534) == 0);
    int result = accel_choose_from("auto", VIRTUALIZING_CPU, stand_in, &err);
    assert_true(!root || seteuid(0) == 0);
    assert_int_equal(result, -EACCES);
    assert_non_null(strstr(err.text, "usermod"));
}

static void test_old_qemu_is_refused(void **state)
{
    auto_free char *version = NULL;

    assert_int_equal(qemu_check_version("QEMU emulator version 7.2.19", &version, &err), -ENOPKG);
    assert_int_equal(qemu_check_version("QEMU emulator version 8.1.5", &version, &err), -ENOPKG);
    assert_int_equal(qemu_check_version("no such thing", &version, &err), -ENOEXEC);
    assert_int_equal(qemu_check_version("QEMU emulator version 8.2.2 (x)", &version, &err), 0);
    assert_string_equal(version, "8.2.2");
}

static struct vmm_build store(int node, const char *program)
{
    struct text_map content = {(struct text_pair[]){{"bin/vmm", program}, {"dev/", ""}}, 2};
    struct vmm_build stored = {0};

    assert_int_equal(engine_files_store(node, "test1", "1.0", content, &stored, &err), 0);
    return stored;
}

static bool is_same(const struct vmm_build *a, const struct vmm_build *b)
{
    return message_equal(vmm_build_message(a), vmm_build_message(b));
}

static void test_an_engine_is_named_by_content_and_outlives_an_upgrade(void **state)
{
    auto_fd int node = folder_open(AT_FDCWD, scratch, &err);
    auto_free char *program = scratch_file("program", "old");
    struct vmm_build first = store(node, program), found = {0};
    assert_true(engine_files_find(node, "test1", program, &found));
    assert_true(is_same(&first, &found));

    free(scratch_file("program", "old"));
    struct vmm_build reinstalled = store(node, program);
    assert_true(is_same(&first, &reinstalled));

    free(scratch_file("program", "newer"));
    assert_false(engine_files_find(node, "test1", program, &found));
    struct vmm_build upgraded = store(node, program);
    assert_false(is_same(&first, &upgraded));

    auto_free char *kept = text_format("engines/%s/root/bin/vmm", first.files);
    auto_buffer struct buffer content = {0};
    assert_int_equal(file_read(node, kept, KIB, &content, &err), 0);
    assert_string_equal(buffer_text(&content), "old");
}

static void test_the_guests_memory_is_found_among_the_mappings(void **state)
{
    const char *maps = "1000-3000 rw-p 00000000 00:00 0\n"
                       "4000-6000 rw-s 00000000 fe:00 7   /vm/memory\n"
                       "7000-9000 rw-p 00000000 fe:00 7   /vm/memory (deleted)\n";
    const char *parts = "1000-2000 rw-p 00002000 fe:00 7   /memory\n"
                        "7000-9000 rw-p 00000000 fe:00 7   /memory\n";
    const char *twice = "1000-2000 rw-p 00000000 fe:00 7   /memory\n"
                        "7000-8000 rw-p 00000000 fe:00 7   /memory\n";
    struct memory_layout layout;

    assert_true(memory_image_locate(maps, "vm/memory", 0x2000, &layout));
    assert_true(layout.count == 1 && layout.mappings[0].address == 0x7000);
    assert_false(memory_image_locate(maps, "vm/memory", 0x3000, &layout));
    assert_true(memory_image_locate(parts, "memory", 0x3000, &layout));
    assert_true(layout.count == 2 && layout.mappings[0].offset == 0x2000);
    assert_false(memory_image_locate(parts, "memory", 0x2000, &layout));
    assert_false(memory_image_locate(twice, "memory", 0x2000, &layout));
}

static int compare_cpus(const char *model, const char *features)
{
    struct vmm_build host = {.host_cpu = "A 1", .cpu_features = "3.1.20"}, saved = {0};

    text_set(saved.host_cpu, sizeof(saved.host_cpu), model);
    text_set(saved.cpu_features, sizeof(saved.cpu_features), features ? features : "");
    return cpu_compare(&saved, &host, &err);
}

static void test_memory_fits_a_cpu_of_its_model_with_all_its_flags(void **state)
{
    assert_int_equal(compare_cpus("A 1", "3.1.20"), 0);
    assert_int_equal(compare_cpus("A 1", "2.0"), 0);
    assert_int_equal(compare_cpus("A 1", NULL), 0);
    assert_int_equal(compare_cpus("A 2", "3.1.20"), -ENOTSUP);
    assert_int_equal(compare_cpus("A 1", "10000003.1.10020.0.4"), -ENOTSUP);
    assert_non_null(strstr(err.text, "(avx, avx512f, CPUID 0x7.0 edx bit 2)"));
}

static void test_a_class_fits_by_its_flags_and_its_vmm(void **state)
{
    const char *offered = "firecracker/kvm/1/A 1/3.1.20";

    assert_true(host_class_fits(offered, offered));
    assert_true(host_class_fits("qemu/kvm/2/A 1/1.1", offered));
    /* As a release wrote it. */
    assert_true(host_class_fits("qemu/kvm/1/A 1", offered));
    assert_false(host_class_fits("firecracker/kvm/1/A 1/3.1.21", offered));
    assert_false(host_class_fits("firecracker/kvm/1/A 1/3.1.20.1", offered));
    assert_false(host_class_fits("firecracker/kvm/2/A 1/3.1.20", offered));
    assert_false(host_class_fits("firecracker/kvm/1/A 2/3.1.20", offered));
    assert_false(host_class_fits("qemu/tcg/1/A 1", offered));
    assert_false(host_class_fits(offered, "firecracker/kvm/1/A 1"));
    assert_false(host_class_fits(offered, "qemu/kvm/1/A 1/3.1.20"));
    assert_false(host_class_fits(offered, ""));
}

/* As on Intel, which has none of AMD's last leaves. */
static void test_firecracker_hides_flags_only_in_leaves_that_kvm_has(void **state)
{
    auto_free struct kvm_cpuid2 *leaves =
        alloc_zeroed(sizeof(*leaves) + 3 * sizeof(leaves->entries[0]));

    leaves->nent = 3;
    leaves->entries[0] = (struct kvm_cpuid_entry2){.function = 1};
    leaves->entries[1] = (struct kvm_cpuid_entry2){.function = 7, .index = 1, .flags = 1};
    leaves->entries[2] = (struct kvm_cpuid_entry2){.function = 0xd, .flags = 1};
    auto_arena struct arena arena = {0};
    struct firecracker_cpu_config config = cpu_firecracker_config_for(leaves, &arena);
    auto_json json_t *made =
        json_loads(message_text(firecracker_cpu_config_message(&config), &arena), 0, NULL);
    auto_json json_t *wanted =
        json_pack("{s[{ss ss si s[{ss ss}]} {ss ss si s[{ss ss}]} {ss ss si s[{ss ss}]}]}",
                  "cpuid_modifiers", "leaf", "0x1", "subleaf", "0x0", "flags", 0, "modifiers",
                  "register", "ecx", "bitmap", "0bxxxxxxxxxxxxxxxx0xxxxxxxxx00x0xx", "leaf", "0x1",
                  "subleaf", "0x0", "flags", 0, "modifiers", "register", "edx", "bitmap",
                  "0bxxxxxxxxxx0xxxxxxxxxxxxxxxxxxxxx", "leaf", "0x7", "subleaf", "0x1", "flags", 1,
                  "modifiers", "register", "eax", "bitmap", "0bxxxxxxxxxxxxxxxxxxxxxxx0xxxxxxxx");
    assert_true(json_equal(made, wanted));
}

static void test_a_panic_is_quoted_from_its_cause(void **state)
{
    auto_buffer struct buffer summary = {0};

    console_summarize(bytes_of_text("boot\r\nKernel panic: \033[2Jno init\r\nRAX: 0 RBX: 0"), 25,
                      &summary);
    assert_string_equal(buffer_text(&summary), "Kernel panic: [2Jno init");
}

static void test_the_monitor_skips_stale_replies_and_bounds_messages(void **state)
{
    const char *script = "{\"id\":6,\"return\":{\"status\":\"1\"}}\r\n{\"event\":\"STOP\"}\r\n"
                         "{\"id\":7,\"return\":{\"status\":\"2\"}}\r\n";
    auto_free uint8_t *endless = alloc_zeroed(100 * KIB);
    struct qmp_details result = {0};
    int ends[2];

    assert_int_equal(unix_pair(ends, &err), 0);
    auto_fd int qemu = ends[1];
    struct qmp qmp = {.fd = ends[0], .last_id = 7};
    assert_int_equal(io_write_all(qemu, bytes_of_text(script), 0), 0);
    assert_int_equal(qmp_await(&qmp, &result, &err), 0);
    assert_string_equal(result.status, "2");

    assert_int_equal(io_write_all(qemu, bytes_of(endless, 100 * KIB), 0), 0);
    assert_int_equal(qmp_await(&qmp, NULL, &err), -EPROTO);
    qmp_close(&qmp);
}

static int make_scratch(void **state)
{
    return mkdtemp(scratch) ? 0 : -1;
}

static int remove_scratch(void **state)
{
    return tree_remove(AT_FDCWD, scratch, &err);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_kvm_is_opened_only_with_the_cpu_flag),
        cmocka_unit_test(test_a_missing_device_falls_back_and_a_forbidden_one_stops),
        cmocka_unit_test(test_old_qemu_is_refused),
        cmocka_unit_test(test_an_engine_is_named_by_content_and_outlives_an_upgrade),
        cmocka_unit_test(test_the_guests_memory_is_found_among_the_mappings),
        cmocka_unit_test(test_memory_fits_a_cpu_of_its_model_with_all_its_flags),
        cmocka_unit_test(test_a_class_fits_by_its_flags_and_its_vmm),
        cmocka_unit_test(test_firecracker_hides_flags_only_in_leaves_that_kvm_has),
        cmocka_unit_test(test_a_panic_is_quoted_from_its_cause),
        cmocka_unit_test(test_the_monitor_skips_stale_replies_and_bounds_messages),
    };

    return cmocka_run_group_tests(tests, make_scratch, remove_scratch);
}
