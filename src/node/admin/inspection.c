/* Calls that find out what is wrong or what has happened: node.check, sandbox.logs and network.log.
 */
#include "lib/base/utf8.h"
#include "lib/image/assets.h"
#include "lib/image/catalog.h"
#include "lib/network_log/network_log.h"
#include "lib/snapshot/snapshot.h"
#include "lib/vmm/jail.h"
#include "node/build/build_vm.h"
#include "node/folders.h"
#include "node/handlers.h"
#include "node/sandbox/sandbox.h"
#include "protocol/guest_calls/target.h"
#include "protocol/policy/network_log.h"

#define TAIL_LIMIT (64 * KIB)

struct findings {
    struct arena *arena;
    struct node_finding_list list;
};

static void report(struct findings *findings, const char *path, const char *problem, bool repaired)
{
    LIST_ADD(findings->arena, &findings->list,
             {arena_format(findings->arena, "node/%s", path), arena_text(findings->arena, problem),
              repaired});
}

static void check_assets(const struct node *node, struct findings *findings)
{
    auto_dir DIR *listing = folder_list(node->dir, ASSETS_FOLDER);
    char digest[DIGEST_SIZE];

    for (const char *name; (name = folder_next(listing));) {
        auto_free char *path = text_format(ASSETS_FOLDER "/%s", name);
        auto_fd int fd = digest_is_valid(name) ? openat(node->dir, path, O_RDONLY | O_CLOEXEC) : -1;

        if (digest_is_valid(name) && (fd >= 0 || errno != ENOENT) &&
            (digest_of_file(fd, digest) < 0 || !text_equal(digest, name)))
            report(findings, path, "it has changed or cannot be read; copy it back from a backup",
                   false);
    }
}

static int check_has_assets(const struct node *node, const struct machine *machine,
                            struct error *err)
{
    const struct digest *needs[] = {&machine->kernel, &machine->initramfs,
                                    &machine->template.images.image,
                                    &machine->template.images.under};

    for (size_t i = 0; i < COUNT_OF(needs); i++) {
        if (*needs[i]->hex && !asset_exists(node->dir, needs[i]->hex))
            return error_say(err, ENOENT, "it needs node/assets/%s, which is missing",
                             needs[i]->hex);
    }
    return 0;
}

/* may_remove is for snapshots that can be made again. */
static void check_snapshots(const struct node *node, const char *folder, const char *inner,
                            bool may_remove, struct findings *findings)
{
    auto_dir DIR *listing = folder_list(node->dir, folder);
    struct error err, ignored;

    for (const char *name; (name = folder_next(listing));) {
        auto_arena struct arena arena = {0};
        const char *path = arena_format(&arena, "%s/%s%s", folder, name, inner);
        struct snapshot_manifest manifest = {0};

        if ((snapshot_verify(node->dir, path, &arena, &manifest, &err) < 0 ||
             check_has_assets(node, &manifest.machine, &err) < 0) &&
            file_exists(node->dir, path))
            report(findings, path, err.text,
                   may_remove && tree_remove(node->dir, path, &ignored) == 0);
    }
}

static void check_templates(const struct node *node, struct findings *findings)
{
    auto_dir DIR *projects = folder_list(node->dir, TEMPLATES_FOLDER);
    struct error err;

    for (const char *project; (project = folder_next(projects));) {
        auto_arena struct arena arena = {0};
        const char *path = arena_format(&arena, TEMPLATES_FOLDER "/%s", project);
        struct template_list templates = {0};

        if (catalog_templates(node->dir, project, &arena, &templates, &err) < 0)
            report(findings, path, err.text, false);
        FOR_EACH (template, templates) {
            if (check_has_assets(node, &(struct machine){.template = *template}, &err) < 0)
                report(findings, arena_format(&arena, "%s/%s", path, template->name), err.text,
                       false);
        }
    }
}

static void check_records(const struct node *node, struct findings *findings)
{
    auto_dir DIR *sandboxes = folder_list(node->dir, SANDBOXES_FOLDER);
    struct error err;

    for (const char *id; (id = folder_next(sandboxes));) {
        auto_arena struct arena arena = {0};
        const char *path = arena_format(&arena, SANDBOXES_FOLDER "/%s/" SANDBOX_RECORD, id);
        struct sandbox_document record = {0};
        int result = document_read(node->dir, path, &arena, sandbox_document_target(&record), &err);

        if (result != -ENOENT && (result < 0 || check_has_assets(node, &record.machine, &err) < 0))
            report(findings, path, err.text, false);
    }
}

static int check(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    struct node_check_request request = {0};
    struct findings findings = {&call->arena};

    if (call_decode(call, node_check_request_target(&request), err) < 0)
        return error_pass(err);
    check_assets(node, &findings);
    check_templates(node, &findings);
    check_records(node, &findings);
    check_snapshots(node, BOOT_SNAPSHOTS_FOLDER, "", request.repair, &findings);
    check_snapshots(node, SNAPSHOTS_FOLDER, "", false, &findings);
    check_snapshots(node, SANDBOXES_FOLDER, "/" SANDBOX_SAVED, false, &findings);

    struct node_check_reply reply = {findings.list,
                                     folder_ids(node, SANDBOXES_FOLDER, &call->arena),
                                     folder_ids(node, SNAPSHOTS_FOLDER, &call->arena),
                                     folder_ids(node, VOLUMES_FOLDER, &call->arena)};
    call_set_result(call, node_check_reply_message(&reply));
    return 0;
}

static const char *tail_of(int dir, const char *path, struct arena *arena)
{
    auto_fd int fd = openat(dir, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    auto_free uint8_t *raw = alloc_zeroed(TAIL_LIMIT);
    auto_buffer struct buffer text = {0};
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return "";

    ssize_t count =
        pread(fd, raw, TAIL_LIMIT, status.st_size > TAIL_LIMIT ? status.st_size - TAIL_LIMIT : 0);
    utf8_append_repaired(&text, bytes_of(raw, count < 0 ? 0 : count));
    return arena_text_of_bytes(arena, buffer_bytes(&text));
}

/* This does not hold the sandbox, since the logs are most needed when it hangs. */
static int read_logs(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    struct sandbox_ref request = {0};

    if (call_decode(call, sandbox_ref_target(&request), err) < 0)
        return error_pass(err);

    auto_fd int dir = openat(node->sandboxes_dir, request.sandbox.text, O_PATH | O_CLOEXEC);
    struct sandbox_logs logs = {tail_of(dir, VM_FOLDER "/console.log", &call->arena),
                                tail_of(dir, KEEPER_LOG, &call->arena)};
    call_set_result(call, sandbox_logs_message(&logs));
    return 0;
}

static int read_network_log(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    struct call_target target = {0};
    struct network_log_request request = {0};
    struct network_log_page page = {0};

    if (call_decode(call, call_target_target(&target), err) < 0 ||
        call_decode(call, network_log_request_target(&request), err) < 0 ||
        (!*target.build_vm.text && require_id(&target.sandbox, "sandbox", err) < 0))
        return error_pass(err);

    /* A sandbox that is still being made has no folder, and an empty log. */
    auto_fd int dir = *target.build_vm.text
                          ? build_vm_folder(node, &target.build_vm, err)
                          : folder_open(node->sandboxes_dir, target.sandbox.text, err);
    if (dir >= 0)
        page.entries = network_log_read(dir, request.after, request.limit, &call->arena);
    call_set_result(call, network_log_page_message(&page));
    return 0;
}

const struct call_handler inspection_calls[] = {
    {CALL_NODE_CHECK, check},
    {CALL_SANDBOX_LOGS, read_logs},
    {CALL_NETWORK_LOG, read_network_log},
    {0},
};
