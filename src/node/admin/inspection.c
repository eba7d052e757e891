/* Calls that find out what is wrong: node.check and sandbox.logs. */
#include <sys/stat.h>

#include "lib/image/catalog.h"
#include "lib/snapshot/snapshot.h"
#include "lib/vmm/jail.h"
#include "node/calls.h"
#include "node/pool/boot_snapshot.h"
#include "node/sandbox/sandbox.h"
#include "node/sandbox/volumes.h"
#include "protocol/keeper/folder.h"

#define TAIL_LIMIT (64 * KIB)

static void report(json_t *findings, const char *path, const char *problem, bool repaired)
{
    json_array_append_new(findings,
                          json_pack("{so so sb}", "path", json_sprintf("node/%s", path), "problem",
                                    json_from_bytes(bytes_of_text(problem)), "repaired", repaired));
}

static void check_assets(const struct node *node, json_t *findings)
{
    auto_dir DIR *listing = folder_list(node->dir, "assets");
    char digest[DIGEST_SIZE];

    for (const char *name; (name = folder_next(listing));) {
        auto_free char *path = text_format("assets/%s", name);
        auto_fd int fd = digest_is_valid(name) ? openat(node->dir, path, O_RDONLY | O_CLOEXEC) : -1;

        if (digest_is_valid(name) && (fd >= 0 || errno != ENOENT) &&
            (digest_of_file(fd, digest) < 0 || !text_equal(digest, name)))
            report(findings, path, "it has changed or cannot be read; copy it back from a backup",
                   false);
    }
}

static const char *missing_asset(const struct node *node, const json_t *machine)
{
    const json_t *template = json_object_get(machine, "template");
    const char *needs[] = {
        json_get_text(machine, "kernel", NULL), json_get_text(machine, "initramfs", NULL),
        json_get_text(template, "image", NULL), json_get_text(template, "under", NULL)};

    for (size_t i = 0; i < COUNT_OF(needs); i++)
        if (needs[i] && !asset_exists(node->dir, needs[i]))
            return needs[i];
    return NULL;
}

/* What can be made again may be removed. */
static void check_snapshots(const struct node *node, const char *folder, const char *inner,
                            bool may_remove, json_t *findings)
{
    auto_dir DIR *listing = folder_list(node->dir, folder);
    struct error err, ignored;

    for (const char *name; (name = folder_next(listing));) {
        auto_free char *path = text_format("%s/%s%s", folder, name, inner);
        auto_json json_t *manifest = NULL;
        int result = snapshot_verify(node->dir, path, &manifest, &err);
        const char *lost = missing_asset(node, json_object_get(manifest, "machine"));

        if (lost)
            result = error_say(&err, ENOENT, "it needs node/assets/%s, which is missing", lost);
        if (result < 0 && file_exists(node->dir, path))
            report(findings, path, err.text,
                   may_remove && tree_remove(node->dir, path, &ignored) == 0);
    }
}

static void report_missing(const struct node *node, const char *path, const json_t *machine,
                           json_t *findings)
{
    const char *lost = missing_asset(node, machine);
    auto_free char *problem =
        lost ? text_format("it needs node/assets/%s, which is missing", lost) : NULL;

    if (problem)
        report(findings, path, problem, false);
}

static void check_images(const struct node *node, json_t *findings)
{
    auto_dir DIR *projects = folder_list(node->dir, "templates");
    auto_dir DIR *sandboxes = folder_list(node->dir, SANDBOXES_FOLDER);
    struct error err;

    for (const char *project; (project = folder_next(projects));) {
        auto_free char *path = text_format("templates/%s", project);
        auto_json json_t *templates = NULL;

        if (catalog_templates(node->dir, project, &templates, &err) < 0)
            report(findings, path, err.text, false);
        for (size_t i = 0; i < json_array_size(templates); i++) {
            auto_json json_t *machine = json_pack("{sO}", "template", json_array_get(templates, i));
            auto_free char *own =
                text_format("%s/%s", path, json_get_text(json_array_get(templates, i), "name", ""));

            report_missing(node, own, machine, findings);
        }
    }
    for (const char *id; (id = folder_next(sandboxes));) {
        auto_free char *path = text_format(SANDBOXES_FOLDER "/%s/" SANDBOX_RECORD, id);
        auto_json json_t *record = NULL;

        if (json_read_file(node->dir, path, RECORD_FORMAT, &record, &err) < 0 && err.code != ENOENT)
            report(findings, path, err.text, false);
        report_missing(node, path, json_object_get(record, "machine"), findings);
    }
}

static int check(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    json_t *findings = json_array();

    check_assets(node, findings);
    check_images(node, findings);
    check_snapshots(node, BOOT_SNAPSHOTS_FOLDER, "", json_get_flag(call->request, "repair", false),
                    findings);
    check_snapshots(node, SNAPSHOTS_FOLDER, "", false, findings);
    check_snapshots(node, SANDBOXES_FOLDER, "/" SANDBOX_SAVED, false, findings);
    call->result = json_pack("{so so so so}", "findings", findings, SANDBOXES_FOLDER,
                             folder_ids(node, SANDBOXES_FOLDER), SNAPSHOTS_FOLDER,
                             folder_ids(node, SNAPSHOTS_FOLDER), VOLUMES_FOLDER,
                             folder_ids(node, VOLUMES_FOLDER));
    return 0;
}

static json_t *tail_of(int dir, const char *path)
{
    auto_fd int fd = openat(dir, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    auto_free uint8_t *text = alloc_zeroed(TAIL_LIMIT);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return json_string("");

    ssize_t count =
        pread(fd, text, TAIL_LIMIT, status.st_size > TAIL_LIMIT ? status.st_size - TAIL_LIMIT : 0);
    return json_from_bytes(bytes_of(text, count < 0 ? 0 : count));
}

/* It takes no lock, since the sandbox that needs it most is the one that hangs. */
static int read_logs(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    struct uuid id;

    if (request_id(call->request, "sandbox", &id, err) < 0)
        return error_pass(err);

    auto_fd int dir = openat(node->sandboxes_dir, id.text, O_PATH | O_CLOEXEC);
    call->result = json_pack("{so so}", "console", tail_of(dir, VM_FOLDER "/console.log"), "host",
                             tail_of(dir, KEEPER_LOG));
    return 0;
}

const struct call_handler inspection_calls[] = {
    {CALL_NODE_CHECK, check}, {CALL_SANDBOX_LOGS, read_logs}, {0}};
