#include "node/sandbox/volumes.h"

#include "lib/image/catalog.h"
#include "node/admin/staging.h"
#include "node/calls.h"
#include "node/sandbox/helper_vm.h"
#include "protocol/link/guest_machine.h"
#include "protocol/reasons.h"

#define VOLUME_FORMAT 1
#define VOLUME_RECORD "volume.json"
#define VOLUME_DISK "disk"

/* A new volume is this account's, so that it is of use without root. */
#define FIRST_USER 1000

static char *volume_file(const char *id, const char *name)
{
    return text_format(VOLUMES_FOLDER "/%s/%s", id, name);
}

static int not_found(const char *id, struct error *err)
{
    return error_refuse(err, ENOENT, REASON_VOLUME_NOT_FOUND, "volume %s is not on this host", id);
}

/* Held for every change to a volume's files. */
static int lock_volume(const struct node *node, const char *id, struct error *err)
{
    auto_free char *path = text_format(VOLUMES_FOLDER "/%s", id);
    int folder = folder_lock_for_change(node, path, err);

    return folder == -ENOENT ? not_found(id, err) : folder;
}

static int load_record(const struct node *node, const char *id, json_t **ret, struct error *err)
{
    auto_free char *path = volume_file(id, VOLUME_RECORD);
    int result = json_read_file(node->dir, path, VOLUME_FORMAT, ret, err);

    return result == -ENOENT ? not_found(id, err) : result;
}

static int save_record(const struct node *node, const char *id, int64_t writers, int64_t replayed,
                       struct error *err)
{
    auto_free char *path = volume_file(id, VOLUME_RECORD);
    auto_json json_t *record = json_pack("{s:i, s:I, s:I}", "format", VOLUME_FORMAT, "writers",
                                         (json_int_t)writers, "replayed", (json_int_t)replayed);

    return json_write_file(node->dir, path, record, SURVIVES_POWER_CUT, err);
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
    if (keeper_call(helper.spare_vm.dir, "review.replay", NULL, NULL, err) < 0)
        return error_refuse(err, EBADMSG, REASON_VOLUME_DAMAGED, "a volume is damaged: %s",
                            err->text);
    return 0;
}

static int attach_one(const struct node *node, const char *project, const json_t *wanted, int slot,
                      json_t *volumes, struct error *err)
{
    bool read_only = slot >= GUEST_WRITABLE_SLOTS;
    auto_json json_t *record = NULL;
    struct uuid id;

    if (request_id(wanted, "volume", &id, err) < 0)
        return error_pass(err);
    auto_fd int locked = lock_volume(node, id.text, err);
    if (locked < 0 || load_record(node, id.text, &record, err) < 0)
        return error_pass(err);

    auto_free char *file = text_format("../../" VOLUMES_FOLDER "/%s/" VOLUME_DISK, id.text);
    int64_t writers = json_get_integer(record, "writers", 0) + !read_only;
    int64_t replayed = json_get_integer(record, "replayed", 0);
    if (read_only && replayed != writers && replay_journal(node, project, file, err) < 0)
        return error_pass(err);
    if (replayed != writers &&
        save_record(node, id.text, writers, read_only ? writers : replayed, err) < 0)
        return error_pass(err);
    json_array_append_new(volumes,
                          json_pack("{s:s, s:i, s:s, s:s, s:b, s:I}", "volume", id.text, "slot",
                                    slot, "file", file, "mount", json_get_text(wanted, "mount", ""),
                                    "read_only", read_only, "writers", (json_int_t)writers));
    return 0;
}

int volumes_attach(const struct node *node, const char *project, const json_t *wanted,
                   json_t *machine, struct error *err)
{
    auto_json json_t *volumes = json_array();
    int next_slots[] = {0, GUEST_WRITABLE_SLOTS};

    for (size_t i = 0; i < json_array_size(wanted); i++) {
        const json_t *volume = json_array_get(wanted, i);
        bool read_only = json_get_flag(volume, "read_only", false);
        int slot = next_slots[read_only]++;

        if (slot == (read_only ? GUEST_VOLUME_SLOTS : GUEST_WRITABLE_SLOTS))
            return error_say(err, EINVAL, "a sandbox has no room for so many volumes");
        if (attach_one(node, project, volume, slot, volumes, err) < 0)
            return error_pass(err);
    }
    if (json_array_size(volumes))
        json_object_set(machine, "volumes", volumes);
    return 0;
}

int volumes_check_unchanged(const struct node *node, const json_t *machine, struct error *err)
{
    const json_t *volumes = json_object_get(machine, "volumes");

    for (size_t i = 0; i < json_array_size(volumes); i++) {
        const json_t *volume = json_array_get(volumes, i);
        auto_json json_t *record = NULL;

        if (load_record(node, json_get_text(volume, "volume", ""), &record, err) < 0)
            return error_pass(err);
        if (!json_equal(json_object_get(record, "writers"), json_object_get(volume, "writers")))
            return error_refuse(err, EBUSY, REASON_VOLUME_CHANGED,
                                "the volume at %s has had a writer since the snapshot was taken; "
                                "`berth cp` can still read the snapshot's own files",
                                json_get_text(volume, "mount", ""));
    }
    return 0;
}

bool machine_has_writable_volume(const json_t *machine)
{
    const json_t *volumes = json_object_get(machine, "volumes");

    for (size_t i = 0; i < json_array_size(volumes); i++) {
        if (!json_get_flag(json_array_get(volumes, i), "read_only", false))
            return true;
    }
    return false;
}

static int create_volume(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    struct uuid id;

    if (request_id(call->request, "volume", &id, err) < 0)
        return error_pass(err);
    auto_free char *path = volume_file(id.text, ".");

    auto_fd int made = folder_make(node->dir, path, 0700, err);
    auto_fd int folder = made < 0 ? made : lock_volume(node, id.text, err);
    if (folder >= 0 && file_exists(folder, VOLUME_RECORD))
        return 0;
    if (folder < 0 ||
        disk_format(folder, VOLUME_DISK, json_get_integer(call->request, "size_mib", 0), FIRST_USER,
                    err) < 0 ||
        file_sync(folder, VOLUME_DISK, err) < 0 || save_record(node, id.text, 0, 0, err) < 0)
        return error_pass(err);
    return file_sync(node->dir, VOLUMES_FOLDER, err);
}

static int delete_volume(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    struct uuid id;

    if (request_id(call->request, "volume", &id, err) < 0)
        return error_pass(err);
    auto_free char *path = text_format(VOLUMES_FOLDER "/%s", id.text);

    auto_fd int locked = lock_volume(node, id.text, err);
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
