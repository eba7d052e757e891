#include "lib/vmm/accel.h"

#include "lib/base/file.h"
#include "lib/base/log.h"

/* Enough for the first CPU's entry. */
#define CPUINFO_HEAD (8 * KIB)

static char *read_cpuinfo(void)
{
    auto_fd int fd = open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC);
    char *text = alloc_zeroed(CPUINFO_HEAD + 1);

    if (fd >= 0)
        (void)!read(fd, text, CPUINFO_HEAD);
    return text;
}

/* The first value of that key, with a space before and after each word. */
static char *cpuinfo_value(const char *cpuinfo, const char *key)
{
    for (const char *line = cpuinfo; *line;) {
        size_t length = strcspn(line, "\n");
        if (text_starts_with(line, key)) {
            const char *colon = line + strlen(key) + strspn(line + strlen(key), " \t");
            if (*colon == ':')
                return text_format("%.*s ", (int)(line + length - colon - 1), colon + 1);
        }
        line += length + (line[length] != '\0');
    }
    return text_copy("");
}

static bool has_virtualization_flag(const char *cpuinfo)
{
    auto_free char *flags = cpuinfo_value(cpuinfo, "flags");

    return strstr(flags, " vmx ") || strstr(flags, " svm ");
}

bool accel_cpu_virtualizes(void)
{
    auto_free char *cpuinfo = read_cpuinfo();

    return has_virtualization_flag(cpuinfo);
}

char *accel_host_cpu(void)
{
    auto_free char *cpuinfo = read_cpuinfo();
    auto_free char *vendor = cpuinfo_value(cpuinfo, "vendor_id");
    auto_free char *family = cpuinfo_value(cpuinfo, "cpu family");
    auto_free char *model = cpuinfo_value(cpuinfo, "model");

    return text_format("%sfamily %ld model %ld", vendor + strspn(vendor, " "),
                       strtol(family, NULL, 10), strtol(model, NULL, 10));
}

static int do_without_kvm(const char *wanted, const char *why, struct error *err)
{
    if (text_equal(wanted, "kvm"))
        return error_say(err, ENOTSUP, "KVM cannot be used: %s; --accel tcg emulates instead", why);
    log_info("guests run in QEMU's emulator, which is slower than KVM: %s", why);
    return 0;
}

int accel_choose_from(const char *wanted, const char *cpuinfo, const char *device,
                      struct error *err)
{
    if (text_equal(wanted, "tcg"))
        return 0;
    if (!text_equal(wanted, "auto") && !text_equal(wanted, "kvm"))
        return error_say(err, EINVAL, "accel is auto, kvm or tcg, not \"%s\"", wanted);
    if (!has_virtualization_flag(cpuinfo))
        return do_without_kvm(wanted, "the CPU has no vmx or svm flag", err);

    auto_fd int fd = open(device, O_RDWR | O_CLOEXEC);
    if (fd >= 0)
        return 1;
    if (errno == EACCES || errno == EPERM)
        return error_say(err, EACCES,
                         "this user may not open %s; join its group (sudo usermod -aG kvm $USER) "
                         "and log in again, or choose slower emulation with --accel tcg",
                         device);
    auto_free char *why = text_format("%s does not open (%s)", device, strerror(errno));
    return do_without_kvm(wanted, why, err);
}

int accel_choose(const char *wanted, struct error *err)
{
    auto_free char *cpuinfo = read_cpuinfo();

    return accel_choose_from(wanted, cpuinfo, "/dev/kvm", err);
}
