#include "guest/mounts.h"

#include <sys/mount.h>
#include <sys/sysmacros.h>

#include "guest/modules.h"
#include "guest/workspace.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "protocol/link/guest_machine.h"

#define SETTINGS_FOLDER "/run/berth"
#define UPPER_OPTIONS "upperdir=/disk/upper,workdir=/disk/work,redirect_dir=on"
#define NO_PROGRAMS (MS_NOSUID | MS_NODEV | MS_NOEXEC)

struct mount {
    const char *source;
    const char *target;
    const char *type;
    unsigned long flags;
    const char *options;
};

static struct root_layers layers;
static int own_disk = -1;

static const struct mount kernel_mounts[] = {
    {"devtmpfs", "/dev", "devtmpfs", MS_NOSUID, "mode=755"},
    {"proc", "/proc", "proc", NO_PROGRAMS},
    {"sysfs", "/sys", "sysfs", NO_PROGRAMS},
    {0},
};

static const struct mount runtime_mounts[] = {
    {"devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"},
    {"shm", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777,size=50%"},
    {"run", "/run", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=25%"},
    {"cgroup2", "/sys/fs/cgroup", "cgroup2", NO_PROGRAMS},
    {0},
};

static int make_folder(const char *path, mode_t mode, struct error *err)
{
    auto_fd int folder = folder_make(AT_FDCWD, path, mode, err);

    return folder < 0 ? folder : 0;
}

static int mount_one(struct mount entry, struct error *err)
{
    if (make_folder(entry.target, 0755, err) < 0)
        return error_pass(err);
    if (mount(entry.source, entry.target, entry.type, entry.flags, entry.options) < 0)
        return error_set(err, errno, "mount %s on %s", entry.source, entry.target);
    return 0;
}

static int mount_all(const struct mount *table, struct error *err)
{
    for (; table->source; table++) {
        if (mount_one(*table, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int mount_drive(enum guest_drive drive, struct mount entry, struct error *err)
{
    auto_free char *device = text_format("/dev/vd%c", 'a' + drive);

    entry.source = device;
    return mount_one(entry, err);
}

int mounts_prepare_initramfs(struct error *err)
{
    if (mount_all(kernel_mounts, err) < 0)
        return error_pass(err);

    int null = open("/dev/null", O_RDWR);
    if (null < 0)
        return error_set(err, errno, "open /dev/null");
    int console = open("/dev/console", O_WRONLY | O_NOCTTY);
    (void)dup2(console < 0 ? null : console, STDERR_FILENO);
    (void)dup2(null, STDIN_FILENO);
    (void)dup2(null, STDOUT_FILENO);
    if (null > STDERR_FILENO)
        close_fd(&null);
    if (console > STDERR_FILENO)
        close_fd(&console);
    return 0;
}

/* An overlay creates a work folder each time it is mounted, and turns read-only if it cannot. Then
 * nobody could free space on a full disk. So during the boot, the blocks that ext4 reserves even
 * from root are released. */
static void set_reserve(const char *clusters, struct buffer *ret_previous)
{
    auto_free char *path = text_format("/sys/fs/ext4/vd%c/reserved_clusters", 'a' + DRIVE_DISK);
    struct error err;

    if ((ret_previous && file_read(AT_FDCWD, path, KIB, ret_previous, &err) < 0) ||
        file_poke(AT_FDCWD, path, clusters, &err) < 0)
        log_warning("%s", err.text);
}

static int mount_layers(struct buffer *ret_reserve, struct error *err)
{
    auto_free char *under_device = text_format("/dev/vd%c", 'a' + DRIVE_UNDER);
    bool has_under = file_exists(AT_FDCWD, under_device);
    const struct mount image = {.target = "/image", .type = "erofs", .flags = MS_RDONLY};
    const struct mount under = {under_device, "/under", "erofs", MS_RDONLY};
    /* The inode tables already read as zeros. Initialising them would only fill the host's sparse
     * file. */
    const struct mount disk = {.target = "/disk", .type = "ext4", .options = "noinit_itable"};
    const struct mount root = {"overlay", "/root", "overlay", 0,
                               has_under ? "lowerdir=/image:/under," UPPER_OPTIONS
                                         : "lowerdir=/image," UPPER_OPTIONS};

    if (mount_drive(DRIVE_IMAGE, image, err) < 0 || (has_under && mount_one(under, err) < 0) ||
        mount_drive(DRIVE_DISK, disk, err) < 0)
        return error_pass(err);
    set_reserve("0", ret_reserve);
    if (make_folder("/disk/upper", 0755, err) < 0 || make_folder("/disk/work", 0700, err) < 0)
        return error_pass(err);
    layers = (struct root_layers){open("/disk/upper", O_PATH | O_CLOEXEC),
                                  has_under ? open("/image", O_PATH | O_CLOEXEC) : -1,
                                  open(has_under ? "/under" : "/image", O_PATH | O_CLOEXEC)};
    return mount_one(root, err);
}

struct root_layers mounts_layers(void)
{
    return layers;
}

int mounts_disk(void)
{
    return own_disk;
}

/* A container engine needs a folder on plain ext4, since it cannot put an overlay on an overlay. */
static int mount_plain_folder(int disk, const char *name, struct error *err)
{
    auto_fd int folder = folder_make(disk, name, 0711, err);
    auto_free char *source = text_format("/proc/self/fd/%d", folder);
    auto_free char *target = text_format("/var/lib/%s", name);

    return folder < 0 ? folder : mount_one((struct mount){source, target, .flags = MS_BIND}, err);
}

static int mount_modules(struct error *err)
{
    auto_free char *target = modules_folder();
    struct mount modules = {.target = target, .type = "erofs", .flags = MS_RDONLY | NO_PROGRAMS};

    if (mount_drive(DRIVE_MODULES, modules, err) < 0)
        return error_pass(err);
    return modules_serve_requests(err);
}

/* Adds to /dev what udev would. Opening one of these nodes loads its module. */
static void populate_dev(void)
{
    const unsigned misc = 10;

    (void)symlink("/proc/self/fd", "/dev/fd");
    (void)symlink("/proc/self/fd/0", "/dev/stdin");
    (void)symlink("/proc/self/fd/1", "/dev/stdout");
    (void)symlink("/proc/self/fd/2", "/dev/stderr");
    (void)mkdir("/dev/net", 0755);
    (void)mknod("/dev/net/tun", S_IFCHR | 0666, makedev(misc, 200));
    (void)mknod("/dev/fuse", S_IFCHR | 0666, makedev(misc, 229));
    (void)mknod("/dev/loop-control", S_IFCHR | 0600, makedev(misc, 237));
    (void)mkdir("/run/lock", 01777);
    (void)mkdir(SETTINGS_FOLDER, 0755);
    (void)mkdir("/tmp", 01777);
    (void)mkdir("/etc", 0755);
}

/* These mounts may fail, since an image or its user may have put anything at their paths. */
static void mount_extras(int disk)
{
    const struct mount queues = {"mqueue", "/dev/mqueue", "mqueue", NO_PROGRAMS};
    struct error err;

    if (mount_modules(&err) < 0)
        log_warning("%s", err.text);
    if (mount_one(queues, &err) < 0)
        log_warning("%s", err.text);
    if (mount_plain_folder(disk, "docker", &err) < 0 ||
        mount_plain_folder(disk, "containerd", &err) < 0)
        log_warning("%s", err.text);
}

int mounts_enter_root(struct error *err)
{
    auto_buffer struct buffer reserve = {0};

    if (mount_layers(&reserve, err) < 0)
        return error_pass(err);
    auto_fd int disk = folder_open(AT_FDCWD, "/disk", err);
    if (disk < 0)
        return disk;
    if (chdir("/root") < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
        return error_set(err, errno, "enter the root");
    if (mount_all(kernel_mounts, err) < 0 || mount_all(runtime_mounts, err) < 0)
        return error_pass(err);
    populate_dev();
    mount_extras(disk);
    set_reserve(buffer_text(&reserve), NULL);
    own_disk = take_fd(&disk);
    workspace_use_disk(own_disk, true);
    return 0;
}

int mounts_cover_setting(const char *name, struct error *err)
{
    auto_free char *source = text_format(SETTINGS_FOLDER "/%s", name);
    auto_free char *target = text_format("/etc/%s", name);
    auto_fd int fd = open(source, O_RDWR | O_CREAT | O_CLOEXEC, 0644);
    struct stat status;

    /* The file is often a symlink into /run, whose target does not exist here. */
    if (lstat(target, &status) < 0 || !S_ISREG(status.st_mode)) {
        (void)unlink(target);
        (void)mknod(target, S_IFREG | 0644, 0);
    }
    if (fd < 0 || mount(source, target, NULL, MS_BIND, NULL) < 0)
        return error_set(err, errno, "provide %s", target);
    return take_fd(&fd);
}
