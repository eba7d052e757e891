#include "node/pool/machine.h"

#include "lib/image/catalog.h"
#include "lib/vmm/cpu.h"
#include "lib/vmm/vmm.h"
#include "node/pool/pins.h"
#include "node/pool/vmm_choice.h"
#include "node/remote/remote.h"
#include "protocol/host_class.h"
#include "protocol/reasons.h"

/* Smaller disks cannot hold a journal. */
#define SMALLEST_DISK_MIB 32

/* The initramfs changes only with the kernel or with berth itself. */
static int find_initramfs(const struct node *node, json_t *kernel, char ret[DIGEST_SIZE],
                          struct error *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static json_t *made_for;
    static char digest[DIGEST_SIZE];

    scoped_lock(&lock);
    if (!json_equal(kernel, made_for)) {
        json_decref(take_pointer(made_for));
        if (catalog_make_initramfs(node->dir, kernel, digest, err) < 0)
            return error_pass(err);
        made_for = json_deep_copy(kernel);
    }
    memcpy(ret, digest, DIGEST_SIZE);
    return 0;
}

int machine_compose(const struct node *node, const char *project, const json_t *template,
                    const json_t *wanted, json_t **ret, struct error *err)
{
    const struct config *config = node->config;
    int64_t disk_mib = json_get_integer(wanted, "disk_mib", config->disk_mib);
    auto_json json_t *kernel = NULL;
    auto_json json_t *authority = NULL;
    char initramfs[DIGEST_SIZE];

    pins_add(template);
    if ((template && catalog_check_images(template, err) < 0) ||
        remote_kernel(node, template, &kernel, err) < 0 ||
        remote_authority(node, project, &authority, err) < 0 ||
        find_initramfs(node, kernel, initramfs, err) < 0)
        return error_pass(err);
    *ret = json_pack(
        "{s:o, s:I, s:I, s:I, s:s, s:s, s:s, s:o*, s:O}", "engine", vmm_choice_current(node),
        "vcpus", (json_int_t)json_get_integer(wanted, "vcpus", config->cpus), "memory_mib",
        (json_int_t)json_get_integer(wanted, "memory_mib", config->memory_mib), "disk_mib",
        (json_int_t)(disk_mib < SMALLEST_DISK_MIB ? SMALLEST_DISK_MIB : disk_mib), "kernel",
        json_get_text(kernel, "kernel", ""), "initramfs", initramfs, "modules",
        json_get_text(kernel, "modules", ""), "template", json_deep_copy(template), "authority",
        authority);
    pins_add(*ret);
    return 0;
}

int machine_default(const struct node *node, json_t **ret, struct error *err)
{
    auto_json json_t *template = NULL;

    if (remote_find_template(node, DEFAULT_PROJECT, "base", FOREVER, &template, err) < 0)
        return error_pass(err);
    return machine_compose(node, DEFAULT_PROJECT, template, NULL, ret, err);
}

int machine_fit_to_host(const struct node *node, json_t *machine, struct error *err)
{
    json_t *saved_with = json_object_get(machine, "engine");

    if (cpu_fit_to_host(saved_with, err) < 0)
        return error_pass(err);
    /* A lone host runs what it has saved with the VMM of that time, whatever its settings now. */
    if (!node->bucket)
        return 0;

    auto_json json_t *engine = vmm_choice_current(node);
    auto_json json_t *own = vmm_host_class(engine), *needed = vmm_host_class(saved_with);
    if (!host_class_fits(json_string_value(needed), json_string_value(own)))
        return error_refuse(err, EBUSY, REASON_WRONG_HOST,
                            "the memory was saved on a host of class %s, and this one is %s; use "
                            "such a node, or wake the sandbox cold",
                            json_string_value(needed), json_string_value(own));
    return 0;
}
