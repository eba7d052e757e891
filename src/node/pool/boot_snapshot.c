#include "node/pool/boot_snapshot.h"

#include <stdio.h>

#include "lib/base/log.h"
#include "lib/base/share.h"
#include "lib/image/disk.h"
#include "lib/snapshot/snapshot.h"
#include "node/pool/pins.h"
#include "node/pool/startup.h"

#define BOOT_SNAPSHOTS_KEPT 16
/* A boot takes a core for seconds, so many would starve the sandboxes. One project may run 2. */
#define BOOTS_AT_ONCE 3
/* If a boot snapshot that is newer than this does not load, another boot would not help. */
#define REMAKE_AFTER_MS (10 * 60 * 1000)

/* A boot snapshot that is being made. */
struct making {
    const struct boot_snapshot *boot_snapshot;
    bool is_booting; /* false once it runs the template's commands */
    LIST_ENTRY(making) link;
};

static _Atomic int64_t first_boot_ms = INT64_MAX;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, making) makings;

static bool may_boot(const struct boot_snapshot *boot_snapshot)
{
    const struct making *other;
    int own = 0, total = 0;

    LIST_FOREACH(other, &makings, link)
    {
        if (text_equal(other->boot_snapshot->path, boot_snapshot->path))
            return false;
        total += other->is_booting;
        own +=
            other->is_booting && text_equal(other->boot_snapshot->project, boot_snapshot->project);
    }
    return share_admits(own, total, BOOTS_AT_ONCE);
}

/* Waits for a turn to boot, and until no other thread is making the same boot snapshot. */
static void begin_making(struct making *making, const struct boot_snapshot *boot_snapshot)
{
    scoped_lock(&lock);

    while (!may_boot(boot_snapshot))
        pthread_cond_wait(&changed, &lock);
    *making = (struct making){boot_snapshot, true};
    LIST_INSERT_HEAD(&makings, making, link);
}

/* The template's own commands can take very long, and must hold up no other boot. */
static void end_turn(struct making *making)
{
    scoped_lock(&lock);
    making->is_booting = false;
    pthread_cond_broadcast(&changed);
}

static void end_making(struct making *making)
{
    scoped_lock(&lock);
    LIST_REMOVE(making, link);
    pthread_cond_broadcast(&changed);
}

static struct machine without_volumes(const struct machine *machine)
{
    struct machine bare = *machine;

    bare.volumes = (struct machine_volume_list){0};
    return bare;
}

struct boot_snapshot boot_snapshot_for(const char *project, const struct machine *machine)
{
    struct boot_snapshot boot_snapshot = {.project = project};
    struct machine bare = without_volumes(machine);
    auto_buffer struct buffer key = {0};
    char digest[DIGEST_SIZE];

    buffer_printf(&key, "%s\n", project);
    message_encode(machine_message(&bare), ENCODE_CANONICAL, &key);
    digest_of(buffer_bytes(&key), digest);
    (void)snprintf(boot_snapshot.path, sizeof(boot_snapshot.path), BOOT_SNAPSHOTS_FOLDER "/%s",
                   digest);
    pins_add_name(digest);
    return boot_snapshot;
}

/* An edition is the time at which a boot snapshot was made, which tells it from a later one at the
 * same path. It is 0 if the snapshot is missing or damaged. Asking counts as a use. */
static int64_t edition_of(const struct node *node, const struct boot_snapshot *boot_snapshot)
{
    auto_arena struct arena arena = {0};
    struct snapshot_manifest manifest = {0};
    struct error err;

    if (snapshot_check(node->dir, boot_snapshot->path, &arena, &manifest, &err) < 0)
        return 0;
    (void)utimensat(node->dir, boot_snapshot->path, NULL, 0);
    return manifest.created_at_ms;
}

static int boot_and_save(const struct node *node, struct spare_vm *vm, struct making *making,
                         const struct machine *machine, int64_t replaced, struct error *err)
{
    const struct boot_snapshot *boot_snapshot = making->boot_snapshot;
    auto_fd int boot_snapshots = folder_make(node->dir, BOOT_SNAPSHOTS_FOLDER, 0700, err);
    struct vm_start start = {without_volumes(machine)};
    int dir = vm->folder.dir;

    if (boot_snapshots < 0 || disk_format(dir, SANDBOX_DISK, machine->size.disk_mib, 0, err) < 0)
        return error_pass(err);
    vm->keeper = keeper_start(node, dir, &start, err);
    if (vm->keeper < 0)
        return error_pass(err);
    end_turn(making);
    startup_warm_up(dir);
    if (startup_run(dir, &machine->template, true, err) < 0 ||
        keeper_call(dir, rpc_vm_snapshot(NULL, NULL, NULL), err) < 0)
        return error_pass(err);
    keeper_dismiss(dir, &vm->keeper);

    /* berth setup may have made the same one meanwhile, and be restoring it. */
    int64_t found = edition_of(node, boot_snapshot);
    if (found && found != replaced)
        return 0;
    if ((snapshot_remove(node->dir, boot_snapshot->path, err) < 0 ||
         snapshot_commit(dir, SANDBOX_DRAFT, &start.machine, boot_snapshots,
                         strchr(boot_snapshot->path, '/') + 1, err) < 0) &&
        err->code != ENOTEMPTY)
        return error_pass(err);
    if (snapshot_seal(node->dir, boot_snapshot->path, err) < 0)
        log_warning("add the checksums of %s: %s", boot_snapshot->path, err->text);
    return 0;
}

static void evict_least_recently_used(const struct node *node)
{
    auto_dir DIR *listing = folder_list(node->dir, BOOT_SNAPSHOTS_FOLDER);
    char oldest[DIGEST_SIZE] = "";
    time_t oldest_use = 0;
    int count = 0;
    struct stat status;
    struct error err;

    for (const char *name; (name = folder_next(listing));) {
        if (fstatat(dirfd(listing), name, &status, 0) == 0 &&
            (count++ == 0 || status.st_mtime < oldest_use)) {
            oldest_use = status.st_mtime;
            text_set(oldest, sizeof(oldest), name);
        }
    }
    if (count > BOOT_SNAPSHOTS_KEPT && snapshot_remove(dirfd(listing), oldest, &err) < 0)
        log_warning("%s", err.text);
}

static int boot(const struct node *node, struct making *making, const struct machine *machine,
                int64_t replaced, struct error *err)
{
    struct spare_vm vm;

    const char *template = machine->template.name;
    log_info("booting template %s once for %d CPUs, %d MiB of memory and %d MiB of disk", template,
             (int)machine->size.vcpus, (int)machine->size.memory_mib, (int)machine->size.disk_mib);
    if (first_boot_ms == INT64_MAX)
        first_boot_ms = clock_wall_ms();
    if (spare_vm_make(node, &vm, err) < 0)
        return error_pass(err);
    int result = boot_and_save(node, &vm, making, machine, replaced, err);
    spare_vm_discard(&vm);
    if (result < 0)
        return error_wrap(err, "boot template %s", template);
    evict_least_recently_used(node);
    return 0;
}

/* Makes a boot snapshot in place of that edition, unless another call has done so meanwhile. */
static int replace(const struct node *node, const struct boot_snapshot *boot_snapshot,
                   const struct machine *machine, int64_t edition, struct error *err)
{
    struct making making;

    begin_making(&making, boot_snapshot);
    int64_t found = edition_of(node, boot_snapshot);

    if (found && found == edition)
        log_warning("a boot snapshot no longer loads: %s", err->text);
    int result = found && found != edition ? 0 : boot(node, &making, machine, edition, err);
    end_making(&making);
    return result;
}

int boot_snapshot_ensure(const struct node *node, const char *project,
                         const struct machine *machine, struct error *err)
{
    struct boot_snapshot boot_snapshot = boot_snapshot_for(project, machine);

    return edition_of(node, &boot_snapshot) ? 0 : replace(node, &boot_snapshot, machine, 0, err);
}

/* Whether to try again after a restore of that edition has failed. If the edition is gone, it was
 * being replaced during the restore. */
static bool needs_another(const struct node *node, const struct boot_snapshot *boot_snapshot,
                          int64_t edition, const struct error *err)
{
    bool is_own_and_new = edition >= first_boot_ms && clock_wall_ms() - edition < REMAKE_AFTER_MS;

    return edition_of(node, boot_snapshot) != edition ||
           (!is_own_and_new &&
            (error_is(err, REASON_SNAPSHOT_DAMAGED) || error_is(err, REASON_GUEST_FAULT)));
}

/* The disk and the memory are opened one after the other, and must be of one edition. */
static int restore_edition(const struct boot_snapshot *boot_snapshot, int64_t edition,
                           struct spare_vm *vm, const struct vm_start *request,
                           const struct sandbox_document *record, struct error *err)
{
    if (spare_vm_restore(vm, boot_snapshot->path, request, record, err) < 0)
        return error_pass(err);

    int64_t found = edition_of(vm->folder.node, boot_snapshot);
    if (!found || found == edition)
        return 0;
    keeper_dismiss(vm->folder.dir, &vm->keeper);
    return error_say(err, EAGAIN, "the boot snapshot was replaced meanwhile; try again");
}

int boot_snapshot_restore(const char *project, struct spare_vm *vm, const struct vm_start *request,
                          const struct sandbox_document *record, struct error *err)
{
    const struct node *node = vm->folder.node;
    struct boot_snapshot boot_snapshot = boot_snapshot_for(project, &request->machine);
    int64_t edition = edition_of(node, &boot_snapshot);

    if (edition && restore_edition(&boot_snapshot, edition, vm, request, record, err) == 0)
        return 0;
    if ((edition && (vm->keeper >= 0 || !needs_another(node, &boot_snapshot, edition, err))) ||
        replace(node, &boot_snapshot, &request->machine, edition, err) < 0)
        return error_pass(err);
    return restore_edition(&boot_snapshot, edition_of(node, &boot_snapshot), vm, request, record,
                           err);
}
