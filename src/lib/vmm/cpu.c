#include "lib/vmm/cpu.h"

#include <sys/ioctl.h>

#include "lib/vmm/accel.h"
#include "protocol/host_class.h"
#include "protocol/reasons.h"

#define MOST_LEAVES 256
#define BIT(number) (1U << (number))
#define ALL UINT32_MAX

enum cpuid_register {
    EAX,
    EBX,
    ECX,
    EDX
};

static const char *const register_names[] = {"eax", "ebx", "ecx", "edx"};

/* Saved memory lists its features in this order, so a new row goes at the end. */
static const struct feature_word {
    uint32_t leaf, subleaf;
    enum cpuid_register place;
    uint32_t hidden;
    const char *names; /* from bit 0 up, as in /proc/cpuinfo; or NULL */
} words[] = {
    /* Hidden: dtes64, ds_cpl, vmx and pdcm. */
    {0x1, 0, ECX, BIT(2) | BIT(4) | BIT(5) | BIT(15),
     "pni pclmulqdq dtes64 monitor ds_cpl vmx smx est tm2 ssse3 cid sdbg fma cx16 xtpr pdcm - pcid "
     "dca sse4_1 sse4_2 x2apic movbe popcnt tsc_deadline_timer aes xsave osxsave avx f16c rdrand"},
    /* Hidden: dts. */
    {0x1, 0, EDX, BIT(21),
     "fpu vme de pse tsc msr pae mce cx8 apic - sep mtrr pge mca cmov pat pse36 psn clflush"},
    /* Hidden: intel_pt. */
    {0x7, 0, EBX, BIT(25),
     "fsgsbase tsc_adjust sgx bmi1 hle avx2 - smep bmi2 erms invpcid rtm cqm - mpx rdt_a avx512f "
     "avx512dq rdseed adx smap avx512ifma - clflushopt clwb intel_pt avx512pf avx512er avx512cd "
     "sha_ni avx512bw avx512vl"},
    {0x7, 0, ECX, 0,
     "- avx512vbmi umip pku ospke waitpkg avx512_vbmi2 shstk gfni vaes vpclmulqdq avx512_vnni "
     "avx512_bitalg tme avx512_vpopcntdq - la57 - - - - - rdpid"},
    /* Hidden: arch_lbr. */
    {0x7, 0, EDX, BIT(19)},
    /* Hidden: arch_perfmon_ext. */
    {0x7, 1, EAX, BIT(8)},
    {0x7, 1, EDX},
    /* The registers that XSAVE covers, and its variants. */
    {0xd, 0, EAX},
    {0xd, 1, EAX, 0, "xsaveopt xsavec xgetbv1 xsaves xfd"},
    {0xd, 1, ECX},
    /* KVM's own services, such as its clock. */
    {0x40000001, 0, EAX},
    /* Hidden: svm, ibs, perfctr_core, perfctr_nb and perfctr_llc. */
    {0x80000001, 0, ECX, BIT(2) | BIT(10) | BIT(23) | BIT(24) | BIT(28)},
    {0x80000001, 0, EDX},
    {0x80000008, 0, EBX},
    {0x80000021, 0, EAX},
    /* The variants of svm, and AMD's second set of counters. */
    {0x8000000a, 0, EDX, ALL},
    {0x80000022, 0, EAX, ALL},
    {0x80000022, 0, EBX, ALL},
};

static int ask_kvm(struct kvm_cpuid2 **ret, struct error *err)
{
    if (!accel_cpu_virtualizes())
        return error_say(err, ENOTSUP, "the CPU has no vmx or svm flag");

    auto_free struct kvm_cpuid2 *leaves =
        alloc_zeroed(sizeof(*leaves) + MOST_LEAVES * sizeof(leaves->entries[0]));
    auto_fd int kvm = open("/dev/kvm", O_RDWR | O_CLOEXEC);

    leaves->nent = MOST_LEAVES;
    if (kvm < 0 || ioctl(kvm, KVM_GET_SUPPORTED_CPUID, leaves) < 0)
        return error_set(err, errno, "ask /dev/kvm about the CPU");
    *ret = take_pointer(leaves);
    return 0;
}

static const struct kvm_cpuid_entry2 *find_leaf(const struct kvm_cpuid2 *leaves,
                                                const struct feature_word *word)
{
    for (uint32_t i = 0; i < leaves->nent; i++) {
        if (leaves->entries[i].function == word->leaf && leaves->entries[i].index == word->subleaf)
            return &leaves->entries[i];
    }
    return NULL;
}

static uint32_t shown_flags(const struct kvm_cpuid2 *leaves, const struct feature_word *word)
{
    const struct kvm_cpuid_entry2 *leaf = find_leaf(leaves, word);

    if (!leaf)
        return 0;
    return (const uint32_t[]){leaf->eax, leaf->ebx, leaf->ecx, leaf->edx}[word->place] &
           ~word->hidden;
}

int cpu_describe(struct vmm_build *build, struct error *err)
{
    auto_free struct kvm_cpuid2 *leaves = NULL;
    auto_buffer struct buffer features = {0};
    auto_free char *model = accel_host_cpu();

    if (ask_kvm(&leaves, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        buffer_printf(&features, "%s%x", i ? "." : "", shown_flags(leaves, &words[i]));
    text_set(build->host_cpu, sizeof(build->host_cpu), model);
    text_set(build->cpu_features, sizeof(build->cpu_features), buffer_text(&features));
    return 0;
}

static void append_flag(struct buffer *into, const struct feature_word *word, int bit)
{
    const char *name = word->names ? word->names : "";

    for (int skipped = 0; skipped < bit && *name; skipped++) {
        name += strcspn(name, " ");
        name += *name == ' ';
    }
    buffer_printf(into, "%s", into->len ? ", " : "");
    if (*name && *name != '-')
        buffer_printf(into, "%.*s", (int)strcspn(name, " "), name);
    else
        buffer_printf(into, "CPUID %#x.%u %s bit %d", word->leaf, word->subleaf,
                      register_names[word->place], bit);
}

int cpu_compare(const struct vmm_build *build, const struct vmm_build *host, struct error *err)
{
    const char *needed = build->cpu_features, *offered = host->cpu_features;
    auto_buffer struct buffer missing = {0};

    if (!text_equal(build->host_cpu, host->host_cpu))
        return error_say(err, ENOTSUP, "it was saved on %s, and this host's CPU is %s",
                         build->host_cpu, host->host_cpu);
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        uint32_t wanted = host_features_next(&needed);
        uint32_t lacking = wanted & ~host_features_next(&offered);

        for (int bit = 0; bit < 32; bit++) {
            if (lacking & BIT(bit))
                append_flag(&missing, &words[i], bit);
        }
    }
    if (missing.len)
        return error_say(err, ENOTSUP, "it was saved with CPU flags that this host lacks (%.300s)",
                         buffer_text(&missing));
    return 0;
}

int cpu_fit_to_host(struct vmm_build *build, struct error *err)
{
    struct vmm_build host = *build;

    if (!vmm_build_uses_kvm(build))
        return 0;
    if (cpu_describe(&host, err) < 0 || cpu_compare(build, &host, err) < 0)
        return error_refuse(err, EBUSY, REASON_WRONG_HOST,
                            "the memory does not fit this host: %s. It is kept for a host that "
                            "fits; `berth wake --cold` starts a sandbox from its disk instead",
                            err->text);
    if (text_equal(build->vmm, VMM_QEMU))
        *build = host;
    return 0;
}

static const char *clearing_bitmap(uint32_t hidden, struct arena *arena)
{
    char bits[33] = "";

    for (int bit = 0; bit < 32; bit++)
        bits[31 - bit] = hidden & BIT(bit) ? '0' : 'x';
    return arena_format(arena, "0b%s", bits);
}

struct firecracker_cpu_config cpu_firecracker_config_for(const struct kvm_cpuid2 *leaves,
                                                         struct arena *arena)
{
    struct firecracker_cpu_config config = {0};

    for (const struct feature_word *word = words; word < words + COUNT_OF(words); word++) {
        /* Firecracker refuses a leaf that KVM lacks, and takes the leaf's flags from here. */
        const struct kvm_cpuid_entry2 *leaf = find_leaf(leaves, word);
        if (!leaf || !word->hidden)
            continue;

        struct firecracker_leaf_change change = {arena_format(arena, "%#x", word->leaf),
                                                 arena_format(arena, "0x%x", word->subleaf),
                                                 leaf->flags};
        LIST_ADD(arena, &change.modifiers,
                 {register_names[word->place], clearing_bitmap(word->hidden, arena)});
        LIST_ADD(arena, &config.cpuid_modifiers, change);
    }
    return config;
}

int cpu_firecracker_config(struct arena *arena, struct firecracker_cpu_config *ret,
                           struct error *err)
{
    auto_free struct kvm_cpuid2 *leaves = NULL;

    if (ask_kvm(&leaves, err) < 0)
        return error_pass(err);
    *ret = cpu_firecracker_config_for(leaves, arena);
    return 0;
}

bool cpu_counters_stay_reachable(void)
{
    auto_buffer struct buffer setting = {0};
    struct error ignored;

    return file_exists(AT_FDCWD, "/sys/module/kvm_amd") &&
           (file_read(AT_FDCWD, "/sys/module/kvm/parameters/enable_pmu", KIB, &setting, &ignored) <
                0 ||
            buffer_text(&setting)[0] != 'N');
}
