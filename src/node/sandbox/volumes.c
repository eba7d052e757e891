#include "node/sandbox/volumes.h"

#include "lib/image/disk.h"
#include "node/admin/staging.h"
#include "node/handlers.h"
#include "node/sandbox/helper_vm.h"
#include "protocol/guest_calls/diff.h"
#include "protocol/link/guest_machine.h"
#include "protocol/node/sandbox_calls.h"

#define VOLUME_RECORD "volume.json"
#define VOLUME_DISK "disk"

/* This account owns a new volume's top folder, so that a guest can use it without root. */
#define FIRST_USER 1000

static char *volume_file(const char *id, const char *name)
{
    return text_format(VOLUMES_FOLDER "/%s/%s", id, name);
}

static int not_found(const char *id, struct error *err)
{
    return error_refuse(err, ENOENT, REASON_VOLUME_NOT_FOUND, "volume %s is not on this host", id);
}

/* The lock is held for every change to a volume's files. */
static int lock_volume(const struct node *node, const char *id, struct error *err)
{
    auto_free char *path = text_format(VOLUMES_FOLDER "/%s", id);
    int folder = folder_lock_for_change(node, path, err);

    return folder == -ENOENT ? not_found(id, err) : folder;
}

static int load_record(const struct node *node, const char *id, struct volume_document *ret,
                       struct error *err)
{
    auto_free char *path = volume_file(id, VOLUME_RECORD);
    int result = document_read(node->dir, path, NULL, volume_document_target(ret), err);

    return result == -ENOENT ? not_found(id, err) : result;
}

static int save_record(const struct node *node, const char *id,
                       const struct volume_document *record, struct error *err)
{
    auto_free char *path = volume_file(id, VOLUME_RECORD);

    return document_write(node->dir, path, volume_document_message(record), SURVIVES_POWER_CUT,
                          err);
}

/* A writer's VM ends without unmounting, and a reader cannot replay the journal that it leaves. */
static int replay_journal(const struct node *node, const char *project, const char *file,
                          struct error *err)
{
    auto_helper_vm struct helper_vm helper = {0};

    if (helper_vm_open(node, project, &helper, err) < 0)
        return error_pass(err);
    helper_vm_attach(&helper, 0, file);
    if (helper_vm_start(&helper, err) < 0)
        return error_pass(err);
    if (keeper_call(helper.vm.folder.dir, rpc_helper_replay(NULL, NULL, NULL), err) < 0)
        return error_refuse(err, EBADMSG, REASON_VOLUME_DAMAGED, "a volume is damaged: %s",
                            err->text);
    return 0;
}

static int attach_one(const struct node *node, const char *project, struct machine_volume *volume,
                      struct error *err)
{
    const char *id = volume->volume.text;
    struct volume_document record = {0};
    auto_fd int locked = lock_volume(node, id, err);

    if (locked < 0 || load_record(node, id, &record, err) < 0)
        return error_pass(err);
    record.writers += !volume->read_only;
    volume->writers = record.writers;
    if (record.replayed == record.writers)
        return 0;
    if (volume->read_only) {
        if (replay_journal(node, project, volume->file, err) < 0)
            return error_pass(err);
        record.replayed = record.writers;
    }
    return save_record(node, id, &record, err);
}

int volumes_attach(const struct node *node, const char *project, struct volume_mount_list wanted,
                   struct arena *arena, struct machine_volume_list *ret, struct error *err)
{
    struct machine_volume_list volumes = {0};
    int next_slots[] = {0, GUEST_WRITABLE_SLOTS};

    FOR_EACH (mount, wanted) {
        struct machine_volume volume = {
            mount->volume, next_slots[mount->read_only]++,
            arena_format(arena, "../../" VOLUMES_FOLDER "/%s/" VOLUME_DISK, mount->volume.text),
            arena_text(arena, mount->mount), mount->read_only};

        if (volume.slot == (volume.read_only ? GUEST_VOLUME_SLOTS : GUEST_WRITABLE_SLOTS))
            return error_say(err, EINVAL, "a sandbox has no room for so many volumes");
        if (attach_one(node, project, &volume, err) < 0)
            return error_pass(err);
        LIST_ADD(arena, &volumes, volume);
    }
    *ret = volumes;
    return 0;
}

int volumes_check_unchanged(const struct node *node, const struct machine *machine,
                            struct error *err)
{
    FOR_EACH (volume, machine->volumes) {
        struct volume_document record = {0};

        if (load_record(node, volume->volume.text, &record, err) < 0)
            return error_pass(err);
        if (record.writers != volume->writers)
            return error_refuse(err, EBUSY, REASON_VOLUME_CHANGED,
                                "the volume at %s has had a writer since the snapshot was taken; "
                                "`berth cp` can still read the snapshot's own files",
                                volume->mount ? volume->mount : "");
    }
    return 0;
}

bool machine_has_writable_volume(const struct machine *machine)
{
    FOR_EACH (volume, machine->volumes) {
        if (!volume->read_only)
            return true;
    }
    return false;
}

static int create_volume(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    struct volume_create_request request = {0};

    if (call_decode(call, volume_create_request_target(&request), err) < 0)
        return error_pass(err);
    auto_free char *path = volume_file(request.volume.text, ".");

    auto_fd int made = folder_make(node->dir, path, 0700, err);
    auto_fd int folder = made < 0 ? made : lock_volume(node, request.volume.text, err);
    if (folder >= 0 && file_exists(folder, VOLUME_RECORD))
        return 0;
    if (folder < 0 || disk_format(folder, VOLUME_DISK, request.size_mib, FIRST_USER, err) < 0 ||
        file_sync(folder, VOLUME_DISK, err) < 0 ||
        save_record(node, request.volume.text, &(struct volume_document){0}, err) < 0)
        return error_pass(err);
    return file_sync(node->dir, VOLUMES_FOLDER, err);
}

static int delete_volume(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    struct volume_ref request = {0};

    if (call_decode(call, volume_ref_target(&request), err) < 0)
        return error_pass(err);
    auto_free char *path = text_format(VOLUMES_FOLDER "/%s", request.volume.text);

    auto_fd int locked = lock_volume(node, request.volume.text, err);
    if (locked < 0)
        return err->code == ENOENT ? 0 : error_pass(err);
    return tree_remove(node->dir, path, err) < 0 ? error_pass(err)
                                                 : file_sync(node->dir, VOLUMES_FOLDER, err);
}

const struct call_handler volume_calls[] = {
    {CALL_VOLUME_CREATE, create_volume},
    {CALL_VOLUME_DELETE, delete_volume},
    {0},
};
