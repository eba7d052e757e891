#include "cli/setup/setup.h"

#include <stdio.h>

#include "cli/setup/btrfs.h"
#include "cli/setup/firecracker.h"
#include "cli/setup/requirements.h"
#include "cli/setup/setup_folder.h"
#include "cli/setup/trial.h"
#include "lib/config/btrfs.h"
#include "lib/image/assets.h"
#include "lib/image/catalog.h"
#include "lib/image/initramfs.h"
#include "lib/image/kernel.h"
#include "lib/task/task.h"

#define TEMPLATE_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static void announce(int step, const char *subject, const char *action)
{
    fprintf(stderr, "[%d/3] %s: %s\n", step, subject, action);
}

static bool has_kernel(int node_dir)
{
    auto_arena struct arena arena = {0};
    struct guest_kernel kernel = {0};
    struct error ignored;

    return catalog_kernel(node_dir, &arena, &kernel, &ignored) == 0 &&
           asset_exists(node_dir, kernel.kernel.hex) &&
           asset_exists(node_dir, kernel.boot_modules.hex) &&
           asset_exists(node_dir, kernel.modules.hex);
}

static bool has_template(int node_dir)
{
    auto_arena struct arena arena = {0};
    struct template template = {0};
    struct error ignored;

    return catalog_find_template(node_dir, DEFAULT_PROJECT, DEFAULT_TEMPLATE, &arena, &template,
                                 &ignored) == 0 &&
           asset_exists(node_dir, template.images.image.hex);
}

bool setup_is_done(int node_dir)
{
    return has_kernel(node_dir) && has_template(node_dir);
}

static int read_kernel(int dir, const char *path, struct buffer *elf, struct error *err)
{
    auto_buffer struct buffer file = {0};

    if (file_read(dir, path, KERNEL_LIMIT, &file, err) < 0)
        return error_pass(err);
    return kernel_unpack(buffer_bytes(&file), elf, err) < 0 ? error_wrap(err, "%s", path) : 0;
}

/* boot_folder and modules_image are in the work folder. */
static int publish_kernel(const struct setup_folder *folder, int node_dir, struct bytes elf,
                          const char *boot_folder, const char *modules_image, struct error *err)
{
    auto_free char *release = kernel_release(elf);
    struct guest_kernel kernel = {release};
    auto_buffer struct buffer cpio = {0};

    if (initramfs_pack_modules(folder->work, boot_folder, &cpio, err) < 0 ||
        asset_store(node_dir, elf, kernel.kernel.hex, err) < 0 ||
        asset_store(node_dir, buffer_bytes(&cpio), kernel.boot_modules.hex, err) < 0 ||
        asset_store_file(node_dir, folder->work, modules_image, kernel.modules.hex, err) < 0)
        return error_pass(err);
    return catalog_set_kernel(node_dir, &kernel, err);
}

static int set_up_kernel(struct setup_folder *folder, int node_dir,
                         const struct setup_options *options, struct error *err)
{
    auto_buffer struct buffer elf = {0};

    if (options->kernel) {
        announce(1, "Guest kernel", options->kernel);
        if (read_kernel(AT_FDCWD, options->kernel, &elf, err) < 0 ||
            requirements_check_setup(err) < 0 ||
            setup_folder_make(folder, "no_modules", "no-modules.erofs", err) < 0)
            return error_pass(err);
        return publish_kernel(folder, node_dir, buffer_bytes(&elf), NULL, "no-modules.erofs", err);
    }
    if (!options->rebuild && has_kernel(node_dir)) {
        announce(1, "Guest kernel", "ready");
        return 0;
    }
    announce(1, "Guest kernel", "building from Debian 13's cloud kernel");
    if (requirements_check_setup(err) < 0 ||
        setup_folder_make(folder, "kernel", "kernel", err) < 0 ||
        read_kernel(folder->work, "kernel/vmlinuz", &elf, err) < 0)
        return error_pass(err);
    return publish_kernel(folder, node_dir, buffer_bytes(&elf), "kernel/boot",
                          "kernel/modules.erofs", err);
}

static int set_up_template(struct setup_folder *folder, int node_dir,
                           const struct setup_options *options, struct error *err)
{
    struct text_pair env[] = {{"LANG", "C.UTF-8"}, {"PATH", TEMPLATE_PATH}};
    struct template template = {DEFAULT_TEMPLATE, DEFAULT_TAG, TEXT_LIST("seed"),
                                .env = {env, COUNT_OF(env)}, .user = "root"};
    auto_arena struct arena arena = {0};

    if (!options->rebuild && has_template(node_dir)) {
        announce(2, "Template base", "ready");
        return 0;
    }
    announce(2, "Template base", "installing Debian 13, which takes a few minutes");
    if (requirements_check_setup(err) < 0 ||
        setup_folder_make(folder, "template", "base.erofs", err) < 0 ||
        asset_store_file(node_dir, folder->work, "base.erofs", template.images.image.hex, err) < 0)
        return error_pass(err);
    return catalog_add_template(node_dir, DEFAULT_PROJECT, &template, &arena, err);
}

/* A kernel that does not boot must not take the place of one that did. */
static void put_back_kernel(int node_dir, const struct guest_kernel *earlier)
{
    struct error err;

    if (!earlier)
        (void)unlinkat(node_dir, "kernel.json", 0);
    else if (catalog_set_kernel(node_dir, earlier, &err) == 0)
        fputs("The earlier guest kernel stays in use\n", stderr);
}

static int ask_node(int home, const struct config *config, struct task_request request,
                    struct error *err)
{
    return task_run(NODE_PROGRAM, config, request, (struct task_resources){.home = &home}, err);
}

int setup_run(int home, const struct config *config, const struct setup_options *options,
              struct error *err)
{
    int is_shared = options->unless_shared && config->bucket_url
                        ? ask_node(home, config, (struct task_request){TASK_CHECK_BUCKET}, err)
                        : 0;

    if (is_shared < 0)
        return error_pass(err);
    if (is_shared) {
        fputs("The bucket has a guest kernel and the base template\n", stderr);
        return 0;
    }
    if ((options->btrfs ? setup_btrfs(home, options->btrfs, err) : btrfs_mount_home(home, err)) < 0)
        return error_pass(err);
    auto_fd int node_dir = folder_make(home, "node", 0700, err);
    if (node_dir < 0)
        return error_pass(err);

    auto_setup_folder struct setup_folder folder;
    auto_arena struct arena arena = {0};
    struct firecracker_binary firecracker = {0};
    struct guest_kernel kernel = {0};
    if (setup_folder_open(home, config->mirror, &folder, err) < 0)
        return error_pass(err);

    const struct guest_kernel *earlier =
        catalog_kernel(node_dir, &arena, &kernel, err) == 0 ? &kernel : NULL;
    if ((!earlier && err->code == EPROTONOSUPPORT) ||
        setup_firecracker(node_dir, config, options, &firecracker, err) < 0 ||
        set_up_kernel(&folder, node_dir, options, err) < 0 ||
        set_up_template(&folder, node_dir, options, err) < 0 ||
        setup_folder_clear(&folder, err) < 0)
        return error_pass(err);

    announce(3, "Boot snapshot", "booting the template, unless that was done");
    if (trial_run(home, node_dir, config, *firecracker.files ? &firecracker : NULL, err) < 0) {
        if (earlier ? options->kernel || options->rebuild : options->kernel != NULL)
            put_back_kernel(node_dir, earlier);
        return error_wrap(err, "make the boot snapshot");
    }
    if (config->bucket_url) {
        enum publishing what = options->rebuild  ? PUBLISH_REBUILT
                               : options->kernel ? PUBLISH_KERNEL
                                                 : PUBLISH_FIRST;

        fputs("Giving the bucket what it needs of these\n", stderr);
        if (ask_node(home, config, (struct task_request){TASK_PUBLISH, .publishing = what}, err) <
            0)
            return error_pass(err);
    }
    fputs("berth is ready. Try: berth run -- uname -a\n", stderr);
    return 0;
}
