#include <libgen.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>

#include "cli/setup/doctor_vmm.h"
#include "cli/setup/requirements.h"
#include "cli/setup/setup.h"
#include "lib/config/btrfs.h"
#include "lib/config/home.h"

#define SPACE_NEEDED (2 * GIB)
#define SPACE_ADVISED (10 * GIB)

/* The home, or -1 if there is none yet or it cannot be used. */
static int check_home(struct findings *findings, const char *path)
{
    const char *elsewhere = "set BERTH_HOME to a folder that this account can write to";
    auto_fd int home = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct error err;

    if (home < 0 && errno == ENOENT) {
        finding_add(findings, "home", VERDICT_OK, NULL, "%s, which berth setup will make", path);
    } else if (home < 0 || faccessat(home, ".", W_OK, 0) < 0) {
        finding_add(findings, "home", VERDICT_PROBLEM, elsewhere, "%s: %s", path, strerror(errno));
    } else if (home_check_format(home, &err) < 0 && err.code != ENOENT) {
        finding_add(findings, "home", VERDICT_PROBLEM, elsewhere, "%s: %s", path, err.text);
    } else {
        finding_add(findings, "home", VERDICT_OK, NULL, "%s", path);
        return take_fd(&home);
    }
    return -1;
}

/* The home, or the folder in which it would be made. */
static int open_nearest(const char *path)
{
    auto_free char *copy = text_copy(path);
    char *nearest = copy;
    int fd;

    while ((fd = open(nearest, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 && errno == ENOENT &&
           strlen(nearest) > 1)
        nearest = dirname(nearest);
    return fd < 0 && errno == ENOENT ? open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC) : fd;
}

static void check_storage(struct findings *findings, int folder)
{
    auto_fd int source = openat(folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    auto_fd int clone = openat(folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    struct statvfs usage;

    if (fstatvfs(folder, &usage) < 0)
        return;

    int64_t space = (int64_t)(usage.f_bavail * usage.f_frsize);
    enum doctor_verdict verdict = space < SPACE_NEEDED    ? VERDICT_PROBLEM
                                  : space < SPACE_ADVISED ? VERDICT_WARNING
                                                          : VERDICT_OK;
    finding_add(findings, "space", verdict,
                "free 10 GiB, or set BERTH_HOME to a folder on a larger disk", "%.1f GiB free",
                (double)space / GIB);

    if (source >= 0 && clone >= 0 && ioctl(clone, FICLONE, source) == 0)
        finding_add(findings, "reflinks", VERDICT_OK, NULL, "snapshots share their blocks");
    else
        finding_add(findings, "reflinks", VERDICT_WARNING,
                    "put BERTH_HOME on btrfs or XFS, or run berth setup --btrfs SIZE",
                    "this filesystem has none, so each snapshot is a copy");
}

static struct config check_settings(struct findings *findings, int home)
{
    struct config config;
    struct error err;

    if (home < 0)
        return config_defaults();
    if (config_load(home, &config, &err) < 0) {
        finding_add(findings, "settings", VERDICT_PROBLEM, "correct berth.conf", "%s", err.text);
        return config_defaults();
    }
    finding_add(findings, "settings", VERDICT_OK, NULL, "%s",
                file_exists(home, home_settings_file(home)) ? "berth.conf is valid"
                                                            : "the defaults");
    return config;
}

static void examine(struct findings *findings)
{
    auto_free char *path = home_path();
    auto_fd int home = check_home(findings, path);
    auto_fd int node_dir = openat(home, "node", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_fd int nearest = open_nearest(path);
    auto_config struct config config = check_settings(findings, home);
    bool set_up = config.bucket_url || (node_dir >= 0 && setup_is_done(node_dir));

    if (btrfs_awaits_mount(home))
        finding_add(findings, "setup", VERDICT_WARNING, "berth serve and berth setup mount it",
                    "the home's btrfs volume is not mounted");
    else
        finding_add(findings, "setup", set_up ? VERDICT_OK : VERDICT_PROBLEM, "run berth setup",
                    "the guest kernel and the base template are %s",
                    config.bucket_url ? "the bucket's"
                    : set_up          ? "ready"
                                      : "not built");
    check_storage(findings, node_dir >= 0 ? node_dir : nearest);
    const struct node_runtime *server = doctor_ask_server(home, &findings->arena);
    doctor_check_vmm(findings, btrfs_awaits_mount(home) ? -1 : node_dir, &config, server);
    requirements_to_run(findings);
    requirements_to_build(findings, set_up ? VERDICT_WARNING : VERDICT_PROBLEM);
    doctor_check_protections(findings, server);
}

static void print_finding(const struct doctor_finding *finding)
{
    printf("%-8s %-23s %s\n", doctor_verdict_name(finding->status), finding->check,
           finding->detail);
    if (finding->mend)
        printf("%-32s to mend: %s\n", "", finding->mend);
}

int doctor_run(bool json)
{
    auto_findings struct findings findings = {0};
    auto_buffer struct buffer text = {0};
    bool ready = true;

    examine(&findings);
    FOR_EACH (finding, findings.list) {
        ready = ready && finding->status != VERDICT_PROBLEM;
        if (!json)
            print_finding(finding);
    }
    if (json) {
        doctor_report_format(&(struct doctor_report){ready, findings.list}, &text);
        puts(buffer_text(&text));
    }
    return ready ? 0 : 1;
}
