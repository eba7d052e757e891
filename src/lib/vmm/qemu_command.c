#include "lib/vmm/qemu_command.h"

#include <x86intrin.h>

/* The guest finds the 24 buses from the highest number down. */
#define FIRST_BUS 23
/* The network's and the link's, which follow the volumes'. */
#define STREAM_BUSES 2
#define CALIBRATION_MS 20
#define CALIBRATION_TRIES 16

/* A triple fault needs no firmware, which a restored guest lacks. */
#define KERNEL_ARGUMENTS GUEST_KERNEL_ARGUMENTS " reboot=t berth.link=serial"
/* The emulator does not speculate, and its timing is too uneven for the kernel's checks. */
#define EMULATED_KERNEL_ARGUMENTS                                                                  \
    " mitigations=off init_on_alloc=0 cryptomgr.notests no_timer_check tsc=reliable nowatchdog"

/* Takes the value, which may be NULL. */
static void add(struct qemu_command *command, const char *option, char *value)
{
    if (command->count + 2 > QEMU_MOST_ARGUMENTS)
        abort();
    command->argv[command->count++] = text_copy(option);
    if (value)
        command->argv[command->count++] = value;
}

#define add_option(command, option, ...) add(command, option, text_format(__VA_ARGS__))

struct clock_pair {
    int64_t ns;
    uint64_t ticks;
};

/* The tightest of several readings, since any one can be interrupted. */
static struct clock_pair read_both_clocks(void)
{
    struct clock_pair best = {0};
    uint64_t best_spread = UINT64_MAX;

    for (int i = 0; i < CALIBRATION_TRIES; i++) {
        uint64_t before = __rdtsc();
        int64_t ns = clock_steady_ns();
        uint64_t spread = __rdtsc() - before;
        if (spread < best_spread) {
            best_spread = spread;
            best = (struct clock_pair){ns, before + spread / 2};
        }
    }
    return best;
}

/* An emulated guest reads the host's cycle counter, and cannot measure its rate well itself. */
static long long measure_tsc_khz(void)
{
    struct clock_pair start = read_both_clocks();

    clock_sleep_ms(CALIBRATION_MS);
    struct clock_pair end = read_both_clocks();
    return (long long)((double)(end.ticks - start.ticks) * 1e6 / (double)(end.ns - start.ns));
}

static void add_machine(struct qemu_command *command, const struct machine *machine)
{
    int vcpus = (int)machine->size.vcpus, memory_mib = (int)machine->size.memory_mib;

    /* With the PIC, a stray interrupt kills some boots. */
    add_option(command, "-machine",
               "microvm,acpi=on,ioapic2=on,pic=off,pit=on,rtc=on,pcie=off,usb=off,isa-serial=on,"
               "memory-backend=ram,mem-merge=off,dump-guest-core=off");
    if (vmm_build_uses_kvm(&machine->vmm))
        add_option(command, "-accel", "kvm,kernel-irqchip=split");
    else
        add_option(command, "-accel", "tcg,thread=multi,tb-size=%d", QEMU_CODE_CACHE_MIB);
    add_option(command, "-cpu", "%s", machine->vmm.cpu);
    add_option(command, "-smp", "%d,sockets=1,cores=%d,threads=1", vcpus, vcpus);
    add_option(command, "-m", "%dM", memory_mib);
    add_option(command, "-object",
               "memory-backend-file,id=ram,size=%dM,mem-path=" QEMU_MEMORY
               ",share=off,readonly=on,rom=off",
               memory_mib);
    /* Under the default firmware, an ELF kernel's initramfs lands on the ACPI tables. */
    add_option(command, "-L", QEMU_FIRMWARE);
    add_option(command, "-bios", "qboot.rom");
    add_option(command, "-global", "apic-common.vapic=off");
    /* The modern transport saves 1,024 queues for each device, and every restore parses them. */
    add_option(command, "-global", "virtio-mmio.force-legacy=on");
    add_option(command, "-display", "none");
    add(command, "-nodefaults", NULL);
    add(command, "-no-user-config", NULL);
    add(command, "-no-reboot", NULL);
}

static void add_descriptor(struct qemu_command *command, int fd)
{
    add_option(command, "-add-fd", "fd=%d,set=%d", JAIL_FIRST_FD + fd, fd);
}

/* Without drop-cache=off, each restore would evict the shared image from the host's memory. */
static void add_file(struct qemu_command *command, int drive, int fd, bool writable)
{
    add_descriptor(command, fd);
    add_option(command, "-blockdev",
               "driver=file,node-name=drive%d,filename=/dev/fdset/%d,locking=off,drop-cache=off,%s",
               drive, fd, writable ? "discard=unmap" : "read-only=on");
}

static void add_drives(struct qemu_command *command, const struct machine_files *files)
{
    add_file(command, DRIVE_IMAGE, QEMU_FD_IMAGE, false);
    add_file(command, DRIVE_DISK, QEMU_FD_DISK, true);
    add_file(command, DRIVE_MODULES, QEMU_FD_MODULES, false);
    for (int slot = 0; slot < GUEST_VOLUME_SLOTS; slot++) {
        int drive = DRIVE_FIRST_VOLUME + slot;
        if (files->volumes[slot])
            add_file(command, drive, QEMU_FD_FIRST_VOLUME + slot, slot < GUEST_WRITABLE_SLOTS);
        else
            add_option(command, "-blockdev", "driver=null-co,node-name=drive%d,size=0", drive);
    }
    if (files->under)
        add_file(command, DRIVE_UNDER, QEMU_FD_UNDER, false);
    for (int drive = 0; drive < DRIVE_UNDER + (files->under != NULL); drive++) {
        add_option(command, "-device",
                   "virtio-blk-device,id=blk%d,bus=virtio-mmio-bus.%d,drive=drive%d,"
                   "write-cache=on,werror=enospc,rerror=report",
                   drive, FIRST_BUS - drive - (drive == DRIVE_UNDER ? STREAM_BUSES : 0), drive);
    }
}

static void add_streams(struct qemu_command *command)
{
    int bus = FIRST_BUS - (DRIVE_FIRST_VOLUME + GUEST_VOLUME_SLOTS);

    add_option(command, "-netdev", "tap,id=net,fd=%d", JAIL_FIRST_FD + QEMU_FD_TAP);
    add_option(command, "-device",
               "virtio-net-device,bus=virtio-mmio-bus.%d,netdev=net,guest_announce=off,mac=%s", bus,
               GUEST_MAC);
    add_option(command, "-chardev", "socket,id=link,fd=%d,server=on,wait=off",
               JAIL_FIRST_FD + QEMU_FD_LINK);
    add_option(command, "-device", "virtio-serial-device,bus=virtio-mmio-bus.%d,max_ports=2",
               bus - 1);
    add_option(command, "-device", "virtserialport,chardev=link,name=" GUEST_LINK_SERIAL_NAME);
    add_option(command, "-chardev", "file,id=console,path=/dev/fdset/%d,append=on",
               QEMU_FD_CONSOLE);
    add_option(command, "-serial", "chardev:console");
    add_option(command, "-chardev", "socket,id=monitor,fd=%d,server=on,wait=off",
               JAIL_FIRST_FD + QEMU_FD_MONITOR);
    add_option(command, "-mon", "chardev=monitor,mode=control");
}

static void add_kernel(struct qemu_command *command, const struct machine *machine)
{
    add_option(command, "-kernel", QEMU_KERNEL);
    add_option(command, "-initrd", QEMU_INITRAMFS);
    if (vmm_build_uses_kvm(&machine->vmm))
        add_option(command, "-append", KERNEL_ARGUMENTS);
    else
        add_option(command, "-append",
                   KERNEL_ARGUMENTS EMULATED_KERNEL_ARGUMENTS " tsc_early_khz=%lld",
                   measure_tsc_khz());
}

static void add_incoming(struct qemu_command *command)
{
    add(command, "-S", NULL);
    add_option(command, "-incoming", "defer");
    /* The saved state is the devices' alone, with no configuration before it or description after.
     */
    add_option(command, "-global", "migration.send-configuration=off");
    add_option(command, "-machine", "suppress-vmdesc=on");
    add_option(command, "-global", "migration.x-events=on");
    add_option(command, "-global", "migration.announce-rounds=0");
}

void qemu_command_build(const struct machine *machine, const struct machine_files *files, bool boot,
                        struct qemu_command *ret)
{
    *ret = (struct qemu_command){0};
    add(ret, "/" QEMU_PROGRAM, NULL);
    add_descriptor(ret, QEMU_FD_CONSOLE);
    add_descriptor(ret, QEMU_FD_STATE);
    add_machine(ret, machine);
    add_drives(ret, files);
    add_streams(ret);
    if (boot)
        add_kernel(ret, machine);
    else
        add_incoming(ret);
}

void qemu_command_free(struct qemu_command *command)
{
    for (int i = 0; i < command->count; i++)
        free(command->argv[i]);
    *command = (struct qemu_command){0};
}
