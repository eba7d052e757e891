#include "node/pool/machine.h"

#include "lib/image/initramfs.h"
#include "lib/vmm/cpu.h"
#include "node/pool/pins.h"
#include "node/pool/vmm_choice.h"
#include "node/remote/remote_catalog.h"
#include "protocol/host_class.h"

/* The initramfs changes only with the kernel or with berth itself, so the last one is remembered.
 */
static int find_initramfs(const struct node *node, const struct guest_kernel *kernel,
                          struct digest *ret, struct error *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static char *made_for;
    static struct digest initramfs;
    auto_buffer struct buffer wanted = {0};

    guest_kernel_encode(kernel, &wanted);
    scoped_lock(&lock);
    if (!text_equal(buffer_text(&wanted), made_for)) {
        free(take_pointer(made_for));
        if (initramfs_store(node->dir, kernel, &initramfs, err) < 0)
            return error_pass(err);
        made_for = text_copy(buffer_text(&wanted));
    }
    *ret = initramfs;
    return 0;
}

int machine_compose(const struct node *node, const char *project, const struct template *template,
                    struct sandbox_size size, struct arena *arena, struct machine *ret,
                    struct error *err)
{
    const struct config *config = node->config;
    struct sandbox_size usual = {config->cpus, config->memory_mib, config->disk_mib};
    struct machine machine = {.size = sandbox_size_or(size, usual)};
    struct guest_kernel kernel = {0};

    pins_add_template(template);
    if (remote_kernel(node, template, arena, &kernel, err) < 0 ||
        remote_authority(node, project, arena, &machine.authority, err) < 0 ||
        find_initramfs(node, &kernel, &machine.initramfs, err) < 0)
        return error_pass(err);
    /* A smaller disk cannot hold a journal. */
    if (machine.size.disk_mib < DISK_MIN_MIB)
        machine.size.disk_mib = DISK_MIN_MIB;
    machine.vmm = vmm_choice_current(node);
    machine.kernel = kernel.kernel;
    machine.modules = kernel.modules;
    if (template)
        machine.template = *template;
    pins_add_machine(&machine);
    *ret = machine;
    return 0;
}

int machine_default(const struct node *node, struct arena *arena, struct machine *ret,
                    struct error *err)
{
    struct template template = {0};

    if (remote_find_template(node, DEFAULT_PROJECT, DEFAULT_TEMPLATE, FOREVER, arena, &template,
                             err) < 0)
        return error_pass(err);
    return machine_compose(node, DEFAULT_PROJECT, &template, (struct sandbox_size){0}, arena, ret,
                           err);
}

int machine_fit_to_host(const struct node *node, struct machine *machine, struct error *err)
{
    if (cpu_fit_to_host(&machine->vmm, err) < 0)
        return error_pass(err);
    /* A lone host restores with the VMM that saved, even if its settings now choose another. */
    if (!node->bucket)
        return 0;

    auto_arena struct arena arena = {0};
    struct vmm_build current = vmm_choice_current(node);
    const char *own = vmm_build_host_class(&current, &arena);
    const char *needed = vmm_build_host_class(&machine->vmm, &arena);
    if (!host_class_fits(needed, own))
        return error_refuse(err, EBUSY, REASON_WRONG_HOST,
                            "the memory was saved on a host of class %s, and this one is %s; use "
                            "such a node, or wake the sandbox cold",
                            needed, own);
    return 0;
}
